//! Servers that others wrote. `.ci/suites/mcp` installs and starts them.

use super::*;

/// These take a while to start on a busy machine, and a search waits for them.
pub(super) fn once_connected(calls: Reply) -> Provider {
    Provider::with(move |request| {
        let (results, is_offered) = (request.results(), !offered(request).is_empty());
        match results.last() {
            None if is_offered => calls.clone(),
            None => call("ToolSearch", json!({"query": "demo"})),
            Some(last) if last.contains("still connecting") => call("ToolSearch", json!({"query": "demo"})),
            Some(last) if last.starts_with("Run one with") => calls.clone(),
            Some(_) => done(),
        }
    })
}

#[test]
#[ignore = "needs mcp-server-time"]
fn the_time_server_answers_on_stdio() {
    convert_times(&scene_with(json!({"command": from_suite("MCP_TIME_SERVER")})));
}

#[test]
#[ignore = "needs mcp-server-time"]
fn the_time_server_answers_without_a_handshake() {
    // It speaks both generations, so a wrapper refuses the older.
    let wrapper = r#"read -r first
        case $first in
            *'"initialize"'*) echo '{"jsonrpc": "2.0", "id": 0, "error": {"code": -32601, "message": "No"}}'; cat >&2 ;;
            *) { printf '%s\n' "$first"; cat; } | tee sent | "$0" ;;
        esac"#;
    let scene = scene_with(json!({"command": "sh", "args": ["-c", wrapper, from_suite("MCP_TIME_SERVER")]}));
    convert_times(&scene);
    assert_has(&scene.content("sent").unwrap(), &["server/discover", "2026-07-28"]);
}

fn convert_times(scene: &Scene) {
    let convert = |zone: &str| {
        call("mcp__demo__convert_time", json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": zone}))
    };
    let run = scene.run(once_connected(convert("Asia/Tokyo").and(convert("Mars/Olympus"))), &[ALLOW_DEMO]).ok();
    assert_has(&run.results().concat(), &["T21:00:00+09:00", "Invalid timezone"]);
    assert_lacks(&run.err, &["left out", "failed"]);
}

#[test]
#[ignore = "needs server-everything"]
fn the_everything_server_answers_over_http() {
    let scene = scene_with(json!({"type": "http", "url": from_suite("MCP_EVERYTHING_URL")}));
    let calls = call("mcp__demo__echo", json!({"message": "日本語"}))
        .and(call("mcp__demo__get-sum", json!({"a": 19, "b": 23})))
        .and(call("mcp__demo__get-tiny-image", json!({})));
    let run = scene.run(once_connected(calls), &[ALLOW_DEMO]).ok();
    assert_has(&run.results().concat(), &["Echo: 日本語", "42"]);
    assert_has(&run.sent(), &["image/png"]);
    assert_lacks(&run.err, &["left out", "failed"]);
    assert_has(&scene.prompt("/mcp__demo__args-prompt Kyoto", [done()], &[]).ok().sent(), &["weather in Kyoto"]);
}

#[test]
#[ignore = "needs server-everything"]
fn resources_are_listed_read_and_mentioned_over_both_kinds_of_http() {
    const DOCUMENT: &str = "demo://resource/static/document/architecture.md";
    for (kind, variable) in [("http", "MCP_EVERYTHING_URL"), ("sse", "MCP_EVERYTHING_SSE_URL")] {
        let scene = scene_with(json!({"type": kind, "url": from_suite(variable)}));
        let calls = call("ListMcpResourcesTool", json!({}))
            .and(call("ReadMcpResourceTool", json!({"server": "demo", "uri": DOCUMENT})))
            .and(call("mcp__demo__get-structured-content", json!({"location": "Chicago"})));
        let run = scene.run(once_connected(calls), &[ALLOW_DEMO]).ok();
        assert_has(&run.results().concat(), &[DOCUMENT, "# Everything Server", "temperature"]);
        let run = scene.prompt(&format!("Explain @demo:{DOCUMENT}"), [done()], &[]).ok();
        assert_has(&run.sent(), &["# Everything Server"]);
    }
}

#[test]
#[ignore = "needs server-everything"]
fn a_servers_form_is_put_to_the_user() {
    let scene = scene_with(json!({"type": "http", "url": from_suite("MCP_EVERYTHING_URL")}));
    let screen = scene.screen(once_connected(call("mcp__demo__trigger-elicitation-request", json!({}))), &[ALLOW_DEMO]);
    screen.submit("go").wait_for("The MCP server demo asks").wait_armed().send(key::ESC).wait_for(DONE);
    assert_has(&screen.provider.results().concat(), &["decline"]);
}
