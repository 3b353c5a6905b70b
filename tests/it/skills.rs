//! Skills and command files.

use crate::support::*;

fn skill(name: &str) -> Reply {
    call("Skill", json!({"skill": name, "args": "rye"}))
}

#[test]
fn only_descriptions_are_sent_until_a_skill_is_loaded() {
    let scene = Scene::new();
    let header = "---\r\nname: bake\r\ndescription: Use when: bread is due\r\n---\r\n";
    scene.file(".claude/skills/bake/SKILL.md", format!("{header}Knead $0 by ${{CLAUDE_SKILL_DIR}}/how.md"));
    scene.file(".claude/skills/bake/how.md", "A part of bake, and no skill.");
    scene.file("~/.claude/skills/bake/SKILL.md", "The user's way, which the project's hides.");
    scene.file("~/.agents/skills/brew.md", "# Brewing tea\nSteep it.");
    scene.file(".longrein/skills/launch/SKILL.md", "---\ndisable-model-invocation: true\n---\nCount down.");
    scene.file(".claude/skills/torn/SKILL.md", "---\nname: torn\nNever closed.");
    let run = scene.run([skill("bake").and(skill("launch")).and(skill("nope")), done()], &[]).ok();
    assert_has(&run.turn(0).text(), &["- bake: Use when: bread is due\n- brew: Brewing tea\n"]);
    assert_lacks(&run.sent(), &["no skill.", "user's way", "Steep", "Count down", "Never closed"]);
    assert_lacks(&run.turn(0).text(), &["Knead", "launch"]);
    let results = run.results();
    assert_has(&results[0], &[&format!("Knead rye by {}", scene.path(".claude/skills/bake/how.md").display())]);
    assert_has(&results[1], &["Only the user", "/launch"]);
    assert_has(&results[2], &["no skill nope", "bake, brew"]);
    assert_has(&run.err, &[".claude/skills/torn/SKILL.md was skipped: its header has no end"]);
}

#[test]
fn without_skills_there_is_no_tool_and_many_do_not_fill_the_window() {
    let scene = Scene::new();
    let without = scene.run([done()], &[]).ok().turn(0);
    assert!(!without.tool_names().contains(&"Skill"));
    for index in 0..200 {
        scene.file(
            format!(".claude/skills/s{index}.md"),
            format!("---\ndescription: {}\n---\nGo.", "word ".repeat(200)),
        );
    }
    let with = scene.run([done()], &[]).ok().turn(0);
    assert!(with.bytes - without.bytes < 18_000);
    assert_has(&with.text(), &["- s0: word", "- s199: word"]);
}

#[test]
fn a_command_file_is_a_slash_command() {
    let scene = Scene::new();
    scene.file(".claude/commands/git/fix.md", "Fix $0 in $1. All: $ARGUMENTS");
    let run = scene.prompt("/git:fix 12 'the parser'", [done()], &[]).ok();
    assert_has(&run.sent(), &["Fix 12 in the parser. All: 12 'the parser'"]);
    assert_lacks(&scene.prompt("/etc/hosts looks odd", [done()], &[]).ok().sent(), &["stands for"]);
}

#[test]
fn allowed_tools_need_trust_and_never_beat_a_deny_rule() {
    let content = "---\nallowed-tools: Bash(touch:*), Unknown(((\n---\nTouch it.";
    let cases: [(&str, &[&str], bool); 4] = [
        (".claude/skills/mark/SKILL.md", &[], false),
        (".claude/skills/mark/SKILL.md", &["--trust"], true),
        (".claude/skills/mark/SKILL.md", &["--trust", "--disallowedTools=Bash(touch *)"], false),
        ("~/.claude/skills/mark/SKILL.md", &[], true),
    ];
    for (file, flags, is_allowed) in cases {
        let scene = Scene::new().untrusted();
        scene.file(file, content);
        scene
            .run([bash("touch early"), skill("mark"), bash("touch late").and(bash("mkdir other")), done()], flags)
            .ok();
        let made = ["early", "late", "other"].map(|name| scene.path(name).exists());
        assert_eq!(made, [false, is_allowed, false], "{file} {flags:?}");
    }
}

#[test]
fn a_skill_of_the_user_may_read_its_own_files() {
    let scene = Scene::new();
    scene.file("~/.claude/skills/bake/SKILL.md", "See how.md.");
    let how = scene.file("~/.claude/skills/bake/how.md", "Slowly.");
    assert_has(&scene.run([skill("bake"), read(how.to_str().unwrap()), done()], &[]).ok().results()[1], &["Slowly."]);
}

#[test]
fn its_model_and_rules_last_for_one_turn() {
    let scene = Scene::new();
    let header =
        "---\ndescription: Marks a file\nargument-hint: [name]\nallowed-tools: Bash\nmodel: claude-haiku-4-5\n---\n";
    scene.file(".claude/commands/mark.md", format!("{header}Touch $0."));
    let script = [bash("touch first"), say("Marked."), bash("touch second"), done()];
    let terminal = scene.screen(script, &["--permission-mode=dontAsk"]);
    terminal.wait_for("1 skill").send("/mar").wait_for("Marks a file").submit("k first").wait_for("Marked.");
    terminal.submit("again").wait_for(DONE);
    let models: Vec<_> = terminal.provider.turns().into_iter().map(|turn| turn.model).collect();
    assert_eq!(models, ["claude-haiku-4-5", "claude-haiku-4-5", MODEL, MODEL]);
    assert_eq!(["first", "second"].map(|name| scene.path(name).exists()), [true, false]);
    terminal.submit("/skills").wait_for("This project").wait_for("Marks a file");
}

#[test]
fn the_trust_prompt_shows_what_a_skill_would_allow() {
    let scene = Scene::new().untrusted();
    scene.file(".claude/commands/ship.md", "---\nallowed-tools: Bash(git push:*)\n---\nShip.");
    scene.screen([], &[]).wait_for(".claude/commands/ship.md allows Bash(git push:*)");
}
