//! How the command line is read, and the manual that is made from it.

use crate::support::*;

#[test]
fn bad_usage_gets_one_message_with_the_fix() {
    let cases: [(&[&str], &str); 9] = [
        (&[], "longrein -p"),
        (&["-p", "--contineu"], "--continue"),
        (&["--resume", "abc", "undo"], "'undo' is a command"),
        (&["tidy", "sessions"], "'sessions' is a command"),
        (&["-p"], "needs a prompt"),
        (&["-p", "go", "--continue"], "no earlier session"),
        (&["-p", "go", "--resume", "abc"], "longrein sessions"),
        (&["-p", "go", "--permission-mode", "yolo"], "acceptEdits"),
        (&["-p", "go", "--model", "claude-sonet-4-5"], "claude-sonnet-4-5"),
    ];
    for (arguments, fix) in cases {
        let run = Scene::new().command(arguments);
        assert_eq!((run.code, run.requests().len()), (2, 0), "{arguments:?}");
        assert_has(&run.err, &[fix]);
    }
    assert_has(&Scene::new().without_keys().command(&["-p", "go"]).err, &["ANTHROPIC_API_KEY"]);
}

#[test]
fn a_prompt_may_look_like_a_subcommand_or_a_flag() {
    let scene = Scene::new();
    scene.run([write("kept", "x"), done()], &[ALLOW]).ok();
    for prompt in ["undo", "help", "task", "- herons\n- cranes", "--force is broken"] {
        assert_has(&scene.prompt(prompt, [done()], &[]).ok().sent(), &[prompt]);
    }
    scene.holds("kept", "x");
}

#[test]
fn lists_before_and_after_a_subcommand_add_up() {
    let arguments = ["--disallowedTools=Edit", "--max-turns=3", "config", "--disallowedTools=Bash", "--max-turns=4"];
    let listing = Scene::new().command(&arguments).ok().out;
    let values = |key: &str| -> Vec<_> {
        listing.lines().filter(|line| line.starts_with(key)).filter_map(|line| line.split_whitespace().nth(1)).collect()
    };
    assert_eq!((values("permissions.deny"), values("max_turns")), (vec!["\"Edit\"", "\"Bash\""], vec!["4"]));
}

#[test]
fn a_subcommand_without_its_own_lists() {
    for name in ["task", "memory", "mcp"] {
        for arguments in [&[name, "--json"][..], &[name, "--json", "list"], &[name, "list", "--trust", "--json"]] {
            assert_eq!(Scene::new().command(arguments).ok().json(), json!([]), "{arguments:?}");
        }
    }
}

#[test]
fn skipping_permissions_is_the_bypass_mode() {
    let scene = Scene::new();
    scene.run([write("made", "x"), done()], &["--dangerously-skip-permissions"]).ok();
    scene.holds("made", "x");
}

#[test]
fn help_the_man_page_and_completions_all_know_the_flags() {
    for arguments in [&["--help"][..], &["man"], &["completions", "bash"], &["completions", "zsh"]] {
        assert_has(&Scene::new().command(arguments).ok().out, &["allowedTools", "doctor"]);
    }
    assert_has(&Scene::new().command(&["man"]).out, &["longrein mcp add <NAME>", r"\-\-leave\-out", "EXIT STATUS"]);
}
