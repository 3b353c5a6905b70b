//! The loop, the order of calls, and what `-p` prints.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn fixes_a_failing_check_and_prints_only_the_answer() {
    let scene = Scene::new();
    scene.file("greet.sh", "echo helo\n");
    let check = || bash("test \"$(sh greet.sh)\" = hello && echo passed");
    let run = scene.run([check(), read("greet.sh"), edit("greet.sh", "helo", "hello"), check(), done()], &[ALLOW]).ok();
    assert_lacks(&run.results()[0], &["passed"]);
    assert_has(&run.results()[3], &["passed"]);
    assert_eq!(run.out, format!("{DONE}\n"));
    assert_has(&run.err, &["Edit greet.sh"]);
}

#[test]
fn the_calls_of_a_reply_see_what_the_earlier_ones_did() {
    let scene = Scene::new();
    let reply = bash("echo one > f")
        .and(read("f"))
        .and(edit("f", "one", "two"))
        .and(edit("f", "two", "three"))
        .and(bash("cat f"));
    let run = scene.run([reply, done()], &[ALLOW]).ok();
    assert_has(&run.results()[1], &["one"]);
    assert_has(&run.results()[4], &["three"]);
}

#[test]
fn bad_calls_go_back_as_errors_and_never_run() {
    let scene = Scene::new();
    let script = [
        call("Teleport", json!({})),
        call("Bash", json!("{\"command\": \"touch made")),
        call("Bash", json!({ "command": ["ls"] })),
        call("Calculate", json!({ "expression": "1 + 1" })),
        done(),
    ];
    let results = scene.run(script, &[ALLOW, "--set", "tools.disabled=[\"Calculate\"]"]).ok().results();
    assert_has(&results[0], &["Unknown tool", "Bash"]);
    assert_has(&results[1], &["did not run"]);
    assert_has(&results[2], &["Invalid arguments", "command"]);
    assert_has(&results[3], &["Unknown tool"]);
    assert_eq!(scene.content("made"), None);
}

#[test]
fn the_json_result_counts_the_run_and_lists_denials() {
    let scene = Scene::new();
    let run =
        scene.run([write("new", "x").input_tokens(1_000), done().input_tokens(2_000)], &["--output-format=json"]).ok();
    let mut result = run.json();
    assert!(result["session_id"].is_string() && result["duration_ms"].is_u64());
    assert!(result["total_cost_usd"].as_f64().unwrap() > 0.009);
    for varying in ["/session_id", "/duration_ms", "/total_cost_usd", "/permission_denials/0/tool_use_id"] {
        *result.pointer_mut(varying).unwrap() = json!("*");
    }
    let released: Value = serde_json::from_str(include_str!("../fixtures/headless-result.json")).unwrap();
    for (field, value) in released.as_object().unwrap() {
        assert_eq!(result[field], *value, "{field}");
    }
    assert_eq!(result["modelUsage"][format!("anthropic/{MODEL}")]["inputTokens"], 3_000);
    assert_eq!(scene.content("new"), None);
}

#[test]
fn stream_json_has_a_line_for_each_message() {
    let run =
        Scene::new().run([say("Looking.").and(bash("echo hi")), done()], &[ALLOW, "--output-format=stream-json"]).ok();
    let lines: Vec<Value> = run.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["system", "assistant", "user", "assistant", "result"]);
    assert_eq!(lines[1]["message"]["content"][1]["input"]["command"], "echo hi");
    assert_eq!(lines[1]["message"]["content"][1]["id"], lines[2]["message"]["content"][0]["tool_use_id"]);
    assert!(lines.iter().all(|line| line["session_id"] == lines[0]["session_id"]));
}

#[test]
fn limits_end_the_run_with_their_own_subtype() {
    let steps = || (0..9).map(|n| bash(&format!("echo {n} >> ran")).input_tokens(100_000)).collect::<Vec<_>>();
    for (flag, subtype, requests, ran) in [
        ("--max-turns=3", "error_max_turns", 3, "0\n1\n2\n"),
        ("--max-budget-usd=0.5", "error_max_budget_usd", 2, "0\n"),
    ] {
        let scene = Scene::new();
        let run = scene.run(steps(), &[ALLOW, flag, "--output-format=json"]);
        assert_eq!((run.code, run.json()["subtype"].as_str(), run.turns().len()), (1, Some(subtype), requests));
        scene.holds("ran", ran);
    }
}

#[test]
fn an_unknown_price_is_not_zero_and_cannot_slip_past_a_budget() {
    let unpriced = ["--model", "anthropic/novel", "--output-format=json"];
    assert_eq!(Scene::new().run([done()], &unpriced).ok().json()["total_cost_usd"], Value::Null);
    let run = Scene::new().run([bash("true"), done()], &[&unpriced[..], &[ALLOW, "--max-budget-usd=5"]].concat());
    assert_eq!(run.code, 1);
    assert_has(&run.err, &["price", "input_price"]);
}

