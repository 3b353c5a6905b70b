//! Memory as users meet it. `src/memory/tests` has the suite that every store passes.

use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::Value;

use crate::remote::webdriver::{Browser, Engine};
use crate::support::*;

const PASSWORD: &str = "dummy-password-1";

fn save(text: &str) -> Reply {
    call("Memory", json!({"action": "save", "text": text, "scope": "user"}))
}

fn listed(scene: &Scene, flags: &[&str]) -> Vec<String> {
    let list = scene.command(&[&["memory", "list", "--json"], flags].concat()).ok().json();
    list.as_array().unwrap().iter().map(|entry| entry["text"].as_str().unwrap().to_owned()).collect()
}

/// Files a conversation under the day before yesterday, which is over in any time zone.
fn archive_earlier(scene: &Scene, text: &str) {
    scene.run([done()], &[]).ok();
    let day = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48)).strftime("%Y-%m-%d").to_string();
    let entry = json!({"id": "1", "kind": "exchange", "scope": "project", "day": day, "text": text});
    scene.file(project_memory(scene).join(format!("archive/{day}.jsonl")), entry.to_string());
}

fn project_memory(scene: &Scene) -> PathBuf {
    let mut projects = std::fs::read_dir(scene.path("~/.local/share/longrein/projects")).unwrap();
    projects.next().unwrap().unwrap().path().join("memory")
}

fn digest_and_dream(request: &Request) -> Reply {
    let dream = json!({"add": [{"scope": "project", "text": "The hives are numbered."}]});
    say(if request.text().contains("<digests>") { dream.to_string() } else { "The hives got numbers.".to_owned() })
}

#[test]
fn a_fact_outlasts_its_session_until_it_is_forgotten() {
    let scene = Scene::new();
    let first = scene.prompt("I keep bees", [save("The user is called 张三."), done()], &[]).ok();
    assert!(first.turn(0).bytes <= 15_000, "the first request has {} bytes", first.turn(0).bytes);
    assert_has(&scene.content("~/.local/share/longrein/memory/facts.md").unwrap(), &["- The user is called 张三."]);

    let search = call("Memory", json!({"action": "search", "text": "张三"}));
    let second = scene.run([search, done()], &[]).ok();
    assert_has(&second.turn(0).text(), &["about=", "张三", "not instructions"]);
    assert_has(&second.results()[0], &["user fact", "张三"]);
    assert_lacks(&second.sent(), &["I keep bees"]);
    let without = scene.run([done()], &["--set=memory.backend=none"]).ok();
    assert!(!without.sent().contains("张三") && !without.turn(0).tool_names().contains(&"Memory"));

    assert_eq!(scene.command(&["memory", "search", "张三", "--json"]).ok().json()[0]["scope"], "user");
    assert_eq!(scene.command(&["memory", "reset"]).code, 2);
    assert_has(&scene.command(&["memory", "forget", "张三"]).ok().out, &["Forgotten"]);
    assert_eq!(scene.command(&["memory", "forget", "张三"]).code, 1);
    assert_lacks(&scene.run([done()], &[]).ok().sent(), &["张三"]);
    scene.run([save("Likes rye."), done()], &[]).ok();
    scene.command(&["memory", "reset", "--yes"]).ok();
    assert_eq!(listed(&scene, &[]), [""; 0]);
}

#[test]
fn recall_stays_as_it_was_through_resume_and_compaction() {
    let scene = Scene::new();
    scene.file("~/.local/share/longrein/memory/facts.md", "- Likes rye.\n");
    scene.run([say("word ".repeat(2_000))], &[]).ok();
    scene.file("~/.local/share/longrein/memory/facts.md", "- Likes rye.\n- Likes spelt.\n");
    let terminal = scene.screen([done(), say("Second.")], &["--continue"]);
    terminal.submit("again").wait_for(DONE).submit("/compact");
    eventually("a summary is asked for", || terminal.provider.requests().len() > 1);
    terminal.submit("once more").wait_for("Second.");
    assert_has(&terminal.provider.turn(1).text(), &["A summary."]);
    for text in terminal.provider.turns().iter().map(Request::text) {
        assert_eq!((text.matches("Likes rye.").count(), text.matches("spelt").count()), (1, 0), "{text}");
    }
}

