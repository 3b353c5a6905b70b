//! Read, Write and Edit, as a model uses them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

/// A step before which the user saves `name`.
pub fn after_saving(scene: &Scene, name: &str, content: &'static str, reply: Reply) -> Reply {
    let path = scene.path(name);
    reply.before(move || fs::write(&path, content).unwrap())
}

fn page(path: &str, offset: usize, limit: usize) -> Reply {
    call("Read", json!({ "file_path": path, "offset": offset, "limit": limit }))
}

fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

/// Reads and edits each file in one run, and returns the results of the edits.
fn edit_each(scene: &Scene, cases: &[(&[u8], &str, &str)]) -> Vec<String> {
    let mut script = Vec::new();
    for (number, (before, old, new)) in cases.iter().enumerate() {
        scene.file(number.to_string(), before);
        script.extend([read(&number.to_string()), edit(&number.to_string(), old, new)]);
    }
    script.push(done());
    scene.run(script, &[ALLOW]).ok().results().into_iter().skip(1).step_by(2).collect()
}

#[test]
fn an_edit_keeps_every_other_byte() {
    let cases: &[(&[u8], &str, &str, &[u8])] = &[
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "b\nc", "B\nC", b"a\r\nB\nC\r\n"),
        (b"a\nb", "a", "z", b"z\nb"),
        (b"f() {\n\tgo()\n}\n", "    go()\n", "    go()\n    on()\n", b"f() {\n\tgo()\n\ton()\n}\n"),
        (b"n=1\n# M\xfcller\n", "n=1", "n=2", b"n=2\n# M\xfcller\n"),
        (b"# M\xfcller\n", "Müller", "Möller", b"# M\xf6ller\n"),
        (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
        (b"\xff\xfea\0\r\0\n\0", "a", "é\nb", b"\xff\xfe\xe9\0\r\0\n\0b\0\r\0\n\0"),
        (b"\x82\xb1\x82\xea\x82\xcd\x93\xfa\x96\x7b\x8c\xea\n", "日本語", "表", b"\x82\xb1\x82\xea\x82\xcd\x95\x5c\n"),
        (b"caf\xc3\xa9 = 1 \xff\n", "café = 1 \u{fffd}", "café = 2 \u{fffd}", b"caf\xc3\xa9 = 2 \xff\n"),
        (b"it\xe2\x80\x99s\n", "it’s", "it's", b"it's\n"),
    ];
    let scene = Scene::new();
    edit_each(&scene, &cases.iter().map(|case| (case.0, case.1, case.2)).collect::<Vec<_>>());
    for (number, case) in cases.iter().enumerate() {
        scene.holds(number.to_string(), case.3);
    }
}

#[test]
fn a_refused_edit_writes_nothing_and_says_what_to_try() {
    let cases: &[(&[u8], &str, &str, &str)] = &[
        (b"if a {\n one()\n}\n", "if a {\n two()\n}", "gone", "2→ one()"),
        (b"it\xe2\x80\x99s old\n", "it's old", "it's new", "’ (U+2019)"),
        (b"x = 1\nx = 1\n", "x = 1", "x = 2", "replace_all"),
        (b"n=1\n# M\xfcller\n", "n=1", "n=🙂", "cannot hold 🙂"),
        (b"a\0\0\0b", "a", "b", "binary"),
        (b"a\n", "a", "a", "are the same"),
        (b"a\n", "", "b", "old_string is empty"),
    ];
    let scene = Scene::new();
    let results = edit_each(&scene, &cases.iter().map(|case| (case.0, case.1, case.2)).collect::<Vec<_>>());
    for (number, case) in cases.iter().enumerate() {
        assert_has(&results[number], &[case.3]);
        scene.holds(number.to_string(), case.0);
    }
}

#[test]
fn links_and_modes_stay() {
    let scene = Scene::new();
    let modes = [("real.sh", 0o755), ("private", 0o600), ("locked", 0o444)];
    for (name, mode) in modes {
        fs::set_permissions(scene.file(name, "old\n"), fs::Permissions::from_mode(mode)).unwrap();
    }
    symlink("real.sh", scene.path("link.sh")).unwrap();
    fs::hard_link(scene.path("private"), scene.path("twin")).unwrap();
    let script = ["link.sh", "private", "locked"].map(|name| read(name).and(edit(name, "old", "new")));
    let run = scene.run([&script[..], &[done()]].concat(), &[ALLOW]).ok();
    assert!(scene.path("link.sh").is_symlink());
    for (name, text) in [("real.sh", "new\n"), ("twin", "new\n"), ("locked", "old\n")] {
        scene.holds(name, text);
    }
    assert_eq!(modes.map(|(name, _)| (name, scene.path(name).metadata().unwrap().permissions().mode() & 0o777)), modes);
    assert_has(&run.results()[5], &["read-only"]);
}

#[test]
fn a_link_does_not_lead_around_a_rule() {
    let scene = Scene::new();
    scene.file("guarded.txt", "dummy guarded text\n");
    symlink("guarded.txt", scene.path("notes")).unwrap();
    let script = [edit("notes", "dummy", "x"), edit("notes", "dummy guarded test", "x"), done()];
    let run = scene.run(script, &[ALLOW, "--disallowedTools=Read(./guarded.txt)"]).ok();
    scene.holds("guarded.txt", "dummy guarded text\n");
    assert_lacks(&run.sent(), &["guarded text"]);
}

