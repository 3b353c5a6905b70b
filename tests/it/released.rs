//! The JSON that other programs read, against `tests/fixtures/released/`.
//!
//! A fixture is the least that an output holds. Later versions may add members to an object and items to a list. In a
//! fixture, `"*"` stands for any text or any key, and a number for any number.

use std::io::BufRead;

use serde_json::{Map, Value};

use crate::support::*;

const EVENTS: &str = "PreToolUse PostToolUse PostToolUseFailure PermissionRequest UserPromptSubmit Stop SubagentStart \
    SubagentStop SessionStart SessionEnd PreCompact Notification";

fn holds(released: &Value, actual: &Value) -> bool {
    match (released, actual) {
        (Value::Object(released), Value::Object(actual)) => released.iter().all(|(key, released)| {
            actual.iter().any(|(name, actual)| (key == "*" || key == name) && holds(released, actual))
        }),
        (Value::Array(released), Value::Array(actual)) => {
            released.iter().all(|released| actual.iter().any(|actual| holds(released, actual)))
        }
        (Value::String(released), Value::String(_)) if released == "*" => true,
        (Value::Number(_), Value::Number(_)) => true,
        _ => released == actual,
    }
}

/// The fixture is an object with a member for each of `outputs`.
#[track_caller]
fn assert_released(name: &str, outputs: Map<String, Value>) {
    let path = format!("{}/tests/fixtures/released/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let released: Map<String, Value> = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let kept = |key: &String| released.get(key).zip(outputs.get(key)).is_some_and(|(old, new)| holds(old, new));
    let broken: Vec<_> = released.keys().chain(outputs.keys()).filter(|key| !kept(key)).collect();
    assert!(broken.is_empty(), "{name}.json does not match {broken:?} in:\n{}", Value::Object(outputs.clone()));
}

fn lines(text: &str) -> Value {
    text.lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

#[test]
fn only_additions_match() {
    let released = json!({"id": "*", "kind": "fact", "count": 1, "by": {"*": [true]}});
    let changed = |key: &str, value: Value| {
        let mut actual = json!({"id": "7", "kind": "fact", "count": 2.5, "by": {"day": [false, true]}});
        actual[key] = value;
        holds(&released, &actual)
    };
    assert!(changed("novelty", json!(1)));
    for (key, value) in [("id", json!(7)), ("kind", json!("note")), ("count", json!(null)), ("by", json!({"day": []}))]
    {
        assert!(!changed(key, value), "{key}");
    }
    assert!(!holds(&released, &json!({"id": "7"})));
}

#[test]
fn subcommands() {
    let (scene, server) = (Scene::new(), McpServer::new([mcp_tool("greet")]).http());
    let save = call("Memory", json!({"action": "save", "text": "The shop sells tea."}));
    scene.run([write("new", "x\n").and(save), done()], &[ALLOW]).ok();
    scene.command(&["mcp", "add", "near", &server.url()]).ok();
    scene.command(&["task", "add", "Dig"]).ok();
    let commands = [
        "sessions",
        "undo",
        "redo",
        "config --disallowedTools=Edit",
        "doctor",
        "mcp list",
        "task add Build --blocked-by=1",
        "task list",
        "task show 1",
        "memory list",
        "memory search tea",
        "memory dream",
        "memory forget tea",
        "memory reset --yes",
    ];
    let output = |command: &str| scene.command(&command.split(' ').chain(["--json"]).collect::<Vec<_>>()).json();
    assert_released("subcommands", commands.into_iter().map(|command| (command.into(), output(command))).collect());
}

#[test]
fn headless_runs() {
    let scene = Scene::new();
    let script = [say("Looking.").thinking("Hm.").and(bash("true")).and(write("new", "x")), done()];
    let stream = scene.run(script, &["--allowedTools=Bash", "--output-format=stream-json"]).ok();
    let failed = scene.run([status(400)], &["--output-format=json"]);
    assert_released(
        "headless",
        Map::from_iter([("stream".into(), lines(&stream.out)), ("failed".into(), failed.json())]),
    );
}

/// Rules and hooks name these.
#[test]
fn tools_and_their_arguments() {
    let scene = Scene::new();
    scene.file(".claude/skills/ship.md", "Ship it.");
    let flags = ["--set=aids.deferred_tools=false", "--set=lsp.rust.command=['absent']"];
    let request = scene.run([done()], &flags).ok().turn(0);
    let tool = |it: &Value| (it["name"].as_str().unwrap().to_owned(), it["input_schema"]["properties"].clone());
    assert_released("tools", request.body["tools"].as_array().unwrap().iter().map(tool).collect());
}

#[test]
fn hook_payloads() {
    let scene = Scene::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "cat >> \"$HOME/told\""}]}]);
    let hooks: Map<_, _> = EVENTS.split_whitespace().map(|event| (event.to_owned(), hook.clone())).collect();
    scene.file(".claude/settings.json", json!({ "hooks": hooks }).to_string());
    let child = call("Agent", json!({"prompt": "Look."}));
    let mut terminal = scene.screen([write("new", "x"), bash("ls"), read("absent"), child, say("Seen."), done()], &[]);
    let has_heard = |event: &str| scene.content("~/told").is_some_and(|told| told.contains(&format!("\"{event}\"")));
    terminal.submit("go");
    eventually("the user is notified", || has_heard("Notification"));
    terminal.wait_for("waits for you").wait_armed().send("y").wait_for(DONE);
    eventually("the turn stops", || has_heard("Stop"));
    terminal.submit("/compact");
    eventually("compaction starts", || has_heard("PreCompact"));
    terminal.submit("/exit");
    terminal.finish();

    let told = lines(&scene.content("~/told").unwrap());
    let of =
        |event: &str| told.as_array().unwrap().iter().filter(|it| it["hook_event_name"] == event).cloned().collect();
    assert_released("hooks", EVENTS.split_whitespace().map(|event| (event.to_owned(), of(event))).collect());
}

