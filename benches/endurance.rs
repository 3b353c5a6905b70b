//! What a long session costs: a key at 10 messages and at 10,000, memory over 500 commands that print 1 MB each, and
//! step 5,000 against step 500.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::io::{self, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;
use support::*;

const COMMANDS: usize = 500;
const STEPS: usize = 5_000;
/// A step's time is the median of so many that end with it.
const SAMPLED_STEPS: usize = 100;

fn main() -> io::Result<()> {
    for messages in [10, 10_000] {
        let scene = Scene::new();
        scene.prompt("go", [done()], &[]).ok();
        scene.lengthen_session(messages / 2 - 1);
        let terminal = scene.screen([], &["--continue"]);
        terminal.resize(160, 45).wait_for("It works.").wait_for("default mode");
        writeln!(io::stdout(), "{messages} messages: key delay {:.2?}", terminal.key_delay())?;
    }

    let scene = Scene::new();
    let loud = (0..COMMANDS).map(|number| bash(&format!("seq {number} 200000 | head -c 1000000")));
    let terminal = scene.screen(Provider::new(loud.chain([done()])), &[ALLOW, "--max-turns=9999"]);
    terminal.resize(160, 45).submit("go");
    for commands in (0..=COMMANDS).step_by(100) {
        terminal.provider.turn(commands);
        writeln!(io::stdout(), "{commands} commands: {:.1} MiB", terminal.memory_mib())?;
    }
    drop(terminal);

    for window in [200_000, 1_000_000] {
        let times = step_times(window)?;
        let [early, late] = [STEPS / 10, STEPS].map(|step| median(times[step - SAMPLED_STEPS..step].to_vec()));
        let ratio = late.div_duration_f64(early);
        writeln!(io::stdout(), "window of {window}: step 500 {early:.2?}, step {STEPS} {late:.2?}, ratio {ratio:.2}")?;
    }
    Ok(())
}

/// From each reply, whose command writes one file, to the end of the next request. The fake provider parses and keeps
/// every request, which is too much here, so this has a service of its own.
fn step_times(window: u64) -> io::Result<Vec<Duration>> {
    let turns = Arc::new(Mutex::new(Vec::new()));
    let noted = turns.clone();
    let server = http::Server::start(move |incoming, out| {
        let received = Instant::now();
        let mut noted = noted.lock().expect("no holder panics");
        let text = String::from_utf8_lossy(&incoming.body);
        let is_step = text.contains(r#""tools":["#) && !text.contains(r#""tool_choice":"#);
        let calls = is_step && noted.len() < STEPS;
        let input = json!({ "command": format!("echo step-{} | tee step.txt", noted.len()) });
        let block = match calls {
            true => {
                json!({ "type": "tool_use", "id": format!("call_{}", noted.len()), "name": "Bash", "input": input })
            }
            false => json!({ "type": "text", "text": "So far, so good." }),
        };
        let events = [
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": text.len() / 4 } } }),
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": if calls { "tool_use" } else { "end_turn" } } }),
            json!({ "type": "message_stop" }),
        ];
        let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        noted.extend(is_step.then(|| (received, Instant::now())));
        out.send(200, &[("content-type", "text/event-stream")], body)
    });
    let scene = Scene::new().env("ANTHROPIC_BASE_URL", server.url());
    let window = format!("--set=context_window={window}");
    let flags = scene.with_usual(&[ALLOW, "--max-turns=9999", &window, "-p", "go"]);
    let ran = scene.program(BINARY, &Provider::new([])).args(flags).stdin(Stdio::null()).output()?;
    assert!(ran.status.success(), "{ran:?}");
    scene.holds("step.txt", format!("step-{}\n", STEPS - 1));
    let turns = turns.lock().expect("no holder panics");
    Ok(turns.windows(2).map(|pair| pair[1].0 - pair[0].1).collect())
}
