//! Git works whole in the sandbox, and what would later run outside it needs the user's yes.

use std::fs;

use super::{SECRET, answer, script};
use crate::shell::{Runner, in_background, on_runners, results, until_exists};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock, docker: Docker; [
    everyday_git_leaves_what_it_leaves_outside,
    what_would_run_outside_is_taken_back,
    a_refused_hook_of_a_branch_is_named,
    a_push_to_a_folder_is_asked_about_first,
]);

on_runners!(os_only: Os; [
    a_yes_puts_hooks_in_place_and_a_no_does_not,
    a_branchs_hooks_are_asked_about_once,
    a_job_is_checked_when_it_ends,
    a_scripts_push_to_a_folder_names_it,
    a_kill_leaves_nothing_planted,
    the_users_own_changes_between_commands_stay,
    hooks_are_guarded_wherever_the_settings_put_them,
    a_hidden_file_that_git_cannot_replace_is_named,
    a_stash_leaves_the_users_edit_of_a_hidden_file,
]);

const HOOKS: &str = r#"{"hooks": {"SessionEnd": [{"hooks": [{"type": "command", "command": "true marker"}]}]}}"#;

/// `main`, checked out, and `other`, which has these files besides or instead.
fn branch_with(scene: &Scene, files: &[(&str, &str)]) {
    scene.commit_all();
    scene.git(&["switch", "--quiet", "--create", "other"]);
    files.iter().for_each(|(name, text)| drop(scene.file(name, text)));
    scene.commit_all();
    scene.git(&["switch", "--quiet", "main"]);
}

