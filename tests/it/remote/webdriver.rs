//! Chromium and WebKit, through their WebDriver servers.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::*;

/// `find(selector, text)` is the first visible element that has the text.
const FIND: &str = "const find = (selector, text) => [...document.querySelectorAll(selector)]
    .find((it) => it.getClientRects().length && !it.matches(':disabled') && it.textContent.includes(text));";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Chromium,
    WebKit,
}

/// Has a profile of its own. It is closed when dropped.
pub struct Browser {
    driver: Child,
    session: String,
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    _home: Scene,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Browser {
    pub fn start(engine: Engine) -> Self {
        let quiet = ["--headless", "--no-sandbox", "--disable-background-networking", "--disable-component-update"];
        let (program, mut wanted) = match engine {
            Engine::Chromium => ("chromedriver", json!({"goog:chromeOptions": {"args": quiet}})),
            Engine::WebKit => ("WebKitWebDriver", json!({})),
        };
        wanted["acceptInsecureCerts"] = true.into();
        let port = free_port();
        let home = Scene::new();
        let mut command = Command::new(program);
        command.arg(format!("--port={port}")).env("HOME", &home.home).stdout(Stdio::null()).stderr(Stdio::null());
        let driver = command.spawn().expect("the driver is installed");
        eventually("the driver listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        #[expect(deprecated, reason = "it is the one that the program has")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(WAIT_TIMEOUT).build().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{port}/session"), runtime, client, _home: home };
        let opened = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", opened["sessionId"].as_str().unwrap_or_else(|| panic!("{opened}")));
        browser
    }

    pub fn open(&self, address: &str) -> &Self {
        self.post("/url", json!({"url": address}));
        self
    }

    pub fn reload(&self) -> &Self {
        self.post("/refresh", json!({}));
        self
    }

    /// Asserts that the page is not wider than that.
    #[track_caller]
    pub fn resize(&self, width: u32, height: u32) -> &Self {
        self.post("/window/rect", json!({"width": width, "height": height}));
        let fits = "[...document.querySelectorAll('html, .scroller')].every((it) => it.scrollWidth <= innerWidth)";
        self.until(&format!("return innerWidth <= {} && {fits}", width.max(500)), json!([]));
        self
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) -> &Self {
        self.until("return find(...arguments)", json!([selector, text]));
        self
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) -> &Self {
        self.until("const it = find(...arguments); it?.click(); return Boolean(it)", json!([selector, text]));
        self
    }

    #[track_caller]
    pub fn fill(&self, label: &str, text: &str) -> &Self {
        let script = "const it = find(`[aria-label=\"${arguments[0]}\"]`, ''); if (!it) return false;
            it.value = arguments[1]; return it.dispatchEvent(new Event('input', {bubbles: true}))";
        self.until(script, json!([label, text]));
        self
    }

    pub fn text(&self) -> String {
        self.run("return document.body.innerText", &json!([])).to_string()
    }

    pub fn screenshot(&self, name: &str) {
        use base64::Engine;
        let Ok(folder) = std::env::var("SCREENSHOTS") else { return };
        let picture = self.exchange(self.client.get(format!("{}/screenshot", self.session)));
        let picture = base64::engine::general_purpose::STANDARD.decode(picture.as_str().unwrap()).unwrap();
        std::fs::write(format!("{folder}/{name}.png"), picture).unwrap();
    }

    #[track_caller]
    fn until(&self, script: &str, arguments: Value) {
        let holds = || matches!(self.run(script, &arguments), it if it == true || (it.is_object() && it.get("error").is_none()));
        assert!(comes_true(holds), "gave up on {script} with {arguments}: {}", self.text());
    }

    fn run(&self, script: &str, arguments: &Value) -> Value {
        self.post("/execute/sync", json!({"script": format!("{FIND}{script}"), "args": arguments}))
    }

    fn post(&self, path: &str, body: Value) -> Value {
        self.exchange(self.client.post(format!("{}{path}", self.session)).json(&body))
    }

    fn exchange(&self, request: reqwest::RequestBuilder) -> Value {
        let response = self.runtime.block_on(async { request.send().await?.json::<Value>().await });
        response.map_or_else(|error| json!({"error": error.to_string()}), |mut whole| whole["value"].take())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.exchange(self.client.delete(&self.session));
        drop(self.driver.kill().and_then(|()| self.driver.wait()));
    }
}