#[test]
fn the_edits_of_one_reply_build_on_each_other() {
    let scene = Scene::new();
    scene.file("f", "p\nq\n");
    let edits =
        edit("f", "p", "P").and(edit("f", "P\nq", "P\nQ")).and(write("d/new", "a\n")).and(edit("d/new", "a", "b"));
    scene.run([read("f"), edits, write("d/new", "c\n"), edit("f", "Q", "R"), done()], &[ALLOW]).ok();
    scene.holds("f", "P\nR\n");
    scene.holds("d/new", "c\n");
}

#[test]
fn what_the_user_saved_since_the_read_is_not_overwritten() {
    let scene = Scene::new();
    scene.file("f", "old\n");
    let stale = after_saving(&scene, "f", "old\nmine\n", write("f", "new\n"));
    let run = scene.run([read("f"), stale, edit("f", "old", "new"), done()], &[ALLOW]).ok();
    scene.holds("f", "old\nmine\n");
    assert_has(&run.results()[1], &["has changed since you read it", "+mine"]);

    scene.run([write("f", "new\n"), done()], &[ALLOW, "--continue"]).ok();
    scene.holds("f", "old\nmine\n");
    scene.run([read("f"), edit("f", "old", "new"), done()], &[ALLOW, "--continue"]).ok();
    scene.holds("f", "new\nmine\n");
}

#[test]
fn a_file_is_replaced_only_once_all_of_it_was_seen() {
    let scene = Scene::new();
    scene.file("f", numbered_lines(3_000));
    let script = [
        write("f", "short\n"),
        page("f", 1, 100),
        edit("f", "line 50\n", "line 50\nadded\n"),
        write("f", "short\n"),
        page("f", 102, 1_400).and(page("f", 1_502, 1_500)),
        write("f", "short\n"),
        done(),
    ];
    let results = scene.run(script, &[ALLOW]).ok().results();
    assert_has(&results[0], &["you have not read it"]);
    assert_has(&results[1], &["100→line 100\n", "of 3000", "offset 101"]);
    assert_has(&results[3], &["only part", "offset 102"]);
    scene.holds("f", "short\n");
}

#[test]
fn a_read_is_bounded_whatever_the_path_leads_to() {
    let scene = Scene::new();
    scene.file("one-line", "あ".repeat(1_000_000));
    scene.file("huge", format!("{}\n", "x".repeat(999)).repeat(17_000) + "the end");
    scene.file("binary", [0; 5_000]);
    scene.file("folder/notes.txt", "");
    assert!(std::process::Command::new("mkfifo").arg(scene.path("pipe")).status().unwrap().success());
    let cases = [
        (read("one-line"), "Line 1 is cut"),
        (read("huge"), "Read on with offset 28"),
        (page("huge", 17_001, 5), "17001→the end"),
        (read("binary"), "binary file of 4 KiB"),
        (read("folder"), "is a folder"),
        (read("folder/notes.txt"), "is empty"),
        (read("folder/note.txt"), "has notes.txt"),
        (page("one-line", 9, 1), "has only 1 line"),
        (read("pipe"), "not a regular file"),
        (write("pipe", "x"), "not a regular file"),
    ];
    let script: Vec<Reply> = cases.iter().map(|case| case.0.clone()).chain([done()]).collect();
    for (result, (_, expected)) in scene.run(script, &[ALLOW]).ok().results().iter().zip(cases) {
        assert_has(result, &[expected]);
        assert!(result.len() < 30_000);
    }
}

#[test]
fn a_picture_reaches_the_model_scaled() {
    let scene = Scene::new();
    image::DynamicImage::new_rgb8(9_000, 1).save(scene.path("wide.png")).unwrap();
    assert_has(&scene.run([read("wide.png"), done()], &[]).ok().sent(), &["image/png", "1568×1"]);
}

#[test]
fn a_write_that_fails_leaves_the_old_bytes() {
    let scene = Scene::new();
    let old = format!("first\n{}", "more\n".repeat(100_000));
    for name in ["plain", "linked"] {
        scene.file(name, &old);
    }
    fs::hard_link(scene.path("linked"), scene.path("twin")).unwrap();
    let provider = Provider::new([edit("plain", "first", "changed"), edit("linked", "first", "changed"), done()]);
    // No file may grow past 400 blocks, which is as good as a full disk.
    let limited = ["-c", "trap '' XFSZ; ulimit -f 400; exec \"$@\"", "sh", BINARY, "-p", "go"];
    let output = scene.program("sh", &provider).args(limited).args(scene.with_usual(&[ALLOW])).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    for (name, result) in ["plain", "linked"].into_iter().zip(provider.results()) {
        assert_has(&result, &["Cannot write", "Nothing was changed"]);
        scene.holds(name, &old);
    }
    assert_eq!(fs::read_dir(&scene.work).unwrap().count(), 3);
}
