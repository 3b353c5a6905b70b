//! The screen as a whole: its layout, its commands, and the questions before a session.

mod daily;

use serde_json::json;

use crate::support::*;

const AT_REST: &str = "Describe a task";
const F3: &str = "\x1bOR";

/// A screen on which a plan was made, a file read, and an edit of it proposed.
fn at_an_approval(scene: &Scene, size: (u16, u16)) -> Terminal {
    scene.file("shed.py", "colour = 'amber'\n");
    let todos = json!({"todos": [{"content": "Repaint the shed", "status": "in_progress"}]});
    let script = [call("TodoWrite", todos), read("shed.py"), edit("shed.py", "amber", "violet"), done()];
    let terminal = scene.terminal(script, &[&[BINARY], &*scene.with_usual(&[ASK_ABOUT_COMMANDS])].concat(), size);
    terminal.wait_for(AT_REST).submit("repaint it").wait_for("n deny");
    terminal
}

/// Without the status line and the durations, which depend on the machine.
fn picture(terminal: &Terminal) -> String {
    let (text, duration) = (terminal.text(), regex::Regex::new(r"(Done in|·| ) <?[\d.]+m?s\b[^│]*").unwrap());
    let blank = |found: &regex::Captures| " ".repeat(found[0].chars().count());
    duration.replace_all(text.trim_end().rsplit_once('\n').unwrap().0, blank).into_owned()
}

#[test]
fn a_wide_screen_shows_all_four_panes() {
    let scene = Scene::new();
    let terminal = at_an_approval(&scene, (120, 30));
    scene.holds("shed.py", "colour = 'amber'\n");
    terminal.send("y").wait_for(DONE).wait_for(AT_REST).wait_for("Last turn");
    scene.holds("shed.py", "colour = 'violet'\n");
    insta::assert_snapshot!(picture(&terminal));
}

#[test]
fn a_narrow_screen_folds_the_panes_into_tabs() {
    let scene = Scene::new();
    let terminal = at_an_approval(&scene, (80, 24));
    insta::assert_snapshot!("a_narrow_screen_at_an_approval", picture(&terminal));
    terminal
        .send("y")
        .wait_for(DONE)
        .wait_for(AT_REST)
        .send(key::alt('2'))
        .wait_gone(DONE)
        .wait_for("Repaint the shed");
    terminal.send(key::ESC).wait_for(DONE);
}

#[test]
fn panes_are_enlarged_hidden_and_resized() {
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    let divider = |screen: &str| screen.chars().take_while(|c| *c != '\n').position(|c| c == '╮');
    let is_at = |column| move |screen: &str| divider(screen) == Some(column);
    terminal.wait_until("the panes share the width", is_at(68));
    terminal.send(key::alt(',')).wait_until("the key moves the divider", is_at(63));
    terminal.send("\x1b[<0;64;9M\x1b[<32;48;9M\x1b[<0;48;9m").wait_until("the mouse drags it", is_at(47));
    terminal.send(F3).send(key::ctrl('o')).wait_until("one pane is enlarged", is_at(119));
    terminal.send(key::ESC).wait_until("it shrinks again", is_at(47));
    terminal.send(F3).send(key::alt('0')).wait_gone("Tools").send(F3).wait_for("Tools");
}

#[test]
fn side_panes_are_focused_by_a_click_and_change_their_height() {
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    let is_at = |title, row| move |screen: &str| screen.lines().position(|line| line.contains(title)) == Some(row);
    terminal.wait_until("the panes share the height", is_at("F4 Diff", 16));
    terminal.send("\x1b[<0;100;16M\x1b[<32;100;22M\x1b[<0;100;22m").wait_until("it is dragged", is_at("F4 Diff", 22));
    terminal.send("\x1b[<0;76;1M\x1b[<0;76;1m").wait_for("Esc back");
    terminal.send(key::alt('=')).wait_until("Todos grows", is_at("F3 Tools", 6));
    terminal.send(key::alt('4')).send(key::alt('=')).wait_until("the last grows upwards", is_at("F4 Diff", 22));
}

#[test]
fn a_test_that_fails_ahead_of_a_pipe_does_not_look_like_a_pass() {
    let scene = Scene::new();
    let terminal = scene.screen([bash("sh -c 'exit 3' | cat"), done()], &["--permission-mode=bypassPermissions", "go"]);
    terminal.wait_for("✗ Bash sh").wait_for("exit 3 ahead of the pipe").wait_for("last command exited with 3");
}

