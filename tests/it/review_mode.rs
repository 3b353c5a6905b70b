//! The mode that asks about changes, and not about commands.
#![cfg(target_os = "linux")]

use crate::shell::{Runner, in_background, until_exists};
use crate::support::*;

const LANDED: &str = "Keep its changes?";
const REVIEW: &str = "--permission-mode=review";

/// A repository whose `change.sh` rewrites both ends of `a.txt`.
fn repository() -> Scene {
    let scene = Runner::Os.scene();
    scene.file("a.txt", format!("top\n{}bottom\n", "middle\n".repeat(20)));
    scene.file(".gitignore", "build/\nnotes.md\n");
    scene.file("change.sh", "sed -i 's/top/TOP/; s/bottom/BOTTOM/' a.txt\n");
    scene.commit_all();
    scene
}

fn started(scene: &Scene, script: impl Into<Provider>, flags: &[&str]) -> Terminal {
    let terminal = scene.screen_as_shipped(script, flags);
    terminal.submit("go");
    terminal
}

fn is_clean(scene: &Scene) -> bool {
    scene.git(&["status", "--porcelain"]).is_empty()
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_build_a_branch_and_a_commit_ask_nothing() {
    let scene = repository();
    scene.file("new.txt", "mine\n");
    let build = bash("mkdir -p build && cp a.txt build/out && python3 -c 'print(6 * 7)' > build/log");
    let commit = bash("git switch -c topic && git add -A && git commit -m Add");
    started(&scene, [build, commit, bash("rm -r build"), done()], &[]).wait_for(DONE);
    assert_eq!(scene.git(&["log", "-1", "--format=%s%d"]), "Add (HEAD -> topic)\n");
    assert!(!scene.path("build").exists());
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_rejected_hunk_is_taken_back_before_the_model_goes_on() {
    let scene = repository();
    let terminal = started(&scene, [bash("sh change.sh"), done()], &[]);
    terminal.wait_for(LANDED).wait_for("BOTTOM").wait_armed();
    assert_eq!(terminal.provider.results(), [""; 0]);
    scene.file("a.txt", scene.content("a.txt").unwrap().replacen("middle\nmiddle", "middle\nmine", 1));
    terminal.send(" ").wait_for("changes selected").send("y").wait_for(DONE);
    scene.holds("a.txt", format!("top\nmiddle\nmine\n{}BOTTOM\n", "middle\n".repeat(18)));
    assert_has(&terminal.provider.results()[0], &["kept only part", "-top\n+TOP"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_deleted_ignored_file_comes_back() {
    let scene = repository();
    scene.file("notes.md", "my only copy\n");
    let terminal = started(&scene, [bash("python3 -c 'import os; os.remove(\"notes\" + \".md\")'"), done()], &[]);
    terminal.wait_for(LANDED).wait_for("ignored by git").wait_armed().send("n").wait_for(DONE);
    scene.holds("notes.md", "my only copy\n");
    assert_has(&terminal.provider.results()[0], &["rejected", "notes.md"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_switch_of_branch_is_one_line() {
    let scene = repository();
    let first = scene.git(&["branch", "--show-current"]);
    scene.git(&["switch", "-qc", "topic"]);
    (0..30).for_each(|number| drop(scene.file(format!("many/{number}"), "x\n")));
    scene.commit_all();
    let terminal = started(&scene, [bash(&format!("git switch {first}")), done()], &[]);
    terminal.wait_for("switched from topic").wait_for("30 files").wait_armed().send("n").wait_for(DONE);
    assert_eq!(scene.git(&["status", "-sb"]), "## topic\n");
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_known_rewrite_is_seen_before_it_lands() {
    let scene = repository();
    let terminal = started(&scene, [bash("sed -i s/top/TOP/ a.txt"), done()], &[]);
    terminal.wait_for("Keep the result").wait_armed();
    assert!(is_clean(&scene));
    terminal.send("y").wait_for(DONE);
    assert!(scene.content("a.txt").unwrap().starts_with("TOP"));
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn with_nobody_to_ask_nothing_is_kept_unless_a_rule_allows_it() {
    let scene = repository();
    let job = in_background("echo x > by-job; touch build/ready; sleep 600");
    let run =
        scene.run([bash("mkdir build; sh change.sh"), job, bash(&until_exists("build/ready")), done()], &[REVIEW]).ok();
    assert!(is_clean(&scene));
    assert_has(&run.results()[0], &["nobody", "Taken back: a.txt"]);
    assert_has(&run.err, &["taken back: a.txt", "taken back: by-job"]);

    scene.run([bash("sh change.sh"), done()], &[REVIEW, "--allowedTools=Bash(sh change.sh)"]).ok();
    assert!(!is_clean(&scene));
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn with_nobody_to_ask_a_last_copy_stays() {
    let scene = repository();
    scene.file("big.csv", "1,2\n".repeat(300_000));
    scene.run([bash("gzip -1 big.csv"), done()], &[REVIEW, "--set=checkpoints.max_file_mib=1"]).ok();
    assert!(scene.path("big.csv.gz").exists());
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_jobs_changes_come_up_when_it_ends() {
    let scene = repository();
    let job = in_background(&format!("{}; sh change.sh", until_exists("build/go")));
    let terminal = started(&scene, [job, done(), say("Heard of it.")], &[]);
    terminal.wait_for(DONE);
    scene.file("build/go", "");
    terminal.wait_for(LANDED).wait_for("while the job ran").wait_armed().send("n").wait_for("Heard of it.");
    assert!(is_clean(&scene));
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn what_an_interrupted_command_changed_comes_up_too() {
    let scene = repository();
    let terminal = started(&scene, [bash("sh change.sh; echo waiting-$((6 * 7)); sleep 600")], &[]);
    terminal.wait_for("waiting-42").send(key::ESC).wait_for(LANDED).wait_armed().send("n");
    eventually("it is taken back", || is_clean(&scene));
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn only_a_chosen_review_mode_is_inherited() {
    let scene = repository();
    for (flags, runs) in [(&[][..], false), (&[REVIEW], true)] {
        let mut terminal = started(&scene, [done()], flags);
        terminal.wait_for(DONE).submit("/exit");
        terminal.finish();
        let run = scene.run([bash("python3 -c 'print(6 * 7)'"), done()], &["--continue"]).ok();
        assert_eq!(run.results()[0].trim() == "42", runs, "{:?}", run.results());
    }
}

#[test]
#[cfg_attr(not(all(has_namespaces, has_landlock)), ignore = "needs namespaces and Landlock")]
fn auto_is_the_freest_mode_that_the_sandbox_makes_safe() {
    for (runner, runs) in [(Runner::Os, true), (Runner::Landlock, false)] {
        let scene = runner.scene();
        scene.run([write("written", "x"), bash("touch made"), done()], &["--permission-mode=auto"]).ok();
        assert_eq!((scene.path("written").exists(), scene.path("made").exists()), (true, runs));
    }
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn the_mode_is_refused_where_it_cannot_keep_its_promise() {
    for (setting, cause) in [("sandbox.runner=direct", "full sandbox"), ("checkpoints.enabled=false", "checkpoints")] {
        let scene = Runner::Os.scene();
        let run = scene.run([done()], &[REVIEW, "--set", setting]);
        assert!(run.err.contains(cause) && run.results().is_empty(), "{}", run.err);
    }
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn planning_and_accepting_edits_bring_no_questions_about_commands() {
    let scene = repository();
    let plan = call("ExitPlanMode", json!({"plan": "Change a.txt."}));
    let terminal = scene.screen_as_shipped([bash("sh -c 'echo planning'"), plan, bash("sh change.sh"), done()], &[]);
    terminal.submit("/plan go").wait_for("stop reviewing changes").wait_armed().send("a").wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["planning"]);
    assert!(!is_clean(&scene));
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn an_agent_in_a_worktree_is_reviewed_only_at_its_merge() {
    let scene = repository();
    let agent = call("Agent", json!({"prompt": "change it", "isolation": "worktree"}));
    let terminal = started(&scene, [agent, bash("sh change.sh"), say("Changed."), done()], &[]);
    terminal.wait_for("Merge into your files").wait_armed().send("y").wait_for(DONE);
    assert_has(&scene.content("a.txt").unwrap(), &["TOP"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_tried_command_is_not_written_in_part_after_a_save_during_its_review() {
    let scene = repository();
    scene.file("b.txt", "top\n");
    let terminal = started(&scene, [bash("sed -i s/top/TOP/ a.txt b.txt"), done()], &[]);
    terminal.wait_for("Keep the result").wait_armed();
    scene.file("b.txt", "top\nmine\n");
    terminal.send("y").wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["Nothing was written", "b.txt"]);
    assert_lacks(&scene.content("a.txt").unwrap(), &["TOP"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn rejecting_a_jobs_changes_leaves_what_the_user_did_with_git_meanwhile() {
    let scene = repository();
    let job = crate::shell::in_background(&format!("sh change.sh; {}", crate::shell::until_exists("build")));
    let terminal = started(&scene, [job, say("Started."), done()], &[]);
    terminal.wait_for("Started.");
    scene.git(&["remote", "add", "web", "https://example.invalid/a.git"]);
    scene.git(&["tag", "mine"]);
    scene.file("build/stop", "");
    terminal.wait_for("while the job ran").wait_armed().send("n").wait_for(DONE);
    assert!(is_clean(&scene));
    assert_eq!([scene.git(&["remote"]), scene.git(&["tag"])], ["web\n", "mine\n"]);
}
