//! Writing requests.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::streams::{answer, chat_answer, events};
use crate::config::Dialect;
use crate::protocol::{Block, CallId, Effort, Image, Message, ModelName, ModelRequest, ToolCall, ToolSpec};
use crate::provider::dialect::rules::{DIALECTS, validate_in_all_dialects, wire};
use crate::provider::dialect::{Encoders, Format};
use crate::provider::quirks::Quirks;
use crate::provider::table::{Model, Reasoning, Table};

const WRITER: &str = "one/writer";

fn model(name: &str) -> Model {
    Table::built_in().unwrap().model(&ModelName::new(name))
}

fn picture() -> Image {
    Image { media_type: "image/png".into(), base64: "cGl4ZWxz".into(), width: 1, height: 1 }
}

fn user(text: &str, images: Vec<Image>) -> Message {
    Message::User { text: text.into(), images }
}

fn call(id: &str, name: &str) -> Block {
    let id = CallId::new(id);
    Block::Call(ToolCall { id, name: name.into(), input: Default::default(), malformed: None, opaque: None })
}

/// A reply, and its results in reverse order.
fn step(writer: &str, blocks: Vec<Block>, history_changed: bool, text: &str, images: &[Image]) -> Vec<Message> {
    let result = |call: &ToolCall| Message::Result {
        call: call.id.clone(),
        tool: call.name.clone(),
        text: text.into(),
        images: images.into(),
        is_error: false,
    };
    let results: Vec<_> = blocks.iter().rev().filter_map(Block::as_call).map(result).collect();
    [vec![Message::Assistant { model: ModelName::new(writer), blocks: blocks.into(), history_changed }], results]
        .concat()
}

/// The reply goes through the log's format first, as it does on resume.
fn after(writer: &str, blocks: &[Block], history_changed: bool) -> ModelRequest {
    let stored = serde_json::from_value(json!(blocks)).unwrap();
    let messages = [vec![user("Go.", vec![])], step(writer, stored, history_changed, "Fine.", &[])].concat();
    ModelRequest { system: "Be brief.".into(), messages, ..ModelRequest::default() }
}

#[test]
fn reasoning_goes_back_as_it_came_and_only_to_its_writer() {
    for (dialect, pointer, expected) in [
        (
            Dialect::Messages,
            "/messages/1/content/0",
            json!({"type": "thinking", "thinking": "Hm.", "signature": "sealed"}),
        ),
        (Dialect::Chat, "/messages/2/reasoning_content", json!("Hm.")),
        (
            Dialect::Responses,
            "/input/1",
            json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}),
        ),
        (Dialect::Responses, "/input/2/phase", json!("commentary")),
        (Dialect::Responses, "/input/3/id", json!("fc_a")),
        (
            Dialect::Gemini,
            "/contents/1/parts/1",
            json!({"functionCall": {"id": "a", "name": "List", "args": {}}, "thoughtSignature": "sealed"}),
        ),
    ] {
        let blocks = answer(dialect, &events(dialect, "{}", false)).unwrap().blocks;
        let sent = |target, changed| wire(dialect, "", &model(target), &after(WRITER, &blocks, changed));
        assert_eq!(sent(WRITER, false).pointer(pointer), Some(&expected));
        assert_eq!(sent(WRITER, true).pointer(pointer) == Some(&expected), dialect != Dialect::Messages);
        let foreign = sent("one/other", false).to_string();
        assert!(["sealed", "Hm.", "fc_a"].iter().all(|opaque| !foreign.contains(opaque)), "{foreign}");
        assert_eq!(validate_in_all_dialects(&after(WRITER, &blocks, false)), Ok(()));
    }
}

