//! The JSON Schema of the routes, from which `tests/dashboard/generate-types.js` makes the page's types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::live::{AnnotatedEvent, Hello, LiveCommand};
use super::log::AnnotatedLogPage;
use super::stored::{About, MemoryUpdate};
use crate::protocol::{ArchivedSession, Overview, Report, SessionPage, SettingsPage, TaskBoard, TeamRecord};

const SCHEMA_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dashboard/schema.json");

/// The bodies that the routes under `/api` send and take.
#[derive(JsonSchema)]
#[allow(dead_code, reason = "only its schema is used")]
struct Routes {
    about: About,
    sessions: SessionPage,
    session: ArchivedSession,
    log: AnnotatedLogPage,
    team: TeamRecord,
    overview: Overview,
    tasks: TaskBoard,
    memory: Report,
    memory_update: MemoryUpdate,
    settings: SettingsPage,
    live_hello: Hello,
    live_event: AnnotatedEvent,
    live_command: LiveCommand,
    request: crate::protocol::Request,
    response: crate::protocol::Response,
    running: crate::protocol::LiveSession,
    rendered: super::render::Rendered,
}

#[test]
fn the_checked_in_schema_is_current() {
    let schema = SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<Routes>();
    let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(SCHEMA_PATH, &schema).unwrap();
    }
    assert!(
        std::fs::read_to_string(SCHEMA_PATH).is_ok_and(|stored| stored == schema),
        "tests/dashboard/schema.json is stale. Run `UPDATE_SCHEMA=1 cargo test --lib schema`, \
         then `npm ci --prefix tests/dashboard && node tests/dashboard/generate-types.js`."
    );
}
