//! WebFetch, against a site of the test's own.

use std::sync::{Arc, Mutex};

use crate::support::http::Server;
use crate::support::*;

const ALLOW_SITE: &str = "--allowedTools=WebFetch(domain:127.0.0.1)";

/// The site, and the paths that were asked for.
fn site() -> (Server, Arc<Mutex<Vec<String>>>) {
    let visits = Arc::new(Mutex::new(Vec::new()));
    let log = visits.clone();
    let server = Server::start(move |incoming, out| {
        log.lock().unwrap().push(incoming.path.clone());
        let html = [("content-type", "text/html")];
        match incoming.path.as_str() {
            "/page" => out.send(200, &html, "<h1>Bees</h1><script>hum()</script><p><a href='/x'>Hive</a>\x1b[2J"),
            "/latin" => out.send(200, &html, b"<meta charset='iso-8859-1'><p>M\xfcller"),
            "/json" => out.send(200, &[("content-type", "application/json")], r#"{"a": "<b>"}"#),
            "/binary" => out.send(200, &[("content-type", "application/pdf")], "%PDF"),
            "/deep" => out.send(200, &html, "<span>".repeat(5_000)),
            "/loop" => out.send(302, &[("location", "/loop")], ""),
            "/go" => out.send(302, &[("location", &incoming.query)], ""),
            "/endless" => {
                out.begin(&[("content-type", "text/plain")])?;
                std::iter::repeat(()).try_for_each(|()| out.chunk("more\n".repeat(9_999).as_bytes()))
            }
            _ => out.send(404, &html, "<p>Nothing here"),
        }
    });
    (server, visits)
}

fn fetch(url: &str) -> Reply {
    call("WebFetch", json!({"url": url}))
}

#[test]
fn pages_come_as_bounded_text_or_a_plain_error() {
    let cases = [
        ("/page", "# Bees\n\n[Hive](/x)"),
        ("/latin", "Müller"),
        ("/json", r#"{"a": "<b>"}"#),
        ("/go?/page", "# Bees"),
        ("/binary", "not text (application/pdf)"),
        ("/deep", "nested too deeply"),
        ("/loop", "more than 10 times"),
        ("/endless", "cut after 5 MiB"),
        ("/gone", "404 Not Found"),
        ("/go?file:///notes.txt", "Only http and https"),
    ];
    let (server, _) = site();
    let reply = cases.iter().map(|(path, _)| fetch(&(server.url() + path))).reduce(Reply::and).unwrap();
    for ((_, expected), result) in cases.iter().zip(Scene::new().run([reply, done()], &[ALLOW_SITE]).ok().results()) {
        assert_has(&result, &[expected]);
        assert_lacks(&result, &["hum()", "\x1b"]);
        assert!(result.len() < 31_000);
    }
}

#[test]
fn each_host_is_approved_by_itself() {
    let (server, visits) = site();
    let (scene, other) = (Scene::new(), format!("http://localhost:{}/page", server.port()));
    scene.run([fetch(&format!("{}/json", server.url())), done()], &[]).ok();
    let disguised = format!("http://127.0.0.1@localhost:{}/page", server.port());
    let script = [fetch(&format!("{}/go?{other}", server.url())), fetch(&other), fetch(&disguised), done()];
    let results = scene.run(script, &[ALLOW_SITE]).ok().results();
    assert_has(&results[0], &["redirects to another host", &other]);
    assert_eq!(*visits.lock().unwrap(), ["/go"]);
    let run = scene.run([fetch(&other), done()], &["--allowedTools=WebFetch(domain:localhost)"]).ok();
    assert_has(&run.results()[0], &["# Bees"]);
}
