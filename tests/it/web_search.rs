//! WebSearch, against services of the test's own.

use std::process::{Command, Stdio};

use crate::support::http::Server;
use crate::support::*;

const ALLOW_SEARCH: &str = "--allowedTools=WebSearch";
const SEARCH_KEY: &str = "dummy-search-key-0123456789";

fn search() -> [Reply; 2] {
    [call("WebSearch", json!({"query": "grey heron", "blocked_domains": ["spam.example"]})), done()]
}

fn pages(snippet: &str) -> serde_json::Value {
    json!([
        {"url": "https://birds.example/heron", "title": "Herons", snippet: "They wade."},
        {"url": "https://www.spam.example/", "title": "Buy herons", snippet: "Cheap."},
    ])
}

#[track_caller]
fn assert_found(run: &Run) {
    assert_has(&run.results()[0], &["Herons", "https://birds.example/heron"]);
    assert_lacks(&run.results()[0], &["Buy"]);
}

#[test]
fn each_service_is_asked_in_its_own_way() {
    let server = Server::start(|incoming, out| {
        let is_in_query = incoming.query.contains("q=grey+heron");
        match incoming.path.as_str() {
            "/searxng/search" if is_in_query && incoming.query.contains("format=json") => {
                out.json(200, &json!({"results": pages("content")}))
            }
            "/brave/search" if is_in_query && incoming.header("x-subscription-token") == SEARCH_KEY => {
                out.json(200, &json!({"web": {"results": pages("description")}}))
            }
            "/tavily/search"
                if incoming.header("authorization").ends_with(SEARCH_KEY) && incoming.json()["query"].is_string() =>
            {
                out.json(200, &json!({"results": pages("content")}))
            }
            _ => out.json(401, &json!({"error": "who are you"})),
        }
    });
    for service in ["searxng", "brave", "tavily"] {
        let scene = Scene::new().env("BRAVE_API_KEY", SEARCH_KEY).env("TAVILY_API_KEY", SEARCH_KEY);
        scene.file(
            "~/.config/longrein/config.toml",
            format!("[search]\nservice = '{service}'\nurl = '{}/{service}'", server.url()),
        );
        let run = scene.run(search(), &[ALLOW_SEARCH]).ok();
        assert_found(&run);
        assert_has(&run.results()[0], &["They wade."]);
        assert_has(&scene.run(search(), &[]).ok().results()[0], &["needs approval"]);
    }
    let wrong = format!("--set=search.url={}/elsewhere", server.url());
    assert_has(&Scene::new().run(search(), &[ALLOW_SEARCH, &wrong]).ok().results()[0], &["401", "who are you"]);
}

#[test]
fn the_providers_own_search_is_used_and_a_model_without_one_is_offered_none() {
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": "{}"}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "web_search_tool_result", "tool_use_id": "s", "content": pages("page_age")}}),
        json!({"type": "content_block_stop", "index": 1}),
        json!({"type": "content_block_start", "index": 2, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 2, "delta": {"type": "text_delta", "text": "They eat fish."}}),
        json!({"type": "content_block_stop", "index": 2}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ];
    let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    let [asking, last] = search();
    let run = Scene::new().run([asking, raw(stream), last], &[ALLOW_SEARCH]).ok();
    assert_eq!(run.turn(1).tool_names(), ["web_search"]);
    assert_found(&run);
    assert_has(&run.results()[0], &["They eat fish."]);

    let run = Scene::new().run([done()], &["--model", Dialect::Chat.model()]).ok();
    assert!(!run.turn(0).tool_names().contains(&"WebSearch"));
}

#[test]
#[ignore = "needs searx"]
fn a_real_searx_is_understood() {
    let engine = Server::start(|_, out| out.json(200, &json!({"found": pages("text")})));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = json!({
        "general": {"debug": false, "instance_name": "test"},
        "search": {"safe_search": 0, "autocomplete": "", "default_lang": "", "ban_time_on_fail": 0, "max_ban_time_on_fail": 0, "prefer_configured_language": false},
        "server": {"port": port, "bind_address": "127.0.0.1", "secret_key": "dummy", "base_url": false, "image_proxy": false, "http_protocol_version": "1.0", "method": "GET"},
        "ui": {"static_path": "/usr/share/python3-searx/static", "templates_path": "/usr/share/python3-searx/templates", "default_theme": "oscar", "default_locale": "", "theme_args": {}},
        "locales": {"en": "English"},
        "doi_resolvers": {"none": "http://127.0.0.1/"},
        "default_doi_resolver": "none",
        "outgoing": {"request_timeout": 30},
        "enabled_plugins": [],
        "engines": [{
            "name": "birds", "engine": "json_engine", "shortcut": "bi", "categories": "general", "enable_http": true,
            "search_url": format!("{}/?q={{query}}", engine.url()),
            "results_query": "found", "url_query": "url", "title_query": "title", "content_query": "text",
        }],
    });
    let scene = Scene::new();
    let mut searx = Command::new("searx-run");
    searx
        .env_clear()
        .env("HOME", &scene.home)
        .env("SEARX_SETTINGS_PATH", scene.file("~/searx.yml", settings.to_string()));
    let mut searx = searx.stdout(Stdio::null()).spawn().expect("searx is installed; run .ci/suites/search");
    let run = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually("searx listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        scene.run(search(), &[ALLOW_SEARCH, &format!("--set=search.url=http://127.0.0.1:{port}")])
    }));
    searx.kill().and_then(|()| searx.wait()).unwrap();
    assert_found(&run.unwrap().ok());
}
