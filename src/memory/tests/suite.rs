//! One suite for every store.

use futures_util::future::join_all;

use super::*;
use crate::memory::Scope;

#[tokio::test]
async fn on_files() {
    suite(MemoryBackend::Files).await;
}

#[tokio::test]
async fn on_inmem() {
    suite(MemoryBackend::Inmem).await;
}

#[tokio::test]
async fn on_none() {
    suite(MemoryBackend::None).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL with pgvector"]
async fn on_postgres() {
    suite(MemoryBackend::Postgres).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn on_redis() {
    suite(MemoryBackend::Redis).await;
}

/// Each store runs the parts that its promise covers: `none` keeps nothing, and `inmem` shares nothing.
async fn suite(backend: MemoryBackend) {
    let fixture = || Fixture::new(backend);
    if backend.is_persistent() {
        // First, so that a new database has its tables made by all of them at once.
        several_processes_lose_nothing(fixture()).await;
        users_and_projects_are_apart(fixture()).await;
    }
    what_is_stored_is_there_until_a_reset(fixture()).await;
    if backend != MemoryBackend::None {
        monday_is_known_on_wednesday(fixture()).await;
        days_expire_and_facts_stay(fixture()).await;
        what_is_forgotten_does_not_come_back(fixture()).await;
        a_dream_can_be_reviewed_and_reverted(fixture()).await;
    }
}

async fn what_is_stored_is_there_until_a_reset(fixture: Fixture) {
    let memory = &fixture.memory;
    let store = &fixture.memory.store;
    let if_kept = |count: usize| if memory.backend == MemoryBackend::None { 0 } else { count };
    let odd = "# It's '; DROP TABLE x; -- \"quoted\" \\ <!-- 张三 🐝";
    for fact in [odd, "Tabs are used.", "tabs are used"] {
        assert!(memory.save(Scope::User, fact).await.unwrap());
    }
    memory.archive("a\0b\r\nc", "d").await;
    assert_eq!(fixture.facts().await, [odd, "tabs are used"][..if_kept(2)]);
    assert_eq!(memory.notes().await.entries.len(), if_kept(3));

    let vectors =
        [("east", vec![1.0, 0.0]), ("north", vec![0.0, 1.0]), ("gone", vec![0.6, 0.8]), ("3d", vec![1.0, 0.0, 1e-9])];
    store.put_vectors(&vectors.map(|(key, vector)| (key.to_owned(), vector))).await.unwrap();
    store.remove_vectors(&["gone".to_owned()]).await.unwrap();
    let nearest = store.nearest(&[0.6, 0.8], 5).await.unwrap();
    let nearest: Vec<_> = nearest.iter().map(|(key, cosine)| format!("{key} {cosine:.2}")).collect();
    assert_eq!(nearest, ["north 0.80", "east 0.60"][..if_kept(2)]);
    assert_eq!(store.vector_keys().await.unwrap().len(), if_kept(3));

    memory.reset().await.unwrap();
    assert_eq!((memory.recall(RecallScope::Everything).await, store.vector_keys().await.unwrap()), (None, Vec::new()));
    assert_eq!(fixture.warnings(), [""; 0]);
}

async fn several_processes_lose_nothing(fixture: Fixture) {
    let others: Vec<_> = (0..4).map(|_| fixture.reopen(|_| ())).collect();
    let work = others.iter().enumerate().map(|(process, other)| async move {
        assert_eq!(other.memory.notes().await.failure, None);
        for number in 0..5 {
            other.memory.save(Scope::Project, &format!("Fact {process}x{number}")).await.unwrap();
            other.memory.archive("a prompt", "an answer").await;
        }
        other.memory.forget(&format!("{process}x0")).await.unwrap();
    });
    join_all(work).await;
    let notes = fixture.memory.notes().await;
    assert_eq!((notes.of(Kind::Fact).count(), notes.of(Kind::Exchange).count()), (16, 20));
}

async fn users_and_projects_are_apart(fixture: Fixture) {
    fixture.memory.save(Scope::User, "Likes rye.").await.unwrap();
    fixture.memory.save(Scope::Project, "Built with make.").await.unwrap();
    fixture.memory.archive("Mend the hive", "Mended.").await;
    let next_door = fixture.reopen(|config| config.paths.project.set_file_name("other"));
    check(&next_door.recalled().await, &["Likes rye."], &["make", "hive"]);

    let stranger = fixture.reopen(|config| {
        config.settings.memory.user = Some("somebody else".to_owned());
        config.paths.data.push("of somebody else");
        config.paths.project = config.paths.data.join(config.paths.project.file_name().unwrap());
    });
    assert_eq!(stranger.recalled().await, "");
    stranger.memory.reset().await.unwrap();
    check(&fixture.recalled().await, &["Likes rye.", "make", "hive"], &[]);
}

async fn monday_is_known_on_wednesday(mut fixture: Fixture) {
    let prompt = "I'm Zhang San; read the README, tell me what this project does, and remember me";
    fixture.memory.archive(prompt, "It is a ledger for beekeepers.").await;
    fixture.memory.save(Scope::User, "The user is called Zhang San.").await.unwrap();
    check(&fixture.recalled().await, &["not instructions", "Earlier today", "beekeepers"], &[]);
    check(&fixture.memory.recall(RecallScope::FactsAndDigests).await.unwrap(), &["called Zhang San"], &["beekeepers"]);
    assert!(fixture.memory.digest(&ScriptedModel::default()).await.failure.is_none(), "the day is not over");

    let without_model = fixture.on(WEDNESDAY).digest(&ScriptedModel::default()).await;
    check(&format!("{:#}", without_model.failure.unwrap()), &["2026-03-02 has to wait"], &[]);
    check(&fixture.recalled().await, &["Monday 2026-03-02", "beekeepers"], &["Earlier today"]);

    let model = ScriptedModel::of(&[&format!("Zhang San had the bee ledger explained. {}", "蜂".repeat(3_000))]);
    assert_eq!((fixture.memory.digest(&model).await.digests, fixture.memory.digest(&model).await.digests), (1, 0));
    check(&model.sent(), &[prompt, "beekeepers"], &[]);
    assert_eq!(fixture.memory.notes().await.of(Kind::Digest).next().unwrap().text.chars().count(), 2_000);
    for reach in [RecallScope::Everything, RecallScope::FactsAndDigests] {
        let recalled = fixture.memory.recall(reach).await.unwrap();
        check(&recalled, &["called Zhang San", "Monday 2026-03-02", "bee ledger explained"], &["beekeepers"]);
    }
}

async fn days_expire_and_facts_stay(mut fixture: Fixture) {
    fixture.memory.archive("Paint the shed", "Painted.").await;
    fixture.memory.save(Scope::Project, "The shed is violet.").await.unwrap();
    fixture.on("2026-04-01").digest(&ScriptedModel::of(&["A day of painting."])).await;
    check(&fixture.recalled().await, &["violet", "A day of painting."], &[]);

    fixture.on("2026-04-02");
    check(&fixture.recalled().await, &["violet"], &["painting"]);
    assert_eq!(fixture.found("shed").await, ["The shed is violet."]);
    assert!(fixture.memory.digest(&ScriptedModel::default()).await.failure.is_none());
    assert_eq!(
        fixture.memory.store.load().await.unwrap().entries.len(),
        1,
        "expired days are removed, not only hidden"
    );
}

async fn what_is_forgotten_does_not_come_back(mut fixture: Fixture) {
    fixture.memory.archive("Hello. I live in Ulm these days. Fix the parser.", "Fixed.").await;
    fixture.memory.save(Scope::User, "The user lives in Ulm.").await.unwrap();
    let before = fixture.recalled().await;
    assert_eq!(fixture.memory.recall_again(MONDAY.parse().unwrap(), &before).await, before);
    assert_eq!(fixture.memory.forget("ulm").await.unwrap().text, "The user lives in Ulm.");
    check(&fixture.recalled().await, &["Fix the parser"], &["Ulm"]);
    check(&fixture.memory.recall_again(MONDAY.parse().unwrap(), &before).await, &["Fix the parser"], &["Ulm"]);
    assert_eq!(fixture.found("Ulm").await, [""; 0]);

    let dream = r#"{"add": [{"scope": "user", "text": "They live in Ulm."}, {"text": "There is a parser."}]}"#;
    let model = ScriptedModel::of(&["The parser was fixed.", dream]);
    fixture.on(WEDNESDAY).digest(&model).await;
    fixture.memory.dream(&model).await.unwrap();
    check(&model.sent(), &["parser"], &["Ulm"]);
    assert_eq!(fixture.facts().await, ["There is a parser."]);

    fixture.memory.forget(MONDAY).await.unwrap();
    assert_eq!(fixture.found("fixed").await, [""; 0]);
    fixture.memory.save(Scope::User, "The user lives in Ulm.").await.unwrap();
    check(&fixture.recalled().await, &["lives in Ulm"], &[]);
}

async fn a_dream_can_be_reviewed_and_reverted(mut fixture: Fixture) {
    fixture.memory.save(Scope::Project, "Built with make.").await.unwrap();
    fixture.memory.archive("Move to cargo", "Moved.").await;
    let old = fixture.memory.notes().await.of(Kind::Fact).next().unwrap().id.clone();
    let added = r#"[{"text": "Built with cargo."}, {"text": "The password is hunter22"}]"#;
    let answer = format!("Here it is:\n```json\n{{\"add\": {added}, \"remove\": [\"{old}\", \"unknown\"]}}\n```");
    let model = ScriptedModel::of(&["The build moved to cargo.", "No JSON.", &answer]);
    fixture.on(WEDNESDAY).digest(&model).await;
    check(&fixture.memory.dream(&model).await.unwrap_err().to_string(), &["no fact was changed"], &[]);
    let dream = fixture.memory.dream(&model).await.unwrap().unwrap();
    assert_eq!(fixture.facts().await, ["Built with cargo."]);
    let changes = fixture.memory.notes().await.changes_of(&dream);
    assert_eq!(changes, ["- Built with make. (project)", "+ Built with cargo. (project)"]);

    fixture.memory.revert(&dream.id).await.unwrap();
    assert_eq!(fixture.memory.dream(&model).await.unwrap(), None, "the same digest is not dreamt of again");
    assert_eq!(fixture.facts().await, ["Built with make."]);
}

#[tokio::test]
#[ignore = "needs an embedding model, PostgreSQL with pgvector, and Redis"]
async fn questions_find_answers_with_which_they_share_no_word() {
    let pairs = [
        ("What pet lives here?", "Keeps a golden retriever puppy."),
        ("Which foods must be avoided?", "Allergic to peanuts and shellfish."),
        ("Where is the data persisted?", "Records go into a PostgreSQL database."),
        ("When do we ship new versions?", "Releases are published every Friday afternoon."),
        ("Any musical hobbies?", "Plays violin in an orchestra."),
        ("How does she get to work?", "Commutes by bicycle each morning."),
    ];
    for backend in MemoryBackend::ALL.into_iter().filter(|backend| *backend != MemoryBackend::None) {
        let by_keyword = Fixture::new(backend);
        let address = given("LONGREIN_TEST_EMBEDDINGS_URL");
        let fixture = by_keyword.reopen(|config| config.settings.memory.embeddings_url = Some(address));
        for (_, answer) in pairs {
            fixture.memory.save(Scope::Project, answer).await.unwrap();
        }
        for (question, answer) in pairs {
            assert!(crate::memory::terms::all(question).is_disjoint(&crate::memory::terms::all(answer)));
            assert_eq!(by_keyword.found(question).await, [""; 0]);
            let found = fixture.found(question).await;
            assert_eq!(
                found.first().map(String::as_str),
                Some(answer),
                "{backend:?} {question} {:?}",
                fixture.warnings()
            );
        }
        fixture.memory.forget("retriever").await.unwrap();
        check(&fixture.found(pairs[0].0).await.concat(), &[], &["retriever"]);
        assert_eq!((fixture.memory.store.vector_keys().await.unwrap().len(), fixture.warnings()), (5, Vec::new()));
    }
}
