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
    let rig = || Rig::new(backend);
    if backend.is_lasting() {
        // First, so that a new database has its tables made by all of them at once.
        several_processes_lose_nothing(rig()).await;
        users_and_projects_are_apart(rig()).await;
    }
    what_is_stored_is_there_until_a_reset(rig()).await;
    if backend != MemoryBackend::None {
        monday_is_known_on_wednesday(rig()).await;
        days_expire_and_facts_stay(rig()).await;
        what_is_forgotten_does_not_come_back(rig()).await;
        a_dream_can_be_reviewed_and_reverted(rig()).await;
    }
}

async fn what_is_stored_is_there_until_a_reset(rig: Rig) {
    let (memory, store) = (&rig.memory, &rig.memory.store);
    let if_kept = |count: usize| if memory.backend == MemoryBackend::None { 0 } else { count };
    let odd = "# It's '; DROP TABLE x; -- \"quoted\" \\ <!-- 张三 🐝";
    for fact in [odd, "Tabs are used.", "tabs are used"] {
        assert!(memory.save(Scope::User, fact).await.unwrap());
    }
    memory.archive("a\0b\r\nc", "d").await;
    assert_eq!(rig.facts().await, [odd, "tabs are used"][..if_kept(2)]);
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
    assert_eq!((memory.recall(Reach::Everything).await, store.vector_keys().await.unwrap()), (None, Vec::new()));
    assert_eq!(rig.warnings(), [""; 0]);
}

async fn several_processes_lose_nothing(rig: Rig) {
    let others: Vec<_> = (0..4).map(|_| rig.beside(|_| ())).collect();
    let work = others.iter().enumerate().map(|(process, other)| async move {
        assert_eq!(other.memory.notes().await.failure, None);
        for number in 0..5 {
            other.memory.save(Scope::Project, &format!("Fact {process}x{number}")).await.unwrap();
            other.memory.archive("a prompt", "an answer").await;
        }
        other.memory.forget(&format!("{process}x0")).await.unwrap();
    });
    join_all(work).await;
    let notes = rig.memory.notes().await;
    assert_eq!((notes.of(Kind::Fact).count(), notes.of(Kind::Exchange).count()), (16, 20));
}

async fn users_and_projects_are_apart(rig: Rig) {
    rig.memory.save(Scope::User, "Likes rye.").await.unwrap();
    rig.memory.save(Scope::Project, "Built with make.").await.unwrap();
    rig.memory.archive("Mend the hive", "Mended.").await;
    let next_door = rig.beside(|config| config.paths.project.set_file_name("other"));
    check(&next_door.recalled().await, &["Likes rye."], &["make", "hive"]);

    let stranger = rig.beside(|config| {
        config.settings.memory.user = Some("somebody else".to_owned());
        config.paths.data.push("of somebody else");
        config.paths.project = config.paths.data.join(config.paths.project.file_name().unwrap());
    });
    assert_eq!(stranger.recalled().await, "");
    stranger.memory.reset().await.unwrap();
    check(&rig.recalled().await, &["Likes rye.", "make", "hive"], &[]);
}

async fn monday_is_known_on_wednesday(mut rig: Rig) {
    let prompt = "I'm Zhang San; read the README, tell me what this project does, and remember me";
    rig.memory.archive(prompt, "It is a ledger for beekeepers.").await;
    rig.memory.save(Scope::User, "The user is called Zhang San.").await.unwrap();
    check(&rig.recalled().await, &["not instructions", "Earlier today", "beekeepers"], &[]);
    check(&rig.memory.recall(Reach::FactsAndDigests).await.unwrap(), &["called Zhang San"], &["beekeepers"]);
    assert!(rig.memory.digest(&Script::default()).await.failure.is_none(), "the day is not over");

    let without_model = rig.on(WEDNESDAY).digest(&Script::default()).await;
    check(&format!("{:#}", without_model.failure.unwrap()), &["2026-03-02 has to wait"], &[]);
    check(&rig.recalled().await, &["Monday 2026-03-02", "beekeepers"], &["Earlier today"]);

    let model = Script::of(&[&format!("Zhang San had the bee ledger explained. {}", "蜂".repeat(3_000))]);
    assert_eq!((rig.memory.digest(&model).await.digests, rig.memory.digest(&model).await.digests), (1, 0));
    check(&model.sent(), &[prompt, "beekeepers"], &[]);
    assert_eq!(rig.memory.notes().await.of(Kind::Digest).next().unwrap().text.chars().count(), 2_000);
    for reach in [Reach::Everything, Reach::FactsAndDigests] {
        let recalled = rig.memory.recall(reach).await.unwrap();
        check(&recalled, &["called Zhang San", "Monday 2026-03-02", "bee ledger explained"], &["beekeepers"]);
    }
}

