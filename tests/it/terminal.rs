//! The terminal itself: it is given back on every way out, and nothing that is shown or typed can upset it.

use crate::support::*;

const FRAME_START: &str = "\x1b[?2026h";
const FRAME_END: &str = "\x1b[?2026l";

fn written_since(terminal: &Terminal, start: usize) -> String {
    String::from_utf8_lossy(&terminal.output()[start..]).into_owned()
}

#[track_caller]
fn assert_given_back(terminal: &Terminal) {
    assert!(terminal.modes_are_restored());
    let output = written_since(terminal, 0);
    let modes = ["1049", "2004", "1004", "1000", "1002", "1006"].map(|mode| (format!("?{mode}h"), format!("?{mode}l")));
    let others = [("?25l", "?25h"), ("?7l", "?7h"), (">5u", "<u"), (">4;1m", ">4m"), ("22;0t", "23;0t")];
    for (on, off) in modes.iter().map(|(on, off)| (on.as_str(), off.as_str())).chain(others) {
        let [on_at, off_at] = [on, off].map(|sequence| output.rfind(&format!("\x1b[{sequence}")));
        assert!(on_at.is_some() && off_at > on_at, "{on} is not undone by {off}");
    }
}

#[test]
fn every_way_out_gives_the_terminal_back() {
    type Leave = fn(&Terminal) -> &Terminal;
    let ways: [(Leave, u32); 6] = [
        (|terminal| terminal.submit("/exit"), 0),
        (|terminal| terminal.send(key::ctrl('d')), 0),
        (|terminal| terminal.send(key::ctrl('c')).wait_for("again to quit").send(key::ctrl('c')), 0),
        (|terminal| terminal.signal(Signal::TERM), 143),
        (|terminal| terminal.signal(Signal::INT), 130),
        (|terminal| terminal.signal(Signal::HUP), 129),
    ];
    for (leave, code) in ways {
        let scene = Scene::new();
        let mut terminal = scene.screen([done()], &[]);
        leave(terminal.submit("go").wait_for(DONE));
        assert_eq!(terminal.finish(), code);
        assert_given_back(&terminal);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_lost_terminal_stops_the_command_and_saves_the_session() {
    let scene = Scene::new();
    let sleeping = || scene.processes().iter().any(|process| process == "sleep 300");
    let mut terminal = scene.screen([bash("echo started; sleep 300")], &[ALLOW]);
    terminal.submit("count the herons");
    eventually("the command runs", sleeping);
    terminal.hang_up();
    assert_eq!(terminal.finish(), 129);
    eventually("the command is gone", || !sleeping());
    assert_has(&scene.run([done()], &["--continue"]).ok().sent(), &["count the herons", "sleep 300"]);
}

#[test]
fn suspending_gives_the_terminal_back_and_keeps_the_draft() {
    let scene = Scene::new();
    let shell = ["bash", "-mc", "\"$@\"; echo in the shell; read -r; fg", "bash", BINARY];
    let terminal = scene.terminal([], &[&shell, &*scene.with_usual(&[])].concat(), (80, 24));
    terminal.wait_for("Conversation").send("half a").wait_for("half a").send(key::ctrl('z')).wait_for("in the shell");
    assert_given_back(&terminal);

    let start = terminal.output().len();
    terminal.send("\n").wait_for("› half a").send(" thought").wait_for("half a thought");
    assert_eq!(written_since(&terminal, start).matches("\x1b[2J").count(), 1);
}

#[test]
fn keys_typed_before_the_first_frame_are_kept() {
    let scene = Scene::new();
    let shell = ["sh", "-c", "read -r line; exec \"$@\"", "sh", BINARY];
    let terminal = scene.terminal([], &[&shell, &*scene.with_usual(&[])].concat(), (80, 24));
    terminal.send("\nearly bird").wait_for("› early bird");
}

#[test]
fn a_stream_is_drawn_in_whole_frames_and_never_clears_the_screen() {
    let scene = Scene::new();
    let lines: String = (1..=500).map(|n| format!("- line {n}\n")).collect();
    let (gate, argv) = (Gate::default(), [&[BINARY], &*scene.with_usual(&[])].concat());
    let terminal = scene.terminal([say(lines).delta_chars(10).stall(200, &gate)], &argv, (80, 24));
    let start = terminal.wait_for("Conversation").output().len();
    terminal.submit("go").wait_for("line 185");
    gate.open();
    terminal.wait_for("line 500").wait_for("Describe a task");

    let output = written_since(&terminal, start);
    assert_lacks(&output, &["\x1b[2J", "\x1b[J", "Conversation"]);
    let between_frames = output.split(FRAME_END).map(|part| part.split(FRAME_START).next().unwrap());
    let title = regex::Regex::new("\x1b\\]2;[^\x07]*\x07").unwrap();
    assert_eq!(title.replace_all(&between_frames.collect::<String>(), ""), "");
}

#[test]
fn nothing_is_written_while_an_approval_waits() {
    let scene = Scene::new();
    let at_an_approval = || {
        let terminal = scene.screen([bash("touch made")], &["go"]);
        terminal.wait_for("n deny").wait_output(0, "\x1b]2;Needs you");
        terminal
    };
    let terminal = at_an_approval();
    let start = terminal.output().len();
    // Each takes longer to arm than any timer of the interface takes to fire.
    (0..3).for_each(|_| drop(at_an_approval()));
    assert_eq!(written_since(&terminal, start), "");
}

#[test]
fn a_resize_in_mid_stream_wraps_anew() {
    let scene = Scene::new();
    let (gate, sentence) = (Gate::default(), "The heron stood in the shallows and waited for a fish.");
    let terminal = scene.screen([say(format!("{sentence}\n\n{DONE}")).delta_chars(56).stall(1, &gate)], &[]);
    terminal.submit("go").wait_for(sentence);
    terminal.resize(10, 3).wait_until("it is drawn small", |screen| screen.contains("fish.") && !screen.contains('│'));
    terminal.send("abc").wait_for("› abc");
    gate.open();
    terminal.resize(120, 40).wait_for(DONE).wait_for(sentence).wait_for("› abc");
}

#[test]
fn the_real_cursor_is_at_the_caret() {
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    terminal.send("你好").wait_for("你好").send(key::LEFT);
    eventually("the cursor is on the second character", || {
        terminal.inspect(|screen| {
            let (row, column) = screen.cursor_position();
            !screen.hide_cursor() && screen.cell(row, column).unwrap().contents() == "好"
        })
    });
}

#[test]
fn long_wide_text_and_escape_sequences_stay_text() {
    for lead in ["", "a", "ab"] {
        let (scene, wide) = (Scene::new(), format!("{lead}{}", "あ".repeat(5_000)));
        scene.file("wide.txt", &wide);
        let script = [bash("cat wide.txt"), say(format!("\x1b]52;c;eA==\x07\x1b[2J⚠️ 👩‍👩‍👧 {DONE}"))];
        let terminal = scene.screen(script, &[ALLOW]);
        terminal.paste(&wide).wait_for("[Paste #1").send(key::ENTER).wait_for(DONE);
        terminal.submit("/clear").wait_gone(DONE).submit("/resume").wait_for(&format!("› {lead}あああ"));
        assert_lacks(&written_since(&terminal, 0), &["\x1b]52"]);
    }
}

#[test]
fn colours_follow_the_background_and_no_color() {
    let colours = |terminal: &Terminal| {
        terminal.inspect(|screen| {
            let cells = (0..36).flat_map(|row| (0..120).filter_map(move |column| screen.cell(row, column)));
            let colours = cells.flat_map(|cell| [cell.fgcolor(), cell.bgcolor()]);
            colours.filter(|colour| *colour != vt100::Color::Default).collect::<Vec<_>>()
        })
    };
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    let dark = colours(terminal.send("x").wait_for("› x"));
    terminal.send("\x1b]11;rgb:ffff/ffff/ffff\x1b\\y").wait_for("› xy");
    assert_ne!(colours(&terminal)[0], dark[0]);
    assert_eq!(terminal.inspect(|screen| screen.cell(10, 10).unwrap().bgcolor()), vt100::Color::Default);

    let scene = Scene::new().env("NO_COLOR", "1");
    assert_eq!(colours(scene.screen([done()], &[]).submit("go").wait_for(DONE)), []);
}

#[test]
fn a_copy_is_claimed_only_when_a_helper_confirms_it() {
    for (helper_exit, expected) in [(0, "Copied 1 line"), (1, "cannot confirm a copy")] {
        let scene = Scene::new();
        for name in ["pbcopy", "wl-copy"] {
            let helper =
                scene.file(format!("~/bin/{name}"), format!("#!/bin/sh\ncat > ~/copied\nexit {helper_exit}\n"));
            std::fs::set_permissions(helper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        }
        let path = format!("{}:/usr/bin:/bin", scene.path("~/bin").display());
        let scene = scene.env("PATH", path).env("WAYLAND_DISPLAY", "none");
        let terminal = scene.screen([say("Run:\n\n```sh\nls\n```")], &[]);
        terminal.submit("go").wait_for("Run:").wait_for("Describe a task").submit("/copy code").wait_for(expected);
        terminal.wait_output(0, "\x1b]52;c;bHMK\x07");
        scene.holds("~/copied", "ls\n");
    }
}

#[test]
fn the_mouse_can_be_left_to_the_terminal() {
    let scene = Scene::new();
    let terminal = scene.screen([], &[]);
    let reports =
        |terminal: &Terminal| terminal.inspect(|screen| screen.mouse_protocol_mode()) != vt100::MouseProtocolMode::None;
    assert!(!reports(terminal.send(key::alt('m')).wait_for("mouse off")));
    assert!(reports(terminal.send(key::alt('m')).wait_gone("mouse off")));
}

#[test]
fn the_title_and_a_notification_call_a_user_who_is_away() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let terminal = scene.screen([bash("touch made").stall(0, &gate)], &[]);
    terminal.submit("go").wait_output(0, "\x1b]2;Working").send("\x1b[Ox").wait_for("› x");
    gate.open();
    terminal.wait_output(0, "\x1b]2;Needs you").wait_output(0, "\x1b]9;longrein: ");
}
