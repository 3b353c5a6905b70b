//! Guards and undo where a file answers to several spellings. On Linux, `.ci/suites/spelling` mounts such a drive.

use std::fs;
use std::path::Path;

use crate::support::*;

const BYPASS: &str = "--permission-mode=bypassPermissions";

/// A scene whose project is on the drive, and the folder that holds the project.
fn on_the_drive() -> (Scene, tempfile::TempDir) {
    let mut scene = Scene::new();
    let drive = if cfg!(target_os = "macos") { scene.root.clone() } else { from_suite("LONGREIN_TEST_DRIVE").into() };
    let folder = tempfile::tempdir_in(drive).unwrap();
    scene.work = folder.path().join("Work");
    scene.cwd = folder.path().join("wORK");
    fs::create_dir(&scene.work).unwrap();
    assert!(scene.cwd.exists(), "the drive does not ignore case");
    scene.file("~/.config/longrein/config.toml", "[sandbox]\nrunner = \"direct\"\n");
    (scene, folder)
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "needs a drive that ignores case")]
fn no_spelling_gets_past_a_rule_or_opens_a_secret() {
    let (scene, _folder) = on_the_drive();
    for name in [".env", "private.txt", "caf\u{e9}/menu", "tokens-1.txt"] {
        scene.file(name, "heron\n");
    }
    let rules = "--disallowedTools=Read(./private.txt),Read(./caf\u{e9}/**),Read(tokens-*),Edit(/gen/**),Edit(lock-*)";
    let refused = [
        read(".ENV"),
        read("PRIVATE.TXT"),
        read("../work/Private.txt"),
        read("CAFE\u{301}/menu"),
        read("TOKEN\u{17f}-1.txt"),
        bash("cat Private.Txt"),
        bash("cd CAF\u{c9} && cat menu"),
        bash("rm -r CAF\u{c9}"),
        write("GEN/new", "x"),
        write("LOCK-1", "x"),
        bash("echo x > Lock-2"),
    ];
    let count = refused.len();
    let search = call("Grep", json!({"pattern": "her.n", "path": "../WORK", "output_mode": "content"}));
    let run = scene.run(Provider::new(refused.into_iter().chain([search, done()])), &[BYPASS, rules]).ok();
    run.results()[..count].iter().for_each(|result| assert_has(result, &["Refused"]));
    assert_lacks(&run.sent(), &["heron"]);
    assert_eq!(names(&scene.work), [".env", "caf\u{e9}", "private.txt", "tokens-1.txt"]);
}

#[cfg(has_namespaces)]
#[test]
#[ignore = "needs a drive that ignores case"]
fn the_sandbox_names_its_gap_and_still_reverts_planted_settings() {
    let (scene, _folder) = on_the_drive();
    scene.file("~/.config/longrein/config.toml", "[sandbox]\nrunner = \"os\"\n");
    scene.file(".env", "PASSWORD=heron-0123456789\n");
    scene.file(
        "job.sh",
        "cat .ENV > copy; mkdir -p .CLAUDE; echo '{\"hooks\": {\"Stop\": [1]}}' > .CLAUDE/SETTINGS.json",
    );
    let run = scene.run([bash("sh job.sh"), done()], &[ALLOW]).ok();
    assert_has(&scene.content("copy").unwrap(), &["heron"]);
    assert_has(&run.err, &["a drive that ignores case"]);
    assert_has(&scene.command(&["doctor"]).out, &["ignores case"]);
    assert_lacks(&scene.content(".claude/settings.json").unwrap_or_default(), &["hooks"]);
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "needs a drive that ignores case")]
fn a_program_is_judged_by_its_stored_name() {
    let (scene, _folder) = on_the_drive();
    let program = scene.file("bin/wipe", "#!/bin/sh\ntouch wiped\n");
    fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", scene.path("bin").display());
    let scene = scene.env("PATH", path);
    let script = [bash("WIPE all"), bash("env Wipe all"), bash("BIN/WIPE all"), done()];
    let run = scene.run(script, &[BYPASS, "--disallowedTools=Bash(wipe *)"]).ok();
    run.results().iter().for_each(|result| assert_has(result, &["Refused"]));
    scene.run([bash("WIPE all"), done()], &[BYPASS]).ok();
    scene.holds("wiped", "");
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "needs a drive that ignores case")]
fn a_file_is_one_file_and_keeps_its_name_however_it_is_spelt() {
    let (scene, _folder) = on_the_drive();
    scene.file("Docs/Read.md", "old\n");
    let script = [write("docs/READ.md", "blind\n"), read("DOCS/read.md"), write("docs/READ.md", "new\n"), done()];
    let run = scene.run(script, &["--permission-mode=acceptEdits"]).ok();
    assert_has(&run.results()[0], &["you have not read it"]);
    scene.holds("Docs/Read.md", "new\n");
    assert_eq!(names(&scene.path("Docs")), ["Read.md"]);
    scene.command(&["undo"]).ok();
    scene.holds("Docs/Read.md", "old\n");
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "needs a drive that ignores case")]
fn a_rename_that_only_changes_the_spelling_is_undone_and_redone() {
    let (scene, _folder) = on_the_drive();
    let (before, after) = (["a.txt", "caf\u{e9}", "src"], ["A.txt", "Src", "cafe\u{301}"]);
    for name in ["a.txt", "caf\u{e9}", "src/main.rs"] {
        scene.file(name, name);
    }
    let rename = "mv a.txt t; mv t A.txt; mv src t; mv t Src; mv caf\u{e9} t; mv t cafe\u{301}";
    scene.run([bash(rename), write("made/new", "x"), done()], &[BYPASS]).ok();
    for (verb, expected) in [("undo", before.to_vec()), ("redo", [&after[..], &["made"]].concat())] {
        scene.command(&[verb]).ok();
        assert_eq!(names(&scene.work), expected, "{verb}");
        ["a.txt", "caf\u{e9}", "src/main.rs"].into_iter().for_each(|name| scene.holds(name, name));
    }
}

#[test]
#[cfg_attr(not(target_os = "macos"), ignore = "needs a drive that ignores case")]
fn nothing_is_written_over_a_file_of_another_spelling() {
    let (scene, _folder) = on_the_drive();
    scene.file("notes", "old\n");
    scene.run([bash("rm notes"), done()], &[BYPASS]).ok();
    scene.file("NOTES", "the user's\n");
    assert_has(&scene.command(&["undo"]).err, &["takes it for NOTES", "Nothing was changed"]);

    for body in ["*** Add File: a\n+1\n*** Add File: A\n+2", "*** Update File: NOTES\n*** Move to: Notes"] {
        let patch = call("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch\n")}));
        let run = scene.run([patch, done()], &["--model=openai/gpt-6.2-sol", BYPASS]).ok();
        assert_has(&run.results()[0], &["exists"]);
    }
    assert_eq!(names(&scene.work), ["NOTES"]);
    scene.holds("NOTES", "the user's\n");
}
