//! Claude Code's sessions, in shapes that a run of the real program does not readily give.

use super::*;

const ID: &str = "5d0c9e1a-0000-4000-8000-000000000001";

fn with_session(lines: &[String]) -> Scene {
    let scene = Scene::new();
    let folder = scene.work.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    scene.file(format!("~/.claude/projects/{folder}/{ID}.jsonl"), lines.join("\n"));
    scene
}

fn line(kind: &str, uuid: &str, parent: Option<&str>, content: Value) -> String {
    json!({"type": kind, "uuid": uuid, "parentUuid": parent, "message": {"role": kind, "content": content}}).to_string()
}

#[test]
fn the_last_branch_goes_on_past_damage_and_a_call_without_a_result() {
    let scene = with_session(&[
        line("user", "a", None, json!("Count the bees")),
        line("assistant", "b", Some("a"), json!([{"type": "text", "text": "An abandoned answer"}])),
        "{\"type\": \"user\", \"uu".to_owned(),
        line(
            "assistant",
            "c",
            Some("a"),
            json!([{"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "touch ran"}}]),
        ),
    ]);
    let run = scene.run([done()], &["--resume", ID, ALLOW]).ok();
    assert_has(&run.sent(), &["Count the bees", "holds no result"]);
    assert_lacks(&run.sent(), &["abandoned"]);
    assert_has(&run.err, &["1 damaged line"]);
    assert_eq!(scene.content("ran"), None);
}

#[test]
fn the_picker_lists_one_and_opens_it() {
    let answer = line("assistant", "b", Some("a"), json!([{"type": "text", "text": "There are seven."}]));
    let scene = with_session(&[line("user", "a", None, json!("Count the bees")), answer]);
    let screen = scene.screen([], &["--resume"]);
    screen.wait_for("Claude Code: Count the bees").send(key::ENTER).wait_for("There are seven.");
}

#[test]
fn one_without_a_conversation_is_an_error_that_names_the_file() {
    let run = with_session(&["garbage".to_owned()]).run([], &["--resume", ID]);
    assert_eq!(run.code, 2);
    assert_has(&run.err, &[&format!("{ID}.jsonl"), "no conversation"]);
}