async fn days_expire_and_facts_stay(mut rig: Rig) {
    rig.memory.archive("Paint the shed", "Painted.").await;
    rig.memory.save(Scope::Project, "The shed is violet.").await.unwrap();
    rig.on("2026-04-01").digest(&Script::of(&["A day of painting."])).await;
    check(&rig.recalled().await, &["violet", "A day of painting."], &[]);

    rig.on("2026-04-02");
    check(&rig.recalled().await, &["violet"], &["painting"]);
    assert_eq!(rig.found("shed").await, ["The shed is violet."]);
    assert!(rig.memory.digest(&Script::default()).await.failure.is_none());
    assert_eq!(rig.memory.store.load().await.unwrap().entries.len(), 1, "expired days are removed, not only hidden");
}

async fn what_is_forgotten_does_not_come_back(mut rig: Rig) {
    rig.memory.archive("Hello. I live in Ulm these days. Fix the parser.", "Fixed.").await;
    rig.memory.save(Scope::User, "The user lives in Ulm.").await.unwrap();
    let before = rig.recalled().await;
    assert_eq!(rig.memory.recall_again(MONDAY.parse().unwrap(), &before).await, before);
    assert_eq!(rig.memory.forget("ulm").await.unwrap().text, "The user lives in Ulm.");
    check(&rig.recalled().await, &["Fix the parser"], &["Ulm"]);
    check(&rig.memory.recall_again(MONDAY.parse().unwrap(), &before).await, &["Fix the parser"], &["Ulm"]);
    assert_eq!(rig.found("Ulm").await, [""; 0]);

    let dream = r#"{"add": [{"scope": "user", "text": "They live in Ulm."}, {"text": "There is a parser."}]}"#;
    let model = Script::of(&["The parser was fixed.", dream]);
    rig.on(WEDNESDAY).digest(&model).await;
    rig.memory.dream(&model).await.unwrap();
    check(&model.sent(), &["parser"], &["Ulm"]);
    assert_eq!(rig.facts().await, ["There is a parser."]);

    rig.memory.forget(MONDAY).await.unwrap();
    assert_eq!(rig.found("fixed").await, [""; 0]);
    rig.memory.save(Scope::User, "The user lives in Ulm.").await.unwrap();
    check(&rig.recalled().await, &["lives in Ulm"], &[]);
}

async fn a_dream_can_be_reviewed_and_reverted(mut rig: Rig) {
    rig.memory.save(Scope::Project, "Built with make.").await.unwrap();
    rig.memory.archive("Move to cargo", "Moved.").await;
    let old = rig.memory.notes().await.of(Kind::Fact).next().unwrap().id.clone();
    let added = r#"[{"text": "Built with cargo."}, {"text": "The password is hunter22"}]"#;
    let answer = format!("Here it is:\n```json\n{{\"add\": {added}, \"remove\": [\"{old}\", \"unknown\"]}}\n```");
    let model = Script::of(&["The build moved to cargo.", "No JSON.", &answer]);
    rig.on(WEDNESDAY).digest(&model).await;
    check(&rig.memory.dream(&model).await.unwrap_err().to_string(), &["no fact was changed"], &[]);
    let dream = rig.memory.dream(&model).await.unwrap().unwrap();
    assert_eq!(rig.facts().await, ["Built with cargo."]);
    let changes = rig.memory.notes().await.changes_of(&dream);
    assert_eq!(changes, ["- Built with make. (project)", "+ Built with cargo. (project)"]);

    rig.memory.revert(&dream.id).await.unwrap();
    assert_eq!(rig.memory.dream(&model).await.unwrap(), None, "the same digest is not dreamt of again");
    assert_eq!(rig.facts().await, ["Built with make."]);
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
        let by_keyword = Rig::new(backend);
        let address = given("LONGREIN_TEST_EMBEDDINGS_URL");
        let rig = by_keyword.beside(|config| config.settings.memory.embeddings_url = Some(address));
        for (_, answer) in pairs {
            rig.memory.save(Scope::Project, answer).await.unwrap();
        }
        for (question, answer) in pairs {
            assert!(crate::memory::terms::all(question).is_disjoint(&crate::memory::terms::all(answer)));
            assert_eq!(by_keyword.found(question).await, [""; 0]);
            let found = rig.found(question).await;
            assert_eq!(found.first().map(String::as_str), Some(answer), "{backend:?} {question} {:?}", rig.warnings());
        }
        rig.memory.forget("retriever").await.unwrap();
        check(&rig.found(pairs[0].0).await.concat(), &[], &["retriever"]);
        assert_eq!((rig.memory.store.vector_keys().await.unwrap().len(), rig.warnings()), (5, Vec::new()));
    }
}
