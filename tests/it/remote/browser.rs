//! Real browsers: on the dashboard, and through nginx and a gateway. `.ci/suites/remote` installs them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use super::webdriver::{Browser, Engine, free_port};
use crate::detached::{Stopping, attach, in_background, until_states};
use crate::support::*;

const MARKER: &str = "zebrafinch";
const ANSWER: &str = "Done:\n\n```rust\nlet x = 1; // one\n```\n\n```mermaid\nflowchart TD\nA[Hive] --> B[Jar]\n```";

/// nginx with the manual's settings, and all that has passed between it and the gateway.
struct Proxy {
    port: u16,
    nginx: Child,
    traffic: Arc<Mutex<Vec<u8>>>,
}

impl Proxy {
    fn start(scene: &Scene, gateway: u16) -> Self {
        let traffic = Arc::<Mutex<Vec<u8>>>::default();
        let tap = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = tap.local_addr().unwrap().to_string();
        let recorded = traffic.clone();
        thread::spawn(move || {
            for near in tap.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", gateway)) else { continue };
                copy(near.try_clone().unwrap(), far.try_clone().unwrap(), recorded.clone());
                copy(far, near, recorded.clone());
            }
        });
        let port = free_port();
        let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=relay -keyout relay.key \
            -out relay.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let certified = Command::new("openssl").args(certify.split_whitespace()).current_dir(&scene.root).output();
        assert!(certified.unwrap().status.success());
        let manual =
            include_str!("../../../docs/remote.md").split("```nginx").nth(1).unwrap().split("```").next().unwrap();
        let server = manual.replace("443", &format!("127.0.0.1:{port}")).replace("127.0.0.1:7434", &upstream);
        let server = server.replace("/etc/ssl/", &format!("{}/", scene.root.display()));
        let folders =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};"));
        let whole = format!(
            "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {} {server} }}",
            folders.concat()
        );
        let settings = scene.file(scene.root.join("nginx.conf"), whole);
        let nginx = Command::new("nginx")
            .args(["-e", "stderr", "-p"])
            .arg(&scene.root)
            .arg("-c")
            .arg(settings)
            .spawn()
            .unwrap();
        eventually("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, nginx, traffic }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        drop(self.nginx.kill().and_then(|()| self.nginx.wait()));
    }
}

fn copy(mut from: TcpStream, mut to: TcpStream, traffic: Arc<Mutex<Vec<u8>>>) {
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..length]).is_ok()
        {
            traffic.lock().unwrap().extend(&buffer[..length]);
        }
        drop(to.shutdown(Shutdown::Both));
    });
}

fn two_hunks(first: &str, second: &str) -> String {
    format!("{MARKER} {first}\n{}{MARKER} {second}\n", "filler\n".repeat(12))
}

fn script() -> Provider {
    Provider::new([read("a.txt"), write("a.txt", &two_hunks("1", "2")), say(ANSWER), done()])
}

/// Leaves out the second hunk, with `meanwhile` between that choice and the answer.
fn review(browser: &Browser, scene: &Scene, name: &str, meanwhile: impl FnOnce()) {
    browser.click("[aria-label='Take hunk 2 of a.txt']", "").resize(1200, 860).screenshot(&format!("{name}-desk"));
    browser.resize(390, 844).reload().sees(".question", "Taking 1 of 2 parts.").screenshot(&format!("{name}-phone"));
    meanwhile();
    browser
        .sees(".state", "waits for you")
        .click("button", "Allow")
        .sees(".token-comment", "// one")
        .sees(".diagram", "┌");
    scene.holds("a.txt", two_hunks("1", "two"));
}

