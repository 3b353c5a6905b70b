//! What an earlier version stored is still read.

use std::fs;

use jiff::civil::Date;
use serde_json::Value;

use super::*;
use crate::memory::Scope;
use crate::memory::outbox::Outbox;
use crate::sys::files::save;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/memory-1");

#[tokio::test]
async fn the_first_format_is_read_and_a_newer_one_is_left_alone() {
    let mut fixture = Fixture::new(MemoryBackend::Files);
    for name in [
        "version",
        "facts.md",
        "facts.marks",
        "journal.jsonl",
        "vectors",
        "archive/2026-03-02.jsonl",
        "digests/2026-03-02.md",
    ] {
        save(&fixture.project_file(name), &fs::read(Path::new(FIXTURE).join(name)).unwrap()).unwrap();
    }
    let waiting = fixture.config.paths.project.join("outbox");
    save(&waiting.join("1.json"), &fs::read(Path::new(FIXTURE).join("outbox.json")).unwrap()).unwrap();
    fixture.memory.outbox = Some(Outbox::new(waiting));
    let notes = fixture.on(WEDNESDAY).notes().await;
    check(&fixture.recalled().await, &["Built with cargo.", "moved to cargo", "Tests run offline."], &["Ulm"]);
    assert_eq!(notes.changes_of(notes.of(Kind::Dream).next().unwrap()), ["+ Built with cargo. (project)"]);
    assert_eq!((fixture.found("please").await.len(), fixture.warnings()), (1, Vec::new()));
    assert!(notes.says_forgotten(Date::MIN, "I keep bees"));
    assert_eq!(fixture.memory.store.nearest(&[1.0, 0.0], 1).await.unwrap(), [("east".to_owned(), 1.0)]);

    fs::write(fixture.project_file("version"), "2\n").unwrap();
    let later = fixture.reopen(|_| ());
    check(&later.memory.save(Scope::Project, "New.").await.unwrap_err().to_string(), &["newer longrein"], &[]);
    check(&later.memory.reset().await.unwrap_err().to_string(), &["newer longrein"], &[]);
    check(&fs::read_to_string(fixture.project_file("facts.md")).unwrap(), &["cargo"], &["New."]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector"]
async fn the_first_tables_are_read() {
    let address = given("LONGREIN_TEST_POSTGRES_URL");
    let (client, connection) = tokio_postgres::connect(&address, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let tables = fs::read_to_string(Path::new(FIXTURE).join("postgres.sql")).unwrap();
    // Other tests may be installing the extension.
    let take_lock = "SELECT pg_advisory_xact_lock(hashtext('longrein'));";
    let apart = "DROP SCHEMA IF EXISTS format_1 CASCADE; CREATE SCHEMA format_1; SET search_path = format_1, public;";
    client.batch_execute(&format!("BEGIN; {take_lock} {apart} {tables} COMMIT;")).await.unwrap();
    holds_the_fixture(MemoryBackend::Postgres, format!("{address}?options=-csearch_path%3Dformat_1,public")).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_first_keys_are_read() {
    let address = given("LONGREIN_TEST_REDIS_URL");
    let mut connection = redis::Client::open(&*address).unwrap().get_multiplexed_async_connection().await.unwrap();
    for line in fs::read_to_string(Path::new(FIXTURE).join("redis.jsonl")).unwrap().lines() {
        let mut command = redis::Cmd::new();
        for argument in serde_json::from_str::<Vec<Value>>(line).unwrap() {
            match argument {
                Value::String(text) => command.arg(text),
                bytes => command.arg(serde_json::from_value::<Vec<u8>>(bytes).unwrap()),
            };
        }
        command.exec_async(&mut connection).await.unwrap();
    }
    holds_the_fixture(MemoryBackend::Redis, address).await;
}

async fn holds_the_fixture(backend: MemoryBackend, address: String) {
    let fixture = Fixture::new(backend).reopen(|config| {
        config.settings.memory.user = Some("ada:1".to_owned());
        config.paths.project.set_file_name("hive");
        config.env = [("LONGREIN_MEMORY_URL", address)].into_iter().collect();
    });
    assert_eq!(fixture.memory.notes().await.failure, None);
    check(&fixture.recalled().await, &["Likes rye.", "moved to cargo"], &[]);
    assert_eq!(fixture.memory.store.nearest(&[1.0, 0.0], 1).await.unwrap(), [("east".to_owned(), 1.0)]);
}
