//! The Conversation, Tools and Todos panes and the themes, on a real terminal.

use serde_json::json;

use crate::support::*;

fn paragraphs(count: usize) -> String {
    (0..count)
        .map(|n| format!("Paragraph {n:03} has enough words in it to wrap when the window gets narrow.\n\n"))
        .collect()
}

/// The column and row at which `text` starts.
fn find(terminal: &Terminal, text: &str) -> (u16, u16) {
    terminal.wait_for(text).inspect(|screen| {
        let (rows, columns) = screen.size();
        let mut cells = (0..rows.into()).flat_map(|row: u16| (0..columns.into()).map(move |column: u16| (column, row)));
        let starts =
            |(column, row): &(u16, u16)| screen.contents_between(*row, *column, *row, columns.into()).starts_with(text);
        cells.find(starts).unwrap()
    })
}

fn colours(terminal: &Terminal, (column, row): (u16, u16)) -> (vt100::Color, vt100::Color) {
    terminal.inspect(|screen| screen.cell(row, column).map(|cell| (cell.fgcolor(), cell.bgcolor())).unwrap())
}

fn output_since(terminal: &Terminal, since: usize) -> String {
    String::from_utf8_lossy(&terminal.output()[since..]).into_owned()
}

#[test]
fn a_resize_while_streaming_wraps_anew_and_keeps_the_place() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let (first, rest) = (paragraphs(100), "More.\n\n".repeat(50) + "The end.");
    let reply = say(format!("{first}{rest}")).delta_chars(first.len()).stall(1, &gate);
    let terminal = scene.screen([reply], &[]);
    terminal.submit("go").wait_for("Paragraph 099").send(key::PAGE_UP).wait_for("more below");
    let read = |screen: &str| screen.lines().filter(|row| row.contains("Paragraph")).collect::<Vec<_>>().join("\n");
    let before = read(&terminal.text());
    let top = before.split_once("Paragraph").unwrap().1.split_whitespace().next().unwrap().to_owned();

    terminal.resize(10, 3).wait_gone("Conversation");
    gate.open();
    terminal.resize(40, 20).wait_for(&format!("Paragraph {top}")).wait_for("narrow.");
    terminal.resize(120, 36).wait_until("the same rows show", |screen| read(screen) == before);
    terminal.send(key::alt('1')).send(key::END).wait_for("The end.");
}

#[test]
fn wide_and_joined_characters_leave_the_borders_in_line() {
    let scene = Scene::new();
    let terminal = scene.screen([say("# 🫩 new, 👩‍👩‍👧 joined, ⚠️ varied, 日本語 end\n\nplain")], &[]);
    let (_, plain) = find(terminal.submit("go"), "plain");
    let borders = |row: u16| {
        terminal.inspect(|screen| {
            (0..120).filter(|column| screen.cell(row, *column).unwrap().contents() == "│").collect::<Vec<_>>()
        })
    };
    assert!(!borders(plain).is_empty() && borders(plain - 2).starts_with(&borders(plain)[..2]), "{}", terminal.text());
    assert_has(&terminal.text(), &["new,", "joined,", "varied,", "日本語 end"]);
}

#[test]
fn long_runs_of_wide_characters_are_cut_between_characters() {
    for lead in ["", "a", "ab"] {
        let (scene, text) = (Scene::new(), format!("{lead}{}", "あ".repeat(5_000)));
        let todos = call("TodoWrite", json!({"todos": [{"content": text, "status": "pending"}]}));
        let script = [say(&text).thinking(&text).and(bash(&format!("echo {text}"))).and(todos), done()];
        let terminal = scene.screen(script, &[ALLOW, &text]);
        terminal.wait_for(DONE).wait_for("✓ Bash echo");
        assert_lacks(&terminal.text(), &["\u{fffd}"]);
    }
}

