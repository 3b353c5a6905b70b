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
