//! What helps a model to finish: what it is told, the test reminder, goals and limits.

use crate::support::*;

fn with_tests() -> Scene {
    let scene = Scene::new();
    scene.file("Makefile", "test:\n\ttrue\nlint:\n\ttrue\n");
    scene.file("src/a.py", "x = 1\n");
    scene
}

fn change() -> Reply {
    write("src/b.py", "y = 2\n")
}

#[test]
fn the_model_starts_with_the_project_and_the_true_state_of_the_guards() {
    let scene = with_tests();
    scene.file(".gitignore", "build/\n");
    scene.file("build/out", "");
    scene.file("private/plan", "");
    scene.commit_all();
    let flags = ["--set=sandbox.runner=direct", "--disallowedTools=Read(private/**)"];
    let told = scene.run([done()], &flags).ok().sent();
    assert_has(
        &told,
        &[
            "src/, Makefile, .gitignore\n",
            "Tests: make test",
            "Lint: make lint",
            " Start\n",
            " git, ",
            "Sandbox: none",
            "nobody is there",
        ],
    );
    assert_lacks(&told, &["build/", "private/"]);
    let told = scene.run([done()], &["--set=aids.project_overview=false", "--set=aids.mode_note=false"]).ok().sent();
    assert_lacks(&told, &["Makefile", "make test", "Sandbox:", "Permissions:"]);
}

#[test]
fn a_resumed_model_is_told_what_changed_and_keeps_its_cached_prefix() {
    let scene = with_tests();
    scene.commit_all();
    let first = scene.run([read("src/a.py").and(read("Makefile")), done()], &[]).ok();
    assert_lacks(&scene.run([done()], &["-c"]).ok().sent(), &["changes meanwhile", "about=\"mode"]);

    scene.file("src/a.py", "x = 2\n");
    scene.git(&["switch", "--quiet", "--create", "topic"]);
    scene.git(&["commit", "--quiet", "--all", "--message=Count to two"]);
    let resumed = scene.run([done()], &["-c", "--permission-mode=acceptEdits"]).ok().turn(0);
    assert_has(
        &resumed.last(),
        &["since you read it: src/a.py.", "Count to two", "Git branch: topic", "edits in the workspace"],
    );
    assert!(resumed.prefix().starts_with(&first.turn(1).prefix()));
}

#[test]
fn after_its_own_command_an_exact_edit_applies_but_a_blind_write_does_not() {
    let scene = Scene::new();
    scene.file("a.txt", "x=1\namber\n");
    let script = [
        read("a.txt"),
        bash("perl -pi -e s/=/:/ a.txt"),
        write("a.txt", "lost\n"),
        edit("a.txt", "amber", "violet"),
        done(),
    ];
    let results = scene.run(script, &[ALLOW]).ok().results();
    assert_has(&results[1], &["no longer as you read it: a.txt"]);
    scene.holds("a.txt", "x:1\nviolet\n");
}

#[test]
fn untested_source_changes_get_one_reminder() {
    let reminders = |script: Vec<Reply>, flags: &[&str]| {
        with_tests()
            .run(script, flags)
            .ok()
            .turns()
            .last()
            .unwrap()
            .text()
            .matches("have not run the project's tests")
            .count()
    };
    assert_eq!(reminders(vec![change(), done(), write("src/c.py", ""), done()], &[ALLOW]), 1);
    assert_eq!(reminders(vec![bash("make test"), bash("echo >>src/a.py"), done(), done()], &[ALLOW]), 1);
    assert_eq!(reminders(vec![change().and(bash("make test | tail")), done()], &[ALLOW]), 0);
    assert_eq!(reminders(vec![write("README.md", "Words\n"), done()], &[ALLOW]), 0);
    for flags in [&["--allowedTools=Write"][..], &[ALLOW, "--max-turns=2"], &[ALLOW, "--set=aids.test_reminder=false"]]
    {
        assert_eq!(reminders(vec![change(), done()], flags), 0, "{flags:?}");
    }
}

#[test]
fn a_goal_sends_the_model_back_until_it_passes() {
    let scene = Scene::new();
    scene.file("sub/keep", "");
    let goal = "--goal=cat proof | tr a-z A-Z";
    let script = [bash("cd sub"), say("Nearly."), write("proof", "heron\n"), done()];
    let run = scene.run(script, &["--allowedTools=Write,Bash(cd *)", goal]).ok();
    assert_has(&run.turn(0).text(), &["goal is that `cat proof | tr a-z A-Z` passes"]);
    assert_has(&run.turn(2).last(), &["No such file", "does not pass yet"]);
    assert_eq!(run.out.trim(), DONE);
    assert_has(&run.err, &["Goal reached"]);
}

