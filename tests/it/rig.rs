//! The test rig itself: what the other tests conclude depends on its refusing and showing the right things.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::support::*;

/// Posts one request and returns the whole answer.
fn post(provider: &Provider, path: &str, body: &Value) -> String {
    let mut stream = TcpStream::connect(provider.url().trim_start_matches("http://")).unwrap();
    write!(stream, "POST {path} HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len()).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn the_provider_refuses_what_real_services_refuse() {
    let hello = json!({"role": "user", "content": "hello"});
    let said = |block: Value| json!({"role": "assistant", "content": [block]});
    let used = said(json!({"type": "tool_use", "id": "a", "name": "T", "input": {}}));
    let thought = said(json!({"type": "thinking", "thinking": "", "signature": "signed-elsewhere"}));
    let cut = json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"arguments": "{"}}]});
    let unsigned = json!({"role": "model", "parts": [{"functionCall": {"name": "T", "args": {}}}]});
    let answered = json!({"role": "user", "parts": [{"functionResponse": {"name": "T"}}]});
    let cases = [
        ("/messages", json!([hello, used, hello]), "calls without results"),
        ("/messages", json!([said(json!({"type": "text", "text": " "}))]), "empty text"),
        ("/messages", json!([hello, thought, hello]), "bound to a different conversation"),
        ("/messages", json!([{"role": "user", "content": "long ".repeat(999)}]), "prompt is too long"),
        ("/chat/completions", json!([hello, cut]), "not a JSON object"),
        ("/responses", json!([{"type": "function_call_output", "call_id": "a"}]), "unknown call"),
        ("/m:streamGenerateContent", json!([unsigned, answered]), "without a signature"),
    ];
    let provider = Provider::new([]).window(1_000);
    for (path, history, fault) in cases {
        let body = json!({"max_tokens": 1, "messages": history, "input": history, "contents": history});
        assert_has(&post(&provider, path, &body), &["HTTP/1.1 400", fault]);
    }
}

#[test]
fn a_cut_stream_stops_after_its_deltas() {
    let history = json!([{"role": "user", "content": "hello", "parts": [{"text": "hello"}]}]);
    let body = json!({"max_tokens": 1, "messages": history, "input": history, "contents": history});
    let provider = Provider::new([]).aside(|_| say("firstLATER").delta_chars(5).cut(1));
    for path in ["/messages", "/chat/completions", "/responses", "/m:streamGenerateContent"] {
        let answer = post(&provider, path, &body);
        assert_has(&answer, &["HTTP/1.1 200", "first"]);
        assert_lacks(&answer, &["LATER", "\r\n0\r\n\r\n"]);
    }
}

#[test]
fn the_terminal_answers_queries_resizes_and_hangs_up() {
    let script = r#"stty -echo; printf 'ab\033[6n'; read -rd R at; stty echo; echo " at ${at#*[} in 12ms"
        read -r line; echo "$line $(stty size)"; trap 'exit 7' HUP; echo waiting; read -r; exit 7"#;
    let scene = Scene::new();
    let mut terminal = scene.terminal([], &["bash", "-c", script], (40, 10));
    terminal.wait_for("ab at 1;3 in 12ms").resize(50, 12).submit("size").wait_for("size 12 50").wait_for("waiting");
    assert!(terminal.snapshot().starts_with("ab at 1;3 in <t>\n"));
    assert!(terminal.modes_are_restored());
    terminal.hang_up();
    assert_eq!(terminal.finish(), 7);

    let mut terminal = scene.terminal([], &["sh", "-c", "stty raw; printf last"], (40, 10));
    assert_eq!(terminal.finish(), 0);
    assert!(terminal.text().starts_with("last") && !terminal.modes_are_restored());
}
