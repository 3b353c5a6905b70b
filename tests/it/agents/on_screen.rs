use super::*;

#[test]
fn a_grandchild_asks_in_the_one_queue_under_its_name() {
    let scene = Scene::new();
    let child = |request: &Request| match (steps(request), request.text().contains("deeper")) {
        (0, false) => agent(json!({ "prompt": "deeper" })),
        (0, true) => write("made", "violet\n"),
        _ => say("the-summary"),
    };
    let terminal = scene.screen(cast([agent(json!({}))], child), &[]);
    terminal.submit("go").wait_for("y apply");
    assert_has(&terminal.text(), &["agent-2", "violet"]);
    terminal.send("y").wait_for(DONE).submit("/agents").wait_for("Finished");
    scene.holds("made", "violet\n");
}

#[cfg(target_os = "linux")]
#[test]
fn escape_stops_the_whole_tree() {
    let scene = Scene::new();
    let lead = [agent(json!({ "name": "ada" })).and(agent(json!({ "run_in_background": true }))).and(agent(json!({})))];
    let terminal = scene.screen(cast(lead, |_| bash("sleep 600")), &[ALLOW]);
    let sleeping = || scene.processes().iter().filter(|command| command.trim() == "sleep 600").count();
    terminal.submit("go");
    eventually("all three sleep", || sleeping() == 3);
    terminal.send(key::ESC);
    eventually("all three are stopped", || sleeping() == 0);
    terminal.wait_for("Interrupted").submit("/agents").wait_for("idle for");
    assert_eq!(terminal.provider.turns().len(), 4);
}

#[test]
fn a_worktree_session_merges_when_asked_and_through_the_review() {
    let scene = repository();
    let mut terminal =
        scene.screen([bash("sed -i s/two/violet/ f.txt"), done()], &["--allowedTools=Bash", "--worktree=trial"]);
    terminal.submit("go").wait_for(DONE).submit("/merge").wait_for("y apply");
    scene.holds("f.txt", "one\ntwo\nthree\n");
    terminal.send("y").wait_for("merged into your files").submit("/exit");
    assert_eq!((terminal.finish(), worktrees(&scene)), (0, vec![]));
    scene.holds("f.txt", "one\nviolet\nthree\n");
}

#[test]
fn a_rule_that_is_saved_in_a_worktree_session_stays_with_the_project() {
    let scene = repository();
    let terminal = scene.screen([bash("touch made"), done()], &["--worktree=trial"]);
    terminal.submit("go").wait_for("y allow").send("a").wait_for("one rule a line").send(key::ENTER).wait_for(DONE);
    assert_has(&scene.content(".longrein/config.local.toml").unwrap(), &["Bash(touch *)"]);
}

#[test]
fn a_merge_on_request_does_not_hold_up_one_of_the_turn_that_overtook_it() {
    let scene = repository();
    scene.run([write("left.slow", "x"), done()], &[ALLOW, "--worktree=left"]).ok();
    // Git runs this filter as it commits the work, which keeps the merge waiting until the turn has begun.
    let (held, go) = (scene.path("~/held"), scene.path("~/go"));
    let filter = format!("touch {}; until [ -e {} ]; do sleep 0.01; done; cat", held.display(), go.display());
    scene.git(&["config", "filter.slow.clean", &filter]);
    scene.file(".git/info/attributes", "*.slow filter=slow\n");
    let lead = [agent(json!({ "isolation": "worktree" })).before(move || fs::write(&go, "").unwrap())];
    let terminal = scene.screen(cast(lead, in_turn([write("by-sub", "y")])), &[ALLOW]);
    terminal.submit("/agents").wait_for("m merge").send("m");
    eventually("the merge has begun", || held.exists());
    terminal.wait_gone("m merge").submit("go").wait_for(DONE).wait_for("worktree is removed");
    assert_eq!(["left.slow", "by-sub"].map(|name| scene.content(name)), [Some("x".into()), Some("y".into())]);
}

#[test]
fn work_that_was_not_merged_is_named_on_the_way_out() {
    let scene = repository();
    let script = cast([agent(json!({ "isolation": "worktree" }))], in_turn([bash("touch made")]));
    let mut terminal = scene.screen(script, &["--allowedTools=Bash"]);
    terminal.submit("go").wait_for("Merge into your files?").wait_for("y apply").send("n").wait_for(DONE);
    terminal.submit("/exit").wait_for("Work that is not merged is kept in");
    assert_eq!((terminal.finish(), worktrees(&scene).len()), (0, 1));
}
