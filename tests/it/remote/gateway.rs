//! The relay alone.

use tokio_tungstenite::tungstenite::Message;

use crate::support::*;

const ROOM: &str = "0123456789abcdef";

fn paired(gateway: &Gateway, room: &str) -> (WebSocket, WebSocket) {
    (gateway.join(room, "host").unwrap(), gateway.join(room, "device").unwrap())
}

fn reason_for_closing(socket: &mut WebSocket) -> String {
    let mut messages = std::iter::from_fn(|| socket.read().ok());
    messages.find(Message::is_close).map(|close| close.to_string()).unwrap_or_default()
}

#[test]
fn frames_stay_in_their_room_and_one_side_leaving_closes_the_other() {
    let gateway = Gateway::start(&[]);
    let mut rooms = [paired(&gateway, ROOM), paired(&gateway, "another-room-0123")];
    for (number, (_, device)) in (1..).zip(&mut rooms) {
        device.send(Message::binary(vec![number])).unwrap();
    }
    for (number, (host, device)) in (1..).zip(&mut rooms) {
        assert_eq!(next_frame(host), Some(vec![number]));
        host.send(Message::binary(vec![number; 65_535])).unwrap();
        assert_eq!(next_frame(device), Some(vec![number; 65_535]));
    }
    assert_has(&gateway.get("/metrics"), &["longrein_gateway_rooms 2", "longrein_gateway_frames_total 4"]);
    for (host, mut device) in rooms {
        drop(host);
        assert_eq!(next_frame(&mut device), None);
    }
    eventually("the rooms are gone", || gateway.get("/metrics").contains("longrein_gateway_rooms 0"));
    assert_has(&gateway.get("/healthz"), &["200 OK"]);
}

#[test]
fn each_limit_refuses() {
    let gateway = Gateway::start(&["--max-rooms=1"]);
    assert_has(&gateway.join(ROOM, "device").unwrap_err(), &["404"]);
    assert_has(&gateway.join("short", "host").unwrap_err(), &["400"]);
    let (mut host, mut device) = paired(&gateway, ROOM);
    assert_has(&gateway.join("another-room-0123", "host").unwrap_err(), &["503"]);
    drop(device.send(Message::binary(vec![0; 65_536])));
    assert_has(&reason_for_closing(&mut host), &["too large"]);

    let gateway = Gateway::start(&["--max-kib-per-second=1"]);
    let (mut host, mut device) = paired(&gateway, ROOM);
    device.send(Message::binary(vec![0; 9 << 10])).unwrap();
    assert_has(&reason_for_closing(&mut host), &["too fast"]);

    let gateway = Gateway::start(&["--idle-seconds=1"]);
    let _silent = gateway.join(ROOM, "host").unwrap();
    eventually("the silent one is gone", || gateway.get("/metrics").contains("longrein_gateway_refusals_total 1"));
}

#[test]
fn the_page_is_served_only_when_asked_for_and_can_be_written_out() {
    assert_has(&Gateway::start(&[]).get("/"), &["404"]);
    assert_has(&Gateway::start(&["--serve-page"]).get("/"), &["200 OK", "data-remote", "manifest.json"]);
    let scene = Scene::new();
    scene.command(&["gateway", "--write-page=page"]).ok();
    assert_has(&scene.content("page/index.html").unwrap(), &["src=\"app.js\"", "content-security-policy"]);
    assert!(scene.content("page/app.js").is_some());
}
