//! The client that the official conformance suite starts, once for each of its scenarios. That suite is the judge.

use super::*;

/// As often as a patient user would sign in.
const MAX_SIGN_INS: usize = 3;

#[test]
#[ignore = "is started by the conformance suite"]
fn client() {
    let url = std::env::args().next_back().unwrap();
    let context: Value = std::env::var("MCP_CONFORMANCE_CONTEXT").map_or(json!({}), |text| text.parse().unwrap());
    let oauth = json!({
        "clientId": context["client_id"],
        "clientSecret": context["client_secret"],
        "clientMetadataUrl": "https://conformance-test.local/client-metadata.json",
    });
    let scene = scene_with(json!({"url": url, "oauth": oauth})).env("BROWSER", "curl -sL --noproxy '*' -o /dev/null");
    for _ in 0..MAX_SIGN_INS {
        let listed = scene.command(&["mcp", "list"]).out;
        let told = if listed.contains("mcp login") { listed } else { call_every_tool(&scene) };
        if !told.contains("mcp login") {
            return assert_lacks(&told, &["failed"]);
        }
        let login = scene.command(&["mcp", "login", "demo"]);
        if login.code != 0 {
            return eprintln!("{}", login.err);
        }
    }
}

/// Accepts each form as it is. Returns what the model was told.
fn call_every_tool(scene: &Scene) -> String {
    let provider = Provider::with(|request| {
        let calls =
            offered(request).into_iter().map(|name| call(&format!("mcp__demo__{name}"), json!({"a": 1, "b": 2})));
        calls.reduce(Reply::and).filter(|_| request.results().is_empty()).unwrap_or_else(done)
    });
    let mut driver = Driver::start(scene, provider, &[ALLOW_DEMO]);
    driver.prompt("go");
    loop {
        match driver.until(|message| message["type"] == "control_request" || message["type"] == "result") {
            asked if asked["type"] == "control_request" => driver.respond(&asked, json!({"action": "accept"})),
            _ => return driver.provider.results().concat(),
        }
    }
}
