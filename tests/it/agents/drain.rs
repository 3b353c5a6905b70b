//! Three teammates drain a graph of twelve tasks, with and without being killed on the way.
//!
//! The scripted agents keep no state. Like real ones, each works out from its history what it still has to do.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;

use super::*;

const TEAM: [&str; 3] = ["ada", "bo", "cy"];
const TASKS: usize = 12;
const CONFLICTING: usize = 5;
const REVIEWED: usize = 7;

fn blockers(task: usize) -> Vec<usize> {
    [task.saturating_sub(3), task.saturating_sub(5)].into_iter().filter(|id| *id > 0).collect()
}

fn request(to: &str, kind: &str, text: &str) -> Reply {
    call("SendMessage", json!({ "to": to, "type": kind, "message": text }))
}

/// Answers a request that has no answer yet. Only the first plan is rejected.
fn answer_a_request(text: &str) -> Option<Reply> {
    text.split("request_id \"").skip(1).find_map(|rest| {
        let (id, letter) = rest.split_once('"')?;
        let approve = !letter.split("</mail>").next()?.contains("the first plan");
        (!text.contains(&format!("Request {id} is")))
            .then(|| call("SendMessage", json!({ "request_id": id, "approve": approve })))
    })
}

fn lead(text: &str, all_done: bool) -> Reply {
    let has = |words: String| text.contains(&words);
    let absent =
        TEAM.into_iter().find(|name| !has(format!("{name} has started")) && !has(format!("called {name} is running")));
    let staying = TEAM
        .into_iter()
        .find(|name| !has(format!("Sent to {name} with request_id")) && !has(format!("called \"{name}\"")));
    match (absent, staying) {
        (Some(name), _) => agent(json!({ "name": name, "mode": if name == "ada" { "plan" } else { "default" } })),
        (None, Some(name)) if all_done => request(name, "shutdown_request", ""),
        _ => done(),
    }
}

/// Asks until it has a yes, and waits while an answer is due.
fn until_approved(text: &str, matter: &str, ask: Reply) -> Option<Reply> {
    let verdicts: Vec<_> =
        text.split(&format!("Your {matter} request ")).skip(1).filter_map(|rest| rest.split('.').next()).collect();
    let is_due = text.matches("now pending").count() > verdicts.len();
    (!verdicts.iter().any(|verdict| verdict.ends_with("approved"))).then(|| if is_due { say("Waiting.") } else { ask })
}

fn teammate(name: &str, text: &str, user_edits: &dyn Fn()) -> Reply {
    let plan = if text.contains("is rejected") { "the second plan" } else { "the first plan" };
    let ask = request("lead", "plan_approval_request", plan).and(write("unapproved", "x"));
    // The write must be refused, so it goes only with the plan that is going to be rejected.
    let ask = if plan.contains("first") { ask } else { request("lead", "plan_approval_request", plan) };
    if let Some(reply) = until_approved(text, "plan approval", ask).filter(|_| name == "ada") {
        return reply;
    }
    let given = |id: &usize| {
        [" is yours", " is still yours"].iter().filter_map(|how| text.rfind(&format!("Task #{id}{how}"))).max()
    };
    let Some((at, id)) = (1..=TASKS).filter_map(|id| Some((given(&id)?, id))).max() else { return say("Ready.") };
    let since = text.split_at(at).1;
    if since.contains(&format!("Task #{id} is now completed")) || since.contains("completed already") {
        return say("Done.");
    }
    if let Some(reply) =
        until_approved(since, "code review", request("lead", "review_request", "Look.")).filter(|_| id == REVIEWED)
    {
        return reply;
    }
    let mut command: String = blockers(id).iter().map(|blocker| format!("test -f task-{blocker} && ")).collect();
    command += &format!("echo {id} > task-{id}");
    if id == CONFLICTING {
        user_edits();
        command += "; if grep -qE 'user|both' f.txt; then echo both > f.txt; else echo agent > f.txt; fi";
    }
    bash(&command).and(complete(id))
}

fn drain(kills: &[usize]) -> Scene {
    let scene = repository();
    for id in 1..=TASKS {
        let flags: Vec<_> = blockers(id).iter().map(|blocker| format!("--blocked-by={blocker}")).collect();
        scene
            .command(&["task", "add", "Work"].into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>())
            .ok();
    }
    let (board, shared, edited) = (state(&scene).join("tasks"), scene.path("f.txt"), AtomicBool::new(false));
    let provider = Provider::with(move |request| {
        let (name, text) = (who(request), request.text());
        let is_completed = |id| fs::read_to_string(board.join(format!("{id}.json"))).unwrap().contains("completed");
        let user_edits = || {
            if !edited.swap(true, Ordering::Relaxed) {
                fs::write(&shared, "user\n").unwrap();
            }
        };
        answer_a_request(&text).unwrap_or_else(|| match name.as_str() {
            "lead" => lead(&text, (1..=TASKS).all(is_completed)),
            _ => teammate(&name, &text, &user_edits),
        })
    });
    let start = |resume: bool| {
        let mut flags = scene.with_usual(&["-p", "go", ALLOW, "--max-turns=200"]);
        flags.extend(resume.then_some("--continue"));
        scene.start(&provider, &flags).input("")
    };
    for (round, at) in kills.iter().enumerate() {
        let running = start(round > 0);
        let at = (*at).max(provider.turns().len() + 1);
        eventually("the point of the kill", || provider.turns().len() >= at);
        running.signal(Signal::KILL);
        running.finish();
    }
    start(!kills.is_empty()).finish().ok();

    assert!(tasks(&scene).iter().all(|task| task["status"] == "completed"), "{:#?}", tasks(&scene));
    for id in 1..=TASKS {
        scene.holds(format!("task-{id}"), format!("{id}\n"));
        assert!(
            events(&scene, "task.completed").iter().filter(|event| event["task"] == json!(id.to_string())).count() <= 1
        );
    }
    scene.holds("f.txt", "both\n");
    assert_eq!((worktrees(&scene), scene.content("unapproved")), (vec![], None));

    let session = crate::sessions::only_log(&scene).parent().unwrap().to_owned();
    for reader in TEAM.into_iter().chain(["lead"]) {
        let log = lines(session.join(format!("{reader}.jsonl")));
        for letter in lines(session.join(format!("team/inbox/{reader}.jsonl"))) {
            let taken =
                log.iter().filter(|entry| entry["type"] == "input" && entry["input"]["source"]["id"] == letter["id"]);
            assert_eq!(taken.count(), 1, "{letter}");
        }
    }
    scene
}

#[test]
fn undisturbed() {
    let scene = drain(&[]);
    for (event, count) in [
        ("task.completed", TASKS),
        ("worktree.removed", TASKS),
        ("worktree.conflicted", 1),
        ("request.rejected", 1),
        ("teammate.retired", 3),
    ] {
        assert_eq!(events(&scene, event).len(), count, "{event}");
    }
}

#[test]
fn killed_at_seeded_points_and_resumed() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2 {
        drain(&[random.usize(2..12), random.usize(12..24), random.usize(24..34)]);
    }
}
