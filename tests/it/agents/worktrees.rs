use super::*;

fn isolated() -> [Reply; 1] {
    [agent(json!({ "isolation": "worktree" }))]
}

#[test]
fn work_starts_from_the_users_files_and_merges_with_what_they_did_meanwhile() {
    let scene = repository();
    scene.file("staged.txt", "staged\n");
    scene.git(&["add", "staged.txt"]);
    scene.file("draft.txt", "draft\n");
    scene.file(".env", "dummy-secret\n");
    let untouched = |scene: &Scene| {
        [&["rev-parse", "HEAD"][..], &["diff", "--cached"], &["stash", "list"], &["for-each-ref"]]
            .map(|git| scene.git(git))
    };
    let (before, file) = (untouched(&scene), scene.path("f.txt"));
    let work = bash("cat staged.txt draft.txt set-up; ls -A; sed -i s/one/ONE/ f.txt; rm set-up; git commit -qam Mine && echo x > new")
        .before(move || fs::write(&file, "one\ntwo\nTHREE\n").unwrap());
    let run =
        scene.run(cast(isolated(), in_turn([work])), &[ALLOW, "--set=agents.worktree_setup=echo ready > set-up"]).ok();
    assert_has(&last_of(&run, "sub").results()[0], &["staged\ndraft\nready\n"]);
    assert_lacks(&last_of(&run, "sub").results()[0], &[".env"]);
    scene.holds("f.txt", "ONE\ntwo\nTHREE\n");
    scene.holds("new", "x\n");
    assert_eq!((worktrees(&scene), untouched(&scene)), (vec![], before));
    scene.command(&["undo"]).ok();
    scene.holds("f.txt", "one\ntwo\nTHREE\n");
}

#[test]
fn work_that_conflicts_or_is_refused_stays_in_its_worktree() {
    for (users, rules, words) in
        [("uno\ntwo\nthree\n", ALLOW, "conflict"), ("one\ntwo\nthree\n", "--allowedTools=Bash", "needs approval")]
    {
        let scene = repository();
        let file = scene.path("f.txt");
        let work = bash("sed -i s/one/ONE/ f.txt; touch new").before(move || fs::write(&file, users).unwrap());
        let run = scene.run(cast(isolated(), in_turn([work])), &[rules]).ok();
        let kept = worktrees(&scene).remove(0);
        assert_has(&run.results()[0], &["not merged", words, kept.to_str().unwrap()]);
        assert_eq!((scene.content("f.txt").as_deref(), scene.content("new")), (Some(users), None));
        scene.holds(kept.join("f.txt"), "ONE\ntwo\nthree\n");
    }
}

#[test]
fn without_isolation_nothing_goes_on() {
    let scene = Scene::new();
    let run = scene.run(cast(isolated(), |_| unreachable!()), &[ALLOW]).ok();
    assert_has(&run.results()[0], &["Isolation cannot be had", "git init"]);
    let run = scene.run([], &["--worktree=x"]);
    assert_eq!(run.code, 2);
    assert_has(&run.err, &["git init"]);
    let run = repository()
        .run(cast(isolated(), |_| unreachable!()), &["--set=agents.worktree_setup=echo no-space >&2; false"])
        .ok();
    assert_has(&run.results()[0], &["set-up command failed", "no-space"]);
}

#[test]
fn a_session_keeps_its_worktree_only_if_there_is_work_in_it() {
    for (command, is_kept) in
        [("git commit -q --allow-empty -m Mine", true), ("touch untracked", true), ("true", false)]
    {
        let scene = repository();
        let run = scene.run([bash(command), done()], &[ALLOW, "--worktree=trial"]).ok();
        assert_eq!(
            (worktrees(&scene).len(), run.err.contains("longrein/trial")),
            (is_kept.into(), is_kept),
            "{command}"
        );
        assert_eq!(scene.git(&["status", "--porcelain"]), "");
        assert_has(&scene.run([done()], &["--worktree=trial", "--continue"]).ok().sent(), &[command]);
    }
}

#[test]
fn giving_up_a_conflict_does_not_revert_the_users_edits() {
    let scene = repository();
    scene.command(&["task", "add", "Shout"]).ok();
    let (file, new) = (scene.path("f.txt"), scene.path("mine"));
    let users_edit = move || {
        fs::write(&file, "uno\ntwo\nthree\n").unwrap();
        fs::write(&new, "mine\n").unwrap();
    };
    let work = bash("sed -i s/one/ONE/ f.txt").before(users_edit);
    let ada = in_turn([say("Ready."), work, complete(1), bash("git merge --abort"), complete(1)]);
    let run = scene.run(cast([agent(json!({ "name": "ada" }))], ada), &[ALLOW]).ok();
    scene.holds("f.txt", "uno\ntwo\nthree\n");
    scene.holds("mine", "mine\n");
    assert_has(&last_of(&run, "lead").text(), &["Task #1 is still in progress"]);
    assert_has(&run.err, &["longrein/task-1"]);
}

#[test]
fn a_repository_within_a_worktree_is_not_deleted() {
    let scene = repository();
    let work = bash("mkdir lib && cd lib && git init -q && echo work > w && git add w && git commit -qm Work");
    scene.run(cast(isolated(), in_turn([work])), &[ALLOW]).ok();
    scene.holds(worktrees(&scene).remove(0).join("lib/w"), "work\n");
}

#[test]
fn an_isolated_teammates_work_comes_back_before_a_headless_run_ends() {
    let scene = repository();
    let ada = agent(json!({ "name": "ada", "isolation": "worktree" }));
    scene.run(cast([ada], in_turn([write("made", "x")])), &[ALLOW]).ok();
    scene.holds("made", "x");
    assert!(worktrees(&scene).is_empty());
}

#[test]
fn a_denied_file_stays_denied_in_a_worktree() {
    let scene = repository();
    scene.file("private/notes.txt", "dummy-private-text\n");
    scene.commit_all();
    let looks = read("private/notes.txt").and(call("Grep", json!({ "pattern": "dummy" }))).and(bash("grep -r dummy ."));
    let run = scene.run(cast(isolated(), in_turn([looks])), &[ALLOW, "--disallowedTools=Read(./private/**)"]).ok();
    assert_eq!(last_of(&run, "sub").results().len(), 3);
    assert_lacks(&run.sent(), &["dummy-private-text"]);
}