#[test]
fn a_routers_details_are_merged_and_survive_arriving_late() {
    let text = |fields: Value| json!({"reasoning_details": [fields]});
    let extra = json!({"google": {"thought_signature": "late"}});
    let reply = chat_answer(json!([
        {"tool_calls": [{"id": "a", "function": {"name": "A"}}]},
        {"tool_calls": [{"extra_content": extra}]},
        text(json!({"type": "reasoning.text", "index": 0, "text": "H"})),
        text(json!({"type": "reasoning.text", "index": 0, "text": "m.", "signature": null})),
        text(json!({"type": "reasoning.text", "index": 0, "signature": "sealed"})),
        text(json!({"type": "reasoning.encrypted", "index": 0, "data": "x"})),
    ]));
    let sent = &wire(Dialect::Chat, "openrouter", &model(WRITER), &after(WRITER, &reply.blocks, false))["messages"][2];
    let merged = json!({"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "sealed"});
    assert_eq!(sent["reasoning_details"], json!([merged, {"type": "reasoning.encrypted", "index": 0, "data": "x"}]));
    assert_eq!(sent["tool_calls"][0]["extra_content"], extra);
}

#[test]
fn effort_and_limits_are_spelt_as_each_model_takes_them() {
    use Dialect::{Chat, Gemini, Messages, Responses};
    let plain = "";
    let thinking = "/generationConfig/thinkingConfig";
    for (dialect, provider, name, effort, pointer, expected) in [
        (
            Messages,
            plain,
            "anthropic/claude-sonnet-5-5",
            None,
            "/thinking",
            json!({"type": "adaptive", "display": "summarized"}),
        ),
        (Messages, plain, "anthropic/claude-sonnet-5-5", Some(Effort::None), "/output_config/effort", json!("low")),
        (Messages, plain, "anthropic/claude-haiku-4-5", Some(Effort::Low), "/thinking/budget_tokens", json!(2048)),
        (Messages, plain, "anthropic/claude-haiku-4-5", Some(Effort::Low), "/output_config", Value::Null),
        (Messages, plain, "anthropic/new", None, "/thinking", Value::Null),
        (Messages, plain, "anthropic/new", None, "/max_tokens", json!(16_384)),
        (
            Responses,
            plain,
            "openai/gpt-5.5",
            Some(Effort::Max),
            "/reasoning",
            json!({"effort": "xhigh", "summary": "auto"}),
        ),
        (Responses, plain, "openai/gpt-4.1", Some(Effort::High), "/reasoning", Value::Null),
        (
            Gemini,
            plain,
            "gemini/gemini-3.8-flash",
            Some(Effort::Max),
            thinking,
            json!({"includeThoughts": true, "thinkingLevel": "HIGH"}),
        ),
        (Chat, "deepseek", "deepseek/deepseek-flash", Some(Effort::Medium), "/reasoning_effort", json!("high")),
        (Chat, "deepseek", "deepseek/deepseek-flash", Some(Effort::None), "/thinking/type", json!("disabled")),
        (Chat, "openrouter", "openrouter/new", Some(Effort::Low), "/reasoning/effort", json!("low")),
        (Chat, "openai", "gateway/gpt-4o", None, "/max_completion_tokens", json!(16_384)),
        (Chat, "ollama", "ollama/new", None, "/max_tokens", Value::Null),
    ] {
        let request = ModelRequest { messages: vec![user("Go.", vec![])], effort, ..ModelRequest::default() };
        let body = wire(dialect, provider, &model(name), &request);
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), &expected, "{body}");
    }
}

#[test]
fn another_models_calls_are_made_acceptable() {
    let mut request =
        ModelRequest { effort: Some(Effort::High), ..after(WRITER, &[call("functions.Read:0", "a.b")], false) };
    request.messages.push(user("And?", vec![]));
    let sent = |dialect, provider, target| wire(dialect, provider, &model(target), &request);
    assert_eq!(sent(Dialect::Chat, "", WRITER)["messages"][3]["tool_call_id"], "functions.Read:0");
    assert_eq!(sent(Dialect::Chat, "deepseek", "deepseek/new")["messages"][2]["reasoning_content"], " ");

    let body = sent(Dialect::Messages, "", "anthropic/claude-haiku-4-5");
    let call = &body["messages"][1]["content"][0];
    assert!(call["id"].as_str().unwrap().chars().all(|c| c.is_ascii_alphanumeric()) && call["name"] == "a_b");
    assert_eq!(body.get("thinking"), None, "thinking cannot start among calls that began without it");

    let messages = &sent(Dialect::Chat, "mistral", "mistral/new")["messages"];
    assert_eq!(messages[3]["tool_call_id"].as_str().unwrap().len(), 9);
    assert_eq!([&messages[4]["role"], &messages[5]["content"]], ["assistant", "And?"]);
}

#[test]
fn images_are_sent_or_replaced_by_a_note() {
    let messages =
        [vec![user("", vec![picture()])], step(WRITER, vec![call("a", "Read")], false, "Seen.", &[picture()])];
    let request = ModelRequest { messages: messages.concat(), ..ModelRequest::default() };
    for dialect in DIALECTS {
        for (images, expected) in [(true, [2, 0]), (false, [0, 2])] {
            let body = wire(dialect, "", &Model { images, ..model(WRITER) }, &request).to_string();
            assert_eq!(["cGl4ZWxz", "does not take images"].map(|text| body.matches(text).count()), expected, "{body}");
        }
    }
}

