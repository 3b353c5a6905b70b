//! The headers of skills and agents.

use super::*;

fn with_skill(content: &str) -> Scene {
    let scene = Scene::new();
    scene.file(".claude/skills/count/SKILL.md", content);
    scene
}

#[test]
fn a_skills_command_passes_the_gate() {
    let scene =
        with_skill("---\ndescription: d\nallowed-tools: Bash(seq *)\n---\nHives: !`seq 4711 4711`\n!`touch ran`");
    let sent = scene.prompt("/count", [done()], &[]).ok().sent();
    assert_has(&sent.replace("seq 4711 4711", ""), &["4711"]);
    assert_eq!(scene.content("ran"), None);
}

#[test]
fn a_command_in_a_skills_arguments_stays_text() {
    let scene = with_skill("---\ndescription: d\n---\nCount $ARGUMENTS");
    scene.run([call("Skill", json!({"skill": "count", "args": "!`touch ran`"})), done()], &[ALLOW]).ok();
    assert_eq!(scene.content("ran"), None);
}

#[test]
fn a_forked_skill_runs_in_a_sub_agent_with_its_effort() {
    let scene = with_skill("---\ndescription: d\ncontext: fork\neffort: low\n---\nCount the $ARGUMENTS.");
    let started = call("Skill", json!({"skill": "count", "args": "drones"}));
    for (prompt, first) in [("A private word", vec![started]), ("/count drones", vec![])] {
        let child = first.len();
        let run = scene.prompt(prompt, [first, vec![say("Seven."), done()]].concat(), &["--model=opus"]).ok();
        assert_has(&run.turn(child).text(), &["Count the drones."]);
        assert_lacks(&run.turn(child).text(), &[prompt]);
        assert_eq!(run.turn(child).body["output_config"]["effort"], "low");
        assert_has(&run.turn(child + 1).text(), &["Seven."]);
        assert_ne!(run.turn(child + 1).body["output_config"]["effort"], "low");
    }
}

#[test]
fn an_agent_starts_with_its_skills_and_notes_and_doctor_lists_what_is_not_read() {
    let scene = with_skill("---\ndescription: d\n---\nCount by the frame.");
    let header = "name: keeper\ndescription: d\nskills: [count]\nmemory: project\neffort: max\ncolor: red\nmood: calm";
    scene.file(".claude/agents/keeper.md", format!("---\n{header}\n---\nKeep bees."));
    scene.file(".claude/agent-memory/keeper/MEMORY.md", "The queen is marked blue.");
    let script = [call("Agent", json!({"prompt": "Go.", "subagent_type": "keeper"})), say("Kept."), done()];
    let child = scene.run(script, &["--model=opus"]).ok().turn(1);
    assert_has(&child.text(), &["Count by the frame.", "The queen is marked blue."]);
    assert_eq!(child.body["output_config"]["effort"], "max");
    assert_has(&scene.command(&["doctor", "--trust"]).out, &["keeper.md", "mood"]);
}
