//! Searching, and the small tools.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::*;

/// Makes every call in one reply, and returns their results.
fn results(scene: &Scene, tool: &str, calls: impl IntoIterator<Item = Value>, flags: &[&str]) -> Vec<String> {
    let reply = calls.into_iter().map(|arguments| call(tool, arguments)).reduce(Reply::and).unwrap();
    scene.run([reply, done()], flags).ok().results()
}

#[track_caller]
fn check<const N: usize>(scene: &Scene, tool: &str, cases: [(Value, &str); N]) {
    let found = results(scene, tool, cases.iter().map(|(arguments, _)| arguments.clone()), &[]);
    for ((arguments, expected), found) in cases.iter().zip(found) {
        // An expectation that ends in an ellipsis is only the start.
        let is_right = expected.strip_suffix('…').map_or(found == *expected, |start| found.starts_with(start));
        assert!(is_right, "{arguments} gave:\n{found}");
    }
}

fn project() -> Scene {
    let scene = Scene::new();
    scene.file(".gitignore", "target/\n");
    scene.file(".github/ci.yml", "needle\n");
    scene.file("src/a.rs", "one\nNeedle two\nthree\nfour\nfive\nneedle six\n");
    scene.file("src/deep/b.ts", "needle\r\n");
    scene.file("target/out.rs", "needle\n");
    scene.file("blob.bin", b"\x7fELF\0\0\0\0needle\n");
    scene.commit_all();
    scene.file(".git/note", "needle\n");
    scene
}

#[test]
fn grep_searches_what_a_developer_would() {
    let cases = [
        (json!({"pattern": "needle"}), ".github/ci.yml:1:needle\nsrc/a.rs:6:needle six\nsrc/deep/b.ts:1:needle"),
        (json!({"pattern": "^needle$", "output_mode": "files_with_matches"}), ".github/ci.yml\nsrc/deep/b.ts"),
        (json!({"pattern": "needle", "-i": true, "glob": "*.rs", "output_mode": "count"}), "src/a.rs:2"),
        (
            json!({"pattern": "two", "-C": 1, "path": "src/a.rs"}),
            "src/a.rs-1-one\nsrc/a.rs:2:Needle two\nsrc/a.rs-3-three",
        ),
        (json!({"pattern": "needle", "path": "src", "glob": "!*.rs"}), "src/deep/b.ts:1:needle"),
        (json!({"pattern": "needle", "path": "target"}), "target/out.rs:1:needle"),
        (json!({"pattern": "needle", "path": ".git"}), "Searches leave out .git…"),
        (json!({"pattern": "needle", "path": "nowhere"}), "There is no nowhere…"),
        (json!({"pattern": "haystack"}), "No matches in 5 files…"),
        (json!({"pattern": "f("}), "Invalid pattern: error: unclosed group…"),
        (json!({"pattern": "a", "output_mode": "all"}), "Invalid arguments: output_mode…"),
    ];
    check(&project(), "Grep", cases);
}

#[test]
fn glob_lists_in_order() {
    let scene = project();
    let cases = [
        (json!({"pattern": "*"}), ".github/ci.yml\n.gitignore\nblob.bin\nsrc/a.rs\nsrc/deep/b.ts"),
        (json!({"pattern": "./*"}), ".gitignore\nblob.bin"),
        (json!({"pattern": "src/**/*.{rs,ts}"}), "src/a.rs\nsrc/deep/b.ts"),
        (json!({"pattern": scene.path("src/*")}), "src/a.rs"),
        (json!({"pattern": "*.rs", "path": "target"}), "target/out.rs"),
        (json!({"pattern": "*.py"}), "No files match…"),
        (json!({"pattern": "[a"}), "Invalid glob…"),
    ];
    check(&scene, "Glob", cases);
}

#[test]
fn grep_reads_other_encodings() {
    let scene = Scene::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    scene.file("a", b"\xef\xbb\xbfHerr M\xc3\xbcller\n");
    scene.file("b", b"Herr M\xfcller\r\n");
    scene.file("c", utf16("\u{feff}Herr Müller\r\n"));
    scene.file("d", utf16("Herr Müller\n"));
    let expected = "a:1:Herr Müller\nb:1:Herr Müller\nc:1:Herr Müller\nd:1:Herr Müller";
    check(&scene, "Grep", [(json!({"pattern": "^Herr Müller$"}), expected)]);
}