#[test]
fn the_wheel_scrolls_the_conversation_while_the_draft_keeps_the_keys() {
    let scene = Scene::new();
    let lines: String = (1..=100).map(|n| format!("- line {n}.\n")).collect();
    let terminal = scene.screen([say(lines)], &[]);
    terminal.submit("go").wait_for("line 100.").send("\x1b[<64;9;9M".repeat(60)).wait_for("line 1.");
    terminal.send("x").wait_for("› x").send("\x1b[1;5F").wait_for("line 100.");
}

#[test]
fn help_and_the_palette_list_what_there_is() {
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    terminal.submit("/help").wait_for("Interrupt and keep the work").send(key::END).wait_for("Revert the file");
    terminal.send(key::ESC).wait_for(AT_REST).send(key::ctrl('p')).wait_for("Type to search");
    terminal.send("cost").wait_for("› /cost").send(key::ENTER).wait_for("Nothing has been spent");
}

#[test]
fn the_model_the_effort_and_the_mode_change_in_mid_session() {
    let scene = Scene::new();
    let terminal = scene.screen([done()], &[]);
    terminal.submit("/model").wait_for("Type to search").send("deepseek/").wait_for("› deepseek/").send(key::ENTER);
    terminal.wait_for("Reasoning effort").submit("high").wait_for("high effort");
    terminal.send(key::SHIFT_TAB).wait_gone("default mode").submit("/plan").wait_for("plan mode");
    terminal.submit("go").wait_for(DONE);
    assert_has(terminal.provider.turn(0).body["model"].as_str().unwrap(), &["deepseek"]);
}

#[test]
fn a_theme_is_previewed_and_saved_only_when_chosen() {
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    let border = |terminal: &Terminal| terminal.inspect(|screen| screen.cell(0, 0).unwrap().fgcolor());
    let dark = border(&terminal);
    assert_ne!(border(terminal.submit("/theme").wait_for("in use").send("light").wait_for("› light")), dark);
    assert!(!terminal.inspect(|screen| screen.cell(0, 0).unwrap().dim()), "the preview shows the true colours");
    assert_eq!(border(terminal.send(key::ESC).wait_for(AT_REST)), dark);
    assert_eq!(scene.content("~/.config/longrein/config.toml"), None);
    terminal.submit("/theme light");
    eventually("it is saved", || {
        scene.content("~/.config/longrein/config.toml").is_some_and(|text| text.contains("light"))
    });
}

#[test]
fn sessions_are_cleared_resumed_and_forked() {
    let scene = Scene::new();
    let terminal = scene.screen([say("Nine herons."), say("Painted."), done()], &[]);
    terminal
        .submit("count the herons")
        .wait_for("Nine herons.")
        .wait_for(AT_REST)
        .submit("/clear")
        .wait_gone("❯ count the herons");
    terminal
        .submit("paint the shed")
        .wait_for("Painted.")
        .wait_for(AT_REST)
        .submit("/resume")
        .wait_for("Resume a session");
    terminal
        .submit("heron")
        .wait_for("Nine herons.")
        .submit("/fork")
        .wait_for("This is a copy")
        .submit("more")
        .wait_for(DONE);
    assert_lacks(&terminal.provider.turn(1).text(), &["herons"]);
    assert_has(&terminal.provider.turn(2).text(), &["Nine herons."]);
    assert_lacks(&terminal.provider.turn(2).text(), &["paint the shed"]);
    assert_eq!(scene.command(&["sessions", "--json"]).json().as_array().unwrap().len(), 3);
}

#[test]
fn a_session_is_found_by_a_later_prompt() {
    let scene = Scene::new();
    scene.prompt("count the herons", [done()], &[]).ok();
    scene.prompt("now the Egrets", [done()], &["--continue"]).ok();
    scene.prompt("paint the shed", [done()], &[]).ok();
    scene.screen([], &["--resume"]).wait_for("1/2").send("egrets").wait_for("1/1").wait_for("› count the herons");
}

#[test]
fn a_session_that_is_open_elsewhere_is_offered_as_a_fork() {
    let scene = Scene::new();
    let first = scene.screen([say("Nine herons.")], &[]);
    first.submit("count the herons").wait_for("Nine herons.");
    let second = scene.screen([], &["--resume"]);
    second.wait_for("› count the herons").send(key::ENTER).wait_for("y fork it").send("y").wait_for("Nine herons.");
}

#[test]
fn at_the_turn_limit_the_user_can_go_on() {
    let scene = Scene::new();
    let terminal = scene.screen([bash("echo one"), done()], &[ALLOW, "--max-turns=1"]);
    terminal.submit("go").wait_for("y go on").send("y").wait_for(DONE);
}