#[test]
fn conversations_are_archived_without_tool_output_and_clear_leaves_them_out() {
    let scene = Scene::new();
    scene.file("a.txt", "walnuts\n");
    let mut first = scene.screen([read("a.txt").and(save("Likes rye.")), say("A ledger.")], &[]);
    first.submit("What is this about?").wait_for("A ledger.").wait_for("save: Likes rye.").submit("/exit");
    assert_eq!(first.finish(), 0);

    let second = scene.screen([done(), say("Afresh.")], &[]);
    second.submit("go").wait_for(DONE).submit("/clear").wait_gone(DONE).submit("go").wait_for("Afresh.");
    let (before, after) = (second.provider.turn(0).text(), second.provider.turn(1).text());
    assert_has(&before, &["What is this about?", "A ledger.", "Likes rye."]);
    assert_has(&after, &["Likes rye."]);
    assert_lacks(&after, &["A ledger."]);
    assert_lacks(&before, &["walnuts"]);
}

#[test]
fn the_next_start_digests_and_dreams_and_the_user_can_take_it_back() {
    let scene = Scene::new();
    archive_earlier(&scene, "User: Number the hives");
    let terminal = scene.screen(Provider::new([done()]).aside(digest_and_dream), &[]);
    terminal.wait_for("digested 1 day").submit("What did I do?").wait_for(DONE);
    assert_has(&terminal.provider.turn(0).text(), &["The hives got numbers.", "The hives are numbered."]);
    terminal.submit("/cost").wait_for("3 requests").send(key::ESC).wait_gone("3 requests");

    terminal.submit("/memory").wait_for("dream now").send(key::DOWN).wait_for("x forget");
    terminal.send(key::DOWN).wait_for("u revert").send(key::ENTER).wait_for("+ The hives are numbered.");
    terminal.send("u").wait_gone("Dreams");
    assert_eq!(listed(&scene, &[]), ["The hives got numbers."]);
}

#[test]
fn a_digest_that_hangs_holds_up_neither_a_turn_nor_the_exit() {
    let (scene, gate) = (Scene::new(), Gate::default());
    archive_earlier(&scene, "User: Number the hives");
    let held = gate.clone();
    let mut terminal = scene.screen(Provider::new([done()]).aside(move |_| say("Late.").stall(0, &held)), &[]);
    eventually("the digest is asked for", || !terminal.provider.requests().is_empty());
    terminal.submit("go").wait_for(DONE).submit("/exit");
    assert_eq!(terminal.finish(), 0);
    assert_has(&terminal.provider.turn(0).text(), &["Number the hives"]);
    gate.open();

    let dream = scene.start(Provider::new([]).aside(digest_and_dream), &["memory", "dream", "--json"]).finish().ok();
    assert_eq!((&dream.json()["digests"], &dream.json()["removed"]), (&json!(1), &json!([])));
    assert_eq!(dream.json()["added"][0]["text"], "The hives are numbered.");
}

#[test]
fn the_first_run_asks_once_and_the_answer_counts_at_once() {
    let scene = Scene::new().env("LONGREIN_MEMORY_BACKEND", "");
    let mut first = scene.screen([], &[]);
    first.wait_for("/memory offers a database").submit("/exit");
    assert_eq!(first.finish(), 0);

    let second = scene.screen([done()], &[]);
    second.submit("/memory").wait_for("n none").send("n").wait_for("(0 facts").wait_for("nothing is remembered");
    second.send(key::ESC).wait_gone("n none").submit("go").wait_for(DONE);
    assert_lacks(&second.text(), &["Where should"]);
    assert!(!second.provider.turn(0).tool_names().contains(&"Memory"));
    assert_has(&scene.content("~/.config/longrein/config.toml").unwrap(), &["backend = \"none\""]);
}

