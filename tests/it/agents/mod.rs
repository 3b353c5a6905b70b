//! Sub-agents, the task board, teams and worktrees.

mod drain;
mod on_screen;
mod sub_agents;
mod teams;
mod worktrees;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

/// A teammate's name, "sub" for a sub-agent, or "lead".
fn who(request: &Request) -> String {
    let system = request.body["system"].to_string();
    match system.split_once("Your name is ").and_then(|(_, rest)| rest.split_once('.')) {
        Some((name, _)) => name.to_owned(),
        None => if system.contains("You are a sub-agent") { "sub" } else { "lead" }.to_owned(),
    }
}

/// The lead's replies in order and then "done" for ever; `others` answers every other agent.
fn cast<const N: usize>(lead: [Reply; N], others: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Provider {
    Provider::with(move |request| match who(request).as_str() {
        "lead" => lead.get(steps(request)).cloned().unwrap_or_else(done),
        _ => others(request),
    })
}

/// These replies in order, and then a summary.
fn in_turn<const N: usize>(replies: [Reply; N]) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    move |request| replies.get(steps(request)).cloned().unwrap_or_else(|| say("the-summary"))
}

fn steps(request: &Request) -> usize {
    request.history().iter().filter(|message| message["role"] == "assistant").count()
}

fn last_of(provider: &Provider, agent: &str) -> Request {
    provider
        .turns()
        .into_iter()
        .rfind(|request| who(request) == agent)
        .unwrap_or_else(|| panic!("{agent} made no request"))
}

fn agent(more: Value) -> Reply {
    let mut arguments = json!({ "prompt": "the-task" });
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call("Agent", arguments)
}

fn complete(id: impl ToString) -> Reply {
    call("TaskUpdate", json!({ "taskId": id.to_string(), "status": "completed" }))
}

fn tasks(scene: &Scene) -> Vec<Value> {
    scene.command(&["task", "list", "--json"]).ok().json().as_array().unwrap().clone()
}

fn state(scene: &Scene) -> PathBuf {
    fs::read_dir(scene.path("~/.local/share/longrein/projects")).unwrap().next().unwrap().unwrap().path()
}

fn lines(path: PathBuf) -> Vec<Value> {
    fs::read_to_string(path).unwrap_or_default().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn events(scene: &Scene, name: &str) -> Vec<Value> {
    lines(state(scene).join("events.jsonl")).into_iter().filter(|line| line["event"] == name).collect()
}

/// Those beside the user's own checkout.
fn worktrees(scene: &Scene) -> Vec<PathBuf> {
    let listed = scene.git(&["worktree", "list", "--porcelain"]);
    listed.lines().filter_map(|line| line.strip_prefix("worktree ")).skip(1).map(PathBuf::from).collect()
}

fn repository() -> Scene {
    let scene = Scene::new();
    scene.file("f.txt", "one\ntwo\nthree\n");
    scene.commit_all();
    scene
}
