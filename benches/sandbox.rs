//! What the sandbox adds to a command: the time from one request to the next, with `true` run in between.

#![allow(clippy::print_stdout)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::process::ExitCode;
use std::time::Duration;

use support::*;

const COMMANDS: usize = 200;
const BUDGET: Duration = Duration::from_millis(3);

fn main() -> ExitCode {
    let mut is_within_budget = true;
    for files in [100, 50_000] {
        let scene = Scene::new();
        for number in 0..files {
            scene.file(format!("src/{}/{number}.txt", number / 25), "text\n");
        }
        scene.file(".env", "DUMMY=1\n");
        scene.file("~/.ssh/id_rsa", "dummy\n");
        scene.git(&["init", "--quiet"]);
        let direct = median_step(&scene, "direct");
        println!("{files} files, direct: {direct:.2?} a step");
        for runner in ["os", "landlock"] {
            let added = median_step(&scene, runner).saturating_sub(direct);
            println!("{files} files, {runner}: {added:.2?} more (budget {BUDGET:?})");
            is_within_budget &= added <= BUDGET;
        }
    }
    if is_within_budget || cfg!(debug_assertions) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn median_step(scene: &Scene, runner: &str) -> Duration {
    let script = (0..COMMANDS).map(|number| bash(&format!("true {number}"))).chain([done()]);
    let (runner, turns) = (format!("--set=sandbox.runner={runner}"), format!("--max-turns={}", COMMANDS + 1));
    // Checkpoints cost the same with every runner, and would only add noise.
    let run = scene.run(Provider::new(script), &[ALLOW, &runner, &turns, "--set=checkpoints.enabled=false"]).ok();
    assert!(run.results().iter().all(|result| result.contains("Exit code 0")), "{:?}", run.results());
    median(run.turns().windows(2).map(|pair| pair[1].received - pair[0].received))
}
