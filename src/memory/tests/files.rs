//! What is on disk: the files store as people treat it, and the outbox.

use std::fs;

use super::*;
use crate::memory::{Scope, store};
use crate::sys::files::save;

#[tokio::test]
async fn facts_can_be_written_by_hand_and_the_rest_of_the_file_stays() {
    let fixture = Fixture::new(MemoryBackend::Files);
    let path = fixture.project_file("facts.md");
    save(&path, "\u{feff}# Mine\r\n\r\n* Ask Müller. <!-- 2026-01-05 -->\r\nDeploys on Monday\r\n-\r\n".as_bytes())
        .unwrap();
    assert_eq!(fixture.facts().await, ["Ask Müller.", "Deploys on Monday"]);
    fixture.memory.archive("We deploy on Monday. Deploys are slow. Monday is a holiday.", "Noted.").await;
    let id = fixture.memory.search(&fixture.memory.notes().await, "deploys monday", 1).await.remove(0).id;
    fixture.memory.correct(&id, "Deploys on\nFriday").await.unwrap();
    let expected = "# Mine\n\n* Ask Müller. <!-- 2026-01-05 -->\n-\n- Deploys on Friday <!-- 2026-03-02 -->\n";
    assert_eq!(fs::read_to_string(path).unwrap(), expected);
    check(&fixture.recalled().await, &["Friday", "Deploys are slow", "Monday is a holiday"], &["on Monday"]);
}

#[tokio::test]
async fn forgetting_the_last_fact_empties_a_linked_file_and_keeps_the_link() {
    let fixture = Fixture::new(MemoryBackend::Files);
    let link = fixture.project_file("facts.md");
    let target = fixture.project_file("elsewhere");
    save(&target, b"- Likes rye.\n").unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    fixture.memory.forget("rye").await.unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(target).unwrap(), "");
}

#[tokio::test]
async fn a_torn_character_garbles_no_other_fact() {
    let fixture = Fixture::new(MemoryBackend::Files);
    let path = fixture.project_file("facts.md");
    save(&path, &["- 用户住在北京\n- torn ".as_bytes(), b"\xe5\xbc\n".as_slice()].concat()).unwrap();
    check(&fixture.recalled().await, &["用户住在北京"], &[]);
    fixture.memory.save(Scope::Project, "Likes rye.").await.unwrap();
    check(&fs::read_to_string(path).unwrap(), &["用户住在北京", "torn", "rye"], &[]);
}

#[tokio::test]
async fn a_damaged_line_is_named_once_skipped_and_kept() {
    let fixture = Fixture::new(MemoryBackend::Files);
    let path = fixture.project_file("archive/2026-03-02.jsonl");
    fixture.memory.archive("Grüße", "first").await;
    fs::write(&path, [fs::read(&path).unwrap(), b"{\"id\": \"torn \xe5\xbc".to_vec()].concat()).unwrap();
    fixture.memory.archive("again", "second").await;
    check(&fixture.recalled().await, &["Grüße", "second"], &[]);
    let id = fixture.memory.search(&fixture.memory.notes().await, "second", 1).await.remove(0).id;
    fixture.memory.forget(&id).await.unwrap();
    assert_eq!(fixture.warnings().len(), 1);
    check(&fixture.warnings()[0], &["2026-03-02.jsonl:2", "damaged"], &[]);
    check(&fs::read_to_string(path).unwrap(), &["torn"], &["second"]);
}

#[tokio::test]
async fn what_a_database_did_not_take_is_known_meanwhile_and_delivered_later() {
    let files = Fixture::new(MemoryBackend::Files);
    let without_address = || Fixture::open(files.config.clone(), MemoryBackend::Redis, files._folder.clone());
    let fixture = without_address();
    assert!(!fixture.memory.save(Scope::User, "Likes rye.").await.unwrap());
    assert!(!fixture.memory.save(Scope::User, "Likes spelt.").await.unwrap());
    fixture.memory.forget("spelt").await.unwrap();
    check(&fixture.recalled().await, &["rye"], &["spelt"]);
    assert_eq!(fixture.warnings().len(), 1);
    check(&fixture.warnings()[0], &["redis", "LONGREIN_MEMORY_URL"], &[]);

    let mut later = without_address();
    later.memory.store = store::open(&files.config, MemoryBackend::Files, None);
    assert!(later.memory.flush().await);
    assert_eq!((files.facts().await, without_address().facts().await), (vec!["Likes rye.".to_owned()], Vec::new()));
}

#[tokio::test]
async fn a_copy_brings_back_nothing_that_either_store_has_forgotten() {
    let source = Fixture::new(MemoryBackend::Inmem);
    let target = Fixture::new(MemoryBackend::Files);
    for fact in ["Likes rye.", "Likes spelt.", "Likes oats."] {
        source.memory.save(Scope::User, fact).await.unwrap();
    }
    assert_eq!(source.memory.copy_to(&target.config, MemoryBackend::Files).await.unwrap(), 3);
    source.memory.forget("rye").await.unwrap();
    target.memory.forget("spelt").await.unwrap();
    source.memory.copy_to(&target.config, MemoryBackend::Files).await.unwrap();
    assert_eq!(target.facts().await, ["Likes oats."]);
}

#[test]
fn a_database_is_named_without_its_password() {
    let config = Fixture::new(MemoryBackend::None).config;
    for (address, named) in [
        ("redis://me:s3cret@db.invalid:6380/2", "redis at db.invalid:6380"),
        ("redis://db.invalid?password=s3cret", "redis at db.invalid"),
        ("redis://me:123/456@db.invalid", "redis"),
        ("host=db.invalid password=s3cret", "redis"),
    ] {
        assert_eq!(store::open(&config, MemoryBackend::Redis, Some(address)).location(), named);
    }
}

#[tokio::test]
async fn a_fact_that_is_deleted_by_hand_is_forgotten() {
    let fixture = Fixture::new(MemoryBackend::Files);
    fixture.memory.archive("I live in Ulm. I keep bees.", "Noted.").await;
    for fact in ["Lives in Ulm.", "Keeps bees."] {
        fixture.memory.save(Scope::Project, fact).await.unwrap();
    }
    check(&fixture.recalled().await, &["I live in Ulm", "I keep bees"], &[]);
    fs::write(fixture.project_file("facts.md"), "- Keeps bees.\n").unwrap();
    check(&fixture.recalled().await, &["I keep bees"], &["Ulm"]);
}