#[test]
fn the_theme_follows_the_background_and_leaves_plain_text_alone() {
    use vt100::Color::{Default, Rgb};
    let scene = Scene::new().env("COLORTERM", "truecolor");
    let terminal = scene.screen([say("## Heading\n\nplain\n\n```rust\nreturn 1;\n```\n\nend")], &[]);
    terminal.submit("go").wait_for("end");
    let [heading, plain, keyword] = ["Heading", "plain", "return"].map(|text| find(&terminal, text));
    eventually("the code is coloured", || colours(&terminal, keyword).0 != Default);
    assert!(matches!(colours(&terminal, heading), (Rgb(_, 150.., _), Default)));

    terminal.send("\x1b]11;rgb:ffff/ffff/ffff\x1b\\");
    eventually("the heading is dark", || matches!(colours(&terminal, heading), (Rgb(_, ..120, _), Default)));
    assert_eq!(colours(&terminal, plain), (Default, Default));
}

#[test]
fn without_colour_no_colour_is_written_and_outcomes_still_show() {
    let scene = Scene::new().env("NO_COLOR", "1");
    let script = [say("# Title\n\n```sh\necho 'a'\n```").and(bash("true")).and(bash("exit 3")), done()];
    let terminal = scene.screen(script, &[ALLOW]);
    terminal.submit("go").wait_for(DONE);
    assert_has(&terminal.text(), &["✓ Bash true", "✗ Bash exit 3"]);
    let colour = regex::Regex::new("\x1b\\[(\\d+;)*([349]\\d|10\\d)(;\\d+)*m").unwrap();
    assert_eq!(colour.find(&output_since(&terminal, 0)), None);
}

#[test]
fn a_broken_theme_is_named_before_the_screen_opens() {
    let scene = Scene::new();
    scene.file("~/.config/longrein/themes/mine.toml", "[styles]\nacent = \"red\"\n");
    let mut terminal = scene.screen([done()], &["--set", "theme=mine"]);
    assert_eq!(terminal.finish(), 2);
    terminal.wait_output(0, "mine.toml").wait_output(0, "did you mean `accent`");
    assert!(terminal.modes_are_restored());
}

#[test]
fn a_long_session_resumes_at_its_end_and_can_be_searched_from_its_start() {
    let scene = Scene::new();
    let sums = |step: usize| (0..50).map(move |n| call("Calculate", json!({"expression": format!("{step} + {n}")})));
    let steps = (0..20).map(|step| sums(step).fold(say(format!("Step {step}.")), Reply::and));
    let flags = ["--set", "context_window=10000000"];
    scene.prompt("the very first words", Provider::new(steps.chain([done()])), &flags).ok();

    let terminal = scene.screen([done()], &["--continue"]);
    let since = terminal.wait_for(DONE).output().len();
    terminal.send("ж").wait_output(since, "ж");
    assert_lacks(&output_since(&terminal, since), &["Calculate", DONE]);
    terminal
        .send(key::ctrl('f'))
        .wait_for("Find")
        .paste("very first")
        .wait_for("❯ the very first words")
        .wait_for("1 of 1");
}

#[test]
fn dragging_copies_the_source_of_a_wrapped_line() {
    use base64::Engine;
    let (scene, command) = (Scene::new(), format!("start {}finish", "--flag ".repeat(20)));
    let terminal = scene.screen([say(format!("```\n{command}\n```\n\nend"))], &[]);
    terminal.submit("go").wait_for("end");
    let (from, to) = (find(&terminal, "start"), find(&terminal, "finish"));
    let report =
        |button: u8, (column, row): (u16, u16), end: char| format!("\x1b[<{button};{};{}{end}", column + 1, row + 1);
    let to = (to.0 + 8, to.1);
    terminal.send([report(0, from, 'M'), report(32, to, 'M'), report(0, to, 'm')].concat());
    terminal.wait_output(0, &base64::engine::general_purpose::STANDARD.encode(command));
}

#[test]
fn a_command_shows_its_output_while_it_runs_and_none_of_its_control_codes() {
    let scene = Scene::new();
    let command = r"printf '\033[2J\033]0;stolen\007ear%s\n' ly; until [ -e go ]; do sleep 0.05; done";
    let terminal = scene.screen([bash(command), done()], &[ALLOW]);
    let since = terminal.wait_for("Describe a task").output().len();
    terminal.submit("go").wait_for("│ early").wait_for("running");
    scene.file("go", "");
    terminal.wait_for(DONE).wait_gone("running");
    assert_lacks(&output_since(&terminal, since), &["\x1b[2J", "\x1b]0;stolen"]);
}
