//! The most memory that is resident while 500 MB of changes are undone, and while a 200,000-line diff is reviewed.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::io::{self, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use support::*;

const TOTAL_MB: usize = 500;
const CHANGED_LINES: usize = 200_000;

fn main() -> io::Result<()> {
    for (count, filter) in [(5, "cat"), (500, "cat"), (5, "base64"), (50, "base64"), (500, "base64")] {
        let kind = if filter == "cat" { "binary" } else { "text" };
        let fill = format!(
            "mkdir data && for n in $(seq {count}); do {filter} </dev/urandom | head -c {}MB >data/$n; done",
            TOTAL_MB / count
        );
        let [created, deleted] = undo(&fill)?;
        writeln!(io::stdout(), "undo of {count} {kind} files: created {created:.0} MiB, deleted {deleted:.0} MiB")?;
    }
    writeln!(io::stdout(), "review of {CHANGED_LINES} lines: {:.0} MiB", review())
}

/// Undoes a turn that runs `fill`, and one that deletes its files.
fn undo(fill: &str) -> io::Result<[f64; 2]> {
    let scene = Scene::new();
    let undo_once = || {
        let mut child = scene.program(BINARY, &Provider::new([])).arg("undo").stdout(Stdio::null()).spawn()?;
        let mut peak = 0.0;
        while child.try_wait()?.is_none() {
            peak = peak_mib(child.id()).max(peak);
            sleep(Duration::from_millis(1));
        }
        assert!(child.wait()?.success());
        io::Result::Ok(peak)
    };
    scene.run([bash(fill), done()], &[ALLOW]).ok();
    let created = undo_once()?;
    assert!(!scene.path("data").exists());
    scene.command(&["redo"]).ok();
    scene.run([bash("find data -type f -delete"), done()], &[ALLOW]).ok();
    assert!(!scene.path("data/1").exists());
    let deleted = undo_once()?;
    assert!(scene.path("data/1").exists());
    Ok([created, deleted])
}

/// From the start until the edit is written and the turn has ended.
fn review() -> f64 {
    let scene = Scene::new();
    let text: String = (0..CHANGED_LINES / 2).map(|n| format!("let value_{n} = amber({n});\n")).collect();
    scene.file("big.rs", &text);
    let arguments =
        serde_json::json!({"file_path": "big.rs", "old_string": "amber", "new_string": "violet", "replace_all": true});
    let terminal = scene.screen([read("big.rs"), call("Edit", arguments), say("It is renamed.")], &[]);
    terminal.resize(160, 45).submit("go").wait_for("y apply").wait_for("violet(0)").wait_armed();
    terminal.send("y").wait_for("It is renamed.");
    sleep(Duration::from_secs(3));
    scene.holds("big.rs", text.replace("amber", "violet"));
    peak_mib(terminal.pid())
}
