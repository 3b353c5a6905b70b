//! `longrein acp`, driven as an editor drives it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn line_ends_are_not_shown_as_a_change() {
    let scene = Scene::new();
    let path = scene.file("a.txt", "one\r\ntwo\r\nthree\r\n");
    let mut editor = Editor::open(&scene, [read("a.txt"), edit("a.txt", "two", "2"), say("Done.")]);
    editor.begin("go");
    let question = editor.question();
    let diff = json!({ "type": "diff", "path": path, "oldText": "one\ntwo\nthree\n", "newText": "one\n2\nthree\n" });
    assert_eq!(question["params"]["toolCall"]["content"][0], diff);
    editor.answer(&question, "allow");
    assert_eq!(editor.stop_reason(), "end_turn");
    scene.holds("a.txt", "one\r\n2\r\nthree\r\n");
}

#[test]
fn an_edit_is_shown_as_a_diff_and_lands_only_once_allowed() {
    let scene = Scene::new();
    let before: String = (1..=30).map(|number| format!("line {number}\n")).collect();
    let (path, after) = (scene.file("a.txt", &before), before.replace("line 20\n", "new\nlines\n"));
    let change = || edit("a.txt", "line 20\n", "new\nlines\n");
    let todos = call("TodoWrite", json!({ "todos": [{ "content": "Mend it", "status": "in_progress" }] }));
    let mut editor = Editor::open(&scene, [read("a.txt").and(todos), change(), change(), say("Done.").thinking("Hm.")]);
    editor.begin("go");
    let question = editor.question();
    let diff = json!({ "type": "diff", "path": path, "oldText": before, "newText": after });
    assert_eq!(question["params"]["toolCall"]["content"][0], diff);
    assert_eq!(question["params"]["toolCall"]["locations"], json!([{ "path": path, "line": 20 }]));
    editor.answer(&question, "no such option");
    let question = editor.question();
    scene.holds("a.txt", &before);
    editor.answer(&question, "allow");
    assert_eq!(editor.stop_reason(), "end_turn");
    scene.holds("a.txt", &after);

    assert_eq!(editor.said("agent_thought_chunk"), "Hm.");
    assert!(editor.said("agent_message_chunk").ends_with("Done."));
    assert_eq!(editor.fields("tool_call", "kind"), ["read", "think", "edit", "edit"]);
    assert_eq!(editor.fields("plan", "entries")[0][0]["status"], "in_progress");
    let statuses = editor.fields("tool_call_update", "status");
    assert!(statuses.ends_with(&["failed", "in_progress", "completed"].map(Value::from)), "{statuses:?}");
    assert_eq!(editor.fields("tool_call_update", "content").last().unwrap()[0]["type"], "diff");
    assert_eq!(editor.finish(), 0);
}

#[test]
fn sessions_are_listed_and_the_model_is_chosen() {
    let scene = Scene::new();
    let mut editor = Editor::open(&scene, [done()]);
    let choose = |model: &str| json!({ "configId": "model", "value": model });
    assert_has(&editor.ask("session/set_config_option", choose("nowhere/x"))["error"].to_string(), &["unknown model"]);
    let chosen = editor.ask("session/set_config_option", choose("deepseek/deepseek-flash"));
    assert_eq!(chosen["result"]["configOptions"][0]["currentValue"], "deepseek/deepseek-flash");
    editor.begin("Count the bees");
    assert_eq!(editor.stop_reason(), "end_turn");
    assert_eq!(editor.provider.turn(0).model, "deepseek-flash");
    let listed = editor.ask("session/list", json!({ "cwd": scene.work }))["result"]["sessions"].take();
    assert_eq!(listed[0]["sessionId"], editor.session);
    assert_eq!(listed[0]["title"], "Count the bees");
}

