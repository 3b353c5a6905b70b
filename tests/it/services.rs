//! The first request with an account as people have it: refusals that can be adapted to, keys, headers and clouds.

use crate::support::http::Server;
use crate::support::*;

const CONFIG: &str = "~/.config/longrein/config.toml";

fn two_steps_after(refusal: Reply, model: &str) -> Run {
    Scene::new().run([refusal, read("absent"), done()], &["--model", model]).ok()
}

#[test]
fn a_refused_parameter_is_left_out_for_the_session_with_one_notice() {
    let error = json!({"error": {
        "message": "Your organization must be verified to generate reasoning summaries.",
        "param": "reasoning.summary", "code": "unsupported_value", "type": "invalid_request_error",
    }});
    let run = two_steps_after(status(400).body(error.to_string()), Dialect::Responses.model());
    let asks: Vec<_> = run.turns().iter().map(|it| it.body["reasoning"].get("summary").is_some()).collect();
    assert_eq!(asks, [true, false, false]);
    assert_eq!(run.err.matches("reasoning.summary").count(), 1, "{}", run.err);
}

#[test]
fn a_small_balance_lowers_the_output_limit() {
    let refusal = status(402).message("This request requires more credits. You can only afford 5000.");
    let run = two_steps_after(refusal, "openrouter/openai/gpt-6.2-sol");
    assert_eq!(run.turn(2).body["max_tokens"], 4500);
    assert_has(&run.err, &["credit for only 5000"]);
}

#[test]
fn the_same_refusal_twice_ends_the_turn() {
    let provider = Provider::with(|_| status(400).message("Unknown parameter: 'stream_options'"));
    let run = Scene::new().run(provider, &["--model", Dialect::Chat.model()]);
    assert_eq!(run.code, 1);
    assert_eq!(run.turns().len(), 2);
}

#[test]
fn headers_reach_their_own_provider_alone_and_their_secrets_are_withheld() {
    let scene =
        Scene::new().env("TEAM", "bees").env("ANTHROPIC_CUSTOM_HEADERS", "X-Api-Token: token-0123456789\nX-A: b");
    scene.file(CONFIG, "[providers.deepseek.headers]\nX-Team = 'of-${TEAM}'");
    scene.file("notes", "token-0123456789");
    let run = scene.run([read("notes"), done()], &[]).ok();
    assert_eq!(run.turn(0).headers["x-api-token"], "token-0123456789");
    assert_lacks(&run.results()[0], &["token-0123456789"]);
    let headers = scene.run([done()], &["--model", Dialect::Chat.model()]).ok().turn(0).headers;
    assert_eq!(headers["x-team"], "of-bees");
    assert!(!headers.contains_key("x-api-token"));
}

#[test]
fn a_key_command_runs_once_and_again_after_a_refusal() {
    let scene = Scene::new().without_keys();
    scene.file(
        "~/.claude/settings.json",
        r#"{"apiKeyHelper": "echo >>~/runs; echo helper-key-$(($(wc -l <~/runs)))-0123456"}"#,
    );
    scene.file("notes", "helper-key-2-0123456");
    let run = scene.run([status(401), read("notes"), done()], &[]).ok();
    let keys: Vec<_> = run.turns().iter().map(|it| it.headers["x-api-key"].clone()).collect();
    assert_eq!(keys, ["helper-key-1-0123456", "helper-key-2-0123456", "helper-key-2-0123456"]);
    assert_lacks(&run.results()[0], &["helper-key"]);

    scene.file("~/.claude/settings.json", r#"{"apiKeyHelper": "echo locked >&2; exit 3"}"#);
    assert_has(&scene.run([], &[]).err, &["api_key_command", "locked"]);
}

#[test]
fn each_cloud_takes_a_turn_with_a_key() {
    let provider = Provider::with(|_| done());
    let url = provider.url();
    let scene = Scene::new().without_keys().env("CLAUDE_CODE_USE_BEDROCK", "1").env("ANTHROPIC_BEDROCK_BASE_URL", &url);
    let scene = scene.env("AWS_BEARER_TOKEN_BEDROCK", KEY).env("AZURE_OPENAI_ENDPOINT", &url);
    let scene = scene.env("AZURE_OPENAI_API_KEY", KEY);
    scene.run(&provider, &["--model=haiku"]).ok();
    assert_eq!(provider.turn(0).model, "global.anthropic.claude-haiku-5-5");
    assert_eq!(provider.turn(0).headers["authorization"], format!("Bearer {KEY}"));
    scene.run(&provider, &["--model=azure/my-deployment"]).ok();
    assert_eq!(provider.turn(1).dialect, Dialect::Responses);
    assert_eq!(provider.turn(1).headers["api-key"], KEY);
}

#[test]
fn a_cloud_without_credentials_says_how_to_sign_in() {
    for (name, advice) in [("BEDROCK", "aws sso login"), ("VERTEX", "gcloud auth")] {
        let provider = Provider::new([]);
        let scene = Scene::new().env(&format!("CLAUDE_CODE_USE_{name}"), "1").env("GOOGLE_CLOUD_PROJECT", "hive");
        let run = scene.env(&format!("ANTHROPIC_{name}_BASE_URL"), provider.url()).run(&provider, &[]);
        assert_ne!(run.code, 0);
        assert_has(&run.err, &[advice]);
        assert!(run.requests().is_empty());
    }
}

fn note_on(scene: &Scene, name: &str) -> String {
    let all = scene.command(&["models", "--json"]).ok().json();
    all.as_array().unwrap().iter().find(|model| model["name"] == name).unwrap()["note"].to_string()
}

#[test]
fn a_refresh_brings_prices_and_a_failed_one_keeps_them() {
    let model = json!({
        "litellm_provider": "anthropic", "mode": "chat", "max_input_tokens": 300_000,
        "input_cost_per_token": 7e-6, "output_cost_per_token": 9e-6,
    });
    let catalog = Server::start(move |incoming, out| match incoming.path.as_str() {
        "/good" => out.json(200, &json!({"claude-next": model})),
        _ => out.send(200, &[], "<html>"),
    });
    let scene = Scene::new();
    let refresh =
        |path| scene.command(&["models", "--refresh", &format!("--set=catalog_url={}/{path}", catalog.url())]);
    refresh("good").ok();
    assert_has(&refresh("bad").err, &["cannot read the catalogue"]);
    assert_has(&note_on(&scene, "anthropic/claude-next"), &["300k", "$7"]);
    let result = scene.run([done()], &["--model=anthropic/claude-next", "--output-format=json"]).ok().json();
    assert!(result["total_cost_usd"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_stored_catalogue_of_version_1_opens() {
    let scene = Scene::new();
    scene.file("~/.local/share/longrein/models.json", include_str!("../fixtures/models-v1.json"));
    assert_has(&note_on(&scene, "anthropic/claude-next"), &["300k", "$7"]);
}

#[test]
fn doctor_says_when_the_service_lacks_the_chosen_model() {
    let with = |id: &str| {
        let provider = Provider::new([]).route("/v1/models", json!({"data": [{"id": id}]}));
        Scene::new().start(provider, &["doctor", "--model=anthropic/claude-mine"]).finish()
    };
    assert_lacks(&with("claude-mine").out, &["does not list"]);
    assert_has(&with("claude-mind").out, &["claude-mine", "claude-mind"]);
}
