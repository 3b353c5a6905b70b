//! What is found, recalled and withheld, whatever the store.

use super::*;
use crate::memory::entry::Change;
use crate::memory::recall::cost;
use crate::memory::{Entry, Scope};

#[tokio::test]
async fn keywords_rank_rare_and_whole_words_first_in_any_script() {
    let fixture = Fixture::new(MemoryBackend::Inmem);
    let facts = [
        "The parser is tested with snapshots.",
        "The lexer is tested by hand.",
        "The printer is tested too, like the lexer and everything else that is there.",
        "用户住在北京，喜欢喝茶。",
        "东京在北方。",
        "データベースはPostgreSQLを使います。",
    ];
    for fact in facts {
        fixture.memory.save(Scope::Project, fact).await.unwrap();
    }
    let queries = [
        ("tested SNAPSHOT", 0),
        ("what is the lexer?", 1),
        ("北京", 3),
        ("茶", 3),
        ("データベース", 5),
        ("ｐｏｓｔｇｒｅｓｑｌ", 5),
    ];
    for (query, best) in queries {
        assert_eq!(fixture.found(query).await[0], facts[best], "{query}");
    }
    for query in ["the walnut", "", "?!"] {
        assert_eq!(fixture.found(query).await, [""; 0], "{query}");
    }
    check(&fixture.memory.forget("lexer").await.unwrap_err().to_string(), &["2 facts", facts[1], facts[2]], &[]);
}

#[tokio::test]
async fn recall_keeps_its_budget_and_favours_recent_days() {
    let mut random = fastrand::Rng::with_seed(6);
    for round in 0..60 {
        let mut fixture = Fixture::new(MemoryBackend::Inmem);
        let today = fixture.on("2026-03-31").today();
        let word = ["word ", "蜂蜜", "мёд "][round % 3];
        let most = [3, 40, 400][round / 3 % 3];
        let mut changes = Vec::new();
        for number in 0..random.usize(..200) {
            let text = format!("{number} {}", word.repeat(random.usize(..most)));
            let day = format!("2026-03-{:02}", random.u8(1..=30)).parse().unwrap();
            changes.push(Change::Put(match random.u8(..5) {
                0 => Entry::fact(Scope::User, &text, day),
                1 => Entry::fact(Scope::Project, &text, day),
                2 => Entry::digest(day, text),
                3 => Entry { day, ..fixture.memory.event(Kind::Exchange, text) },
                _ => fixture.memory.event(Kind::Exchange, text),
            }));
        }
        changes.push(Change::Put(Entry::digest(today.yesterday().unwrap(), "The latest day.".to_owned())));
        fixture.memory.apply(changes).await.unwrap();
        let recalled = fixture.recalled().await;
        assert!(cost(&recalled) <= 8_000 && recalled.contains("The latest day."), "round {round}:\n{recalled}");
    }
}

#[tokio::test]
async fn secrets_are_refused_as_facts_and_cut_from_conversations() {
    let fixture = Fixture::new(MemoryBackend::Inmem);
    let filler = "dummy0".repeat(6);
    let secrets = [
        "It is the-providers-own-key".to_owned(),
        format!("Use sk-{filler}"),
        format!("ghp_{filler} works"),
        format!("DB_PASSWORD=\"{filler}\""),
        format!("My password is {filler}"),
        format!("密码是{filler}"),
        format!("DB_PASS={filler}"),
        format!("Authorization: Bearer {filler}"),
        format!("Authorization: Basic {filler}"),
        format!("postgres://me:{filler}@db.invalid/x"),
        format!("The secret is https://me:{filler}@db.invalid/x"),
        format!("The secret is https://hooks.invalid/services/{filler}"),
        format!("hf_{filler}"),
        "The password is 12345678".to_owned(),
        format!("-----BEGIN RSA PRIVATE KEY-----\n{filler}"),
    ];
    for text in &secrets {
        check(&fixture.memory.save(Scope::User, text).await.unwrap_err().to_string(), &["secret"], &[]);
        fixture.memory.archive(text, text).await;
    }
    let stored: String = fixture.memory.notes().await.entries.into_iter().map(|entry| entry.text).collect();
    check(&stored, &["postgres://me:[secret]@db.invalid/x"], &["dummy0", "own-key"]);
    for text in [
        "The token is refreshed daily.",
        "The password is $DB_PASSWORD_2",
        "See http://localhost:8080/@me",
        "The token is base64-encoded, and each password is argon2id.",
        "The API key is STRIPE_KEY_V2.",
        "The secret is /run/secrets/db1",
        "Set max_token=128000.",
        "Call hf_hub_download_with_retries, and set npm_config_registry_for_ci.",
        "The address has the form postgres://user:${PASSWORD}@host or redis://:password@host",
    ] {
        fixture.memory.save(Scope::User, text).await.unwrap();
    }
}

#[tokio::test]
async fn common_words_forget_a_fact_only_if_they_are_most_of_it() {
    let fixture = Fixture::new(MemoryBackend::Inmem);
    fixture.memory.save(Scope::User, "The user's name is Ada.").await.unwrap();
    for words in ["the", "the user"] {
        check(&fixture.memory.forget(words).await.unwrap_err().to_string(), &["too common"], &[]);
    }
    fixture.memory.forget("the user's name").await.unwrap();
}

#[tokio::test]
async fn a_dream_that_failed_is_due_again_and_one_that_was_paid_for_the_next_day() {
    let mut fixture = Fixture::new(MemoryBackend::Inmem);
    fixture.memory.archive("Move to cargo", "Moved.").await;
    let down = ScriptedModel::default();
    assert!(fixture.on(WEDNESDAY).digest(&ScriptedModel::of(&["The build moved."])).await.dream_is_due);
    fixture.memory.dream(&down).await.unwrap_err();
    assert!(fixture.memory.digest(&down).await.dream_is_due);
    fixture.memory.dream(&ScriptedModel::of(&["No JSON."])).await.unwrap_err();
    assert!(!fixture.memory.digest(&down).await.dream_is_due);
    assert!(fixture.on("2026-03-05").digest(&down).await.dream_is_due);
    fixture.memory.dream(&ScriptedModel::of(&["{}"])).await.unwrap();
    assert!(!fixture.on("2026-03-06").digest(&down).await.dream_is_due);
}