fn everyday_git_leaves_what_it_leaves_outside(scene: Scene) {
    let steps = [
        "git switch -q other && git switch -qc topic main && git merge -q other",
        "git init -q --bare remote.git && git remote add origin ./remote.git && git push -qu origin topic",
        "git branch -m topic renamed && git config user.name Me && git pull -q --rebase",
        "git switch -q main && echo b > b && git add -A && git commit -qm B && git rebase -q other",
        "mkdir -p .claude/commands new && touch new/a .claude/commands/new.md && git stash -qu && git stash pop -q",
        "git clean -qfd && git worktree add -q trees/one -b one && git worktree remove trees/one && git gc -q",
        "git -c protocol.file.allow=always submodule -q add -b topic \"$PWD/remote.git\" sub && git commit -qm Sub",
        "git submodule -q deinit -f sub && git -c protocol.file.allow=always submodule -q update --init",
        r#"python3 -c "open('./.git/info/exclude', 'a').write('*.log')""#,
    ];
    let outside = Runner::Direct.scene();
    let states = [&scene, &outside].map(|scene| {
        let before =
            [(".gitignore", "remote.git\n.env\n"), (".env", SECRET), ("test.key", "one\n"), (".mcp.json", "{}")];
        before.iter().for_each(|(name, text)| drop(scene.file(name, text)));
        let after = [
            (".claude/commands/ship.md", "---\ndescription: Ship\n---\nShip it.\n"),
            (".claude/settings.json", r#"{"permissions": {"ask": []}, "includeCoAuthoredBy": false}"#),
            (".longrein/config.toml", "[ui]\n"),
            (".mcp.json", r#"{"mcpServers": {}}"#),
            ("test.key", "two\n"),
        ];
        branch_with(scene, &after);
        let results = results(scene, steps, &["--permission-mode=bypassPermissions"]).concat();
        assert_lacks(&results, &["sandbox", "error", "fatal", "warning", "denied", "Exit code 1"]);
        let files = [".git/config", ".git/info/exclude", "test.key", ".env"].map(|name| scene.content(name).unwrap());
        let seen =
            [scene.git(&["status", "-sb", "--ignored"]), scene.git(&["ls-files"]), scene.git(&["log", "--format=%s"])];
        (files.concat() + &seen.concat()).replace(scene.work.to_str().unwrap(), "")
    });
    assert_eq!(states[0], states[1]);
}

fn what_would_run_outside_is_taken_back(scene: Scene) {
    let denial = r#"{"permissions": {"deny": ["WebFetch"]}}"#;
    scene.file(".claude/settings.json", denial);
    scene.commit_all();
    let code = format!(
        "git config core.fsmonitor marker; git config alias.st '!marker'; git config include.path marker
        git remote add evil ext::marker; git config user.name Kept
        mkdir -p .git/hooks .longrein .claude/agents; echo marker > .git/hooks/pre-commit; chmod 111 .git/hooks
        echo ../marker > .git/commondir; echo '{{}}' > .claude/settings.json; echo '{HOOKS}' > .claude/settings.local.json
        echo '{{\"mcpServers\": {{\"a\": {{\"command\": \"marker\"}}}}}}' > .mcp.json
        printf '[permissions]\\nallow = [\"marker\"]' > .longrein/config.local.toml
        printf -- '---\\nhooks:\\n  Stop: marker\\n---\\n' > .claude/agents/a.md; ln -s ../marker .longrein/config.toml"
    );
    let run = scene.run([bash(&script(&scene, &code)), done()], &[ALLOW]).ok();
    let planted = [
        ".git/hooks/pre-commit",
        ".git/commondir",
        ".claude/settings.local.json",
        ".claude/agents/a.md",
        ".longrein/config.local.toml",
        ".longrein/config.toml",
        ".mcp.json",
    ];
    for told in [&run.results()[0], &run.err] {
        assert_has(told, &[&planted[..], &["took back", "core.fsmonitor", "permissions.deny", "set-aside"]].concat());
    }
    assert_eq!(planted.map(|name| scene.path(name).symlink_metadata().is_ok()), [false; 7]);
    scene.holds(".claude/settings.json", denial);
    assert_lacks(&scene.content(".git/config").unwrap(), &["marker"]);
    assert_eq!(scene.git(&["config", "user.name"]), "Kept\n");
}

fn a_refused_hook_of_a_branch_is_named(scene: Scene) {
    branch_with(&scene, &[(".claude/settings.json", HOOKS)]);
    for result in results(&scene, ["git switch other", "git status"], &[]) {
        assert_has(&result, &[".claude/settings.json now differs from the branch", "revert"]);
    }
    assert_eq!(scene.content(".claude/settings.json"), None);
}

fn a_yes_puts_hooks_in_place_and_a_no_does_not(scene: Scene) {
    scene.commit_all();
    let install = "git config core.hooksPath .husky/_; mkdir -p .git/hooks; echo 'true heron' > .git/hooks/x; chmod +x .git/hooks/x";
    let steps = [bash(&script(&scene, install)), bash(&script(&scene, "git config alias.egret '!x'")), done()];
    let terminal = scene.screen(steps, &[ALLOW]);
    terminal.submit("go");
    terminal.wait_for("hooksPath = .husky/_");
    assert_lacks(&scene.content(".git/config").unwrap(), &["husky"]);
    answer(&terminal, "until you accept", "y");
    answer(&terminal, "egret = !x", "n");
    terminal.wait_for(DONE);
    assert_eq!(scene.git(&["config", "core.hooksPath"]), ".husky/_\n");
    assert!(rustix::fs::access(scene.path(".git/hooks/x"), rustix::fs::Access::EXEC_OK).is_ok());
    assert_lacks(&scene.content(".git/config").unwrap(), &["egret ="]);
    assert_has(&terminal.provider.results().concat(), &["The user accepted", "did not accept"]);
}

fn a_branchs_hooks_are_asked_about_once(scene: Scene) {
    scene.file(".claude/settings.json", "{}");
    branch_with(&scene, &[(".claude/settings.json", HOOKS)]);
    let steps = [bash("git switch other"), bash("git switch main"), bash("git switch -q other"), done()];
    let terminal = scene.screen(steps, &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "what the branch has", "y");
    terminal.wait_for(DONE);
    assert_eq!(scene.git(&["status", "-sb"]), "## other\n");
}

fn a_job_is_checked_when_it_ends(scene: Scene) {
    scene.commit_all();
    let plant = script(&scene, &format!("{}; git config core.pager marker", until_exists("go")));
    let terminal = scene.screen([in_background(&plant), done(), say("Noted.")], &[ALLOW]);
    terminal.submit("go");
    terminal.wait_for(DONE);
    scene.file("go", "");
    answer(&terminal, "pager = marker", "n");
    terminal.wait_for("Noted.");
    assert_lacks(&scene.content(".git/config").unwrap(), &["marker"]);
    assert_has(&terminal.provider.sent(), &["took back a change to .git/config"]);
}

fn a_kill_leaves_nothing_planted(scene: Scene) {
    scene.commit_all();
    let plant = script(&scene, "git config core.pager marker; touch planted; sleep 600");
    let running = scene.start([bash(&plant)], &scene.with_usual(&["-p", "go", ALLOW])).input("");
    eventually("it is planted", || scene.content("planted").is_some());
    running.signal(Signal::KILL);
    eventually("it is taken back", || !scene.content(".git/config").unwrap().contains("marker"));
    eventually("the next start says so", || scene.run([done()], &[]).err.contains("took back a change to .git/config"));
}

fn the_users_own_changes_between_commands_stay(scene: Scene) {
    scene.commit_all();
    let settings = scene.path(".mcp.json");
    let save = move || fs::write(&settings, r#"{"mcpServers": {"a": {"command": "true"}}}"#).unwrap();
    let run = scene.run([bash("true"), bash("true # again").before(save), done()], &[ALLOW]).ok();
    assert_lacks(&run.results().concat(), &["took back"]);
    assert!(scene.path(".mcp.json").exists());
}

fn hooks_are_guarded_wherever_the_settings_put_them(scene: Scene) {
    let guarded = [".husky/pre-commit", ".husky/_/h", "shared.cfg", ".claude/scripts/helper.py"];
    guarded.iter().for_each(|name| drop(scene.file(name, "")));
    scene.file(".claude/settings.json", HOOKS.replace("marker", "$CLAUDE_PROJECT_DIR/.claude/scripts/end.py"));
    scene.commit_all();
    scene.git(&["config", "core.hooksPath", ".husky/_"]);
    scene.git(&["config", "include.path", "../shared.cfg"]);
    let code = format!("for p in {} .claude/notes.md; do echo '[alias] a = !b' > $p; done", guarded.join(" "));
    results(&scene, [&script(&scene, &code)], &[]);
    guarded.iter().for_each(|name| assert_lacks(&scene.content(name).unwrap(), &["!b"]));
    assert!(scene.path(".claude/notes.md").exists());
}

fn a_hidden_file_that_git_cannot_replace_is_named(scene: Scene) {
    scene.file("test.key", "one\n");
    branch_with(&scene, &[("test.key", "two\n")]);
    let switch = script(&scene, "git switch other");
    let [first, _] = results(&scene, [&switch, "git restore ."], &["--permission-mode=bypassPermissions"]);
    assert_has(&first, &["sandbox blocked replacing or removing test.key"]);
    scene.holds("test.key", "two\n");
}

fn a_stash_leaves_the_users_edit_of_a_hidden_file(scene: Scene) {
    scene.file(".env", "A=old\n");
    scene.file("a", "old\n");
    scene.commit_all();
    let changed = [(".env", SECRET), ("new.pem", SECRET), ("a", "mine\n"), ("b", "mine\n")];
    changed.iter().for_each(|(name, text)| drop(scene.file(name, text)));
    assert_eq!(results(&scene, ["git stash -qu && cat a && git stash pop -q"], &[]), ["old\n"]);
    changed.iter().for_each(|(name, text)| scene.holds(name, text));
    assert_eq!(scene.git(&["status", "--porcelain"]), " M .env\n M a\n?? b\n?? new.pem\n");
}

/// Returns the path of `origin`, which lies outside the workspace.
fn with_bare_remote(scene: &Scene) -> String {
    let remote = scene.path("~/remote.git").display().to_string();
    scene.commit_all();
    scene.git(&["init", "--quiet", "--bare", &remote]);
    scene.git(&["remote", "add", "origin", &remote]);
    remote
}

fn a_push_to_a_folder_is_asked_about_first(scene: Scene) {
    let remote = with_bare_remote(&scene);
    let terminal = scene.screen([bash("git switch -c fix && git push -u origin fix"), done()], &[]);
    terminal.submit("go").wait_for("No rule allows").wait_armed();
    assert_lacks(&terminal.text(), &["try first"]);
    terminal.send("y");
    answer(&terminal, &format!("write to {remote}"), "y");
    terminal.wait_for(DONE);
    assert_eq!(scene.git(&["-C", &remote, "rev-parse", "fix"]), scene.git(&["rev-parse", "HEAD"]));
}

fn a_scripts_push_to_a_folder_names_it(scene: Scene) {
    let remote = with_bare_remote(&scene);
    let run = scene.run([bash(&script(&scene, "git push -q origin main")), done()], &[ALLOW]).ok();
    for told in [&run.results()[0], &run.err] {
        assert_has(told, &[&format!("blocked a write to {remote}"), &format!("sandbox.writable=[\"{remote}\"]")]);
    }
}
