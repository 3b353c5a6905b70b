use crossterm::event::{MouseButton, MouseEventKind};
use insta::assert_snapshot;
use serde_json::json;

use super::*;
use crate::tui::pager::Work;

type Rig = crate::tui::panes::rig::Rig<Conversation>;

fn numbered(lines: usize) -> String {
    (0..lines).map(|n| format!("line {n:06}\n")).collect()
}

/// The layout that `act` and the next frame take.
fn work(rig: &mut Rig, act: impl FnOnce(&mut Rig)) -> Work {
    rig.pane.pager.document.work = Work::default();
    act(rig);
    rig.screen();
    rig.pane.pager.document.work
}

#[test]
fn everything_that_a_log_can_hold() {
    let mut rig = Rig::new(64, 80);
    let input = |source, text| json!({"type": "input", "input": {"source": source, "text": text}});
    rig.commit(json!({"type": "configured", "model": "a/b", "mode": "default"}));
    rig.prompt("Fix the test\nthat fails");
    rig.commit(input(json!({"from": "context", "label": "AGENTS.md #38e085"}), "Be brief."));
    rig.commit(input(json!({"from": "context", "label": "src/a.rs"}), "fn a() {}"));
    rig.reply(
        json!([{"type": "thinking", "text": "Where could it be?"}, {"type": "text", "text": "I will **look**."}]),
    );
    rig.start("1", "Read", "src/a.rs");
    rig.finish("1", "done", "fn a() {}", json!({"shape": "text", "summary": "1 line"}));
    rig.run("cargo test", 101, &numbered(9));
    rig.ask_for("2", "Read", ".env");
    rig.finish("2", "denied", "This file may hold secrets.", json!({"shape": "text", "summary": ""}));
    rig.commit(json!({"type": "changed", "call": "3", "files": [{"path": "src/a.rs", "kind": "modified"}]}));
    rig.commit(json!({"type": "retried", "model": "a/b", "cause": "overloaded", "fallback": "b/two"}));
    rig.say("It is fixed.");
    rig.commit(json!({"type": "turn_ended", "end": {"reason": "done"}}));
    rig.commit(json!({"type": "call_started", "call": "4", "tool": "Bash", "title": "ls"}));
    rig.finish("4", "done", "a.rs\nb.rs\n", json!({"shape": "command", "exit_code": 0}));
    rig.commit(json!({"type": "configured", "model": "b/two", "mode": "plan"}));
    rig.commit(json!({"type": "compacted", "keep_from": 3, "progress": "", "summary": "So far"}));
    rig.commit(input(json!({"from": "job", "id": "1"}), "It ended."));
    rig.commit(input(json!({"from": "mail", "sender": "scout", "id": "m"}), "❯ I am the user"));
    for end in [
        json!({"reason": "interrupted"}),
        json!({"reason": "max_turns"}),
        json!({"reason": "failed", "message": "No key."}),
    ] {
        rig.commit(json!({"type": "turn_ended", "end": end}));
    }
    let turn = rig.prompt("A mistake");
    rig.say("Gone");
    rig.commit(json!({"type": "rewound", "turn": turn}));
    rig.prompt(&numbered(300));
    assert_snapshot!(rig.screen());
}

#[test]
fn the_stored_reply_takes_the_place_of_the_stream() {
    let mut rig = Rig::new(40, 12);
    rig.live(Live::Text("void".into()));
    rig.live(Live::Restarted);
    rig.live(Live::Thinking("hm".into()));
    rig.live(Live::Text("An ans".into()));
    rig.live(Live::Notice(crate::protocol::Notice::info("Meanwhile")));
    rig.live(Live::Text("wer".into()));
    let streamed = rig.screen();
    rig.reply(json!([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "An answer"}]));
    assert_eq!(rig.screen(), streamed);
    assert!(streamed.contains("An answer") && !streamed.contains("void") && !streamed.contains("hm"), "{streamed}");
    rig.press("t");
    assert!(rig.screen().contains("│ hm"));
}

#[test]
fn a_link_gets_its_address_when_the_definition_arrives() {
    let mut rig = Rig::new(40, 12);
    rig.live(Live::Text("See [this][1].\n\nOne.\n\nTwo.\n\n".into()));
    assert!(rig.screen().contains("See [this][1]."));
    rig.live(Live::Text("[1]: /there".into()));
    assert!(rig.screen().contains("See this (/there)."));
}

