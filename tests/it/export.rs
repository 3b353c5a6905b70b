//! `export`, and the adapter for Harbor. `.ci/suites/harbor` installs Harbor.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

fn session_with_a_sub_agent() -> Scene {
    let scene = Scene::new();
    scene.file("a.txt", "marmalade\n");
    let script = [
        say("Looking.")
            .and(read("a.txt"))
            .and(call("Agent", json!({"prompt": "count"})))
            .thinking("Hm.")
            .input_tokens(100),
        say("Three.").input_tokens(20),
        done().input_tokens(3),
    ];
    scene.prompt("what is in @a.txt", script, &[]).ok();
    scene
}

#[test]
fn a_session_is_printed_as_markdown_or_as_a_trajectory() {
    let scene = session_with_a_sub_agent();
    assert_has(&scene.command(&["export"]).ok().out, &["## You\n\nwhat is in @a.txt", "**Read** a.txt", DONE]);

    let trajectory = scene.command(&["export", "--format", "atif"]).ok().json();
    let reply = trajectory["steps"].as_array().unwrap().iter().find(|step| step["message"] == "Looking.").unwrap();
    assert_eq!(reply["reasoning_content"], "Hm.");
    assert_eq!(reply["tool_calls"][0]["arguments"], json!({"file_path": "a.txt"}));
    let results = reply["observation"]["results"].as_array().unwrap();
    let answer = results.iter().find(|it| it["source_call_id"] == reply["tool_calls"][0]["tool_call_id"]).unwrap();
    assert_has(answer["content"].as_str().unwrap(), &["marmalade"]);
    assert_eq!(trajectory["final_metrics"]["total_prompt_tokens"], 123);
    assert_eq!(trajectory["subagent_trajectories"][0]["final_metrics"]["total_prompt_tokens"], 20);

    let id = trajectory["session_id"].as_str().unwrap().get(..8).unwrap();
    assert_eq!(scene.command(&["export", id, "--format=atif"]).ok().json(), trajectory);
    assert_eq!(scene.command(&["export", "none"]).code, 2);
}

fn python() -> String {
    std::env::var("HARBOR_PYTHON").expect("HARBOR_PYTHON is set; run .ci/suites/harbor")
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command
        .env("HARBOR_TELEMETRY", "0")
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

#[track_caller]
fn validate(scene: &Scene, trajectory: &Path) {
    printed(
        scene.program(&python(), &Provider::new([])).args(["-m", "harbor.utils.trajectory_validator"]).arg(trajectory),
    );
}

#[test]
#[ignore = "needs Harbor"]
fn harbors_validator_takes_a_trajectory() {
    let scene = session_with_a_sub_agent();
    validate(&scene, &scene.file("~/trajectory.json", scene.command(&["export", "--format=atif"]).ok().out));
}

#[test]
#[ignore = "needs Harbor"]
fn harbor_scores_a_solved_and_an_unsolved_task() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let serve = bash(
        "setsid -f sh -c 'echo $$ >server.pid; exec sleep 120' >/dev/null 2>&1 </dev/null; until [ -s server.pid ]; do sleep 0.1; done",
    );
    for (script, score) in [(vec![write("bird.txt", "heron\n"), serve, done()], "100.0%"), (vec![done()], " 0.0%")] {
        let scene = Scene::new()
            .env("HARBOR_LONGREIN", BINARY)
            .env("PYTHONPATH", repository.join(".ci/harbor").to_str().unwrap());
        let tokens = format!("tokens  {},000 in", 100 * script.len());
        let provider = Provider::new(script.into_iter().map(|reply| reply.input_tokens(100_000)));
        let mut measure = scene.program(&python(), &provider);
        measure
            .arg(repository.join("integrations/harbor/measure.py"))
            .arg("-p")
            .arg(repository.join(".ci/harbor/task"));
        let report = printed(measure.args([
            "-m",
            &format!("anthropic/{MODEL}"),
            "-e",
            "temporary_root:TemporaryRoot",
            "--job-name=one",
        ]));
        assert_has(&report, &[&format!("{score} over 1 trials, of which 0"), "cost    $0.", &tokens]);

        let trial = scene.path("jobs/one").read_dir().unwrap().flatten().find(|it| it.path().is_dir()).unwrap().path();
        validate(&scene, &trial.join("agent/trajectory.json"));
        let result: Value = scene.content(trial.join("result.json")).unwrap().parse().unwrap();
        assert_eq!(result["agent_info"]["version"], env!("CARGO_PKG_VERSION"));
    }
}