#[test]
fn without_a_key_the_editor_is_asked_to_sign_in() {
    let scene = Scene::new().without_keys();
    let mut editor = Editor::start(&scene, []);
    let open = json!({ "cwd": scene.work, "mcpServers": [] });
    assert_eq!(editor.ask("session/new", open.clone())["error"]["code"], -32000);
    scene.file("~/.config/longrein/credentials.toml", include_str!("../fixtures/credentials-v1.toml"));
    assert_eq!(editor.ask("authenticate", json!({ "methodId": "saved-key" }))["result"], json!({}));
    assert!(editor.ask("session/new", open)["result"]["sessionId"].is_string());
}

#[test]
fn a_high_risk_call_takes_a_second_yes() {
    for (second, kept) in [("allow", true), ("confirm", false)] {
        let scene = Scene::new();
        scene.file(".gitignore", "data\n");
        scene.file("data/db", "x");
        let mut editor = Editor::open(&scene, [bash("rm -r data"), done()]);
        editor.begin("go");
        editor.choose("allow");
        assert_has(&editor.choose(second), &["High risk", "rm -r data"]);
        assert_eq!(editor.stop_reason(), "end_turn");
        assert_eq!(scene.content("data/db").is_some(), kept);
    }
}

#[test]
fn plans_choices_and_a_sub_agents_calls_are_put_to_the_editor() {
    let scene = Scene::new();
    let choices =
        json!({ "questions": [{ "question": "Which?", "options": [{ "label": "Red" }, { "label": "Blue" }] }] });
    let script = [
        call("AskUserQuestion", choices),
        call("ExitPlanMode", json!({ "plan": "Paint it." })),
        call("Agent", json!({ "prompt": "Write the file." })),
        write("a.txt", "x\n"),
        say("The child's words."),
        done(),
    ];
    let mut editor = Editor::open(&scene, script);
    assert_eq!(editor.ask("session/set_mode", json!({ "modeId": "bypassPermissions" }))["error"]["code"], -32602);
    assert_eq!(editor.ask("session/set_mode", json!({ "modeId": "plan" }))["result"], json!({}));
    editor.begin("go");
    assert_has(&editor.choose("option-1"), &["Which?"]);
    assert_has(&editor.choose("allow"), &["Paint it."]);
    assert_has(&editor.choose("allow"), &["] Write", "a.txt"]);
    assert_eq!(editor.stop_reason(), "end_turn");
    scene.holds("a.txt", "x\n");
    assert_has(&editor.provider.sent(), &["The user: Blue"]);
    assert_eq!(editor.fields("current_mode_update", "currentModeId"), ["plan", "default"]);
    assert_lacks(&editor.said("agent_message_chunk"), &["child's words"]);
}

#[test]
fn a_cancelled_turn_says_so_wherever_it_stood_and_the_session_goes_on() {
    let scene = Scene::new();
    let provider = Provider::with(|request| match request.last() {
        last if last.contains("third") => done(),
        last if last.contains("second") => write("a.txt", "x\n"),
        _ => say("Once upon a time").delta_chars(1).stall(4, &Gate::default()),
    });
    let mut editor = Editor::open(&scene, provider);
    type Reach = fn(&mut Editor);
    let moments: [(&str, Reach); 3] = [
        ("at once", |_| {}),
        ("first", |editor| drop(editor.until(|message| message["params"]["update"]["content"]["text"].is_string()))),
        ("second", |editor| drop(editor.question())),
    ];
    for (prompt, reach) in moments {
        editor.begin(prompt);
        reach(&mut editor);
        editor.send(json!({ "method": "session/cancel", "params": { "sessionId": editor.session } }));
        assert_eq!(editor.stop_reason(), "cancelled", "{prompt}");
    }
    editor.begin("third");
    assert_eq!(editor.stop_reason(), "end_turn");
    assert_eq!(scene.content("a.txt"), None);
}

