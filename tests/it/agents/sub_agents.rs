use std::sync::Barrier;

use super::*;

#[test]
fn a_child_starts_fresh_and_returns_only_its_summary() {
    let scene = Scene::new();
    scene.file("AGENTS.md", "Prefer walnuts.\n");
    scene.file("big.txt", "bulky-detail\n");
    let run = scene
        .prompt("private-talk", cast([agent(json!({ "role": "archivist" }))], in_turn([read("big.txt")])), &[])
        .ok();
    let child = last_of(&run, "sub").text();
    assert_has(&child, &["the-task", "Prefer walnuts", "archivist", "bulky-detail"]);
    assert_lacks(&child, &["private-talk", "ExitPlanMode", "SendMessage"]);
    assert_eq!(run.results(), ["the-summary"]);
}

#[test]
fn the_children_of_one_reply_run_side_by_side() {
    let all_four = Barrier::new(4);
    let four = (0..4).map(|_| agent(json!({}))).reduce(Reply::and).unwrap();
    let together = move |_: &Request| {
        all_four.wait();
        say("part")
    };
    assert_eq!(Scene::new().run(cast([four], together), &[]).ok().results(), ["part"; 4]);
}

#[test]
fn a_child_has_no_more_rights_than_its_parent() {
    let cases: [(Value, &[&str]); 4] = [
        (json!({}), &[ALLOW, "--permission-mode=plan"]),
        (json!({ "subagent_type": "Explore" }), &["--permission-mode=bypassPermissions"]),
        (json!({}), &[ALLOW, "--set=tools.disabled=[\"Write\",\"Bash\"]"]),
        (json!({}), &[]),
    ];
    for (arguments, flags) in cases {
        let scene = Scene::new();
        let run = scene.run(cast([agent(arguments)], in_turn([write("a", "x").and(bash("echo x > b"))])), flags).ok();
        assert_eq!(last_of(&run, "sub").results().len(), 2);
        assert_eq!((scene.content("a"), scene.content("b")), (None, None), "{flags:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn in_review_mode_a_reading_child_runs_commands_unasked_and_read_only() {
    let scene = crate::shell::Runner::Os.scene();
    scene.file("test.sh", "touch made; echo heron-$((6 * 7))");
    let script = cast([agent(json!({ "subagent_type": "Explore" }))], in_turn([bash("sh test.sh")]));
    let run = scene.run(script, &["--permission-mode=review"]).ok();
    assert_has(&last_of(&run, "sub").results()[0], &["heron-42", "Read-only"]);
    assert_eq!(scene.content("made"), None);
}

#[test]
fn a_mention_in_a_childs_prompt_approves_nothing() {
    let scene = Scene::new();
    let outside = scene.file("~/diary.txt", "dummy-private-text");
    let run =
        scene.run(cast([agent(json!({ "prompt": format!("see @{}", outside.display()) }))], in_turn([])), &[]).ok();
    assert_lacks(&run.sent(), &["dummy-private-text"]);
}

#[test]
fn turns_depth_count_and_spend_are_limited() {
    let busy = |request: &Request| bash(&format!("echo {}", steps(request))).input_tokens(100_000);
    let limited = |flag: &str| {
        let run = Scene::new().run(cast([agent(json!({}))], busy), &[ALLOW, flag]);
        (run.turns().iter().filter(|request| who(request) == "sub").count(), run.code, run.sent())
    };
    for (flag, requests, code, words) in [
        ("--set=agents.max_budget_usd=99", 100, 0, "turn limit"),
        ("--set=agents.max_budget_usd=1", 4, 0, "spending limit"),
        ("--max-budget-usd=0.5", 2, 1, ""),
        ("--set=agents.max_running=0", 0, 0, "which is the limit"),
        ("--set=agents.max_total=0", 0, 0, "which is the limit"),
    ] {
        let found = limited(flag);
        assert_eq!((found.0, found.1), (requests, code), "{flag}");
        assert_has(&found.2, &[words]);
    }
    let run = Scene::new().run(cast([agent(json!({}))], in_turn([agent(json!({}))])), &[]).ok();
    assert_eq!(run.turns().len(), 2 + 2 * 3);
    assert_has(&run.sent(), &["depth limit"]);
}

#[test]
fn a_defined_agent_has_its_prompt_tools_and_model() {
    let scene = Scene::new();
    let header = "\u{feff}---\r\nname: critic\r\ndescription: Finds fault: kindly\r\ntools: Read, Grep\r\nmodel: claude-haiku-4-5\r\n---\r\n";
    scene.file(".claude/agents/critic.md", format!("{header}Be exacting.\r\n"));
    scene.file(".claude/agents/broken.md", "---\nmaxTurns: many\n---\n");
    let lead = [agent(json!({ "subagent_type": "critic" })), agent(json!({ "subagent_type": "poet" }))];
    let run = scene.run(cast(lead, in_turn([])), &[]).ok();
    let child = last_of(&run, "sub");
    assert_eq!((child.tool_names(), child.model.as_str()), (vec!["Read", "Grep"], "claude-haiku-4-5"));
    assert_has(&child.text(), &["Be exacting."]);
    assert_has(&run.turn(0).text(), &["critic (Finds fault: kindly)"]);
    assert_has(&run.results()[1], &["Unknown subagent_type", "critic"]);
    assert_has(&run.err, &["broken.md", "maxTurns"]);
}

#[test]
fn a_childs_changes_are_undone_with_the_leads_turn() {
    let scene = Scene::new();
    scene.run(cast([agent(json!({}))], in_turn([write("a", "x"), bash("echo x > b")])), &[ALLOW]).ok();
    scene.holds("b", "x\n");
    scene.command(&["undo"]).ok();
    assert_eq!((scene.content("a"), scene.content("b")), (None, None));
}

#[test]
fn a_background_child_wakes_the_lead_with_its_summary() {
    let gate = Gate::default();
    let opener = gate.clone();
    let lead = [agent(json!({ "run_in_background": true })), say("Waiting.").before(move || opener.open())];
    let run = Scene::new().run(cast(lead, move |_| say("the-summary").stall(0, &gate)), &[]).ok();
    assert_has(&last_of(&run, "lead").last(), &["<mail from=\"agent-1\">", "the-summary"]);
    assert_eq!(run.out.trim(), DONE);
}

#[test]
fn hooks_hear_of_a_child() {
    let scene = Scene::new();
    let hook = |command: &str| json!([{ "hooks": [{ "type": "command", "command": command }] }]);
    let hooks = json!({ "SubagentStart": hook("cat >> heard"), "SubagentStop": hook("cat >> heard") });
    scene.file(".claude/settings.json", json!({ "hooks": hooks }).to_string());
    scene.run(cast([agent(json!({}))], in_turn([])), &[]).ok();
    assert_has(&scene.content("heard").unwrap(), &["SubagentStart", "SubagentStop", "general-purpose"]);
}

#[test]
#[ignore = "needs Docker"]
fn with_the_docker_runner_a_child_has_a_container_of_its_own_and_no_key() {
    let setting = |name: &str| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"));
    let scene = Scene::new().env("DOCKER_HOST", setting("LONGREIN_TEST_DOCKER_HOST"));
    let image = format!("--set=sandbox.image={}", setting("LONGREIN_TEST_DOCKER_IMAGE"));
    let probe = || bash("test -e /.dockerenv && echo in-a-$((1 + 1))-container; env; echo x > made");
    let run = scene
        .run(cast([agent(json!({})), probe()], in_turn([probe()])), &[ALLOW, "--set=agents.runner=docker", &image])
        .ok();
    assert_has(&last_of(&run, "sub").results()[0], &["in-a-2-container"]);
    assert_lacks(&last_of(&run, "sub").results()[0], &["API_KEY"]);
    scene.holds("made", "x\n");
    let filter = format!("--filter=volume={}", scene.work.display());
    let left = scene.program("docker", &run).args(["ps", "--all", "--quiet", &filter]).output().unwrap();
    assert_eq!((left.status.success(), left.stdout), (true, vec![]));
}

#[test]
fn the_jobs_of_a_child_end_with_it_and_those_of_the_lead_go_on() {
    let job = |command: &str| call("Bash", json!({"command": command, "run_in_background": true}));
    let lead = [
        job("sleep 600"),
        agent(json!({})),
        call("Job", json!({"action": "list"})),
        call("Job", json!({"action": "stop", "id": 1})),
    ];
    let run = Scene::new().run(cast(lead, in_turn([job("sleep 601")])), &[ALLOW]).ok();
    assert_has(&last_of(&run, "lead").text(), &["Job 1 (running", "Job 2 (stopped): sleep 601"]);
}

#[test]
fn at_its_limit_a_child_hands_over_and_can_be_resumed_on_another_model() {
    let lead =
        [agent(json!({})), agent(json!({ "resume": "agent-1", "prompt": "go-on", "model": "claude-haiku-4-5" }))];
    let count = |request: &Request| match request.last().contains("go-on") {
        true => say("the-rest"),
        false => call("Calculate", json!({ "expression": steps(request).to_string() })),
    };
    let provider = cast(lead, count).aside(|_| say("all-that-I-found").and(bash("touch late")));
    let scene = Scene::new();
    let run = scene.run(provider, &[ALLOW, "--set=agents.max_turns=3"]).ok();
    let results = last_of(&run, "lead").results();
    assert_has(&results[0], &["turn limit", "all-that-I-found", "resume \"agent-1\""]);
    assert_has(&results[1], &["the-rest"]);
    let resumed = last_of(&run, "sub");
    assert_eq!((resumed.model.as_str(), resumed.results().len()), ("claude-haiku-4-5", 3));
    assert_eq!(scene.content("late"), None);
}

#[test]
fn a_bare_model_name_never_sends_the_work_to_another_provider() {
    let script = [agent(json!({ "model": "haiku" })), done()];
    let run = Scene::new().run(script, &["--model", Dialect::Chat.model()]).ok();
    assert_has(&run.results()[0], &["not a model of this session's provider"]);
}
