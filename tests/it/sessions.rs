//! Continuing, resuming and forking, also after a kill or damage.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;

use crate::support::*;

pub fn only_log(scene: &Scene) -> PathBuf {
    scene.session().join("lead.jsonl")
}

fn listed(scene: &Scene) -> Vec<serde_json::Value> {
    scene.command(&["sessions", "--json"]).ok().json().as_array().unwrap().clone()
}

#[test]
fn a_log_cut_at_every_entry_and_inside_each_resumes_and_runs_nothing_twice() {
    let scene = Scene::new();
    scene.file("f", "old\n");
    let first = bash("echo x >> runs").and(read("f")).thinking("Begin.");
    scene
        .prompt("count the herons", [first, edit("f", "old", "new").and(bash("echo y >> runs")), done()], &[ALLOW])
        .ok();
    let log = only_log(&scene);
    let whole = fs::read(&log).unwrap();
    let ends = whole.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at + 1);
    let id = listed(&scene)[0]["id"].as_str().unwrap().to_owned();
    for cut in ends.flat_map(|end| [end - 9, end]) {
        fs::write(&log, &whole[..cut]).unwrap();
        let run = scene.prompt("and now?", Provider::with(|_| done()), &[ALLOW, "--resume", &id]).ok();
        let prompt_was_saved =
            String::from_utf8_lossy(&whole[..cut]).rsplit_once('\n').is_some_and(|(lines, _)| lines.contains("herons"));
        assert_eq!(run.sent().contains("count the herons"), prompt_was_saved, "cut at {cut}");
        assert_eq!(run.err.contains("set aside"), whole[cut - 1] != b'\n', "cut at {cut}: {}", run.err);
        scene.holds("runs", "x\ny\n");
    }
}

#[test]
fn after_a_kill_each_call_says_how_far_it_got() {
    let scene = Scene::new();
    let calls = bash("echo first").and(bash("echo x >> runs; sleep 600")).and(bash("touch third"));
    let running = scene.start([calls], &["-p", "go", "--model", MODEL, ALLOW]).input("");
    eventually("the second command starts", || scene.content("runs").is_some_and(|runs| !runs.is_empty()));
    running.signal(Signal::KILL);
    running.finish();
    let results = scene.run([done()], &[ALLOW, "--continue"]).ok().results();
    assert_has(&results[0], &["first"]);
    assert_has(&results[1], &["outcome unknown"]);
    assert_has(&results[2], &["did not run"]);
    assert_eq!((scene.content("runs").as_deref(), scene.content("third")), (Some("x\n"), None));
}

#[test]
fn the_cached_prefix_holds_from_step_to_step_and_across_resume() {
    let scene = Scene::new();
    scene.commit_all();
    let mut turns = scene.run([bash("touch a").thinking("Hm."), bash("touch b"), done()], &[ALLOW]).ok().turns();
    turns.extend(scene.run([done()], &[ALLOW, "--continue"]).ok().turns());
    for pair in turns.windows(2) {
        assert!(pair[1].prefix().starts_with(&pair[0].prefix()));
    }
    assert_has(&turns[3].text(), &["Hm."]);
}

#[test]
fn the_model_is_told_once_that_its_jobs_are_gone() {
    let scene = Scene::new();
    let job = call("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    scene.run([job, done()], &[ALLOW]).ok();
    for _ in 0..2 {
        assert_eq!(scene.run([done()], &["--continue"]).ok().sent().matches("No earlier job").count(), 1);
    }
}

#[test]
fn a_fork_leaves_the_original_as_it_was() {
    let scene = Scene::new();
    scene.prompt("herons", [done()], &[]).ok();
    let (log, original) = (only_log(&scene), listed(&scene)[0]["id"].clone());
    let before = fs::read(&log).unwrap();
    let fork = scene.prompt("cranes", [done()], &["--continue", "--fork-session", "--output-format=json"]).ok();
    assert_has(&fork.sent(), &["herons", "cranes"]);
    assert_ne!(fork.json()["session_id"], original);
    assert_eq!(fs::read(&log).unwrap(), before);
    let prompts: Vec<_> = listed(&scene).iter().map(|session| session["prompts"].clone()).collect();
    assert_eq!(prompts, [json!(["herons", "cranes"]), json!(["herons"])]);
    let start_of_id: String = original.as_str().unwrap().chars().take(13).collect();
    assert_lacks(&scene.run([done()], &["--resume", &start_of_id]).ok().sent(), &["cranes"]);
}

#[test]
fn a_session_is_open_in_one_process_at_a_time() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let first = scene.start([done().stall(0, &gate)], &["-p", "go", "--model", MODEL]).input("");
    eventually("the first request", || !first.provider.turns().is_empty());
    let second = scene.run([], &["--continue"]);
    assert_eq!(second.code, 1);
    assert_has(&second.err, &["--fork-session"]);
    gate.open();
    first.finish().ok();
    scene.run([done()], &["--continue"]).ok();
}

#[test]
fn resuming_keeps_the_model_and_the_mode_but_never_a_bypass() {
    for (mode, writes) in [("acceptEdits", true), ("bypassPermissions", false)] {
        let scene = Scene::new();
        scene.run([done()], &["--model", Dialect::Chat.model(), "--permission-mode", mode]).ok();
        let run = scene.start([write("new", "x"), done()], &["-p", "go", "--continue"]).finish().ok();
        assert_eq!((run.turn(0).dialect, scene.content("new").is_some()), (Dialect::Chat, writes), "{mode}");
    }
}

#[test]
fn a_log_that_cannot_be_written_ends_the_run_before_anything_happens() {
    let scene = Scene::new();
    scene.run([done()], &[]).ok();
    let sessions = only_log(&scene).ancestors().nth(2).unwrap().to_owned();
    fs::remove_dir_all(&sessions).unwrap();
    fs::write(&sessions, "in the way").unwrap();
    let run = scene.run([], &[]);
    assert_eq!((run.code, run.requests().len()), (1, 0));
    assert_has(&run.err, &["cannot save the session"]);
}

#[test]
fn a_damaged_session_is_listed_as_such_beside_the_others() {
    let scene = Scene::new();
    scene.prompt("herons", [done()], &[]).ok();
    let newer = only_log(&scene).parent().unwrap().with_file_name("newer");
    scene.file(newer.join("lead.jsonl"), "{\"longrein_session\":99}\n");
    assert_has(&scene.command(&["sessions"]).ok().out, &["herons", "(damaged)", "upgrade longrein"]);
    assert_eq!(scene.run([], &["--resume", "newer"]).code, 2);
}

#[test]
fn a_session_of_format_1_opens_whole() {
    let scene = Scene::new();
    scene.run([done()], &[]).ok();
    let log = only_log(&scene);
    fs::write(&log, include_str!("../fixtures/session-1.jsonl")).unwrap();
    let run = scene.run([done()], &["--resume", log.parent().unwrap().file_name().unwrap().to_str().unwrap()]).ok();
    assert_eq!(run.err, "");
    assert_has(
        &run.sent(),
        &["Rename the heron", "the summary so far", "keep it short", "Edited birds.txt", "Renamed."],
    );
    assert_lacks(&run.sent(), &["a prompt that was rewound", "a prompt that was withdrawn"]);
}
