//! Commands that wait for a person. With no terminal they hang, or succeed having done nothing.

use std::path::Path;

use super::options::Options;
use super::{PartKind, Run, git, in_list, parts};
use crate::sys::env::Env;

/// Names, and the options with which they do without a terminal.
const FULL_SCREEN: [(&str, &str); 5] = [
    ("vi vim nvim view vimdiff", "-c -e -E -s -S -l -h --cmd --headless"),
    ("emacs", "--batch --script -b"),
    ("top", "-b"),
    ("fzf", "-f --filter"),
    ("nano pico micro hx htop btop tig lazygit gitui k9s ncdu visudo", "-c -h -V"),
];

/// For the model: which part of the line needs a terminal, and what to do instead. A job can be sent input.
pub fn needs_terminal(command: &str, cwd: &Path, home: &Path, is_job: bool) -> Option<String> {
    let parts = parts(command, cwd, home, &Env::default(), &[]);
    let sets_editor = command.contains("EDITOR=") || command.contains(".editor=");
    parts.iter().find_map(|part| match &part.kind {
        PartKind::Run(run) if !run.is_incidental && run.is_standard() => {
            let advice = advice(run, run.has_input || is_job, sets_editor)?;
            Some(format!(
                "`{}` needs a terminal, and this command has none. Nothing was run. {advice} Or else set `tty`.",
                run.words.join(" ")
            ))
        }
        _ => None,
    })
}

fn advice(run: &Run, has_input: bool, sets_editor: bool) -> Option<&'static str> {
    if run.arguments().iter().any(|word| in_list("--help --version", word)) {
        return None;
    }
    if let Some((_, unattended)) = FULL_SCREEN.iter().find(|(names, _)| in_list(names, run.program())) {
        let is_scripted = Options::of(run.arguments(), "").has(unattended)
            || run.arguments().iter().any(|word| word.starts_with('+') && word.contains(['q', 'x']));
        let advice = "Use Read and Edit for files, and a program's batch mode for the rest.";
        return (!is_scripted && !has_input).then_some(advice);
    }
    if run.program() == "crontab" && run.arguments() == ["-e"] && !sets_editor {
        return Some("Pass it a file instead.");
    }
    let (_, command, arguments) = git::split(run.arguments()).filter(|_| run.program() == "git")?;
    let options = Options::of(arguments, "-m -F -c -C -b -B -s -x -X -e --message --exec");
    let has = |list: &str| options.given.iter().any(|(name, _)| in_list(list, name));
    let asks_for_hunks = match command {
        "add" => has("-p --patch -i --interactive"),
        "checkout" | "restore" | "reset" | "commit" => has("-p --patch --interactive"),
        "stash" => has("-p --patch") && options.operands.first().is_none_or(|action| !in_list("show list", action)),
        "clean" => has("-i --interactive"),
        _ => false,
    };
    match command {
        _ if asks_for_hunks && !has_input => {
            Some("Name whole files, pipe the answers in, or give a patch to `git apply --cached`.")
        }
        "rebase" if has("-i --interactive") && !has("--autosquash -x --exec") && !sets_editor => {
            Some("Set GIT_SEQUENCE_EDITOR to a command that edits the list, such as `sed -i …`.")
        }
        "mergetool" => Some("Resolve the conflicts with Edit, then `git add` the files."),
        _ => None,
    }
}
