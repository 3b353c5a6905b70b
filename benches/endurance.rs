//! What a long session costs: a key at 10 messages and at 10,000, and memory over 500 commands that print 1 MB each.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::io::{self, Write};

use support::*;

const COMMANDS: usize = 500;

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
    Ok(())
}
