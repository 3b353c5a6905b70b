//! The same scenarios over both transports.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{Audience, Project, Server};
use crate::client::{Client, Connection, Events};
use crate::config::{Config, RunnerKind};
use crate::protocol::{
    AgentId, Body, Cursor, ErrorCode, Event, Record, Report, ReportKind, Request, SessionId, SessionTarget,
};
use crate::provider::{Models, TourGuide};

struct Fixture {
    server: Arc<Server>,
    by_socket: bool,
    _root: tempfile::TempDir,
}

impl Fixture {
    fn new(by_socket: bool) -> Self {
        let root = tempfile::tempdir().unwrap();
        let mut config = Config::for_test(root.path());
        config.settings.sandbox.runner = RunnerKind::Direct;
        let models = Models::demo(Arc::new(TourGuide { is_interactive: false }));
        let project = Project::new(config, models, Audience::Editor, None, None).unwrap();
        Self { server: Server::new(Some(project), |_| anyhow::bail!("no other project")), by_socket, _root: root }
    }

    fn connect(&self) -> Connection {
        if self.by_socket { self.server.connect_by_socket().unwrap() } else { self.server.connect() }
    }

    async fn open(&self) -> Client {
        self.connect().open(SessionTarget::New, None).await.unwrap()
    }
}

macro_rules! on_both_transports {
    ($($scenario:ident),+ $(,)?) => {
        mod in_process {
            $(#[tokio::test]
            async fn $scenario() {
                super::$scenario(super::Fixture::new(false)).await;
            })+
        }

        mod by_socket {
            $(#[tokio::test]
            async fn $scenario() {
                super::$scenario(super::Fixture::new(true)).await;
            })+
        }
    };
}

on_both_transports!(
    requests_start_in_order_and_their_events_come_before_a_later_response,
    a_subscription_goes_on_from_any_entry,
    a_session_ends_when_its_last_client_leaves,
    a_switch_leaves_the_old_session_unless_it_fails,
    a_session_that_has_ended_is_read_but_takes_no_input,
);

/// Pins the numbers, without waiting for any one of them.
async fn pin(client: &Client, count: usize) -> Vec<String> {
    let texts: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    texts.iter().for_each(|text| drop(client.request(Request::Pin { text: text.clone() })));
    client.request(Request::WaitUntilIdle).await.unwrap();
    texts
}

fn pinned(events: &mut Events) -> Vec<String> {
    let text = |event: Event| match &event.body {
        Body::Committed(entry) if let Record::Pinned { text } = &entry.record => Some(text.clone()),
        _ => None,
    };
    std::iter::from_fn(|| events.try_next()).filter_map(text).collect()
}

async fn error_code(client: &Client) -> Option<ErrorCode> {
    client.call::<Report>(Request::Report(ReportKind::Status)).await.err().map(|error| error.code)
}

async fn requests_start_in_order_and_their_events_come_before_a_later_response(fixture: Fixture) {
    let client = fixture.open().await;
    let mut events = client.subscribe(Cursor::START).await.unwrap();
    // More than a subscriber may be behind, so that it has to catch up from the log.
    let texts = pin(&client, 1_500).await;
    assert_eq!(pinned(&mut events), texts);
}

async fn a_subscription_goes_on_from_any_entry(fixture: Fixture) {
    let client = fixture.open().await;
    pin(&client, 4).await;
    let after = Cursor::After(BTreeMap::from([(AgentId::lead(), 2)]));
    assert_eq!(pinned(&mut client.subscribe(after).await.unwrap()), ["2", "3"]);
    let mut later = client.subscribe(Cursor::Now).await.unwrap();
    pin(&client, 1).await;
    assert_eq!(pinned(&mut later), ["0"]);
}

async fn a_session_ends_when_its_last_client_leaves(fixture: Fixture) {
    let first = fixture.open().await;
    let second = fixture.connect().open(SessionTarget::Resume(first.session().id.clone()), None).await.unwrap();
    let mut events = second.subscribe(Cursor::Now).await.unwrap();
    pin(&first, 1).await;
    first.request(Request::Leave).await.unwrap();
    assert_eq!(error_code(&first).await, Some(ErrorCode::NotAttached));
    pin(&second, 1).await;
    assert_eq!(pinned(&mut events), ["0", "0"]);
    second.request(Request::Leave).await.unwrap();
    while events.next().await.is_some() {}
    assert_eq!(error_code(&second).await, Some(ErrorCode::NotAttached));
}

async fn a_switch_leaves_the_old_session_unless_it_fails(fixture: Fixture) {
    let old = fixture.open().await;
    pin(&old, 1).await;
    let missing = SessionTarget::Resume(SessionId::new("missing"));
    assert_eq!(old.switch(Request::Switch(missing)).await.err().unwrap().code, ErrorCode::Failed);
    assert_eq!(error_code(&old).await, None);

    let new = old.switch(Request::Switch(SessionTarget::New)).await.unwrap();
    assert_eq!(error_code(&old).await, Some(ErrorCode::NotAttached));
    let back = new.switch(Request::Switch(SessionTarget::Resume(old.session().id.clone()))).await.unwrap();
    assert_eq!(pinned(&mut back.subscribe(Cursor::START).await.unwrap()), ["0"]);
}

async fn a_session_that_has_ended_is_read_but_takes_no_input(rig: Fixture) {
    let client = rig.open().await;
    client.request(Request::End).await.unwrap();
    assert_eq!(error_code(&client).await, None);
    let late = client.request(Request::Pin { text: "late".to_owned() }).await;
    assert_eq!(late.unwrap_err().code, ErrorCode::NotAttached);
}

#[tokio::test]
async fn a_client_whose_socket_closes_has_left() {
    let fixture = Fixture::new(true);
    let client = fixture.open().await;
    let local = fixture.server.connect().open(SessionTarget::Resume(client.session().id.clone()), None).await.unwrap();
    let mut events = local.subscribe(Cursor::Now).await.unwrap();
    local.request(Request::Leave).await.unwrap();
    assert_eq!(error_code(&client).await, None);
    drop(client);
    while events.next().await.is_some() {}
}

#[tokio::test]
async fn another_version_is_refused_with_the_reason() {
    let fixture = Fixture::new(true);
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    tokio::spawn(fixture.server.clone().serve(ours));
    theirs.write_all(b"{\"hello\":{\"version\":0}}\n").await.unwrap();
    let mut answer = String::new();
    theirs.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("another version"), "{answer}");
}