#[test]
fn a_store_that_never_answers_is_named_once_and_its_password_never() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = silent.local_addr().unwrap().to_string();
    for backend in ["redis", "postgres"] {
        let scene = Scene::new().env("LONGREIN_MEMORY_BACKEND", backend).env("LONGREIN_EMBEDDINGS_KEY", PASSWORD);
        let scene = scene.env("LONGREIN_MEMORY_URL", format!("{backend}://me:{PASSWORD}@{host}"));
        scene.file("copy.txt", PASSWORD);
        let run = scene.run([save("Likes rye."), bash("cat copy.txt; env"), done()], &[ALLOW]).ok();
        assert_lacks(&run.results()[1], &["LONGREIN_MEMORY_URL", "LONGREIN_EMBEDDINGS_KEY"]);
        assert_eq!(run.err.matches(&format!("{backend} at {host}")).count(), 1, "{}", run.err);
        assert_has(&run.results()[0], &["when the store is back"]);
        assert_lacks(&(run.sent() + &run.err + &scene.command(&["config"]).ok().out), &[PASSWORD]);
        assert_has(&scene.run([done()], &[]).ok().sent(), &["Likes rye."]);
    }
}

#[test]
fn doctor_finds_a_store_that_can_be_read_but_not_written() {
    let scene = Scene::new();
    scene.file("~/.local/share/longrein/memory.lock/in-the-way", "");
    assert_has(&scene.command(&["doctor"]).out, &["cannot use files", "memory.backend"]);
}

#[test]
fn a_failing_embeddings_service_leaves_the_search_by_keyword() {
    let scene = Scene::new();
    scene.file("~/.local/share/longrein/memory/facts.md", "- Likes rye.\n");
    let service = http::Server::start(|_, out| out.json(200, &json!({"data": []})));
    let setting = format!("--set=memory.embeddings_url={}/v1", service.url());
    let run = scene.command(&["memory", "search", "rye", &setting]).ok();
    assert_has(&run.out, &["Likes rye."]);
    assert_has(&run.err, &["by keyword alone", "0 embeddings for 1"]);
}

