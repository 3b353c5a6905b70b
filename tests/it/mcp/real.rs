//! Servers that others wrote. `.ci/suites/mcp` installs and starts them.

use super::*;

fn given(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run .ci/suites/mcp"))
}

/// These take a while to start on a busy machine, and a search waits for them.
fn once_connected(calls: Reply) -> Provider {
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
    convert_times(&scene_with(json!({"command": given("MCP_TIME_SERVER")})));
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
    let scene = scene_with(json!({"command": "sh", "args": ["-c", wrapper, given("MCP_TIME_SERVER")]}));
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
    let scene = scene_with(json!({"type": "http", "url": given("MCP_EVERYTHING_URL")}));
    let calls = call("mcp__demo__echo", json!({"message": "日本語"}))
        .and(call("mcp__demo__get-sum", json!({"a": 19, "b": 23})))
        .and(call("mcp__demo__get-tiny-image", json!({})));
    let run = scene.run(once_connected(calls), &[ALLOW_DEMO]).ok();
    assert_has(&run.results().concat(), &["Echo: 日本語", "42"]);
    assert_has(&run.sent(), &["image/png"]);
    assert_lacks(&run.err, &["left out", "failed"]);
    assert_has(&scene.prompt("/mcp__demo__args-prompt Kyoto", [done()], &[]).ok().sent(), &["weather in Kyoto"]);
}
