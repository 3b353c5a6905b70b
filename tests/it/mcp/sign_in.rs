//! OAuth, with the test as the service and as the browser.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Url;

use super::*;

/// A server that takes only the access token whose number is `valid`, and issues that one.
fn guarded(server: McpServer, valid: Arc<AtomicUsize>) -> http::Server {
    http::Server::start(move |incoming, out| {
        let (base, token) = (format!("http://{}", incoming.header("host")), valid.load(Ordering::SeqCst));
        let (token, body) = (format!("dummy-access-{token}"), String::from_utf8_lossy(&incoming.body));
        let is_due = body.contains("refresh_token=dummy-refresh") || body.contains("code=granted");
        let answer = match incoming.path.as_str() {
            "/mcp" if incoming.header("authorization") == format!("Bearer {token}") => {
                return server.serve(incoming, out);
            }
            "/mcp" => {
                let challenge = format!("Bearer resource_metadata=\"{base}/.well-known/oauth-protected-resource/mcp\"");
                return out.send(401, &[("www-authenticate", &challenge)], "");
            }
            "/.well-known/oauth-protected-resource/mcp" => {
                json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]})
            }
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": base, "authorization_endpoint": format!("{base}/authorize"),
                "token_endpoint": format!("{base}/token"), "registration_endpoint": format!("{base}/register"),
                "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => json!({"client_id": "client", "redirect_uris": incoming.json()["redirect_uris"]}),
            "/token" if is_due => {
                json!({"access_token": token, "token_type": "Bearer", "refresh_token": "dummy-refresh"})
            }
            _ => return out.send(404, &[], ""),
        };
        out.json(200, &answer)
    })
}

/// Does what the user's browser would, after a visit from a page that does not know the state.
fn come_back(scene: &Scene) {
    eventually("the browser is opened", || scene.content("page").is_some_and(|page| page.ends_with('\n')));
    let page: Url = scene.content("page").unwrap().trim().parse().unwrap();
    std::fs::remove_file(scene.path("page")).unwrap();
    let parameter = |name: &str| page.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    assert_eq!(parameter("code_challenge_method"), "S256");
    let callback: Url = parameter("redirect_uri").parse().unwrap();
    for (state, expected) in [("guessed".to_owned(), "This is not"), (parameter("state"), "You can close")] {
        let mut stream = std::net::TcpStream::connect(("127.0.0.1", callback.port().unwrap())).unwrap();
        write!(stream, "GET /callback?code=granted&state={state} HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert_has(&answer, &[expected]);
    }
}

#[test]
fn a_sign_in_is_kept_secret_refreshed_and_forgotten() {
    let valid = Arc::new(AtomicUsize::new(1));
    let service = guarded(server(["greet"]), valid.clone());
    let scene = scene_with(json!({"url": service.url() + "/mcp"})).env("BROWSER", "sh -c 'echo $0 > page'");
    assert_has(&scene.run([done()], &[]).ok().err, &["longrein mcp login demo"]);

    let login = scene.start([], &["mcp", "login", "demo"]);
    come_back(&scene);
    login.finish().ok();
    let stored = scene.path("~/.config/longrein/mcp-tokens").read_dir().unwrap().next().unwrap().unwrap().path();
    assert_eq!(stored.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let expire = move || valid.store(2, Ordering::SeqCst);
    let script = [demo("greet"), demo("greet").before(expire), read(stored.to_str().unwrap()), done()];
    let run = scene.run(script, &[ALLOW_DEMO, ALLOW]).ok();
    assert_eq!(run.results()[..2], [r#"greet got {"n":1}"#; 2]);
    assert_lacks(&run.sent(), &["dummy-access", "dummy-refresh"]);

    scene.command(&["mcp", "logout", "demo"]).ok();
    let terminal = scene.screen([], &[]);
    terminal.wait_for("needs a sign-in").submit("/mcp").wait_for("reconnect").send("s");
    come_back(&scene);
    eventually("it is signed in again", || stored.exists());
}