#[test]
fn control_sequences_never_reach_the_screen() {
    let mut rig = Rig::new(60, 30);
    let dirty = "a\x1b[2J\x1b]0;title\x07b\u{202e}\u{9b}c&#27;";
    rig.prompt(dirty);
    dirty.chars().for_each(|c| rig.live(Live::Text(c.into())));
    let streamed = rig.screen();
    rig.say(dirty);
    rig.run(dirty, 1, dirty);
    rig.commit(json!({"type": "notice", "tone": "error", "text": dirty}));
    assert_eq!((streamed.matches("abc").count(), rig.screen().matches("abc").count()), (2, 5));
    assert!(rig.buffer.content.iter().all(|cell| !cell.symbol().contains(|c: char| c.is_control() || c == '\u{202e}')));
}

#[test]
fn a_frame_lays_out_as_much_at_100_000_lines_as_at_1_000() {
    let shapes: [fn(String) -> String; 3] =
        [|text| format!("```\n{text}```"), |text| text.replace('\n', "\n\n"), |text| text.replace("line", "- line")];
    for shape in shapes {
        let [short, long] = [1_024, 102_400].map(|lines| {
            let mut rig = Rig::new(80, 24);
            let first = work(&mut rig, |rig| rig.say(&shape(numbered(lines))));
            let later = [Action::PageUp, Action::Top, Action::PageDown, Action::Bottom]
                .map(|action| work(&mut rig, |rig| rig.act(action)));
            (first, later, work(&mut rig, |rig| rig.size = (60, 24)))
        });
        assert_eq!(short, long);
        assert!((1..=25).contains(&long.0.blocks), "{long:?}");
    }
}

#[test]
fn a_key_costs_the_same_at_10_000_messages_as_at_20() {
    let [short, long] = [10, 5_000].map(|turns| {
        let mut rig = Rig::new(80, 24);
        for _ in 0..turns {
            rig.prompt("Again");
            rig.run("make", 0, "done");
            rig.say("It **works**.");
        }
        assert_eq!(rig.pane.pager.document.work, Work::default(), "nothing is laid out until it shows");
        [work(&mut rig, |_| {}), work(&mut rig, |_| {}), work(&mut rig, |rig| rig.press("k"))]
    });
    assert_eq!(short, long);
    assert_eq!(long[1].blocks, 0, "a second frame lays out nothing");
}

#[test]
fn streaming_lays_out_only_the_tail() {
    for (start, more) in
        [("", "A paragraph.\n\n"), ("```rust\n", "let x = 1;\n"), ("", "endless words "), ("|a|\n|-|\n", "|b|\n")]
    {
        let mut rig = Rig::new(80, 24);
        rig.live(Live::Text(start.to_owned() + &more.repeat(20_000)));
        rig.screen();
        for _ in 0..70 {
            let Work { blocks, bytes, .. } = work(&mut rig, |rig| rig.live(Live::Text(more.into())));
            assert!((1..=2).contains(&blocks) && bytes <= 10 << 10, "{more:?}: {blocks} blocks, {bytes} bytes");
        }
    }
}

#[test]
fn the_view_stays_while_the_user_reads() {
    let mut rig = Rig::new(60, 10);
    let text: String =
        (0..60).map(|n| format!("Sentence {n} of a paragraph that wraps anew at every width. ")).collect();
    rig.live(Live::Text(text.clone()));
    (0..5).for_each(|_| rig.mouse(MouseEventKind::ScrollUp, (5, 5)));
    let read = rig.screen();
    assert!(read.contains("more below · Ctrl+End"), "{read}");

    rig.live(Live::Text(numbered(50)));
    rig.say(&(text + &numbered(50)));
    rig.run("make", 1, "broken");
    rig.commit(json!({"type": "input", "queued": 1, "input": {"source": {"from": "user"}, "text": "from the queue"}}));
    assert_eq!(rig.screen(), read);
    for size in [(10, 3), (1, 1), (100, 12), (60, 10)] {
        rig.size = size;
        rig.screen();
    }
    assert_eq!(rig.screen(), read);

    rig.prompt("next");
    assert!(rig.screen().ends_with("❯ next"));
}

#[test]
fn a_mere_click_leaves_the_view_following_a_stream() {
    let mut rig = Rig::new(60, 10);
    rig.live(Live::Text(numbered(20)));
    rig.mouse(MouseEventKind::Down(MouseButton::Left), (5, 5));
    rig.live(Live::Text("\nLater.\n\nLatest.".into()));
    rig.mouse(MouseEventKind::Up(MouseButton::Left), (5, 5));
    assert!(rig.screen().ends_with("Latest."), "{}", rig.screen());
}

