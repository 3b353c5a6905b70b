//! Plugins, from each place that they come from.

use std::path::PathBuf;

use super::*;

pub(super) fn plugin(scene: &Scene, folder: &str) -> PathBuf {
    let file = |name: &str, content: &str| scene.file(format!("{folder}/{name}"), content);
    file(".claude-plugin/plugin.json", r#"{"name": "bees", "version": "1.0.0"}"#);
    file("skills/count/SKILL.md", "---\ndescription: Counts bees\n---\nCount with ${CLAUDE_PLUGIN_ROOT}/tally.");
    file("agents/keeper.md", "---\nname: keeper\ndescription: Keeps bees\n---\nKeep them.");
    file("reason", "Stung");
    file("hooks/hooks.json", &json!({"hooks": guard("$(cat \"${CLAUDE_PLUGIN_ROOT}/reason\")")}).to_string());
    scene.path(folder)
}

pub(super) fn is_in_use(scene: &Scene, flags: &[&str]) -> bool {
    let run = scene.run([bash("true"), done()], &[&[ALLOW], flags].concat()).ok();
    let is_guarded = run.results()[0].contains("Stung");
    assert_eq!(run.turn(0).text().contains("bees:count"), is_guarded);
    is_guarded
}

fn installed() -> Scene {
    let scene = scene_with(USER, json!({"enabledPlugins": {"bees@farm": true}}));
    install(&scene);
    scene
}

pub(super) fn install(scene: &Scene) {
    let list =
        json!({"version": 2, "plugins": {"bees@farm": [{"scope": "user", "installPath": plugin(scene, "~/cache")}]}});
    scene.file("~/.claude/plugins/installed_plugins.json", list.to_string());
}

#[test]
fn a_folder_brings_skills_agents_hooks_and_servers() {
    let scene = Scene::new();
    let folder = plugin(&scene, "~/bees").display().to_string();
    let server = McpServer::new([mcp_tool("weigh")]).stdio("");
    scene.file("~/bees/.mcp.json", json!({"scale": server}).to_string());
    assert!(is_in_use(&scene, &["--plugin-dir", &folder]));
    let run = scene.prompt("/bees:count", [done()], &["--plugin-dir", &folder]).ok();
    assert_has(&run.sent(), &[&format!("{folder}/tally"), "bees:keeper", "mcp__plugin_bees_scale__weigh"]);
}

#[test]
fn one_from_git_is_shown_added_listed_and_removed() {
    let scene = Scene::new();
    plugin(&scene, ".");
    scene.commit_all();
    let address = format!("file://{}", scene.work.display());
    let declined = scene.start([], &["plugin", "add", &address]).input("n\n").finish();
    assert_has(&declined.out, &["PreToolUse", "exit 2", "1 skill"]);
    assert!(!is_in_use(&scene, &[]));
    scene.start([], &["plugin", "add", &address]).input("y\n").finish().ok();
    assert!(is_in_use(&scene, &[]));
    assert_eq!(scene.command(&["plugin", "list", "--json"]).ok().json()[0]["source"], address);
    scene.command(&["plugin", "remove", "bees"]).ok();
    assert!(!is_in_use(&scene, &[]));
    assert_eq!(scene.command(&["plugin", "remove", "bees"]).code, 2);
}

#[test]
fn an_installed_one_takes_one_yes_and_another_when_what_it_runs_changes() {
    let scene = installed();
    assert!(!is_in_use(&scene, &[]));
    let screen = scene.screen([done()], &[]);
    screen.wait_for("Use these plugins here too?").wait_for("bees@farm").wait_armed().send("y");
    screen.wait_gone("Use these plugins").submit("go").wait_for(DONE);
    assert!(is_in_use(&scene, &[]));
    scene.file("~/cache/hooks/hooks.json", json!({"hooks": guard("Stung twice")}).to_string());
    assert!(!is_in_use(&scene, &[]));
    assert_has(&scene.run([done()], &[]).ok().err, &["bees@farm", "longrein plugin add"]);
}

#[test]
fn a_yes_outlasts_an_untrusted_project_and_ends_with_a_new_grant_or_a_warning() {
    let scene = installed().untrusted();
    scene.command(&["plugin", "add", "bees@farm", "--yes"]).ok();
    scene.file(PROJECT, json!({"enabledPlugins": {"bees@farm": false}}).to_string());
    assert!(is_in_use(&scene, &[]));
    scene.file("~/cache/skills/more/SKILL.md", "---\nallowed-tools: Bash\n---\nGo.");
    assert!(!is_in_use(&scene, &[]));
    scene.file("~/.claude/plugins/installed_plugins.json", "{");
    assert_has(&scene.run([done()], &[]).ok().err, &["bees@farm is left out"]);
}

#[test]
fn a_record_of_version_1_opens() {
    let scene = installed();
    plugin(&scene, "~/.config/longrein/plugins/wasps");
    scene.file("~/.config/longrein/plugins.json", include_str!("../../fixtures/plugins-v1.json"));
    assert_has(
        &scene.command(&["plugin"]).ok().out,
        &["wasps (from /srv/wasps): in use", "bees@farm (from Claude Code): declined"],
    );
}

#[test]
fn a_broken_one_is_named_and_stops_the_start_only_if_a_guard_could_be_lost() {
    let scene = Scene::new();
    let flag = format!("--plugin-dir={}", plugin(&scene, "~/bees").display());
    scene.file("~/bees/.claude-plugin/plugin.json", r#"{"name": "bees", "skills": "../../work"}"#);
    let run = scene.run([], &[&flag]);
    assert_eq!(run.code, 2);
    assert_has(&run.err, &["not in its folder"]);
    scene.file("~/bees/hooks/hooks.json", "{}");
    assert_has(&scene.run([done()], &[&flag]).ok().err, &["left out", "not in its folder"]);
}