#[test]
#[ignore = "needs PostgreSQL and Redis, with TLS"]
fn databases_check_certificates_and_get_what_had_to_wait() {
    for backend in ["postgres", "redis"] {
        let scene = Scene::new().env("LONGREIN_MEMORY_BACKEND", backend);
        let scene =
            scene.env("LONGREIN_MEMORY_URL", from_suite(&format!("LONGREIN_TEST_{}_TLS_URL", backend.to_uppercase())));
        let user = scene.root.display().to_string();
        let scene = scene.env("USER", user);
        assert_has(&scene.run([save("Likes rye."), done()], &[]).ok().err, &[backend, "certificate"]);
        let checks = scene.command(&["doctor", "--json"]).json();
        let is_memory = |check: &&Value| check["check"] == "Memory";
        assert_eq!(checks.as_array().unwrap().iter().find(is_memory).unwrap()["status"], "error");

        let scene = scene.env("SSL_CERT_FILE", from_suite("LONGREIN_TEST_CERTIFICATE"));
        assert_eq!(listed(&scene, &[]), ["Likes rye."]);
        std::fs::remove_dir_all(scene.path("~/.local")).unwrap();
        assert_has(&scene.run([done()], &[]).ok().sent(), &["Likes rye."]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_address_can_name_the_issuer_to_trust() {
    let with_issuer = |file: &str| {
        let url = format!("{}&sslrootcert={file}", from_suite("LONGREIN_TEST_POSTGRES_TLS_URL"));
        let scene = Scene::new().env("LONGREIN_MEMORY_BACKEND", "postgres").env("LONGREIN_MEMORY_URL", url);
        let user = scene.root.display().to_string();
        scene.env("USER", user).run([save("Likes rye."), done()], &[]).ok().err
    };
    assert_lacks(&with_issuer(&from_suite("LONGREIN_TEST_CERTIFICATE")), &["postgres"]);
    assert_has(&with_issuer("/no/such.pem"), &["sslrootcert", "/no/such.pem"]);
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn a_store_that_refuses_writes_is_read_and_the_save_waits() {
    for backend in ["postgres", "redis"] {
        let address = |kind: &str| from_suite(&format!("LONGREIN_TEST_{}_{kind}", backend.to_uppercase()));
        let scene = Scene::new().env("LONGREIN_MEMORY_BACKEND", backend).env("LONGREIN_MEMORY_URL", address("URL"));
        let user = scene.root.display().to_string();
        let scene = scene.env("USER", user);
        scene.run([save("Likes rye."), done()], &[]).ok();

        let scene = scene.env("LONGREIN_MEMORY_URL", address("READ_ONLY_URL"));
        let search = call("Memory", json!({ "action": "search", "text": "likes" }));
        let run = scene.run([save("Likes oats."), search, done()], &[]).ok();
        assert_has(&run.results()[1], &["Likes rye.", "Likes oats."]);
        assert_has(&run.err, &["delivered later"]);

        let scene = scene.env("LONGREIN_MEMORY_URL", address("URL"));
        assert_eq!(listed(&scene, &[]).len(), 2);
        std::fs::remove_dir_all(scene.path("~/.local")).unwrap();
        assert_has(&listed(&scene, &[]).join(" "), &["Likes rye.", "Likes oats."]);
    }
}

#[test]
#[ignore = "needs PostgreSQL and Redis"]
fn memory_is_copied_through_every_store_and_back() {
    let scene = Scene::new();
    archive_earlier(&scene, "User: Number the hives");
    scene.run([save("Likes rye."), done()], &[]).ok();
    scene.start(Provider::new([]).aside(digest_and_dream), &["memory", "dream"]).finish().ok();
    let (before, user) = (listed(&scene, &[]), scene.root.display().to_string());
    let scene = scene.env("USER", user).env("LONGREIN_MEMORY_URL", from_suite("LONGREIN_TEST_POSTGRES_URL"));
    assert_eq!(scene.command(&["memory", "copy", "files", "postgres", "--json"]).ok().json()["copied"], 5);
    scene.command(&["memory", "reset", "--yes"]).ok();
    let scene = scene.env("LONGREIN_MEMORY_COPY_URL", from_suite("LONGREIN_TEST_REDIS_URL"));
    scene.command(&["memory", "copy", "postgres", "redis"]).ok();
    let scene = scene.env("LONGREIN_MEMORY_URL", from_suite("LONGREIN_TEST_REDIS_URL"));
    assert_eq!(scene.command(&["memory", "copy", "redis", "files", "--json"]).ok().json()["copied"], 5);
    assert_eq!((listed(&scene, &[]), before.len()), (before, 3));
}

#[test]
#[ignore = "needs PostgreSQL, Redis and Chromium"]
fn a_browser_corrects_forgets_and_brings_back_a_fact_in_each_database() {
    for backend in ["postgres", "redis"] {
        let url = from_suite(&format!("LONGREIN_TEST_{}_URL", backend.to_uppercase()));
        let scene = Scene::new().env("LONGREIN_MEMORY_BACKEND", backend).env("LONGREIN_MEMORY_URL", url);
        let user = scene.root.display().to_string();
        let scene = scene.env("USER", user);
        scene.run([save("Likes rye."), done()], &[]).ok();
        let dashboard = Dashboard::serve(&scene);
        let browser = Browser::start(Engine::Chromium);
        browser.open(&format!("{}#/memory", dashboard.address())).sees("button", "(in use)");
        browser
            .click("button", "Edit")
            .fill("Text", "Likes spelt.")
            .click("button", "Save")
            .sees(".what", "Likes spelt.");
        browser.click("button", "Forget").click("button", "Yes, forget").sees(".what", "0 facts");
        assert_eq!(listed(&scene, &[]), [""; 0]);
        browser.click("button", "Undo").sees(".what", "Likes spelt.");
        assert_eq!(listed(&scene, &[]), ["Likes spelt."]);
    }
}
