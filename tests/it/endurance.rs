//! A session that goes on for hours costs no more than a short one.

use crate::support::*;

#[test]
fn a_key_writes_the_same_at_10_000_messages_as_at_40() {
    let [short, long] = [20, 5_000].map(|turns| {
        let scene = Scene::new();
        scene.prompt("the first words", [done()], &[]).ok();
        scene.lengthen_session(turns);
        let terminal = scene.screen([], &["--continue"]);
        terminal.wait_for("It works.").wait_for("default mode").send("a").wait_for("› a");
        let start = terminal.output().len();
        let written = terminal.send("b").wait_for("› ab").output().split_off(start);
        terminal.send("\x1b[1;5H").wait_for("❯ the first words");
        String::from_utf8(written).unwrap()
    });
    assert!(long.len() < 64, "{long:?}");
    assert_eq!(short, long);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_levels_off_and_the_disk_is_capped_over_500_commands_of_a_megabyte() {
    let (scene, halfway) = (Scene::new(), Gate::default());
    scene.file("loud", format!("{}\n", "x".repeat(99)).repeat(10_000));
    let step = |step: usize| {
        let calls = (0..5).map(|call| bash(&format!("cat loud; echo end of {step}.{call}")));
        let reply = calls.reduce(Reply::and).unwrap();
        if step == 50 { say("Halfway.").and(reply).stall(1, &halfway) } else { reply }
    };
    let script = Provider::new((0..100).map(step).chain([done()]));
    let terminal = scene.screen(script, &[ALLOW, "--max-turns=200", "--set=context_window=100000", "go"]);
    let kibibytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", terminal.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    // Each wait has a patience of its own.
    let pass = |steps: std::ops::Range<usize>| steps.for_each(|step| drop(terminal.provider.turn(step)));
    pass(0..51);
    let before = kibibytes();
    halfway.open();
    pass(51..101);
    terminal.wait_for(DONE);
    let after = kibibytes();
    // Keeping no more than what the model was shown of each would take 6,600.
    assert!(after < before + 5_000, "from {before} to {after} KiB");

    let blobs: Vec<_> = std::fs::read_dir(scene.session().join("blobs")).unwrap().flatten().collect();
    let sizes = || blobs.iter().map(|blob| blob.metadata().unwrap().len());
    assert!(sizes().sum::<u64>() <= 256 << 20 && sizes().filter(|size| *size > 1_000_000).count() > 200);
}