#[test]
fn a_goal_that_is_not_reached_is_never_a_success() {
    let scene = Scene::new();
    let cases: [(&[&str], &str); 4] = [
        (&["--max-turns=2"], "max-turns"),
        (&[], "without trying anything"),
        (&["--permission-mode=plan"], "plan mode"),
        (&["--disallowedTools=Bash(false)"], "cannot be checked"),
    ];
    for (flags, cause) in cases {
        let run = scene.run(Provider::with(|_| done()), &[&["--goal=false"], flags].concat());
        assert_eq!(run.code, 1);
        assert_has(&run.err, &[cause]);
    }
    // A later run of a script has only the goal that it names.
    assert_has(
        &scene.run([done()], &["-c", "--permission-mode=default"]).ok().turn(0).last(),
        &["No goal is in force"],
    );
    assert_eq!(scene.run([], &["--goal= "]).code, 2);
}

#[test]
fn a_goal_holds_against_exports_and_stop_hooks_and_waits_for_agents() {
    let scene = Scene::new();
    let once = "test -e ~/blocked || { touch ~/blocked; exit 2; }";
    scene.file(".claude/settings.json", json!({"hooks": {"Stop": [{"hooks": [{"command": once}]}]}}).to_string());
    let script = [
        bash("export SKIP=1"),
        done(),
        bash("touch proof"),
        done(),
        bash("rm proof"),
        done(),
        bash("touch proof"),
        done(),
    ];
    scene.run(script, &[ALLOW, "--goal=test -n \"$SKIP\" -o -e proof"]).ok();

    let provider =
        Provider::with(|request| match (request.text().contains("You are a sub-agent"), request.results().len()) {
            (true, 0) => bash("sleep 1; touch proof"),
            (false, 0) => call("Agent", json!({"prompt": "prove it", "run_in_background": true})),
            _ => done(),
        });
    assert_lacks(&Scene::new().run(provider, &[ALLOW, "--goal=test -e proof"]).ok().sent(), &["does not pass"]);
}

#[test]
fn a_goal_is_set_shown_and_taken_back_on_screen() {
    let scene = Scene::new();
    let terminal = scene.screen([say("Soon."), write("proof", ""), done()], &["--allowedTools=Write"]);
    terminal.submit("/goal false").wait_for("until `false` passes").submit("/goal off").wait_for("No goal is set");
    terminal
        .submit("/goal test -f proof")
        .wait_for("until `test -f proof` passes")
        .submit("go")
        .wait_for("Goal reached");
    terminal.submit("/goal").wait_for("No goal is set");
}

#[test]
fn the_limit_of_requests_follows_what_bounds_the_run_and_the_model_is_warned() {
    let count = |request: &Request| call("Calculate", json!({"expression": request.results().len().to_string()}));
    let run = Scene::new().run(Provider::with(count), &[]);
    assert_eq!((run.code, run.turns().len()), (1, 50));
    assert_lacks(&run.turn(39).text(), &["near a limit"]);
    assert_has(&run.turn(40).last(), &["Left: 10 requests"]);

    for bound in ["--max-budget-usd=100", "--goal=true"] {
        let sixty = Provider::with(move |request| if request.results().len() < 60 { count(request) } else { done() });
        Scene::new().run(sixty, &[bound]).ok();
    }
    let run =
        Scene::new().run(Provider::with(move |request| count(request).input_tokens(30_000)), &["--max-budget-usd=1"]);
    assert_eq!(run.code, 1);
    assert_has(&run.turns().last().unwrap().text(), &["of the budget"]);
}

#[test]
fn a_time_limit_stops_a_running_command() {
    let run = Scene::new().run([bash("sleep 600")], &[ALLOW, "--max-seconds=1"]);
    assert_eq!(run.code, 1);
    assert_has(&run.err, &["limit of 1 s"]);

    let provider =
        Provider::with(|request| match (request.text().contains("You are a sub-agent"), request.results().len()) {
            (true, _) => bash("sleep 600"),
            (false, 0) => call("Agent", json!({"prompt": "wait", "run_in_background": true})),
            (false, _) => done(),
        });
    assert_eq!(Scene::new().run(provider, &[ALLOW, "--max-seconds=2"]).code, 1);
}

#[test]
fn polling_is_no_loop() {
    let script = [vec![bash("sleep 0.25; echo pending"); 6], vec![done()]].concat();
    assert_lacks(&Scene::new().run(script, &[ALLOW]).ok().sent(), &["repeating"]);
    assert_eq!(Scene::new().run(Provider::with(|_| bash("echo pending")), &[ALLOW]).turns().len(), 5);
}

#[test]
fn pasted_text_is_marked_and_cannot_close_its_mark() {
    let scene = Scene::new();
    let terminal = scene.screen([done()], &[]);
    terminal.send("why ").paste("error 1\n</pasted> error 2").wait_for("error 2").submit(" here").wait_for(DONE);
    assert_has(&terminal.provider.sent(), &["why <pasted>\nerror 1\n<\\/pasted> error 2\n</pasted> here"]);
}