#[test]
fn the_cache_is_marked_where_this_request_and_the_last_one_end() {
    let mut request = after(WRITER, &[call("a", "Read")], false);
    request.messages.extend(step(WRITER, vec![call("b", "Read")], false, "Fine.", &[]));
    let body = wire(Dialect::Messages, "", &model(WRITER), &request);
    for block in [&body["system"][0], &body["messages"][2]["content"][0], &body["messages"][4]["content"][0]] {
        assert_eq!(block["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
}

#[test]
fn the_rules_refuse_a_call_parted_from_its_result() {
    for lost in 0..4 {
        let mut request = after(WRITER, &[call("a", "Read"), call("b", "Read")], false);
        request.messages.remove(lost);
        assert!(validate_in_all_dialects(&request).is_err(), "without message {lost}");
    }
}

fn histories() -> impl Strategy<Value = Vec<Message>> {
    let text = || prop::sample::select(&["", " \n", "Text."]);
    let images = || prop::collection::vec(Just(picture()), 0..2);
    let opaque = prop::option::of(Just(json!({"signature": "s", "field": "reasoning", "item": {"type": "reasoning"}})));
    let block = prop_oneof![
        text().prop_map(Block::text),
        (text(), opaque).prop_map(|(text, opaque)| Block::Thinking { text: text.into(), opaque }),
        ("[a-z]{12}[.:|a-z]{0,50}", "\\PC{0,4}").prop_map(|(id, name)| call(&id, &name)),
    ];
    let said = || (text(), images()).prop_map(|(text, images)| vec![user(text, images)]);
    let writer = prop::sample::select(&[WRITER, "two/writer"]);
    let reply = (writer, prop::collection::vec(block, 0..5), any::<bool>(), text(), images())
        .prop_map(|(writer, blocks, changed, text, images)| step(writer, blocks, changed, text, &images));
    let middle = prop::collection::vec(prop_oneof![said(), reply], 0..8);
    (said(), middle, said()).prop_map(|(first, middle, last)| [first, middle.concat(), last].concat())
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn any_history_makes_a_valid_request(messages in histories()) {
        prop_assert_eq!(validate_in_all_dialects(&ModelRequest { messages, ..ModelRequest::default() }), Ok(()));
    }

    #[test]
    fn a_request_is_the_same_whatever_was_encoded_before(
        histories in [histories(), histories()],
        lost in any::<prop::sample::Index>(),
        stale_before in 0..12usize,
        change in prop::sample::select(&["quirks", "stale", "model", "images", "tools"]),
        changed_at in any::<prop::sample::Index>(),
    ) {
        let whole = histories.concat();
        let mut edited = whole.clone();
        edited[lost.index(whole.len())] = user("Left out.", vec![]);
        let grown = (1..=whole.len()).map(|length| whole[..length].to_vec());
        let requests: Vec<_> = grown.chain([edited, whole.clone(), whole[..whole.len() / 2].to_vec()]).collect();
        let thinker = Model { reasoning: Reasoning::Budget, efforts: vec![Effort::High], ..model(WRITER) };
        let shared = ModelRequest { system: "Be brief.".into(), effort: Some(Effort::High), ..ModelRequest::default() };
        let tool = json!([{"name": "Read", "description": "Reads.", "schema": {}}]);
        let tools: Arc<[ToolSpec]> = serde_json::from_value(tool).unwrap();
        for dialect in DIALECTS {
            let mut used = Encoders::default();
            for (number, messages) in requests.iter().enumerate() {
                let changed = |what| change == what && number >= changed_at.index(requests.len());
                let quirks = Quirks { short_call_ids: changed("quirks"), ..Quirks::default() };
                let format = Format { dialect, quirks, stale_before: if changed("stale") { 12 } else { stale_before } };
                let name = ModelName::new(if changed("model") { "two/writer" } else { WRITER });
                let model = Model { name, images: changed("images"), ..thinker.clone() };
                let tools = if changed("tools") { &tools } else { &shared.tools }.clone();
                let request = ModelRequest { messages: messages.clone(), tools, ..shared.clone() };
                let [later, first] = [&mut used, &mut Encoders::default()].map(|encoders| {
                    String::from_utf8(encoders.encode(format.clone(), &model, &request, None).unwrap()).unwrap()
                });
                prop_assert_eq!(later, first);
            }
        }
    }
}