#[test]
fn at_the_budget_the_user_can_spend_as_much_again() {
    let scene = Scene::new();
    let steps: Vec<_> = (0..4).map(|n| bash(&format!("echo {n} >> ran")).input_tokens(100_000)).collect();
    let terminal = scene.screen(steps, &[ALLOW, "--max-budget-usd=0.5"]);
    terminal.submit("go").wait_for("y go on").wait_for("budget of $0.5").send("y").wait_for("❯ Go on.");
    terminal.wait_for("$1.20").wait_for("y go on").send("n").wait_for(AT_REST);
    scene.holds("ran", "0\n2\n");
}

#[test]
fn an_export_holds_the_conversation_and_replaces_no_file() {
    let scene = Scene::new();
    let terminal = scene.screen([bash("echo $((6 * 7))"), done()], &[ALLOW]);
    terminal
        .submit("count")
        .wait_for(DONE)
        .wait_for(AT_REST)
        .submit("/export talk.md")
        .wait_for("Saved the conversation");
    let exported = scene.content("talk.md").unwrap();
    assert_has(&exported, &["## You\n\ncount", "**Bash** echo $((6 * 7))", "42", DONE]);
    scene.file("talk.md", "mine");
    terminal.submit("/export talk.md").wait_for("Cannot export");
    scene.holds("talk.md", "mine");
}

#[test]
fn a_session_end_hook_holds_up_neither_keys_nor_the_next_session() {
    let scene = Scene::new();
    let hook = json!({"type": "command", "command": "touch ending; until [ -e go ]; do sleep 0.02; done; touch ended"});
    scene.file(".claude/settings.json", json!({"hooks": {"SessionEnd": [{"hooks": [hook]}]}}).to_string());
    let terminal = scene.screen([say("The first."), done()], &["first"]);
    terminal.wait_for("The first.").wait_for(AT_REST).submit("/clear").submit("second").wait_for(DONE);
    assert_lacks(&terminal.provider.turns()[1].body.to_string(), &["The first."]);
    eventually("the hook has started", || scene.path("ending").exists());
    assert!(!scene.path("ended").exists());
    scene.file("go", "");
}

#[test]
fn a_setting_that_would_stop_the_next_start_is_not_saved() {
    let scene = Scene::new();
    scene.screen([], &[]).submit("/config theme nosuch").wait_for("no theme");
    assert_eq!(scene.content("~/.config/longrein/config.toml"), None);
}

#[test]
fn the_farewell_says_what_changed_and_how_to_resume() {
    let scene = Scene::new();
    let mut terminal = scene.screen([write("new.txt", "a\nb\n"), done()], &[ALLOW, "make a file"]);
    terminal.wait_for(DONE).send(key::ctrl('d'));
    assert_eq!(terminal.finish(), 0);
    let text = terminal.text();
    assert_has(&text, &["Changed 1 file:", "new.txt  +2 -0", "tokens in", "$0."]);
    let id = text.split_once("longrein --resume ").unwrap().1.trim();
    scene.screen([], &["--resume", id]).wait_for("make a file");
}

#[test]
fn a_folder_is_trusted_only_by_a_deliberate_key() {
    let scene = Scene::new().untrusted();
    scene.file(".longrein/config.toml", "[permissions]\nallow = [\"Bash(touch *)\"]\n");
    let wary = scene.screen([bash("touch made")], &[]);
    wary.wait_for("│ • permissions.allow = \"Bash(touch *)\"")
        .paste("y")
        .wait_for("Words are no answer here")
        .wait_armed()
        .send(key::ESC)
        .wait_for("y trust it")
        .send("n")
        .wait_for(AT_REST)
        .submit("go")
        .wait_for("n deny");
    drop(wary);
    scene.screen([], &[]).wait_for("y trust it").send("y").wait_for(AT_REST);
    scene.screen([bash("touch made"), done()], &[]).wait_for(AT_REST).submit("go").wait_for(DONE);
    scene.holds("made", "");
}

#[test]
fn the_tour_is_labelled_as_scripted() {
    let scene = Scene::new().without_keys();
    scene.terminal([], &[BINARY, "--demo"], (80, 24)).wait_for("scripted tour");
}

#[test]
fn the_first_run_takes_a_key_and_never_shows_it() {
    let scene = Scene::new().without_keys();
    let terminal = scene.terminal([done()], &[BINARY], (80, 24));
    terminal.wait_for("Take the tour").submit("anthropic").wait_for("API key for anthropic");
    terminal.paste(&format!("{KEY}\n")).wait_for("••••").send(key::ENTER).wait_for(AT_REST).submit("go").wait_for(DONE);
    assert_has(&scene.content("~/.config/longrein/credentials.toml").unwrap(), &[KEY]);
    assert_lacks(&String::from_utf8_lossy(&terminal.output()), &[KEY]);
}