fn through_a_gateway(engine: Engine) {
    let gateway = Gateway::start(&["--serve-page"]);
    let scene = Scene::new();
    let proxy = Proxy::start(&scene, gateway.port);
    let certificate = scene.root.join("relay.crt").display().to_string();
    let scene = scene.env("NODE_EXTRA_CA_CERTS", certificate);
    let _stopping = Stopping(&scene);
    scene.file("a.txt", two_hunks("one", "two"));
    let provider = script();
    in_background(&scene, &provider, "", &[&format!("--set=gateway.url=wss://127.0.0.1:{}", proxy.port)]);
    let mut terminal = attach(&scene, &provider, &[]);
    let link = terminal.wait_for("claude").pairing_link("/remote");
    let browser = Browser::start(engine);
    browser.open(&link).sees("main", "Say yes in the terminal");
    let code = browser.text().split("it shows ").nth(1).unwrap().chars().take(4).collect::<String>();
    terminal.wait_for("Pair this device?").wait_for(&code).send("y").wait_for("Paired as").submit("/detach");
    assert_eq!(terminal.finish(), 0);

    browser.sees(".state", "idle").fill("Prompt", &format!("Number the {MARKER}")).click("button", "Send");
    let listen = format!("--listen=127.0.0.1:{}", gateway.port);
    let mut restarted = None;
    review(&browser, &scene, &format!("remote-{engine:?}"), || {
        drop(gateway);
        browser.sees(".state", "Not connected");
        restarted = Some(Gateway::start(&["--serve-page", &listen]));
    });
    browser.fill("Prompt", "!touch ran").click("button", "Send").sees(".toast", "may not run commands");
    assert_eq!(provider.turn(2).text().matches("Number the").count(), 1);

    let other = Browser::start(engine);
    assert_lacks(&other.open(&link).sees("main", "It has been used").text(), &[MARKER]);
    let name = scene.command(&["devices", "--json"]).ok().json()[0]["name"].take();
    scene.command(&["devices", "revoke", name.as_str().unwrap()]).ok();
    assert_lacks(&browser.sees("main", "refused or revoked").text(), &[MARKER]);
    assert_lacks(&browser.reload().sees("main", "not paired").text(), &[MARKER]);

    // The gateway's own frames are not masked, and hold all that it has forwarded.
    let traffic = String::from_utf8_lossy(&proxy.traffic.lock().unwrap()).into_owned();
    assert_has(&traffic, &["/device HTTP", "/host HTTP"]);
    let secret = link.rsplit('.').next().unwrap();
    assert!([MARKER, "a.txt", "/api/live", secret].iter().all(|private| !traffic.contains(private)));
}

fn directly(engine: Engine) {
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    scene.file("a.txt", two_hunks("one", "two"));
    let provider = script();
    in_background(&scene, &provider, "Number them", &[]);
    until_states(&scene, &["waiting"]);
    let dashboard = Dashboard::serve(&scene);
    let browser = Browser::start(engine);
    browser.open(&dashboard.address()).sees(".running", "waiting for you").screenshot(&format!("list-{engine:?}"));
    browser.click("nav a", "Usage").sees("h1", "Usage").resize(390, 844).click(".banner a", "Number them");
    review(&browser, &scene, &format!("direct-{engine:?}"), || {});
    browser.sees(".state", "idle").screenshot(&format!("answer-{engine:?}"));
    browser
        .fill("Prompt", "/undo")
        .click("button", "Send")
        .sees("dialog .removed", MARKER)
        .screenshot(&format!("undo-{engine:?}"));
    browser.click("dialog button", "Undo").sees(".note", "Undid changes to a.txt");
    scene.holds("a.txt", two_hunks("one", "two"));
    browser.fill("Prompt", "/fork").click("button", "Send");
    until_states(&scene, &["idle", "idle"]);
    browser.click("nav a", "Sessions").sees(".badge", "fork").click("button", "New session").sees(".state", "idle");
    until_states(&scene, &["idle", "idle", "idle"]);
}

#[test]
#[ignore = "needs Chromium and nginx"]
fn chromium_through_a_gateway() {
    through_a_gateway(Engine::Chromium);
}

#[test]
#[ignore = "needs WebKit and nginx"]
fn webkit_through_a_gateway() {
    through_a_gateway(Engine::WebKit);
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_directly() {
    directly(Engine::Chromium);
}

#[test]
#[ignore = "needs WebKit"]
fn webkit_directly() {
    directly(Engine::WebKit);
}

#[test]
#[ignore = "needs Chromium"]
fn cached_tokens_are_shown_twins_are_told_apart_and_a_late_word_is_found() {
    let mut scene = Scene::new();
    let late = say(format!("{}{MARKER}", "filler ".repeat(10_000)));
    for (folder, reply) in [("~/north/shop", late), ("~/south/shop", done())] {
        scene.cwd = scene.file(format!("{folder}/file"), "").with_file_name("");
        scene.run([reply], &[]).ok();
    }
    store_session(&scene, "birds", 1, |log| log.replace("\"cache_read\":0", "\"cache_read\":999999999"));
    let dashboard = Dashboard::serve(&scene);
    let browser = Browser::start(Engine::Chromium);
    browser.open(&dashboard.address()).sees(".list small", "south/shop)").fill("Search", MARKER);
    browser.sees(".foot", "1 of 1 session").sees(".list small", "north/shop)");
    browser.fill("Search", "heron").click(".list a", "heron").sees(".tiles", "Cache hits100%");
}
