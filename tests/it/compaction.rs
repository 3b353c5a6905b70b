//! Working on when the window fills.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::*;

const TASK: &str = "Count on. Never touch the migrations folder.";
const FLAGS: [&str; 2] = [ALLOW, "--max-turns=200"];

/// Makes a todo list and changes a file, then takes `steps` steps of the given kind.
fn worker(steps: usize, step: impl Fn(usize) -> Reply + Send + Sync + 'static) -> Provider {
    let taken = AtomicUsize::new(0);
    Provider::with(move |_| match taken.fetch_add(1, Ordering::Relaxed) {
        0 => call("TodoWrite", json!({ "todos": [{ "content": "Reach the end", "status": "in_progress" }] }))
            .and(write("early.txt", "x")),
        n if n <= steps => step(n).thinking("Next."),
        _ => done(),
    })
}

fn loud(n: usize) -> Reply {
    bash(&format!("seq {n}000000 {n}001500"))
}

fn talkative(n: usize) -> Reply {
    say(format!("marker-{n}. {}", "word ".repeat(1_600))).and(bash(&format!("echo {n}")))
}

fn run(scene: &Scene, provider: Provider, window: usize, more: &[&str]) -> Run {
    let window = format!("--set=context_window={window}");
    scene.prompt(TASK, provider, &[&FLAGS[..], &[&window], more].concat())
}

#[test]
fn old_output_gives_way_to_pointers_in_batches() {
    let scene = Scene::new();
    let run = run(&scene, worker(30, loud).window(60_000), 60_000, &[]).ok();
    let turns = run.turns();
    assert_eq!(turns.len(), run.requests().len(), "no summary was needed");
    let cache_misses = turns.windows(2).filter(|pair| !pair[1].prefix().starts_with(&pair[0].prefix())).count();
    assert!((1..=6).contains(&cache_misses), "{cache_misses}");
    let pointer = &run.results()[2];
    let path = pointer.split_whitespace().find(|word| word.starts_with('/')).unwrap();
    assert_has(&std::fs::read_to_string(path).unwrap(), &["1000000\n", "1001500"]);
}

#[test]
fn a_summary_keeps_the_task_the_todos_and_the_changed_files() {
    let scene = Scene::new();
    let provider = worker(25, talkative).window(20_000).aside(|_| say("what-the-model-summed-up"));
    let run = run(&scene, provider, 20_000, &[]).ok();
    let last = run.turns().pop().unwrap().text();
    assert_has(&last, &[TASK, "[in progress] Reach the end", "- early.txt", "what-the-model-summed-up", "marker-25."]);
    assert_lacks(&last, &["marker-1."]);

    let blobs = crate::sessions::only_log(&scene).with_file_name("blobs");
    let search = call("Grep", json!({ "pattern": "marker-1\\.", "path": blobs, "output_mode": "content" }));
    assert_has(scene.run([search, done()], &["--continue"]).ok().results().last().unwrap(), &["marker-1."]);
}

#[test]
fn without_a_model_to_summarise_an_outline_serves() {
    let run = run(&Scene::new(), worker(12, talkative).window(20_000).aside(|_| status(400)), 20_000, &[]).ok();
    assert_has(&run.turns().pop().unwrap().text(), &[TASK, "in outline", "marker-2."]);
    assert_has(&run.err, &["only outlined"]);
}

#[test]
fn a_window_smaller_than_believed_is_learnt_from_one_refusal() {
    let run = run(&Scene::new(), worker(25, talkative).window(20_000), 200_000, &[]);
    assert_eq!((run.code, run.refusals().len()), (0, 1), "{}", run.err);
}

#[test]
fn a_long_history_is_summarised_in_pieces_for_a_smaller_model() {
    let scene = Scene::new();
    run(&scene, worker(12, talkative), 200_000, &[]).ok();
    let run = run(&scene, Provider::new([done()]).window(8_000), 8_000, &["--continue"]).ok();
    assert!(run.requests().len() > 3, "{}", run.requests().len());
    assert!(run.turn(0).tool_names().contains(&"Edit") && !run.turn(0).tool_names().contains(&"SendMessage"));
}

#[test]
fn one_giant_result_is_cut_to_fit() {
    let run = run(&Scene::new(), Provider::new([bash("seq 1 100000"), done()]).window(8_000), 8_000, &[]).ok();
    assert_has(&run.results()[0], &["1\n2\n", "100000", "left out"]);
}

#[test]
fn a_model_that_may_not_reason_is_given_no_effort_for_a_summary() {
    let run = run(&Scene::new(), worker(12, talkative), 20_000, &["--model", "groq/new"]).ok();
    assert!(run.requests().len() > run.turns().len());
    assert!(run.requests().iter().all(|request| request.body["reasoning_effort"].is_null()));
}

#[test]
fn a_prompt_too_long_for_the_window_does_not_block_the_next() {
    let scene = Scene::new();
    let refused = scene.prompt(&"word ".repeat(12_000), Provider::new([]).window(8_000), &[]);
    assert_has(&refused.err, &["send less"]);
    let run = run(&scene, Provider::new([done()]).window(8_000), 8_000, &["--continue"]).ok();
    assert_has(&run.turn(0).text(), &[TASK, "word word"]);
}