#[test]
fn a_loaded_session_is_replayed_and_goes_on() {
    let scene = Scene::new();
    let mut editor = Editor::open(&scene, [say("I will write.").and(write("a.txt", "x\n"))]);
    editor.begin("the first prompt");
    editor.question();
    let session = editor.session.clone();
    assert_eq!(editor.finish(), 0, "the input ended in the middle of a turn");
    assert_eq!(scene.content("a.txt"), None);

    let mut editor = Editor::start(&scene, [done()]);
    editor.session = session;
    let loaded = editor.ask("session/load", json!({ "cwd": scene.work, "mcpServers": [] }));
    assert_eq!(loaded["result"]["modes"]["currentModeId"], "default");
    assert_eq!(editor.said("user_message_chunk"), "the first prompt");
    assert_eq!(editor.said("agent_message_chunk"), "I will write.");
    assert_eq!(editor.fields("tool_call_update", "status"), ["failed"]);
    editor.begin("go on");
    assert_eq!(editor.stop_reason(), "end_turn");
    assert_has(&editor.provider.sent(), &["the first prompt"]);
}

#[test]
fn a_session_has_its_own_folder_servers_and_attachments() {
    const PIXEL: &str =
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let scene = Scene::new();
    let linked = scene.file("~/other/my notes.txt", "linked words");
    scene.file("~/other/private.txt", "private words");
    scene.file("~/other/.claude/commands/greet.md", "Say hello.");
    let mut server = McpServer::new([mcp_tool("echo")]).stdio("");
    (server["name"], server["env"]) = (json!("given"), json!([]));
    let mut editor = Editor::start(&scene, [done()]);
    let opened = editor.ask("session/new", json!({ "cwd": scene.path("~/other"), "mcpServers": [server] }));
    editor.session = opened["result"]["sessionId"].clone();
    let prompt = json!([
        { "type": "text", "text": "Look:" },
        { "type": "resource_link", "name": "notes", "uri": format!("file://{}", linked.display()).replace(' ', "%20") },
        { "type": "resource", "resource": { "uri": "file:///buffer", "text": format!("unsaved @private.txt {KEY}") } },
        { "type": "image", "mimeType": "image/png", "data": PIXEL },
    ]);
    assert_eq!(editor.ask("session/prompt", json!({ "prompt": prompt }))["result"]["stopReason"], "end_turn");
    assert_has(&editor.provider.sent(), &["linked words", "unsaved @private.txt", PIXEL, "mcp__given__echo"]);
    assert_lacks(&editor.provider.sent(), &["private words", KEY]);
    assert_has(&json!(editor.fields("available_commands_update", "availableCommands")).to_string(), &["greet"]);
}

#[test]
fn bad_input_gets_an_error_and_the_server_lives_on() {
    let scene = Scene::new();
    let mut editor = Editor::open(&scene, [status(400).message("no such luck"), done()]);
    let oversized = format!(r#"{{"jsonrpc":"2.0","id":7,"method":"x","params":"{}"}}"#, "x".repeat(49 << 20));
    let lines: [(&[u8], Value, i32); 4] = [
        (b"\r\n{not json", Value::Null, -32700),
        (b"{\"id\":\"a\",\"method\":\"\xff\"}", json!("a"), -32700),
        (b"[]", Value::Null, -32600),
        (oversized.as_bytes(), json!(7), -32600),
    ];
    for (line, id, code) in lines {
        editor.write(line);
        let refusal = editor.until(|message| message["error"].is_object());
        assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&id, &json!(code)));
    }
    let text = |text: &str| json!({ "prompt": [{ "type": "text", "text": text }] });
    for (method, params, words) in [
        ("no/such", json!({}), "-32601"),
        ("session/new", json!({ "cwd": 1 }), "-32602"),
        ("session/new", json!({ "cwd": "work", "mcpServers": [] }), "absolute"),
        ("session/load", json!({ "sessionId": "none", "cwd": scene.work, "mcpServers": [] }), "no session"),
        ("session/prompt", json!({ "sessionId": "none", "prompt": [] }), "not open"),
        ("session/prompt", text(" "), "empty"),
        ("session/prompt", json!({ "prompt": [{ "type": "image", "mimeType": "image/png", "data": "AAAA" }] }), "PNG"),
        ("session/prompt", text("go"), "no such luck"),
    ] {
        assert_has(&editor.ask(method, params)["error"].to_string(), &[words]);
    }
    editor.begin("go");
    assert_eq!(editor.stop_reason(), "end_turn");
    assert_eq!(editor.finish(), 0);
}

