//! The dashboard's routes. `browser` has the tests that need Chromium or Prometheus.

mod browser;
mod live;

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// The sum of the samples whose line has all of `parts`.
fn total(metrics: &str, parts: &[&str]) -> f64 {
    let lines = metrics.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn titles(page: &Value) -> Vec<&str> {
    page["sessions"].as_array().unwrap().iter().map(|session| session["title"].as_str().unwrap()).collect()
}

#[test]
fn every_route_needs_the_token_and_the_right_host_and_origin() {
    let scene = Scene::new();
    let dashboard = Dashboard::serve(&scene);
    let (port, token) = (dashboard.port, &dashboard.token);
    let (host, good) = (format!("Host: 127.0.0.1:{port}\r\n"), dashboard.credentials());
    let refused = [
        (host.clone(), 401),
        (format!("{host}Authorization: Bearer {token}0\r\n"), 401),
        (format!("{host}Cookie: token={token}\r\n"), 401),
        (format!("Authorization: Bearer {token}\r\n"), 403),
        (good.replace("127.0.0.1", "example.com"), 403),
        (good.replace(&format!(":{port}"), ":1"), 403),
        (format!("{good}Origin: http://example.com\r\n"), 403),
        (format!("{good}Origin: http://127.0.0.1:1\r\n"), 403),
        (format!("{good}Origin: null\r\n"), 403),
    ];
    for route in ["GET /", "GET /metrics", "GET /assets/x/app.js", "GET /api/settings", "POST /api/live/x", "GET /x"] {
        for (headers, status) in &refused {
            let (got, answer) = dashboard.ask(route, headers, "");
            assert_eq!(got, *status, "{route} with {headers}");
            assert_lacks(&answer, &[token]);
        }
    }
    let (status, page) = dashboard.ask(&format!("GET /?token={token}"), &format!("Host: localhost:{port}\r\n"), "");
    assert_eq!(status, 200);
    assert_has(&page, &["default-src 'none'", "nosniff", &format!("/assets/{token}/app.js")]);
    assert_lacks(&page, &["unsafe-", "set-cookie"]);
    assert_eq!(dashboard.ask("GET /metrics", &format!("{good}Origin: http://127.0.0.1:{port}\r\n"), "").0, 200);
    assert_ne!(&Dashboard::serve(&scene).token, token);

    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/dashboard")).unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        if name != "index.html" && !name.ends_with(".d.ts") {
            assert_eq!(dashboard.ask(&format!("GET /assets/{token}/{name}"), &host, "").0, 200, "{name}");
        }
    }
}