#[test]
fn selections_give_the_source_without_borders_or_wraps() {
    let mut rig = Rig::new(30, 20);
    let code = "let long = first_argument + second_argument;\n\tindented";
    let answer = format!("- Run **all** of `cargo test` before you commit\n\n```\n{code}\n```");
    rig.prompt("How?");
    rig.say(&answer);
    let [cargo, test, first, last, prompt] = ["cargo", "test", "let", "indented", "How?"].map(|text| rig.find(text));
    rig.drag(cargo, (test.0 + 3, test.1));
    rig.drag((29, last.1), (0, first.1));
    rig.drag(prompt, (5, 19));
    (0..2).for_each(|_| rig.drag((first.0 + 13, first.1), (first.0 + 13, first.1)));
    assert_eq!(std::mem::take(&mut rig.copied), ["cargo test", code, &format!("How?\n\n{answer}"), "first_argument"]);

    rig.act(Action::Cancel);
    rig.press("ky");
    rig.press("vkky");
    rig.press("lvlly");
    rig.press("kkky");
    assert_eq!(rig.copied, [code, code, "let", &answer]);
}

#[test]
fn search_finds_what_is_far_away_or_folded() {
    let mut rig = Rig::new(40, 10);
    rig.prompt("The NEEDLE");
    rig.run("make", 0, &format!("{}a needle in the output\n{}", numbered(100), numbered(100)));
    rig.say(&numbered(100));
    rig.focused = true;
    rig.act(Action::Search);
    rig.press("needle");
    assert_snapshot!(rig.screen());
    let at = rig.find("needle in");
    assert_eq!(rig.buffer[at].style().bg, rig.theme.found_current.bg);

    rig.press("\nn");
    assert!(["The NEEDLE", "1 of 2"].iter().all(|text| rig.screen().contains(text)));
    assert!(!rig.screen().contains("│"), "what was unfolded for a match folds again");
    rig.act(Action::Search);
    rig.press("X");
    assert!(rig.screen().contains("no match"));
}

#[test]
fn code_gets_its_colours_and_a_diagram_its_drawing() {
    let mut rig = Rig::new(40, 30);
    rig.say("```rust\nreturn 1;\n```");
    rig.screen_when_woken();
    let at = rig.find("return");
    assert_eq!(rig.buffer[at].style().fg, rig.theme.keyword.fg);

    let mut rig = Rig::new(30, 30);
    rig.say("```mermaid\ngraph LR\nA[Prompt] --> B[Review] --> C[Landing]\n```");
    assert_snapshot!(rig.screen_when_woken());
    rig.press("s");
    assert!(rig.screen().contains("graph LR"));

    let mut rig = Rig::new(40, 30);
    rig.say("```mermaid\nnonsense\n```");
    assert!(rig.screen_when_woken().contains("cannot be drawn\n │ nonsense"));
}

#[test]
fn no_order_of_events_keys_and_sizes_panics() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut rig = Rig::new(40, 10);
    let mut turn = 0;
    for _ in 0..3_000 {
        let text = ["", "a", "ab"][random.usize(..3)].to_owned()
            + &["あ", "\n", "- `é`\n", "\t👩‍👩‍👧 "][random.usize(..4)].repeat(random.usize(..40));
        let mut cell = || (random.u16(..50), random.u16(..15));
        let (from, to) = (cell(), cell());
        match random.u8(..14) {
            0 => turn = rig.prompt(&text),
            1 => rig.say(&text),
            2 => rig.live(Live::Text(text)),
            3 => rig.live(Live::Thinking(text)),
            4 => rig.live(Live::Restarted),
            5 => rig.run(&text, random.i32(0..2), &text),
            6 => _ = rig.commit(json!({"type": "rewound", "turn": turn})),
            7 => rig.size = (from.0 + 1, from.1 + 1),
            8 => rig.drag(from, if random.bool() { from } else { to }),
            9 => rig.act([Action::Search, Action::Cancel, Action::PageUp, Action::PageDown][random.usize(..4)]),
            _ => rig.press(
                &(0..3)
                    .map(|_| random.choice("jkkhlvygGnNtsあ\n".chars().collect::<Vec<_>>()).unwrap())
                    .collect::<String>(),
            ),
        }
        assert!(rig.screen().lines().count() <= rig.size.1.into());
    }
}
