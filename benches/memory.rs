//! What 10,000 entries in the files store add to a run's first request, and to a search by keyword.

#![allow(clippy::print_stdout)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use support::*;

const FACTS: usize = 1_000;
const DAYS: i64 = 30;
const TURNS_A_DAY: usize = 300;
const RUNS: usize = 11;
const BUDGET: Duration = Duration::from_millis(50);

fn main() -> ExitCode {
    let scene = Scene::new();
    let (empty_recall, empty_search) = (recall(&scene, "go"), search(&scene, "Nothing"));
    fill(&scene);
    let added = [
        ("recall", recall(&scene, "Earlier today").saturating_sub(empty_recall)),
        ("search", search(&scene, "walnut").saturating_sub(empty_search)),
    ];
    for (what, time) in added {
        println!("{what} at 10,000 entries: {time:.1?} (budget {BUDGET:?})");
    }
    let is_within_budget = added.iter().all(|(_, time)| *time <= BUDGET);
    if is_within_budget || cfg!(debug_assertions) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn fill(scene: &Scene) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut words = |count: usize| (0..count).map(|_| format!("word{} ", random.u32(..5_000))).collect::<String>();
    let projects = std::fs::read_dir(scene.path("~/.local/share/longrein/projects")).expect("a run has made it");
    let folder = projects.flatten().next().expect("one project").path().join("memory");
    let facts: String = (1..FACTS).map(|_| format!("- {}\n", words(10))).collect();
    scene.file(folder.join("facts.md"), facts + "- The walnut is in 北京.\n");
    for age in 0..DAYS {
        let day = (Timestamp::now() - SignedDuration::from_hours(24 * age)).strftime("%Y-%m-%d").to_string();
        let turn = |number| {
            let (id, text) = (format!("{age}-{number}"), format!("User: {}\nAssistant: {}", words(10), words(40)));
            format!("{}\n", json!({"id": id, "kind": "exchange", "scope": "project", "day": day, "text": text}))
        };
        scene.file(folder.join(format!("archive/{day}.jsonl")), (0..TURNS_A_DAY).map(turn).collect::<String>());
    }
}

fn recall(scene: &Scene, expected: &str) -> Duration {
    usual(|| {
        let started = Instant::now();
        let request = scene.run([done()], &[]).ok().turn(0);
        assert_has(&request.text(), &[expected]);
        request.received - started
    })
}

fn search(scene: &Scene, expected: &str) -> Duration {
    let provider = Provider::new([]);
    usual(|| {
        let started = Instant::now();
        let output = scene.program(BINARY, &provider).args(["memory", "search", "walnut word7 北京"]).output();
        let elapsed = started.elapsed();
        assert_has(&String::from_utf8_lossy(&output.expect("the binary starts").stdout), &[expected]);
        elapsed
    })
}

fn usual(measure: impl FnMut() -> Duration) -> Duration {
    median(std::iter::repeat_with(measure).take(RUNS))
}