#[test]
fn a_model_that_gets_nowhere_is_stopped() {
    let repeating = Scene::new().run(Provider::with(|_| bash("echo same")), &[ALLOW]);
    assert_eq!((repeating.code, repeating.turns().len()), (1, 5));
    assert_has(&repeating.err, &["repeated the same Bash call"]);

    let scene = Scene::new();
    let cut = scene.run(Provider::with(|_| call("Bash", json!("{\"command\": \"touch made")).truncated()), &[ALLOW]);
    assert_eq!((cut.code, cut.turns().len(), scene.content("made")), (1, 3, None));
    assert_has(&cut.turn(1).text(), &["smaller pieces"]);
}

#[test]
fn an_answer_cut_by_the_output_limit_is_continued() {
    assert_eq!(Scene::new().run([say("The first ha").truncated(), say("lf.")], &[]).ok().out, "The first half.\n");
}

#[test]
fn the_model_is_reminded_of_open_todos_unless_that_is_off() {
    let script = || {
        let todos = call("TodoWrite", json!({ "todos": [{ "content": "Paint the shed", "status": "pending" }] }));
        [todos].into_iter().chain((0..5).map(|n| bash(&format!("echo {n}")))).chain([done()]).collect::<Vec<_>>()
    };
    let run = Scene::new().run(script(), &[ALLOW]).ok();
    assert_lacks(&run.turn(5).text(), &["Reminder"]);
    assert_has(&run.turn(6).text(), &["Reminder", "- Paint the shed"]);
    assert_lacks(&Scene::new().run(script(), &[ALLOW, "--set=context.todo_reminder=false"]).ok().sent(), &["Reminder"]);
}

#[test]
fn the_system_prompt_says_where_it_is_and_can_be_changed() {
    let scene = Scene::new();
    scene.commit_all();
    scene.file("draft.txt", "");
    let sent = scene.run([done()], &["--append-system-prompt", "Speak Welsh."]).ok().sent();
    assert_has(&sent, &["You are longrein", "Speak Welsh.", scene.work.to_str().unwrap(), "Date: 2", "?? draft.txt"]);
    let sent = scene.run([done()], &["--system-prompt", "You are a parrot."]).ok().sent();
    assert!(sent.contains("You are a parrot.") && !sent.contains("You are longrein"));
}

#[test]
fn looking_at_git_runs_nothing_that_the_repository_names() {
    for (key, value) in [("core.fsmonitor", "touch ran; true"), ("filter.x.clean", "touch ran; cat")] {
        let scene = Scene::new();
        scene.file(".gitattributes", "* filter=x\n");
        scene.file("a", "1");
        scene.commit_all();
        scene.git(&["config", key, value]);
        scene.file("a", "2");
        scene.run([done()], &[]).ok();
        assert_eq!(scene.content("ran"), None, "{key}");
    }
}

#[test]
fn mentioned_files_are_attached_unless_secret() {
    let scene = Scene::new();
    scene.file("notes.txt", "herons\n");
    scene.file(".env", "TOKEN=dummy-secret\n");
    let run = scene.prompt("see @notes.txt and @.env", [write("notes.txt", "cranes\n"), done()], &[ALLOW]).ok();
    assert_has(&run.turn(0).text(), &["herons"]);
    assert_lacks(&run.sent(), &["dummy-secret"]);
    assert_has(&run.err, &[".env was refused"]);
    scene.holds("notes.txt", "cranes\n");
}

#[test]
fn keys_reach_neither_the_model_nor_the_log() {
    let scene = Scene::new();
    scene.file("leak.txt", format!("the key is {KEY}\n"));
    let run = scene.prompt(&format!("is {KEY} mine?"), [read("leak.txt"), bash("cat leak.txt"), done()], &[ALLOW]).ok();
    assert_has(&run.results()[0], &["the key is [key withheld]"]);
    assert_lacks(&(run.sent() + &std::fs::read_to_string(crate::sessions::only_log(&scene)).unwrap()), &[KEY]);
}

#[test]
fn piped_input_joins_the_prompt() {
    let scene = Scene::new();
    let run = scene
        .start([done()], &["-p", "explain", "--model", MODEL])
        .input(b"\xef\xbb\xbfline 1\r\nline 2\r\n")
        .finish()
        .ok();
    assert_has(&run.sent(), &["explain\n\nline 1\nline 2"]);
}

#[test]
fn a_signal_ends_the_command_and_sets_the_exit_code() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let scene = Scene::new();
        let running = scene.start([bash("touch started; sleep 600")], &["-p", "go", "--model", MODEL, ALLOW]).input("");
        eventually("the command starts", || scene.content("started").is_some());
        running.signal(signal);
        assert_eq!(running.finish().code, code);
        assert_has(&scene.run([done()], &["--continue"]).ok().results()[0].to_lowercase(), &["interrupted"]);
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hang_up() {
    let scene = Scene::new();
    let provider = Provider::new([bash("touch started; until test -e go; do sleep 0.01; done"), done()]);
    let mut command = scene.program("nohup", &provider);
    command.args([BINARY, "-p", "go", ALLOW]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    eventually("the command starts", || scene.content("started").is_some());
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), Signal::HUP).unwrap();
    scene.file("go", "");
    assert_eq!(child.wait().unwrap().code(), Some(0));
}

#[test]
fn the_first_request_is_small() {
    let bytes = Scene::new().run([done()], &[]).ok().turn(0).bytes;
    assert!(bytes <= 15_000, "{bytes}");
}
