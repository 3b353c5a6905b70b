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
    let work = bash("cat staged.txt draft.txt set-up; ls -A; perl -pi -e s/one/ONE/ f.txt; rm set-up; git commit -qam Mine && echo x > new")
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
        let work = bash("perl -pi -e s/one/ONE/ f.txt; touch new").before(move || fs::write(&file, users).unwrap());
        let run = scene.run(cast(isolated(), in_turn([work])), &[rules]).ok();
        let kept = worktrees(&scene).remove(0);
        assert_has(&run.results()[0], &["not merged", words, kept.to_str().unwrap()]);
        assert_eq!((scene.content("f.txt").as_deref(), scene.content("new")), (Some(users), None));
        scene.holds(kept.join("f.txt"), "ONE\ntwo\nthree\n");
    }
}

#[test]
fn after_a_kill_the_user_and_the_model_learn_where_the_work_is() {
    let scene = repository();
    let arguments = [&["-p", "go"], &*scene.with_usual(&[ALLOW])].concat();
    let running = scene.start(cast(isolated(), in_turn([bash("touch made; sleep 600")])), &arguments);
    eventually("the work exists", || worktrees(&scene).iter().any(|worktree| worktree.join("made").exists()));
    running.signal(Signal::KILL);
    running.finish();
    let run = scene.run([done()], &["--continue"]).ok();
    for told in [run.sent(), run.err] {
        assert_has(&told, &["not merged", worktrees(&scene)[0].to_str().unwrap()]);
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
    for (command, is_kept) in [
        ("git commit -q --allow-empty -m Mine", true),
        ("git switch -q --detach; git commit -q --allow-empty -m Mine; git switch -q -", true),
        ("git switch -q --detach; git switch -q -", false),
        ("touch untracked", true),
        ("true", false),
    ] {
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
    let work = bash("perl -pi -e s/one/ONE/ f.txt").before(users_edit);
    let ada = in_turn([say("Ready."), work, complete(1), bash("git merge --abort"), complete(1)]);
    let run = scene.run(cast([agent(json!({ "name": "ada" }))], ada), &[ALLOW]).ok();
    scene.holds("f.txt", "uno\ntwo\nthree\n");
    scene.holds("mine", "mine\n");
    assert_has(&last_of(&run, "lead").text(), &["Task #1 is still in progress"]);
    assert_has(&run.err, &["longrein/task-1"]);
}

#[test]
fn the_markers_of_a_conflict_never_reach_the_users_files() {
    let scene = repository();
    scene.command(&["task", "add", "Shout"]).ok();
    let file = scene.path("f.txt");
    let work = edit("f.txt", "one", "ONE").before(move || fs::write(&file, "uno\ntwo\nthree\n").unwrap());
    let (stage, commit) = (bash("git add f.txt").and(complete(1)), bash("git commit -qm Merged").and(complete(1)));
    let ada = in_turn([say("Ready."), work, complete(1), complete(1), stage, commit]);
    let run = scene.run(cast([agent(json!({ "name": "ada" }))], ada), &[ALLOW]).ok();
    scene.holds("f.txt", "uno\ntwo\nthree\n");
    assert_eq!(last_of(&run, "ada").text().matches("conflict markers are still in f.txt").count(), 3);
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

#[test]
fn instructions_that_git_ignores_hold_in_a_worktree_and_do_not_come_back_as_work() {
    let scene = repository();
    scene.file(".git/info/exclude", "CLAUDE.local.md\n.claude\n");
    scene.file("CLAUDE.local.md", "Prefer amber.");
    scene.file(".claude/rules/style.md", "Prefer violet.");
    let run = scene.run(cast(isolated(), in_turn([])), &[ALLOW]).ok();
    assert_has(&last_of(&run, "sub").text(), &["Prefer amber.", "Prefer violet."]);
    assert_has(&scene.run([done()], &["--worktree=trial"]).ok().sent(), &["Prefer amber.", "Prefer violet."]);
    assert!(worktrees(&scene).is_empty());
}

#[test]
fn an_ignored_file_that_a_tool_wrote_is_work() {
    let scene = repository();
    scene.file(".git/info/exclude", "notes\n*.o\n");
    scene.run(cast(isolated(), in_turn([write("notes/a.md", "x").and(bash("touch a.o"))])), &[ALLOW]).ok();
    assert_eq!(
        (scene.content("notes/a.md"), scene.content("a.o"), worktrees(&scene)),
        (Some("x".into()), None, vec![])
    );
    scene.run([write("notes/b.md", "y"), done()], &[ALLOW, "--worktree=trial"]).ok();
    scene.holds(worktrees(&scene).remove(0).join("notes/b.md"), "y");
}

#[test]
fn a_conflict_in_an_ignored_file_can_be_resolved() {
    let scene = repository();
    scene.file(".git/info/exclude", "notes\n");
    scene.file("notes", "mine\n");
    scene.command(&["task", "add", "Note"]).ok();
    let resolve = bash("grep -q mine notes && echo both > notes");
    let ada = in_turn([say("Ready."), write("notes", "hers\n"), complete(1), resolve, complete(1)]);
    scene.run(cast([agent(json!({ "name": "ada" }))], ada), &[ALLOW]).ok();
    assert_eq!((scene.content("notes"), worktrees(&scene)), (Some("both\n".into()), vec![]));
}

#[test]
fn one_undo_takes_back_all_that_a_prompt_led_to() {
    let scene = repository();
    let lead = [agent(json!({ "name": "ada", "isolation": "worktree" })), say("Waiting."), write("by-lead", "x")];
    scene.run(cast(lead, in_turn([write("by-ada", "x")])), &[ALLOW]).ok();
    assert_eq!(scene.command(&["undo", "--json"]).ok().json()["files"].as_array().unwrap().len(), 2);
}

/// The folder, the branch and the ref of its base outlast a run, so they are a stored format.
#[test]
fn a_worktree_as_the_first_release_left_it_is_taken_up() {
    let scene = repository();
    scene.run([done()], &[]).ok();
    let path = state(&scene).join("worktrees/old");
    scene.git(&["worktree", "add", "--quiet", "-b", "longrein/old", path.to_str().unwrap()]);
    scene.git(&["update-ref", "refs/longrein/base/old", "HEAD"]);
    scene.file(path.join("made"), "violet\n");
    let run = scene.run([bash("cat made; rm made"), done()], &[ALLOW, "--worktree=old"]).ok();
    assert_has(&run.results()[0], &["violet"]);
    assert_eq!((worktrees(&scene), scene.git(&["for-each-ref"]).lines().count()), (vec![], 1));
}