#[test]
fn searches_withhold_what_the_gate_does() {
    let scene = Scene::new();
    for name in [".env", "private.txt", "open.txt", "~/.ssh/id_rsa", "~/diary/day.txt"] {
        scene.file(name, "dummy\n");
    }
    for (target, link) in [("~/.ssh/id_rsa", "key"), (".env", "alias"), ("~/diary/day.txt", "day"), ("~/diary", "all")]
    {
        symlink(scene.path(target), scene.path(link)).unwrap();
    }
    let deny = ["--disallowedTools=Read(./private.txt)"];
    let greps = [json!({"pattern": "dummy"}), json!({"pattern": "dummy", "path": "all"})];
    let found = results(&scene, "Grep", greps, &deny);
    assert_eq!(found[0], "open.txt:1:dummy");
    assert_lacks(&found[1], &["day.txt"]);
    let globs = [json!({"pattern": "*"}), json!({"pattern": "../home/diary/*"}), json!({"pattern": "~/.ssh/*"})];
    let found = results(&scene, "Glob", globs, &deny);
    assert_eq!(found[0], "open.txt");
    assert_lacks(&found.concat(), &["day.txt", "id_rsa"]);
}

#[test]
fn large_results_are_cut_at_the_same_place_every_time() {
    let scene = Scene::new();
    for index in 0..700 {
        scene.file(format!("many/{index:03}.txt"), "hit\n");
    }
    scene.file("long.js", format!("{}needle{}", "あ".repeat(99_999), "あ".repeat(99_999)));
    let found = results(&scene, "Grep", [json!({"pattern": "hit"}), json!({"pattern": "needle"})], &[]);
    let first: String = (0..500).map(|index| format!("many/{index:03}.txt:1:hit\n")).collect();
    assert!(found[0].starts_with(&(first + "[There is more.")), "{}", found[0]);
    assert!(found[1].len() < 500 && found[1].contains("あneedleあ"), "{}", found[1]);
    assert_has(&results(&scene, "Glob", [json!({"pattern": "*.txt"})], &[])[0], &["499.txt\n[200 more not shown."]);
}

#[test]
fn the_small_tools_answer_without_approval() {
    let scene = Scene::new();
    scene.file("essay.txt", "One two\r\n三四\r\n");
    scene.file(".env", "dummy\n");
    let counts = [
        (json!({"text": "a bc"}), "2 words, 4 characters (3 without spaces), 1 line"),
        (json!({"file_path": "essay.txt"}), "4 words, 11 characters (8 without spaces), 2 lines. Chinese…"),
        (json!({"file_path": ".env"}), "Refused…"),
        (json!({}), "Give either text or file_path."),
    ];
    check(&scene, "WordCount", counts);
    let sums = [(json!({"expression": "19.99 * 3"}), "59.97"), (json!({"expression": "1/0"}), "Division by zero…")];
    check(&scene, "Calculate", sums);
    let todo = |content: &str, status: &str| json!({"todos": [{"content": content, "status": status}]});
    let todos = [
        (todo("Paint", "completed"), "The list is saved: 1 of 1 done."),
        (todo(" ", "pending"), "An item is blank…"),
        (todo("Paint", "later"), "Invalid arguments: todos[0].status…"),
    ];
    check(&scene, "TodoWrite", todos);
    assert_has(&results(&scene, "CurrentTime", [json!({"utc_offset_hours": -3.5})], &[])[0], &["-03:30"]);
}

#[test]
fn a_question_reaches_the_user_or_says_that_there_is_none() {
    let options = json!([{"label": "Walnut", "description": "Dark"}, {"label": "Birch"}]);
    let question = json!({"questions": [{"question": "Which wood?", "header": "Wood", "options": options}]});
    let scene = Scene::new();
    check(&scene, "AskUserQuestion", [(question.clone(), "There is nobody to ask…")]);

    let terminal = scene.screen([call("AskUserQuestion", question), done()], &[]);
    terminal.submit("go").wait_for("Birch").wait_armed().send(key::DOWN).send(key::ENTER).wait_for(DONE);
    assert_eq!(terminal.provider.results(), ["Which wood?\nThe user: Birch"]);
}