#[test]
fn bad_requests_get_errors_and_the_server_lives_on() {
    let scene = Scene::new();
    store_session(&scene, "birds", 1, |log| log);
    let dashboard = Dashboard::serve(&scene);
    let (long_search, huge) = (format!("GET /api/sessions?search={}", "a".repeat(501)), " ".repeat((8 << 20) + 1));
    let cases = [
        ("not a request at all", "", 400),
        ("GET /api/sessions?skip=many", "", 400),
        ("GET /api/overview?since=someday", "", 400),
        (&long_search, "", 400),
        ("GET /api/sessions/birds-0123456789ab/absent", "", 404),
        ("GET /api/sessions/birds-0123456789ab/00000001/logs/..%2F00000001%2Flead", "", 404),
        ("GET /api/tasks/..", "", 404),
        ("GET /api/live", "", 404),
        ("DELETE /metrics", "", 405),
        ("POST /api/memory", r#"{"act":{"forget":{"id":"absent"}}}"#, 400),
        ("POST /api/memory", r#"{"act":{"stop_job":{"id":"1"}}}"#, 400),
        ("POST /api/live/x", "{", 400),
        ("POST /api/live/x", r#"{"command":"dance"}"#, 422),
        ("POST /api/live/x", &huge, 413),
    ];
    for (request, body, status) in cases {
        assert_eq!(dashboard.ask(request, &dashboard.credentials(), body).0, status, "{request}");
    }
    assert_eq!(titles(&dashboard.json("/api/sessions")), ["Rename the heron"]);

    let second = scene.command(&["dashboard", "--port", &dashboard.port.to_string()]);
    assert_eq!(second.code, 2);
    assert_has(&second.err, &["cannot listen on port", "name another"]);
}

#[test]
fn metrics_follow_the_store_and_count_a_fork_once() {
    let scene = Scene::new();
    let dashboard = Dashboard::serve(&scene);
    let requests = || total(&dashboard.get("/metrics"), &["longrein_request_duration_seconds_count"]);
    assert_eq!(requests(), 0.0);
    let script = [status(429).header("retry-after", "0"), bash("true"), read("absent.txt"), done()];
    let run = scene.run(script, &[ALLOW, "--output-format=json"]).ok().json();
    scene.command(&["task", "add", "Count the herons"]).ok();
    let metrics = dashboard.get("/metrics");
    let expected: [(&[&str], f64); 8] = [
        (&["longrein_tokens_total", MODEL, "\"output\""], run["usage"]["output_tokens"].as_f64().unwrap()),
        (&["longrein_cost_usd_total"], run["total_cost_usd"].as_f64().unwrap()),
        (&["longrein_request_duration_seconds_bucket", "+Inf"], 3.0),
        (&["longrein_retries_total"], 1.0),
        (&["longrein_tool_calls_total", "Bash", "done"], 1.0),
        (&["longrein_tool_calls_total", "Read", "failed"], 1.0),
        (&["longrein_turns_total", "lead", "done"], 1.0),
        (&["longrein_tasks", "pending"], 1.0),
    ];
    for (parts, value) in expected {
        assert!((total(&metrics, parts) - value).abs() < 1e-6, "{parts:?} should be {value} in:\n{metrics}");
    }
    scene.run([done()], &["--continue"]).ok();
    assert_eq!(requests(), 4.0);
    scene.run([done()], &["--continue", "--fork-session"]).ok();
    assert_eq!(requests(), 5.0);

    let project = dashboard.json("/api/about")["projects"][0]["id"].take();
    let (project, original) = (project.as_str().unwrap(), run["session_id"].as_str().unwrap());
    fs::remove_dir_all(scene.path(format!("~/.local/share/longrein/projects/{project}/sessions/{original}"))).unwrap();
    assert_eq!(requests(), 5.0);
}

#[test]
fn sessions_of_all_projects_are_searched_and_damaged_ones_are_marked() {
    let scene = Scene::new();
    store_session(&scene, "birds", 1, |log| log.replace("Renamed.", "The Über crane (grus) is in."));
    store_session(&scene, "fish", 2, |log| log.replace("the heron", "the pike").replace("{\"seq\":10,", "oops"));
    store_session(&scene, "fish", 3, |_| "\u{0}garbage\n".to_owned());
    store_session(&scene, "fish", 4, |log| log.replace("\"longrein_session\":1", "\"longrein_session\":99"));
    let dashboard = Dashboard::serve(&scene);
    let all = dashboard.json("/api/sessions");
    assert_eq!(all["total"], 4);
    assert_has(&all.to_string(), &["1 line of", "nothing readable", "upgrade longrein"]);
    assert_eq!(total(&dashboard.get("/metrics"), &["longrein_sessions", "damaged"]), 3.0);

    let found = dashboard.json("/api/sessions?search=HERON+%C3%BCber+(grus");
    assert_eq!(titles(&found), ["Rename the heron"]);
    assert_eq!(found["sessions"][0]["excerpt"], "The Über crane (grus) is in.");
    assert_eq!(titles(&dashboard.json("/api/sessions?project=fish-0123456789ab&search=rename")), ["Rename the pike"]);
    assert_eq!(dashboard.json("/api/sessions?search=absent"), json!({"sessions": [], "total": 0}));

    let log = dashboard.json("/api/sessions/fish-0123456789ab/00000002/logs/lead?after=8");
    assert_eq!([&log["entries"][0]["seq"], &log["entries"][1]["seq"]], [9, 11]);
    assert_eq!(dashboard.json("/api/overview?since=2026-12-24")["projects"].as_object().unwrap().len(), 2);
    assert_eq!(dashboard.json("/api/overview?since=2026-12-27")["sessions"], 0);
}

#[test]
fn each_page_of_a_log_has_the_changes_that_depend_on_earlier_pages() {
    let scene = Scene::new();
    store_session(&scene, "birds", 1, |log| log.replace("a prompt that was rewound", &"x".repeat(9 << 20)));
    let dashboard = Dashboard::serve(&scene);
    let page = |after| dashboard.json(&format!("/api/sessions/birds-0123456789ab/00000001/logs/lead?after={after}"));
    let first = page(23);
    assert_eq!(first["more"], true);
    assert_eq!(first["entries"][0]["markdown"], json!([[{"tag": "p", "children": ["Renamed."]}]]));
    // The first read goes on from the cached cursor, and the second starts over.
    let second = page(27);
    assert_eq!(second, page(27));
    assert_eq!(second["entries"][4]["changes"][0], json!({"change": "rewound", "from": 26}));
}

#[test]
fn damage_at_the_end_of_a_log_is_marked_too() {
    let scene = Scene::new();
    store_session(&scene, "birds", 1, |log| format!("{log}junk\n{{}}\n"));
    assert_has(&Dashboard::serve(&scene).json("/api/sessions").to_string(), &["2 lines of"]);
}

#[test]
fn settings_have_their_sources_and_no_secrets() {
    let scene = Scene::new();
    let provider = "[providers.mine]\ndialect = \"chat\"\nbase_url = \"https://me:dummy-password@example.invalid/v1\"";
    scene.file("~/.config/longrein/config.toml", format!("max_turns = 7\n{provider}"));
    let settings = Dashboard::serve(&scene).get("/api/settings");
    assert_has(&settings, &[r#""key":"max_turns","value":7,"source":"~/.config/longrein/config.toml"#, "****@"]);
    assert_lacks(&settings, &["dummy-password", KEY]);
}
