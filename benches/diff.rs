//! How long an approval takes to open, and a key to be drawn in it, for a small diff and a huge one.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use support::*;

const PAGES: usize = 40;

fn main() -> io::Result<()> {
    let mut out = io::stdout();
    writeln!(out, "changed lines   columns   reply to dialog   page key, median   page key, worst")?;
    for (lines, columns) in [(200, 100), (20_000, 100), (20_000, 160)] {
        let (opening, mut keys) = measure(lines, columns);
        keys.sort();
        let (median, worst) = (keys[keys.len() / 2], keys[keys.len() - 1]);
        writeln!(out, "{lines:>13}   {columns:>7}   {opening:>15.1?}   {median:>16.1?}   {worst:>15.1?}")?;
    }
    Ok(())
}

/// Half of the `lines` are removed and half added. The time to open includes working out the diff.
fn measure(lines: usize, columns: u16) -> (Duration, Vec<Duration>) {
    let (scene, gate) = (Scene::new(), Gate::default());
    scene
        .file("big.rs", (0..lines / 2).map(|n| format!("let value_{n} = amber({n}, \"text\");\n")).collect::<String>());
    let arguments =
        serde_json::json!({"file_path": "big.rs", "old_string": "amber", "new_string": "violet", "replace_all": true});
    let terminal = scene.screen([read("big.rs"), call("Edit", arguments).stall(0, &gate)], &[]);
    terminal.resize(columns, 45).submit("go");
    terminal.provider.turn(1);

    let started = Instant::now();
    gate.open();
    terminal.wait_for("nothing is written yet");
    let opening = started.elapsed();

    terminal.wait_for("y apply");
    let page = |index: usize| {
        let (before, started) = (terminal.text(), Instant::now());
        // Even the small diff has this many pages before its end.
        terminal.send(if index % 8 < 4 { key::PAGE_DOWN } else { key::PAGE_UP });
        terminal.wait_until("the page turns", |screen| screen != before);
        started.elapsed()
    };
    (opening, (0..PAGES).map(page).collect())
}