#[test]
fn the_chronicle_of_tasks_teammates_and_worktrees() {
    let scene = Scene::new();
    scene.commit_all();
    let lead = Provider::new([
        call("TaskCreate", json!({"subject": "Dig"})),
        call("TaskUpdate", json!({"taskId": "1", "status": "completed"})),
        call("Agent", json!({"prompt": "Rest.", "name": "ada"})),
    ]);
    scene.start(&lead, &scene.with_usual(&["-p", "go", "-w", "side"])).finish();
    let projects = std::fs::read_dir(scene.path("~/.local/share/longrein/projects")).unwrap().flatten();
    let chronicle =
        projects.filter_map(|project| scene.content(project.path().join("events.jsonl"))).collect::<String>();
    assert_released("chronicle", Map::from_iter([("events.jsonl".into(), lines(&chronicle))]));
}

#[test]
fn stored_routes_of_the_dashboard() {
    let scene = Scene::new();
    let log = store_session(&scene, "birds", 1, |log| log);
    let folder = log.trim_end_matches("/lead.jsonl");
    scene.file(format!("{folder}/team/roster.json"), include_str!("../fixtures/roster-1.json"));
    scene.file(format!("{folder}/team/inbox/lead.jsonl"), include_str!("../fixtures/inbox-1.jsonl"));
    scene.file(format!("{folder}/../../tasks/2.json"), include_str!("../fixtures/task-1.json"));
    scene.run([call("Memory", json!({"action": "save", "text": "The shop sells tea."})), done()], &[]).ok();
    let dashboard = Dashboard::serve(&scene);
    let routes = [
        "/api/about",
        "/api/sessions?search=renamed",
        "/api/sessions/birds-0123456789ab/00000001",
        "/api/sessions/birds-0123456789ab/00000001/logs/lead",
        "/api/sessions/birds-0123456789ab/00000001/team",
        "/api/overview?project=birds-0123456789ab",
        "/api/tasks/birds-0123456789ab",
        "/api/memory",
        "/api/settings",
    ];
    let mut outputs: Map<_, _> = routes.into_iter().map(|route| (route.to_owned(), dashboard.json(route))).collect();
    let (metrics, label_value) = (dashboard.get("/metrics"), regex::Regex::new(r#"="[^"]*""#).unwrap());
    let name = |sample: &str| label_value.replace_all(sample.rsplit_once(' ').unwrap().0, "").into_owned();
    let kinds = metrics.lines().filter(|line| line.starts_with("# TYPE")).map(str::to_owned);
    let samples = metrics.lines().filter(|line| !line.starts_with('#')).map(name);
    outputs.insert("/metrics".into(), kinds.chain(samples).collect());
    assert_released("dashboard", outputs);
}

#[test]
fn the_live_route_of_the_dashboard() {
    let scene = Scene::new();
    let terminal = scene.screen([say("Writing.").and(write("new", "x\n")), done()], &[]);
    let dashboard = Dashboard::of(&terminal);
    let stream = dashboard.open("GET /api/live", &dashboard.credentials(), "");
    let mut events = Vec::new();
    for event in stream.lines().filter_map(|line| line.unwrap().parse::<Value>().ok()) {
        events.push(event.clone());
        let route = format!("/api/live/{}", events[0]["session"].as_str().unwrap());
        let order = match &event["body"]["live"] {
            live if live == "caught_up" => json!({"command": "submit", "agent": "lead", "text": "go", "when": "steer"}),
            live if live["asked"].is_object() => {
                json!({"command": "answer", "ask": live["asked"]["id"], "answer": {"answer": "allow"}})
            }
            _ if event["body"]["committed"]["type"] == "turn_ended" => break,
            _ => continue,
        };
        assert_eq!(dashboard.post(&route, &order), 204);
    }
    assert_released("live", Map::from_iter([("/api/live".into(), events.into())]));
}
