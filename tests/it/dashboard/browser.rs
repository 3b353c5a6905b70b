//! Sets up the data for the scripts in `tests/dashboard`, which `.ci/suites/dashboard` has the tools for.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>";

fn run_script(name: &str, dashboard: &Dashboard) {
    let script = format!("{}/tests/dashboard/{name}", env!("CARGO_MANIFEST_DIR"));
    let status = Command::new("node").args([&script, &dashboard.address(), MARKUP]).status();
    assert!(status.expect("Node.js is installed").success(), "{name} failed");
}

/// Three weeks of sessions in three projects, a damaged one, a team's, and a task board.
fn fill(scene: &Scene) {
    let models = ["anthropic/claude-sonnet-4-5", "openai/gpt-5", "gemini/gemini-2.5-pro"];
    for number in 1..=60_usize {
        let day = Timestamp::now() - SignedDuration::from_hours(24 * (number * number % 23) as i64);
        store_session(scene, ["birds", "shop", "shop", "atlas"][number % 4], number, |log| {
            log.replace("2026-12-25", &day.strftime("%F").to_string())
                .replace(models[0], models[number % 3])
                .replace("0.003", &format!("0.{:02}", 1 + number % 17))
                .replace("\"cache_read\":0", &format!("\"cache_read\":{}", number * 150))
                .replace("Rename the heron", &format!("Rename the heron in chapter {number}"))
        });
    }
    store_session(scene, "birds", 61, |_| "garbage\n".to_owned());
    let tasks = [
        ("Design the schema", ""),
        ("Write the migration", "1"),
        ("Write the importer", "1"),
        (MARKUP, "2"),
        ("Release it", "3,4"),
        ("Mend the flaky test", ""),
    ];
    for (subject, blockers) in tasks {
        let blockers = blockers.split_terminator(',').flat_map(|id| ["--blocked-by", id]);
        scene.command(&["task", "add", subject].into_iter().chain(blockers).collect::<Vec<_>>()).ok();
    }
    let remember = |fact: &str| call("Memory", json!({"action": "save", "text": fact}));
    scene.file("notes.txt", "old\n");
    let script = [
        status(429).header("retry-after", "0"),
        say("I will read it first.").thinking("The notes come first.").and(read("notes.txt")),
        edit("notes.txt", "old", MARKUP).and(bash("cat notes.txt; exit 3")),
        call("TaskUpdate", json!({"taskId": "1", "status": "completed"}))
            .and(remember("The herons are counted on Mondays."))
            .and(remember(&format!("The page holds {MARKUP}"))),
        say(format!(
            "## Done\n\n{MARKUP} [a link](javascript:alert(1)) and **bold** `code`.\n\n- one\n  - within\n- two\n\n\
             | File | Lines |\n|---|---|\n| notes.txt | a \\| b |\n\n```sh\ncat notes.txt\n```\n\n\
             ~~struck~~ ``a ` b`` ![a picture](https://example.invalid/a.png)"
        )),
    ];
    let run = scene.prompt("Tidy the notes", script, &[ALLOW, "--output-format=json"]).ok().json();

    let projects = std::fs::read_dir(scene.path("~/.local/share/longrein/projects")).unwrap().flatten();
    let mut folders = projects.map(|project| project.path().join("sessions").join(run["session_id"].as_str().unwrap()));
    let folder = folders.find(|folder| folder.exists()).unwrap();
    scene.file(folder.join("team/roster.json"), include_str!("../../fixtures/roster-1.json"));
    scene.file(folder.join("team/inbox/lead.jsonl"), include_str!("../../fixtures/inbox-1.jsonl"));
    scene.file(folder.join("ada.jsonl"), include_str!("../../fixtures/session-1.jsonl"));
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_what_is_stored() {
    let scene = Scene::new();
    fill(&scene);
    run_script("stored.js", &Dashboard::serve(&scene));
    let facts = scene.command(&["memory", "list"]).ok().out;
    assert_has(&facts, &["counted on Fridays"]);
    assert_lacks(&facts, &["Mondays", "The page holds"]);
}

#[test]
#[ignore = "needs Prometheus"]
fn prometheus_answers_the_queries_of_the_grafana_dashboard() {
    let scene = Scene::new();
    fill(&scene);
    run_script("prometheus.js", &Dashboard::serve(&scene));
}

#[test]
#[ignore = "needs Chromium and the full sandbox"]
fn chromium_steers_a_session() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let filler = "filler\n".repeat(12);
    scene.file("a.txt", format!("héron one\n{filler}héron two\n"));
    let options = json!([{"label": "Red", "description": "Warm"}, {"label": "Blue"}]);
    let script = [
        read("a.txt"),
        say(MARKUP).and(write("a.txt", &format!("héron 1\n{filler}héron 2\n"))),
        write("b.txt", "proposed\n"),
        bash("echo \u{202e}txt.exe > c.txt"),
        bash("git reset --hard"),
        call("AskUserQuestion", json!({"questions": [{"question": "Which colour?", "options": options}]})),
        bash("echo tried > d.txt; echo printed"),
        bash(&format!("echo out > {}", scene.file("~/outside/e.txt", "").display())),
        say("All settled."),
        call("ExitPlanMode", json!({"plan": "## Plan\n\n1. Look\n2. Leap"})),
        say("# Begun\n\n**Half a reply**\n, and its rest").delta_chars(26).stall(1, &gate),
    ];
    let terminal = scene.screen(script, &[]);
    run_script("live.js", &Dashboard::of(&terminal));
    gate.open();

    scene.holds("a.txt", format!("héron 1\n{filler}héron two\n"));
    scene.holds("b.txt", "revised\n");
    assert_eq!(scene.content("c.txt"), None);
    scene.holds("d.txt", "tried\n");
    scene.holds("~/outside/e.txt", "out\n");
    assert_has(&terminal.provider.turn(10).text(), &["Keep the second", "Not that name", "The user: Blue", "3. Land"]);
    terminal.wait_for("Half a reply");
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_loses_nothing_that_was_typed_or_chosen() {
    let scene = Scene::new();
    let two = |first: &str, second: &str| format!("{first}\n{}{second}\n", "filler\n".repeat(12));
    scene.file("a.txt", two("one", "two"));
    let todos = json!({"todos": [{"content": "Weigh the hive", "status": "in_progress"}]});
    let script = [
        write("edited.txt", "the model's\n"),
        read("a.txt"),
        write("a.txt", &two("1", "2")),
        write("a.txt", &two("1", "2")),
        write("a.txt", &two("quagga", "2")),
        call(
            "AskUserQuestion",
            json!({"questions": [{"question": "Which?", "options": [{"label": "Red"}, {"label": "Blue"}]}]}),
        ),
        call("Agent", json!({"prompt": "Look."})).and(call("TodoWrite", todos)),
        say("Looked."),
        bash("echo printing; sleep 600"),
        say("I see it."),
    ];
    let terminal = scene.screen(script, &["--allowedTools=Bash(echo *),Bash(sleep *)"]);
    run_script("drafts.js", &Dashboard::of(&terminal));
    scene.holds("edited.txt", "the user's\n");
    scene.holds("a.txt", two("one", "two"));
    let sent = terminal.provider.sent();
    assert_has(&sent, &["a.txt, hunk 2: Too short", "Mind the tabs", "The user: Green", "from-the-shell", "image/png"]);
    assert_lacks(&sent, &["/cost", "Too late"]);
}
