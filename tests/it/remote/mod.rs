//! A session and a device, with a real gateway between them.

mod browser;
mod device;
mod gateway;
pub mod webdriver;

use serde_json::Value;

use crate::detached::{Stopping, until_states};
use crate::support::*;
use device::{Connection, Device};

struct Paired {
    terminal: Terminal,
    device: Device,
    connection: Connection,
    /// The route for requests to its session.
    requests: String,
}

fn pair(scene: &Scene, gateway: &Gateway, script: impl Into<Provider>, command: &str) -> Paired {
    let terminal = scene.screen(script, &[&gateway.flag()]);
    let device = Device::new(&terminal.pairing_link(command), gateway.port);
    let mut connection = device.connect(true).unwrap();
    terminal.wait_for("Pair this device?").wait_for(&connection.code).send("y").wait_for("Paired as my-phone");
    assert_eq!(connection.receive().unwrap()["type"], "admitted");
    until_states(scene, &["idle"]);
    let about: Value = connection.get("/api/about").1.parse().unwrap();
    let requests = format!("/api/live/{}/request", about["session"].as_str().unwrap());
    Paired { terminal, device, connection, requests }
}

fn submit(text: &str) -> Value {
    json!({"submit": {"agent": "lead", "when": "steer", "input": {"source": {"from": "user"}, "text": text}}})
}

#[test]
fn a_link_works_once_and_only_with_a_yes() {
    let gateway = Gateway::start(&["--serve-page"]);
    let scene = Scene::new();
    let terminal = scene.screen([], &[&gateway.flag()]);
    let link = terminal.pairing_link("/remote");
    assert!(terminal.text().contains('█'), "there is no QR code");
    let mut guessing = Device::new(&link, gateway.port);
    guessing.secret[0] ^= 1;
    assert!(guessing.connect(true).is_none());
    assert!(guessing.connect(false).unwrap().receive().is_none());

    let mut refused = Device::new(&link, gateway.port).connect(true).unwrap();
    terminal.wait_for("Pair this device?");
    assert!(Device::new(&link, gateway.port).connect(true).is_none());
    terminal.send(key::ESC);
    assert_eq!(refused.receive().unwrap()["type"], "refused");
    assert_has(&scene.command(&["devices"]).ok().out, &["No device"]);
}

#[test]
fn a_device_is_known_by_its_key_until_it_is_revoked() {
    let gateway = Gateway::start(&["--serve-page"]);
    let scene = Scene::new();
    let Paired { mut terminal, device, mut connection, requests } = pair(&scene, &gateway, [done()], "/remote");
    connection.post(&requests, "one", &submit("go"));
    terminal.wait_for(DONE).submit("/exit");
    terminal.finish();

    let terminal = scene.screen([], &["--continue"]);
    terminal.wait_for("Paired devices can reach this session: my-phone");
    let mut stranger = device.with_other_key().connect(false).unwrap();
    assert_eq!(stranger.receive().unwrap()["type"], "refused");
    let mut connection = device.admitted();
    assert_eq!(scene.command(&["devices", "--json"]).ok().json()[0]["name"], "my-phone");
    scene.command(&["devices", "revoke", "my-phone"]).ok();
    connection.send(&json!({"type": "post", "id": 1, "path": requests, "body": submit("again").to_string()}));
    assert_eq!(connection.receive().unwrap()["type"], "refused");
    assert!(terminal.provider.requests().is_empty());
}

#[test]
fn a_frame_that_is_changed_repeated_dropped_or_out_of_order_closes_the_connection_and_does_nothing() {
    let gateway = Gateway::start(&["--serve-page"]);
    let scene = Scene::new();
    let Paired { terminal, device, mut connection, requests } = pair(&scene, &gateway, [done()], "/remote");
    let post = json!({"type": "post", "id": 1, "path": requests, "body": submit("Forged").to_string()});
    type Fault = fn(Vec<u8>, Vec<u8>) -> Vec<Vec<u8>>;
    let faults: [Fault; 4] = [
        |ping, mut post| vec![ping, post.drain(..).map(|byte| byte ^ 1).collect()],
        |ping, post| vec![ping.clone(), ping, post],
        |_, post| vec![post],
        |ping, post| vec![post, ping],
    ];
    for fault in faults {
        let mut attacked = device.admitted();
        let frames = fault(attacked.seal(&json!({"type": "ping"})), attacked.seal(&post));
        frames.into_iter().for_each(|frame| attacked.send_frame(frame));
        while let Some(message) = attacked.receive() {
            assert_eq!(message["type"], "pong");
        }
    }
    connection.post(&requests, "one", &submit("Real"));
    terminal.wait_for(DONE);
    assert_lacks(&terminal.provider.sent(), &["Forged"]);
}

