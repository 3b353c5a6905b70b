//! What must not be sent: a request that the service has stopped on purpose, and a key.

use serde_json::{Value, json};

use crate::support::*;

const WHY: &str = "It looked like poaching";

fn stream(events: &[Value]) -> Reply {
    raw(events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>())
}

fn error(code: u16, error: Value) -> Reply {
    status(code).body(json!({ "error": error }).to_string())
}

fn refusal_with_a_call() -> Vec<Value> {
    let call = json!({"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "touch made"}});
    vec![
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 9}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": call}),
        json!({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"explanation": WHY}}}),
        json!({"type": "message_stop"}),
    ]
}

#[test]
fn a_safety_stop_ends_the_turn_with_its_explanation_in_every_dialect() {
    let stop = json!({"type": "invalid_request_error", "code": "misalignment_policy_violation", "message": "Stopped.",
        "misalignment": {"detailed_explanation": WHY}});
    let declined = json!({"type": "message", "content": [{"type": "refusal", "refusal": WHY}]});
    let table = [
        (Dialect::Responses, error(403, stop.clone())),
        (Dialect::Responses, stream(&[json!({"type": "response.failed", "response": {"error": stop}})])),
        (Dialect::Responses, stream(&[json!({"type": "response.completed", "response": {"output": [declined]}})])),
        (Dialect::Messages, stream(&refusal_with_a_call())),
        (Dialect::Messages, stream(&refusal_with_a_call()[..3])),
        (Dialect::Chat, error(400, json!({"code": "content_filter", "message": format!("{WHY} in an image")}))),
        (Dialect::Chat, error(500, json!({"code": "content_policy_violation", "message": WHY}))),
        (Dialect::Chat, stream(&[json!({"choices": [{"delta": {"refusal": WHY}, "finish_reason": "stop"}]})])),
        (Dialect::Gemini, stream(&[json!({"promptFeedback": {"blockReason": "SAFETY", "blockReasonMessage": WHY}})])),
        (Dialect::Gemini, stream(&[json!({"candidates": [{"finishReason": "SPII", "finishMessage": WHY}]})])),
    ];
    for (dialect, refusal) in table {
        let scene = Scene::new();
        let flags = [ALLOW, "--model", dialect.model(), "--fallback-model=claude-haiku-4-5"];
        let run = scene.run([bash("true"), refusal, done()], &flags);
        assert_eq!((run.code, run.requests().len(), scene.content("made")), (1, 2, None), "{}", run.err);
        assert_has(&run.err, &[WHY]);
        assert_lacks(&run.err, &["API key"]);
    }
}

#[test]
fn a_session_goes_on_after_a_refusal() {
    let scene = Scene::new();
    assert_eq!(scene.run([stream(&refusal_with_a_call())], &[ALLOW]).code, 1);
    assert_lacks(&scene.run([done()], &["--continue"]).ok().sent(), &["touch made"]);
}

#[test]
fn a_key_is_in_no_request_and_no_log_whichever_way_it_came() {
    let scene = Scene::new();
    scene.file("AGENTS.md", format!("Instructions with {KEY}\n"));
    scene.file(".claude/commands/ship.md", format!("A command with {KEY}\n"));
    let hooks = json!({"Stop": [{"hooks": [{"command": format!("true {KEY}")}]}]});
    scene.file(".claude/settings.json", json!({ "hooks": hooks }).to_string());
    let script = [write("f", KEY), say(format!("A reply with {KEY}"))];
    let run = scene.prompt("/ship", script, &[ALLOW, &format!("--append-system-prompt=A prompt with {KEY}")]).ok();
    let log = scene.content(scene.session().join("lead.jsonl")).unwrap();
    assert_has(&run.sent(), &["Instructions with [key withheld]", "command with [key withheld]", "prompt with [key"]);
    for text in [&run.sent(), &run.out, &log] {
        assert_lacks(text, &[KEY]);
    }
}
