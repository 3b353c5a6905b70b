//! What 32 sub-agents that stream at once cost in key delay and in memory.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::io::{self, Write};
use std::time::Duration;

use support::*;

const AGENTS: usize = 32;

fn main() -> io::Result<()> {
    let provider = Provider::with(|request| {
        if request.text().contains("You are a sub-agent") {
            say("word ".repeat(20_000)).delta_chars(12).paced(Duration::from_millis(10))
        } else if request.last().contains("fan out") {
            (0..AGENTS)
                .map(|_| call("Agent", serde_json::json!({ "prompt": "talk" })))
                .fold(Reply::default(), Reply::and)
        } else {
            done()
        }
    });
    let scene = Scene::new();
    let terminal = scene.screen(provider, &[]);
    terminal.resize(160, 45).submit("warm up").wait_for(DONE);
    let alone = terminal.memory_mib();
    terminal.submit("fan out").provider.turn(AGENTS + 1);

    let delay = terminal.key_delay();
    let each = (terminal.memory_mib() - alone) / AGENTS as f64;
    writeln!(io::stdout(), "{AGENTS} agents, 100 deltas a second each: key delay {delay:.1?}; {each:.2} MiB each")
}
