//! Guards in the header of an agent or a skill.

use serde_json::json;

use crate::support::*;

const GUARD: &str = "hooks:
  PreToolUse:
    - matcher: Bash
      hooks:
        - type: command
          command: |
            touch ~/hooked
            echo not-on-fridays >&2; exit 2";

fn with_file(name: &str, header: &str) -> Scene {
    let scene = Scene::new();
    scene.file(name, format!("---\ndescription: Use when: it is due\n{header}\n---\nWork.\n"));
    scene
}

fn with_agent(header: &str) -> Scene {
    with_file(".claude/agents/auditor.md", header)
}

fn with_skill(header: &str) -> Scene {
    with_file(".claude/skills/careful/SKILL.md", header)
}

fn delegate(kind: &str) -> Reply {
    call("Agent", json!({ "prompt": "audit", "subagent_type": kind }))
}

fn load_skill() -> Reply {
    call("Skill", json!({ "skill": "careful" }))
}

#[test]
fn an_agents_hook_holds_for_it_and_its_children_but_not_for_its_parent() {
    let scene = with_agent(GUARD);
    let below = [bash("touch child"), delegate("general-purpose"), bash("touch grandchild"), done(), done()];
    let script = [delegate("auditor")].into_iter().chain(below).chain([bash("touch lead"), done()]);
    assert_has(&scene.run(Provider::new(script), &[ALLOW]).ok().sent(), &["not-on-fridays"]);
    assert_eq!(["child", "grandchild", "lead"].map(|name| scene.content(name).is_some()), [false, false, true]);
}

#[test]
fn stop_in_an_agents_header_is_its_own_stop() {
    let scene = with_agent("hooks: {Stop: [{hooks: [{command: 'echo stopped >> stops'}]}]}");
    scene.run([delegate("auditor"), done(), done()], &[]).ok();
    scene.holds("stops", "stopped\n");
}

#[test]
fn a_projects_header_hooks_need_trust() {
    let table = [
        (with_agent(GUARD), vec![delegate("auditor"), bash("true"), done(), done()]),
        (with_skill(GUARD), vec![load_skill(), bash("true"), done()]),
    ];
    for (scene, script) in table {
        let scene = scene.untrusted();
        let run = scene.run(Provider::new(script), &[ALLOW]).ok();
        assert_has(&run.err, &["not trusted", "PreToolUse for \"Bash\" runs \"touch ~/hooked"]);
        assert_eq!(scene.content("~/hooked"), None);
    }
}

#[test]
fn an_agents_mode_can_be_stricter_than_its_parents_but_never_looser() {
    let table = [
        ("plan", "bypassPermissions", false),
        ("default", "acceptEdits", false),
        ("dontAsk", "acceptEdits", false),
        ("bypassPermissions", "default", false),
        ("acceptEdits", "plan", false),
        ("acceptEdits", "bypassPermissions", true),
    ];
    for (own, parents, may_write) in table {
        let scene = with_agent(&format!("permissionMode: {own}"));
        scene.run([delegate("auditor"), write("made", "x"), done(), done()], &["--permission-mode", parents]).ok();
        assert_eq!(scene.content("made").is_some(), may_write, "{own} under {parents}");
    }
}

#[test]
fn an_agent_whose_guard_cannot_hold_is_named_and_cannot_start() {
    let table = [
        ("permissionMode: careful", "write one of"),
        ("permisionMode: plan", "write `permissionMode`"),
        ("  permissionMode: plan", "indented"),
        ("disallowedTools: Bahs", "write `Bash`"),
        ("disallowedTools: Bash\ndisallowed-tools: Edit", "twice"),
        ("hooks:\nPreToolUse: []", "indented below `hooks`"),
        ("hooks:\n  PreToolUse: [", "not valid YAML"),
        (&GUARD.replace("matcher: Bash", "matcher: Bash(rm *)"), "its `if`"),
        (&GUARD.replace("type: command", "unless: x"), "`unless` is not understood"),
    ];
    for (header, fix) in table {
        let run = with_agent(header).run([delegate("auditor"), done()], &[ALLOW]).ok();
        assert_has(&run.err, &["auditor.md", fix]);
        assert_has(&run.results()[0], &["Unknown subagent_type"]);
    }
}

#[test]
fn a_readme_is_no_agent() {
    let run = with_file(".claude/agents/README.md", "").run([delegate("README"), done()], &[]).ok();
    assert_has(&run.results()[0], &["Unknown subagent_type"]);
}

#[test]
fn a_skills_hooks_start_with_its_use_and_know_its_folder() {
    let scene = with_skill("hooks:\n  PreToolUse:\n  - hooks: [{command: sh, args: ['${CLAUDE_SKILL_DIR}/guard.sh']}]");
    scene.file(".claude/skills/careful/guard.sh", "echo not-on-fridays >&2; exit 2");
    let run = scene.run([bash("touch before"), load_skill(), bash("touch after"), done()], &[ALLOW]).ok();
    assert_has(&run.results()[2], &["not-on-fridays"]);
    assert_eq!((scene.content("before").is_some(), scene.content("after")), (true, None));
}

#[test]
fn a_skills_disallowed_tools_hold_without_trust_and_for_children() {
    let scene = with_skill("disallowed-tools: Edit, Bash(touch *)").untrusted();
    let script = [write("a", "x"), bash("echo x > a"), delegate("general-purpose"), bash("touch a"), done()];
    let script = script.into_iter().chain([bash("echo heron-$((6 * 7))"), done()]);
    let run = scene.prompt("/careful", Provider::new(script), &[ALLOW]).ok();
    assert_has(&run.sent(), &["the deny rule Bash(touch *) (.claude/skills/careful/SKILL.md)", "heron-42"]);
    assert_eq!(scene.content("a"), None);
}

#[test]
fn a_skills_limits_end_with_its_turn() {
    let scene = with_skill("permissionMode: plan\ndisallowed-tools: Write");
    let script = [load_skill(), bash("touch early"), say("Looked."), write("late", "x"), done()];
    let terminal = scene.screen(script, &[ALLOW]);
    terminal.submit("look").wait_for("Looked.").wait_gone("Type to steer").submit("write").wait_for(DONE);
    assert_eq!((scene.content("early"), scene.content("late").as_deref()), (None, Some("x")));
}