#[test]
#[ignore = "needs the official Python client; .ci/suites/editors installs it"]
fn the_official_client_approves_and_cancels() {
    let scene = Scene::new();
    let endless = say("Once upon a time").delta_chars(1).stall(4, &Gate::default());
    let provider = Provider::new([write("a.txt", "x\n"), say("Written."), endless]);
    let python = std::env::var("EDITORS_PYTHON").expect("EDITORS_PYTHON names a Python that has the client");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/editors/client.py");
    let mut client = scene.program(&python, &provider);
    assert!(client.args([script, BINARY, "acp", "--model", MODEL]).status().unwrap().success());
    scene.holds("a.txt", "x\n");
    assert_eq!(provider.steps_left(), 0);
}

struct Editor {
    provider: Provider,
    session: Value,
    child: Child,
    lines: mpsc::Receiver<String>,
    updates: Vec<Value>,
}

impl Editor {
    fn start(scene: &Scene, script: impl Into<Provider>) -> Self {
        let (provider, (sender, lines)) = (script.into(), mpsc::channel());
        let mut command = scene.program(BINARY, &provider);
        command.arg("acp").args(scene.with_usual(&[])).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut editor = Self { provider, session: Value::Null, child, lines, updates: Vec::new() };
        assert_eq!(editor.ask("initialize", json!({ "protocolVersion": 2 }))["result"]["protocolVersion"], 1);
        editor
    }

    fn open(scene: &Scene, script: impl Into<Provider>) -> Self {
        let mut editor = Self::start(scene, script);
        let opened = editor.ask("session/new", json!({ "cwd": scene.work, "mcpServers": [] }));
        assert!(editor.updates.is_empty(), "an update came before its session was known");
        editor.session = opened["result"]["sessionId"].clone();
        editor
    }

    fn write(&self, line: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.write(message.to_string().as_bytes());
    }

    /// A request's id is its method.
    fn request(&self, method: &str, mut params: Value) {
        if params["sessionId"].is_null() && !self.session.is_null() {
            params["sessionId"] = self.session.clone();
        }
        self.send(json!({ "id": method, "method": method, "params": params }));
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.until(|message| message["id"] == method)
    }

    fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line =
                self.lines.recv_timeout(WAIT_TIMEOUT).unwrap_or_else(|error| panic!("{error}: {:#?}", self.updates));
            let message: Value = line.parse().expect("nothing but protocol is printed");
            self.updates.extend(message["params"].get("update").cloned());
            if wanted(&message) {
                return message;
            }
            assert!(message["id"].is_null(), "unexpected: {message}");
        }
    }

    fn begin(&self, prompt: &str) {
        self.request("session/prompt", json!({ "prompt": [{ "type": "text", "text": prompt }] }));
    }

    fn stop_reason(&mut self) -> Value {
        let response = self.until(|message| message["id"] == "session/prompt");
        response["result"].get("stopReason").unwrap_or(&response).clone()
    }

    fn question(&mut self) -> Value {
        self.until(|message| message["method"] == "session/request_permission")
    }

    fn answer(&self, question: &Value, option: &str) {
        self.send(
            json!({ "id": question["id"], "result": { "outcome": { "outcome": "selected", "optionId": option } } }),
        );
    }

    /// Answers the next question, and returns what it showed.
    fn choose(&mut self, option: &str) -> String {
        let question = self.question();
        self.answer(&question, option);
        question["params"]["toolCall"].to_string()
    }

    fn fields(&self, kind: &str, field: &str) -> Vec<Value> {
        let updates = self.updates.iter().filter(|update| update["sessionUpdate"] == kind);
        updates.filter_map(|update| update.get(field).cloned()).collect()
    }

    fn said(&self, kind: &str) -> String {
        self.fields(kind, "content").iter().filter_map(|content| content["text"].as_str()).collect()
    }

    fn finish(mut self) -> i32 {
        self.child.stdin = None;
        eventually("the server ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code().unwrap()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