#[test]
fn compactions_that_free_too_little_stop_the_turn() {
    let run = run(&Scene::new(), worker(50, |n| bash(&format!("echo {n}")).input_tokens(19_000)), 20_000, &[]);
    assert_eq!((run.code, run.requests().len() - run.turns().len()), (1, 2));
    assert_has(&run.err, &["two compactions"]);
    assert_has(&run.turns().pop().unwrap().text(), &[TASK]);
}

#[test]
fn each_layer_can_be_switched_off() {
    let off = ["--set=context.prune=false", "--set=context.summarize=false"];
    let run = run(&Scene::new(), worker(30, loud).window(20_000), 20_000, &off);
    assert_eq!((run.code, run.turns().len()), (1, run.requests().len()));
    assert_lacks(&run.sent(), &["Old output"]);
    assert_has(&run.err, &["No more room"]);
}

#[test]
fn on_request_all_steps_are_summarised_with_a_focus() {
    let scene = Scene::new();
    run(&scene, worker(2, talkative), 200_000, &[]).ok();
    let compacting = scene.prompt("/compact the herons", [], &["--continue"]).ok();
    assert_has(&compacting.sent(), &["marker-2.", "focus on: the herons"]);
    assert_has(&scene.prompt("/context", [], &["--continue"]).ok().out, &["Progress note and summary"]);
    assert_has(&scene.prompt("/cost", [], &["--continue"]).ok().out, &["5 requests", "cached"]);
    let after = scene.run([done()], &["--continue"]).ok().sent();
    assert_has(&after, &[TASK, "A summary."]);
    assert_lacks(&after, &["marker-2."]);
}

#[test]
fn a_summary_shows_its_countdown_and_says_that_it_was_interrupted() {
    let scene = Scene::new();
    let provider = Provider::new([done()]).aside(|_| status(429).header("retry-after", "280"));
    let terminal = scene.screen(provider, &[]);
    terminal.submit("go").wait_for(DONE).submit("/compact").wait_for("Retrying in 2");
    terminal.send(key::ESC).wait_for("Compacting was interrupted");
}

#[test]
fn a_summary_stops_at_the_budget() {
    let scene = Scene::new();
    run(&scene, worker(12, talkative), 200_000, &[]).ok();
    let dear = Provider::new([]).aside(|_| say("A summary.").input_tokens(1_000_000));
    let run = run(&scene, dear, 8_000, &["--continue", "--max-budget-usd=1"]);
    assert_eq!((run.code, run.requests().len()), (1, 1));
    assert_has(&run.err, &["only outlined", "budget"]);
}

#[test]
fn a_skill_outlasts_the_output_around_it() {
    let scene = Scene::new();
    scene.file(
        ".claude/skills/count/SKILL.md",
        format!("---\ndescription: Counts\n---\n{}", "Count in twos. ".repeat(60)),
    );
    let step = |n| if n == 1 { call("Skill", json!({ "skill": "count" })) } else { loud(n) };
    let results = run(&scene, worker(20, step), 60_000, &[]).ok().results();
    assert_has(&results[2], &["Count in twos."]);
    assert_has(&results[3], &["Old output"]);
}

#[test]
fn the_window_is_broken_down_before_the_first_prompt() {
    let scene = Scene::new();
    scene.file("AGENTS.md", "Count in twos.");
    let run = scene.prompt("/context", [], &[]).ok();
    assert_has(&run.out, &["System prompt", "Tool definitions", "Instructions"]);
    assert_eq!(scene.command(&["sessions", "--json"]).ok().json(), json!([]));
}

#[test]
fn a_pin_has_a_limit() {
    let scene = Scene::new();
    let terminal = scene.screen([done()], &[]);
    let (longest, too_long) = ("h".repeat(4_000), "c".repeat(4_001));
    terminal.send("/pin ").wait_for("› /pin").paste(&too_long).send(key::ENTER).wait_for("A pin holds 4000 bytes");
    terminal.send("/pin ").wait_for("› /pin").paste(&longest).send(key::ENTER).wait_gone("› /pin");
    let sent = terminal.submit("go").wait_for(DONE).provider.turn(0).text();
    assert_eq!((sent.contains(&longest), sent.contains("cccc")), (true, false));
}

#[test]
fn a_pin_can_be_taken_back() {
    let scene = Scene::new();
    let terminal = scene.screen([done(), say("Second.")], &[]);
    terminal.submit("/pin herons").wait_for("Pinned: herons").submit("/pin cranes").wait_for("Pinned: cranes");
    terminal.submit("go").wait_for(DONE).submit("/context").wait_for("x unpin").send("x").wait_for("no longer pinned");
    terminal.send(key::ESC).wait_gone("x unpin").submit("/compact").wait_for("Compacted");
    terminal.submit("again").wait_for("Second.");
    let sent = terminal.provider.turn(1).text();
    assert_eq!((sent.contains("- herons"), sent.contains("- cranes")), (false, true));
}
