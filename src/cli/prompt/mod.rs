//! The prompt of a headless run: the argument, and whatever is piped in.

mod pipeline;

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::print;
use crate::sys::files;

const MAX_PIPED_BYTES: u64 = 10 << 20;
/// How long to wait for piped input. Programs often start us with a pipe that they never write to or close.
const STDIN_TIMEOUT: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

pub fn with_piped_input(argument: Option<&str>) -> Result<String> {
    let piped = piped_text(argument.is_some())?;
    let parts = [argument.unwrap_or_default(), piped.trim_end()];
    let prompt = parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n");
    ensure!(!prompt.is_empty(), "-p needs a prompt: give it as an argument, or pipe it in");
    Ok(prompt)
}

fn piped_text(optional: bool) -> Result<String> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(String::new());
    }
    let has_no_input = |wait: Timespec| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&wait)) == Ok(0);
    let mut has_waited = false;
    while optional && has_no_input(STDIN_TIMEOUT) {
        // The stage may have written and ended since the poll.
        if !pipeline::has_earlier_stage() && has_no_input(Timespec::default()) {
            print::warning(
                "nothing came on standard input in 3 s, so it is left out. To skip the wait, add < /dev/null.",
            );
            return Ok(String::new());
        }
        if !std::mem::replace(&mut has_waited, true) {
            print::warning("waiting for the command that writes to standard input.");
        }
    }
    let mut bytes = Vec::new();
    stdin.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes).context("cannot read standard input")?;
    let fix = "save it to a file, and name the file in the prompt";
    ensure!(bytes.len() as u64 <= MAX_PIPED_BYTES, "the piped input is over {} MiB; {fix}", MAX_PIPED_BYTES >> 20);
    let (text, ..) = files::encoding_of(&bytes).decode(&bytes);
    ensure!(!text.contains('\0'), "the piped input is not text; {fix}");
    Ok(text.replace("\r\n", "\n"))
}
