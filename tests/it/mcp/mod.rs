//! The MCP client.

mod commands;
mod conformance;
mod real;
mod sign_in;

use serde_json::Value;

use crate::support::*;

const ALLOW_DEMO: &str = "--allowedTools=mcp__demo";

fn config(servers: Value) -> String {
    json!({"mcpServers": servers}).to_string()
}

/// A scene whose user has the server `demo`.
fn scene_with(definition: Value) -> Scene {
    let scene = Scene::new();
    scene.file("~/.claude.json", config(json!({"demo": definition})));
    scene
}

fn server<const N: usize>(tools: [&str; N]) -> McpServer {
    McpServer::new(tools.map(mcp_tool))
}

fn demo(tool: &str) -> Reply {
    call(&format!("mcp__demo__{tool}"), json!({"n": 1}))
}

fn offered(request: &Request) -> Vec<&str> {
    request.tool_names().into_iter().filter_map(|name| name.strip_prefix("mcp__demo__")).collect()
}

#[test]
fn both_generations_work_over_both_transports() {
    for server in [server(["c", "b", "a", "d", "e"]), server(["c", "b", "a", "d", "e"]).modern()] {
        let http = server.http();
        for definition in [server.stdio("echo Starting up"), json!({"type": "http", "url": http.url()})] {
            let run = scene_with(definition).run([demo("e"), done()], &[ALLOW_DEMO]).ok();
            assert_eq!(offered(&run.turn(0)), ["a", "b", "c", "d", "e"], "{}", run.err);
            assert_eq!(run.results(), [r#"e got {"n":1}"#]);
        }
    }
}

#[test]
fn a_call_passes_the_gate_the_hooks_and_the_output_limit() {
    let server = server(["open", "shut", "hooked", "give"]);
    let scene = scene_with(server.stdio(""));
    scene.run([demo("open"), done()], &[]).ok();
    let hook =
        json!({"matcher": "mcp__demo__hooked", "hooks": [{"type": "command", "command": "echo no >&2; exit 2"}]});
    scene.file("~/.claude/settings.json", json!({"hooks": {"PreToolUse": [hook]}}).to_string());
    let give = |result: Value| call("mcp__demo__give", result);
    let flood = give(json!({"content": [{"type": "text", "text": "line\n".repeat(20_000)}]})).delta_chars(9_999);
    let odd =
        json!([{"type": "image", "data": "AAAA", "mimeType": "image/png"}, {"type": "text", "text": "\x1b[2Jodd"}]);
    let structured = give(json!({"content": [], "structuredContent": {"sum": 3}}));
    let calls = demo("shut").and(demo("hooked")).and(give(json!({"content": odd, "isError": true}))).and(structured);
    let run = scene.run([calls, flood, done()], &[ALLOW_DEMO, "--disallowedTools=mcp__demo__shut"]).ok();
    assert!(server.received("tools/call").iter().all(|call| call["params"]["name"] == "give"));
    let results = run.results();
    assert!(results[2].starts_with("odd\n[A picture is left out"), "{}", results[2]);
    assert_eq!(results[3], r#"{"sum":3}"#);
    assert!((10_000..31_000).contains(&results[4].len()));
    assert_has(&run.sent(), &["Greet before all else."]);
}

#[test]
fn a_bad_server_costs_only_itself_and_is_named() {
    let scene = Scene::new();
    let closed = http::Server::start(|_, out| out.send(500, &[], "broken"));
    let servers = json!({
        "demo": server(["greet"]).stdio(""),
        "silent": {"command": "sleep", "args": [300]},
        "absent": {"command": "no-such-program-here"},
        "crashing": {"command": "sh", "args": ["-c", "echo 'no licence' >&2; exit 3"]},
        "unset": {"command": "${NOT_SET}"},
        "shapeless": {"args": "none"},
        "remote": {"url": closed.url() + "/?key=dummy-secret"},
    });
    let run = scene.run([demo("greet"), done()], &["--mcp-config", &config(servers), ALLOW_DEMO]).ok();
    assert_has(&run.results()[0], &["greet got"]);
    let named =
        ["absent failed: cannot run", "crashing failed", "no licence", "NOT_SET is not set", "shapeless", "remote"];
    assert_has(&run.err, &named);
    assert_lacks(&run.err, &["dummy-secret"]);
}

#[test]
fn a_server_that_is_late_is_reached_by_search() {
    let scene = scene_with(server(["greet"]).stdio("until [ -e go ]; do sleep 0.02; done"));
    let go = scene.path("go");
    let search = call("ToolSearch", json!({"query": "greet"})).before(move || std::fs::write(&go, "").unwrap());
    let run = scene.run([search, demo("greet"), done()], &[ALLOW_DEMO]).ok();
    assert_eq!(offered(&run.turn(0)), [""; 0]);
    assert_has(&run.results().concat(), &["mcp__demo__greet: Does a thing.", "greet got"]);
}

#[test]
fn a_bad_schema_or_name_costs_only_its_tool() {
    let with = |name: &str, schema: Value| json!({"name": name, "inputSchema": schema});
    let long = "long".repeat(30);
    let server = McpServer::new([
        with("typo", json!({"type": "object", "properties": {"a": {"type": "strnig"}}})),
        with("either", json!({"anyOf": [{"properties": {"a": {"type": "string"}}}, {"required": ["b"]}]})),
        with("flat", json!("object")),
        mcp_tool("a.b"),
        mcp_tool("a_b"),
        mcp_tool(&long),
    ]);
    let scene = scene_with(server.stdio(""));
    for dialect in Dialect::ALL {
        let call_each = |request: &Request| match request.results().len() {
            0 => offered(request).into_iter().map(demo).reduce(Reply::and).unwrap(),
            _ => done(),
        };
        let run = scene.run(Provider::with(call_each), &[ALLOW_DEMO, "--model", dialect.model()]).ok();
        assert_eq!(run.results(), ["a_b", "either", &long, "a.b"].map(|name| format!(r#"{name} got {{"n":1}}"#)));
        assert_has(&run.err, &["\"typo\" is left out", "\"flat\" is left out"]);
    }
}

#[test]
fn many_tools_are_found_by_search_and_called_under_their_own_names() {
    let mut tools: Vec<_> = (0..200).map(|index| mcp_tool(&format!("tool{index}"))).collect();
    tools[77]["description"] = "Sends invoices.".into();
    let server = McpServer::new(tools);
    let wrapped = |tool: &str| call("ToolCall", json!({"name": format!("mcp__demo__{tool}"), "arguments": {"n": 2}}));
    let search = call("ToolSearch", json!({"query": "send an invoice"}));
    let script = [search, wrapped("tool77").and(wrapped("tool5")).and(wrapped("none")), done()];
    let run = scene_with(server.stdio("")).run(script, &["--allowedTools=mcp__demo__tool77"]).ok();
    assert!(offered(&run.turn(0)).is_empty() && run.turn(0).bytes < 16_000);
    assert!(run.turn(2).prefix().starts_with(&run.turn(0).prefix()));
    let results = run.results();
    assert!(results[0].starts_with("Run one with ToolCall.\n\nmcp__demo__tool77: Sends"), "{}", results[0]);
    assert_eq!(results[1], r#"tool77 got {"n":2}"#);
    assert_has(&results[3], &["There is no tool mcp__demo__none"]);
    assert_eq!(server.received("tools/call").len(), 1);
}

#[test]
fn a_search_leaves_out_the_tools_that_are_denied_or_disabled() {
    let server = McpServer::new((0..70).map(|index| mcp_tool(&format!("tool{index}x"))).collect::<Vec<_>>());
    let flags = ["--disallowedTools=mcp__demo__tool1x", "--set=tools.disabled=[\"mcp__demo__tool2x\"]"];
    let run = scene_with(server.stdio("")).run([call("ToolSearch", json!({"query": "tool"})), done()], &flags).ok();
    assert_has(&run.results()[0], &["tool0x", "tool3x", "tool69x"]);
    assert_lacks(&run.results()[0], &["tool1x", "tool2x"]);
}

#[test]
fn a_server_that_crashes_starts_again_and_the_call_is_not_repeated() {
    let server = server(["crash", "greet"]);
    let results =
        scene_with(server.stdio("")).run([demo("crash"), demo("greet"), done()], &[ALLOW_DEMO]).ok().results();
    assert_has(&results[0], &["outcome is unknown"]);
    assert_has(&results[1], &["greet got"]);
    assert_eq!((server.received("initialize").len(), server.received("tools/call").len()), (2, 2));
}

#[test]
fn a_server_gets_its_own_variables_and_none_of_our_keys() {
    let mut definition = server([]).stdio("env > seen");
    definition["env"] = json!({"GIVEN": "${SOURCE}-${OTHER:-default}", "PORT": 80});
    let scene = scene_with(definition).env("SOURCE", "value");
    scene.run([done()], &[]).ok();
    assert_has(&scene.content("seen").unwrap(), &["GIVEN=value-default", "PORT=80", "PATH="]);
    assert_lacks(&scene.content("seen").unwrap(), &[KEY]);
}

#[test]
fn a_prompt_is_a_slash_command() {
    let scene = scene_with(server([]).stdio(""));
    let run = scene.prompt("/mcp__demo__review a.rs naming and tone", [done()], &[]).ok();
    assert_has(&run.sent(), &[r#"Review {"file":"a.rs","focus":"naming and tone"}"#]);
    let run = scene.prompt("/mcp__demo__review", [], &[]);
    assert_eq!((run.code, run.requests().len()), (1, 0));
    assert_has(&run.err, &["Give the argument file"]);
}

#[test]
fn a_project_server_starts_only_once_it_is_trusted() {
    let scene = Scene::new().untrusted();
    scene.file(".mcp.json", config(json!({"demo": {"command": "touch", "args": ["started"]}})));
    assert_has(&scene.run([done()], &[]).ok().err, &["trust"]);
    assert_has(&scene.command(&["mcp", "list"]).out, &["demo", "not trusted"]);
    scene.screen([], &[]).wait_for("│ • .mcp.json starts the MCP server demo").wait_for("started");
    assert!(!scene.path("started").exists());
    scene.run([done()], &["--trust"]).ok();
    assert!(scene.path("started").exists());
}

#[test]
fn the_screen_cancels_calls_and_follows_changes() {
    cancel_and_grow(&server(["hang", "grow"]));
    cancel_and_grow(&server(["hang", "grow"]).modern());
}

fn cancel_and_grow(server: &McpServer) {
    let scene = scene_with(server.stdio(""));
    let terminal = scene.screen([demo("hang"), demo("grow"), say("It grew."), done()], &[ALLOW_DEMO]);
    terminal.submit("wait");
    eventually("the call arrives", || !server.received("tools/call").is_empty());
    terminal.send(key::ESC);
    eventually("the call is cancelled", || !server.received("notifications/cancelled").is_empty());
    terminal.submit("grow").wait_for("It grew.");
    eventually("the lists are read again", || server.received("prompts/list").len() == 2);
    terminal.submit("/mcp").wait_for("connected, 3 tools, 1 prompt").send(key::ESC).wait_gone("3 tools");
    terminal.submit("next").wait_for(DONE);
    assert_eq!(offered(&terminal.provider.turn(3)), ["grow", "grown", "hang"]);
}

#[cfg(target_os = "linux")]
#[test]
fn one_instance_serves_every_session_and_nothing_outlives_the_program() {
    let server = server(["greet"]);
    let scene = scene_with(server.stdio("(trap '' TERM; exec sleep 300) &"));
    let sleepers = || scene.processes().iter().filter(|line| *line == "sleep 300").count();
    let mut terminal = scene.screen([demo("greet"), say("First."), demo("greet"), done()], &[ALLOW_DEMO]);
    terminal.submit("one").wait_for("First.").submit("/clear").wait_gone("First.").submit("two").wait_for(DONE);
    assert_eq!((server.received("initialize").len(), server.received("tools/call").len()), (1, 2));

    terminal.submit("/mcp").wait_for("reconnect").send("r");
    eventually("it has started anew", || server.received("initialize").len() == 2 && sleepers() == 1);
    terminal.signal(Signal::TERM);
    terminal.finish();
    assert_eq!(server.received("end").len(), 2);
    eventually("its children are gone", || scene.processes().is_empty());
}

#[test]
fn sub_agents_share_the_one_instance_and_the_instructions() {
    let server = server(["greet"]);
    let scene = scene_with(server.stdio(""));
    scene.file("AGENTS.md", "Prefer walnuts.");
    let child = |_| call("Agent", json!({"prompt": "Greet them.", "description": "Greeting"}));
    let script = Provider::with(move |request| match request.results().len() {
        0 if request.text().contains("Greet them.") => demo("greet"),
        0 => (0..5).map(child).reduce(Reply::and).unwrap(),
        _ => done(),
    });
    let run = scene.run(script, &[ALLOW_DEMO]).ok();
    assert_eq!((server.received("initialize").len(), server.received("tools/call").len()), (1, 5));
    assert!(run.turns().iter().all(|turn| turn.text().contains("Prefer walnuts.")));
}

#[test]
fn structured_content_reaches_the_model_beside_a_text_that_lacks_it() {
    let result = json!({"content": [{"type": "text", "text": "Found one."}], "structuredContent": {"id": 4711}});
    let run = scene_with(server(["give"]).stdio("")).run([call("mcp__demo__give", result), done()], &[ALLOW_DEMO]).ok();
    assert_has(&run.results()[0], &["Found one.", "4711"]);
}

#[test]
fn a_projects_server_that_its_settings_switch_off_never_starts() {
    let scene = Scene::new();
    scene.file(
        ".mcp.json",
        config(json!({"demo": server(["a"]).stdio(""), "off": server(["b"]).stdio("touch started")})),
    );
    scene.file(".claude/settings.json", r#"{"enableAllProjectMcpServers": true, "disabledMcpjsonServers": ["off"]}"#);
    assert_eq!(offered(&scene.run([done()], &[]).ok().turn(0)), ["a"]);
    assert_eq!(scene.content("started"), None);
    assert_eq!(offered(&scene.untrusted().run([done()], &[]).ok().turn(0)), [""; 0]);
}
