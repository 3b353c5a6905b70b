//! `AGENTS.md`, `CLAUDE.md`, rules and imports.

use std::os::unix::fs::symlink;

use crate::support::*;

/// The words of the form `mark-…` in a request, in order.
fn marks(request: &Request) -> String {
    let text = request.text();
    text.split_whitespace().filter_map(|word| word.strip_prefix("mark-")).collect::<Vec<_>>().join(" ")
}

#[test]
fn files_load_once_from_the_user_down_to_the_working_directory() {
    let mut scene = Scene::new();
    scene.file("~/.claude/CLAUDE.md", "mark-user");
    scene.file("~/.claude/rules/tone.md", "mark-user-rule");
    scene.file("AGENTS.md", b"\xef\xbb\xbfmark-agents\r\n@docs/more.md\r\n");
    symlink("AGENTS.md", scene.path("CLAUDE.md")).unwrap();
    scene.file("docs/more.md", "mark-import @../AGENTS.md `@never.md`");
    scene.file("docs/never.md", "mark-never");
    scene.file(".claude/CLAUDE.md", "mark-dotted");
    scene.file(".claude/rules/style/a.md", "---\ndescription: mark-header\n---\nmark-rule");
    scene.file("CLAUDE.local.md", "mark-local");
    scene.file("app/AGENTS.md", "mark-app");
    scene.file("app/CLAUDE.md", "mark-app\n");
    scene.file("other/AGENTS.md", "mark-other");
    scene.commit_all();
    scene.cwd = scene.path("app");
    let run = scene.run([done()], &[]).ok();
    assert_eq!(marks(&run.turn(0)), "user user-rule agents import dotted rule local app");
    assert_has(&run.err, &["Loaded ~/.claude/CLAUDE.md, ~/.claude/rules/tone.md, ", "4 more instruction files"]);
}

#[test]
fn subfolders_and_limited_rules_wait_for_a_file() {
    let scene = Scene::new();
    scene.file("api/CLAUDE.md", "mark-api");
    scene.file(".claude/rules/sql.md", "---\npaths:\n  - \"**/*.{sql,ddl}\"\n---\nmark-sql");
    for name in ["api/v1/a.rs", "api/b.sql", "api/c.sql"] {
        scene.file(name, "text\n");
    }
    let turns = scene.run([read("api/v1/a.rs"), read("api/b.sql"), read("api/c.sql"), done()], &[]).ok().turns();
    assert_eq!(turns.iter().map(marks).collect::<Vec<_>>(), ["", "api", "api sql", "api sql"]);
    assert!(turns.windows(2).all(|pair| pair[1].prefix().starts_with(&pair[0].prefix())));
}

#[test]
fn a_resumed_session_hears_only_of_changes() {
    let scene = Scene::new();
    let mut heard = Vec::new();
    for (content, flags) in [("one", &[][..]), ("one", &["-c"]), ("two", &["-c"]), ("one", &["-c"])] {
        scene.file("AGENTS.md", format!("mark-{content}"));
        heard.push(marks(&scene.run([done()], flags).ok().turn(0)));
    }
    assert_eq!(heard, ["one", "one", "one two", "one two one"]);
}

#[test]
fn imports_obey_the_gate_and_their_limits() {
    let scene = Scene::new().untrusted();
    scene.file("CLAUDE.md", "@.env @private.md @~/diary.md @gone.md @types/node @photo.png @1.md");
    for name in [".env", "private.md", "~/diary.md"] {
        scene.file(name, "mark-withheld");
    }
    scene.file("photo.png", b"\x89PNG\0\0\0\0 mark-binary");
    scene.file("~/.ssh/id_rsa", "mark-key");
    symlink(scene.path("~/.ssh/id_rsa"), scene.path("AGENTS.md")).unwrap();
    for depth in 1..=5 {
        scene.file(format!("{depth}.md"), format!("mark-{depth} @{}.md", depth + 1));
    }
    let run = scene.run([done()], &["--disallowedTools=Read(./private.md)"]).ok();
    assert_eq!(marks(&run.turn(0)), "1 2 3 4");
    let named = ["AGENTS.md was not", ".env was not", "private.md was not", "~/diary.md was not", "gone.md", "4 deep"];
    assert_has(&run.err, &named);
    assert_eq!(run.err.matches("gone.md").count(), 1);
    assert_lacks(&run.err, &["types/node"]);
}

#[test]
fn a_huge_file_is_cut_and_named() {
    let scene = Scene::new();
    scene.file("AGENTS.md", format!("mark-start {} mark-end", "あ".repeat(300_000)));
    let run = scene.run([done()], &[]).ok();
    assert_eq!(marks(&run.turn(0)), "start");
    assert_has(&run.err, &["Only the first 128 KiB of AGENTS.md"]);
}

#[test]
fn the_screen_says_what_was_loaded_and_init_asks_for_a_draft() {
    let scene = Scene::new();
    scene.file("CLAUDE.md", "Be brief.");
    scene.file(".claude/commands/ship.md", "Ship it.");
    let terminal = scene.screen([done()], &[]);
    terminal.wait_for("Loaded CLAUDE.md, 1 skill.").submit("/init").wait_for(DONE);
    assert_has(&terminal.provider.sent(), &["Draft an AGENTS.md"]);
}