#[test]
fn a_prompt_that_is_sent_again_after_the_gateway_restarts_is_taken_once() {
    let gateway = Gateway::start(&["--serve-page"]);
    let scene = Scene::new();
    let Paired { terminal, device, mut connection, requests } =
        pair(&scene, &gateway, [say("One."), done()], "/remote");
    connection.post(&requests, "same", &submit("Count the bees"));
    terminal.wait_for("One.");
    let listen = format!("--listen=127.0.0.1:{}", gateway.port);
    drop(gateway);
    let _gateway = Gateway::start(&[&listen]);
    let mut connection = device.admitted();
    assert_eq!(connection.post(&requests, "same", &submit("Count the bees")).0, 200);
    connection.post(&requests, "other", &submit("Thanks"));
    assert_eq!(terminal.provider.turn(1).text().matches("Count the bees").count(), 1);
}

#[test]
fn a_device_gets_its_own_session_and_nothing_outside_the_sandbox_unless_it_is_given_more() {
    for (command, is_full) in [("/remote", false), ("/remote full", true)] {
        let gateway = Gateway::start(&["--serve-page"]);
        let scene = Scene::new();
        let outside = call("Bash", json!({"command": "touch outside", "dangerouslyDisableSandbox": true}));
        let Paired { terminal, mut connection, requests, .. } = pair(&scene, &gateway, [outside, done()], command);
        let _stopping = Stopping(&scene);
        let other = crate::detached::in_background(&scene, &Provider::new([]), "", &[]);
        assert_eq!(connection.get("/api/running").1.contains(&other), is_full);
        assert_eq!(connection.get("/api/sessions").0 == 200, is_full);
        assert_eq!(connection.post(&format!("/api/live/{other}/request"), "a", &json!("files")).0 == 200, is_full);

        connection.post(&requests, "b", &submit("go"));
        until_states(&scene, &["waiting", "idle"]);
        let allow = json!({"answer": {"ask": 1, "answer": {"answer": "allow"}}});
        let save = json!({"save_setting": {"key": "effort", "value": "low"}});
        for request in [allow, json!({"shell": {"command": "true"}}), json!({"set_goal": "true"}), save] {
            let (status, body) =
                connection.post(&requests, &blake3::hash(request.to_string().as_bytes()).to_hex(), &request);
            assert_eq!((status == 200, body.contains("/remote full")), (is_full, !is_full), "{request}: {body}");
            assert_lacks(&body, &["not open"]);
        }
        assert_eq!(connection.post(&requests, "c", &json!({"set_mode": "bypassPermissions"})).0, 400);
        assert_eq!(connection.post(&requests, "d", &json!({"pairing": {"offer": "full"}})).0, 400);
        if is_full {
            terminal.wait_for(DONE);
        }
        assert_eq!(scene.content("outside").is_some(), is_full);
    }
}

#[test]
fn a_limited_device_approves_work_in_the_workspace_and_reaches_no_file_outside_it() {
    let gateway = Gateway::start(&["--serve-page"]);
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    let diary = scene.file("~/diary", "Dear diary").display().to_string();
    let described = call("Bash", json!({"command": "touch made", "description": "Make a file"}));
    let script = [write("inside", "1"), write(&format!("{diary}2"), "2"), read(&diary), described, done()];
    let Paired { terminal, mut connection, requests, .. } = pair(&scene, &gateway, script, "/remote");
    assert_has(&connection.post(&requests, "a", &submit(&format!("See @{diary}"))).1, &["outside the workspace"]);
    connection.post(&requests, "b", &submit("go"));
    let mut answer = |ask: u32, answer: &str| {
        let mut body = String::new();
        eventually("the question is open", || {
            let request = json!({"answer": {"ask": ask, "answer": {"answer": answer}}});
            body = connection.post(&requests, &uuid::Uuid::new_v4().to_string(), &request).1;
            !body.contains("not open")
        });
        body
    };
    assert_has(&answer(1, "allow"), &["done"]);
    for ask in [2, 3] {
        assert_has(&answer(ask, "allow"), &["may not"]);
        answer(ask, "deny");
    }
    // Where there is no sandbox, that is the reason.
    assert_lacks(&answer(4, "allow"), &["needs more"]);
    scene.holds("inside", "1");
    assert_lacks(&terminal.provider.sent(), &["Dear diary"]);
}

#[test]
fn the_keys_are_hidden_from_the_agent_and_a_record_of_version_1_opens() {
    let scene = Scene::new();
    let path =
        scene.file("~/.local/share/longrein/private/devices.json", include_str!("../../fixtures/devices-v1.json"));
    assert_has(&scene.command(&["devices"]).ok().out, &["iphone-safari", "within its sandbox"]);
    let path = path.to_str().unwrap();
    let run = scene.run([read(path), bash(&format!("cat {path}")), done()], &["--dangerously-skip-permissions"]).ok();
    assert_lacks(&run.results().concat(), &["iphone-safari"]);
}

#[test]
fn without_a_gateway_or_a_page_the_way_out_is_named() {
    let gateway = Gateway::start(&[]);
    Scene::new().screen([], &[]).submit("/remote").wait_for("No gateway is set");
    Scene::new().screen([], &[&gateway.flag()]).submit("/remote").wait_for("serves no page");
}
