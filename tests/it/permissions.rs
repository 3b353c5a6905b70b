//! `longrein permissions check`, and changing rules with `/permissions`.

use crate::support::*;

#[test]
fn check_explains_a_command_without_running_it_or_needing_a_key() {
    let scene = Scene::new().without_keys();
    let check = |flags: &[&str], words: &[&str]| {
        let run = scene.command(&[&["permissions", "check", "--json"], flags, &["--"], words].concat()).ok().json();
        format!("{} {}", run["decision"].as_str().unwrap(), run["reason"].as_str().unwrap())
    };
    let default = "--permission-mode=default";
    assert_has(&check(&[default], &["touch made"]), &["ask ", "No rule allows `touch made`"]);
    assert_has(&check(&[default], &["echo", "a; touch made"]), &["allow "]);
    assert_has(&check(&["--allowedTools=Bash(touch *)"], &["touch", "-c", "made"]), &["allow "]);
    assert_has(&check(&["--disallowedTools=Bash(touch *)"], &["ls; touch made"]), &["deny ", "Bash(touch *)"]);
    assert_eq!(scene.content("made"), None);
    assert_has(&scene.command(&["permissions", "check", default, "cargo test"]).ok().out, &["Bash(cargo test *)"]);
    assert_eq!(scene.command(&["permissions", "check", "--", " "]).code, 2);
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn check_uses_the_mode_that_the_interface_starts_in() {
    let scene = crate::shell::Runner::Os.scene();
    let check = |command| scene.command(&["permissions", "check", "--set=sandbox.ports=[1]", "--", command]).ok().out;
    assert_has(&check("dropdb a"), &["ask", "database"]);
    assert_has(&check("make"), &["allow (in review mode)"]);
    assert_has(&check("gh pr list"), &["ask", "outside the sandbox"]);
}

#[test]
fn a_rule_is_added_and_removed_at_once_and_for_good() {
    let scene = Scene::new();
    let local = || scene.content(".longrein/config.local.toml").unwrap_or_default();
    let terminal = scene.screen([bash("touch first"), say("Refused."), bash("touch second"), done()], &[ALLOW]);
    terminal.submit("/permissions").wait_for("add to deny").wait_armed().send("d");
    terminal.wait_gone("Without a rule").paste("Bash(touch *)").wait_for("Bash(touch *)").send(key::ENTER);
    eventually("it is saved", || local().contains("Bash(touch *)"));
    terminal.wait_for("added in this session").send(key::ESC).wait_gone("Without a rule");
    terminal.submit("go").wait_for("Refused.").wait_for("Describe a task");

    terminal.submit("/permissions").wait_for("remove").wait_armed().send("x").wait_for("Removed Bash(touch *)");
    assert_lacks(&local(), &["touch"]);
    terminal.send(key::ESC).wait_gone("Without a rule").submit("go").wait_for(DONE);
    assert_eq!([scene.content("first"), scene.content("second")], [None, Some(String::new())]);
}
