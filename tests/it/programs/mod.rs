//! Programs written for Claude Code: its flags, its JSON and its control messages.

mod sdks;

use serde_json::Value;

use crate::support::*;

const APPROVALS: &str = "--permission-prompt-tool=stdio";
const JSON: &str = "--output-format=json";

#[test]
fn each_prompt_gets_a_result_and_bad_input_does_not_end_the_session() {
    let scene = Scene::new();
    let mut driver = Driver::start(&scene, [say("One."), say("Two.")], &[]);
    driver.prompt("first");
    assert_eq!(driver.next("result")["result"], "One.");
    for (line, cause) in [("{oops", "not JSON"), ("[1]", "`type`"), (r#"{"type": "control_response"}"#, "request_id")] {
        driver.send(line);
        assert_has(&driver.until(|it| it["subtype"] == "input_error").to_string(), &[cause]);
    }
    for (request, cause) in [(json!({"subtype": "dance"}), "dance"), (json!(7), "subtype")] {
        assert_has(driver.control(request)["error"].as_str().unwrap(), &[cause]);
    }
    driver.prompt(json!([{"type": "video"}]));
    assert_has(&driver.next("result")["errors"].to_string(), &["video"]);
    assert_eq!(driver.control(json!({"subtype": "set_model", "model": "haiku"}))["subtype"], "success");
    driver.prompt(json!([{"type": "text", "text": "second"}]));
    assert_eq!(driver.next("result")["result"], "Two.");
    assert_has(&driver.provider.turn(1).text(), &["first", "One.", "second"]);
    assert_eq!(driver.provider.turn(1).model, "claude-haiku-5-5");
    assert_eq!(driver.finish(), 0);
}

#[test]
fn the_program_approves_denies_and_rewrites_each_call_within_the_rules() {
    let scene = Scene::new();
    let script = [write("a", "1").and(write("b", "2")), write("c", "3"), write("d", "4"), done()];
    let mut driver = Driver::start(&scene, script, &[APPROVALS, "--disallowedTools=Edit(./locked)"]);
    driver.prompt("go");
    let rewrite = |path: &str| json!({"behavior": "allow", "updatedInput": {"file_path": path, "content": "new"}});
    let answers = [
        ("a", json!({"behavior": "allow"})),
        ("b", json!({"behavior": "deny", "message": "Not b."})),
        ("c", rewrite("other")),
        ("d", rewrite("locked")),
    ];
    for (path, answer) in answers {
        let asked = driver.next("control_request");
        assert_eq!(asked["request"]["tool_name"], "Write");
        assert_eq!(asked["request"]["input"]["file_path"], path);
        driver.respond(&asked, answer);
    }
    driver.next("result");
    let contents = ["a", "b", "c", "other", "d", "locked"].map(|name| scene.content(name).unwrap_or_default());
    assert_eq!(contents, ["1", "", "", "new", "", ""]);
    assert_has(&driver.provider.results()[1], &["Not b."]);
}

#[test]
fn a_program_that_leaves_in_mid_question_has_said_no() {
    let scene = Scene::new();
    let mut driver = Driver::start(&scene, [write("a", "1"), done()], &[APPROVALS]);
    driver.prompt("go");
    driver.next("control_request");
    driver.finish();
    assert_eq!(driver.next("result")["permission_denials"][0]["tool_name"], "Write");
    assert_eq!(scene.content("a"), None);
}

#[test]
fn an_opening_whose_guard_would_be_lost_is_refused() {
    for (field, value) in
        [("disallowedTools", json!([7])), ("settings", json!("{")), ("hooks", json!({"PreTooluse": []}))]
    {
        let scene = Scene::new();
        let mut driver = Driver::start(&scene, [], &[]);
        assert_eq!(driver.control(json!({"subtype": "initialize", field: value}))["subtype"], "error", "{field}");
        assert_eq!(driver.finish(), 2);
    }
}

#[test]
fn files_are_rewound_to_a_prompt() {
    let scene = Scene::new();
    let mut driver = Driver::start(&scene, [write("a", "1"), done()], &[ALLOW, "--replay-user-messages"]);
    driver.prompt("go");
    let uuid = driver.next("user")["uuid"].take();
    driver.next("result");
    let response = driver.control(json!({"subtype": "rewind_files", "user_message_id": uuid}));
    assert_eq!(response["response"]["filesChanged"], json!(["a"]), "{response}");
    assert_eq!(scene.content("a"), None);
}

#[test]
fn an_answer_must_fit_the_schema() {
    let schema = json!({"type": "object", "properties": {"bees": {"type": "integer"}}, "required": ["bees"]});
    let flags = ["--json-schema", &schema.to_string(), JSON];
    let answer = |bees: Value| call("StructuredOutput", json!({"bees": bees}));
    let run = Scene::new().run([say("Many."), answer(json!("many")), answer(json!(7)), done()], &flags).ok();
    assert_eq!(run.json()["structured_output"], json!({"bees": 7}));
    assert_has(&run.results()[0], &["bees", "integer"]);

    let run = Scene::new().run(Provider::with(|_| say("Many.")), &flags);
    assert_eq!(run.code, 1);
    assert_eq!(run.json().get("structured_output"), None);
}

#[test]
fn a_bad_value_of_a_flag_stops_the_start_and_is_named() {
    for (flag, cause) in [
        (r#"--json-schema={"type": 7}"#, "not a valid JSON Schema"),
        (r#"--json-schema={"$ref": "file:///etc/hostname"}"#, "not a valid JSON Schema"),
        ("--json-schema=[", "--json-schema"),
        ("--session-id=../up", "UUID"),
        ("--settings=absent.json", "absent.json"),
        ("--settings={oops", "--settings"),
        (r#"--agents={"a": {"description": "d"}}"#, "`prompt`"),
        ("--tools=Raed", "Did you mean Read"),
        ("--plugin-dir=absent", "not a folder"),
    ] {
        let run = Scene::new().run([], &[flag]);
        assert_eq!(run.code, 2, "{flag}: {}", run.err);
        assert_has(&run.err, &[cause]);
    }
}

#[test]
fn a_session_takes_the_given_id_once() {
    const ID: &str = "0b0e5f6a-1c2d-4e3f-8a9b-0c1d2e3f4a5b";
    let scene = Scene::new();
    assert_eq!(scene.prompt("first", [done()], &["--session-id", ID, JSON]).ok().json()["session_id"], ID);
    assert_has(&scene.run([], &["--session-id", ID]).err, &[ID]);
    assert_has(&scene.run([done()], &["--resume", ID]).ok().sent(), &["first"]);
}

#[test]
fn partial_messages_add_up_to_the_reply_and_a_childs_lines_name_its_call() {
    let agents =
        json!({"counter": {"description": "Counts", "prompt": "You count bees.", "tools": ["Read"]}}).to_string();
    let script =
        [call("Agent", json!({"prompt": "Count.", "subagent_type": "counter"})), say("Seven."), done().delta_chars(3)];
    let run = Scene::new()
        .run(script, &["--output-format=stream-json", "--include-partial-messages", "--agents", &agents])
        .ok();
    assert_has(&run.turn(1).text(), &["You count bees."]);
    assert!(!run.turn(1).tool_names().contains(&"Bash"));
    let lines: Vec<Value> = run.out.lines().map(|line| line.parse().unwrap()).collect();
    let (leads, childs): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line["parent_tool_use_id"].is_null());
    assert_eq!(leads.iter().filter_map(|line| line["event"]["delta"]["text"].as_str()).collect::<String>(), DONE);
    let started = leads.iter().find(|line| line["type"] == "assistant").unwrap();
    assert_eq!(childs.last().unwrap()["parent_tool_use_id"], started["message"]["content"][0]["id"]);
}
