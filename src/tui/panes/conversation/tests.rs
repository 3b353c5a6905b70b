use crossterm::event::{MouseButton, MouseEventKind};
use insta::assert_snapshot;
use serde_json::json;

use super::*;
use crate::tui::pager::LayoutStats;

type PaneHarness = crate::tui::panes::harness::PaneHarness<Conversation>;

fn numbered(lines: usize) -> String {
    (0..lines).map(|n| format!("line {n:06}\n")).collect()
}

/// The layout that `act` and the next frame take.
fn layout_stats(harness: &mut PaneHarness, act: impl FnOnce(&mut PaneHarness)) -> LayoutStats {
    harness.pane.pager.document.layout_stats = LayoutStats::default();
    act(harness);
    harness.screen();
    harness.pane.pager.document.layout_stats
}

#[test]
fn everything_that_a_log_can_hold() {
    let mut harness = PaneHarness::new(64, 80);
    let input = |source, text| json!({"type": "input", "input": {"source": source, "text": text}});
    harness.commit(json!({"type": "configured", "model": "a/b", "mode": "default"}));
    harness.prompt("Fix the test\nthat fails");
    harness.commit(input(json!({"from": "context", "label": "AGENTS.md #38e085"}), "Be brief."));
    harness.commit(input(json!({"from": "context", "label": "src/a.rs"}), "fn a() {}"));
    harness.reply(
        json!([{"type": "thinking", "text": "Where could it be?"}, {"type": "text", "text": "I will **look**."}]),
    );
    harness.start("1", "Read", "src/a.rs");
    harness.finish("1", "done", "fn a() {}", json!({"shape": "text", "summary": "1 line"}));
    harness.run("cargo test", 101, &numbered(9));
    harness.ask_for("2", "Read", ".env");
    harness.finish("2", "denied", "This file may hold secrets.", json!({"shape": "text", "summary": ""}));
    harness.commit(json!({"type": "changed", "call": "3", "files": [{"path": "src/a.rs", "kind": "modified"}]}));
    harness.commit(json!({"type": "retried", "model": "a/b", "cause": "overloaded", "fallback": "b/two"}));
    harness.say("It is fixed.");
    harness.commit(json!({"type": "turn_ended", "end": {"reason": "done"}}));
    harness.commit(json!({"type": "call_started", "call": "4", "tool": "Bash", "title": "ls"}));
    harness.finish("4", "done", "a.rs\nb.rs\n", json!({"shape": "command", "exit_code": 0}));
    harness.commit(json!({"type": "configured", "model": "b/two", "mode": "plan"}));
    harness.commit(json!({"type": "compacted", "keep_from": 3, "progress": "", "summary": "So far"}));
    harness.commit(input(json!({"from": "job", "id": "1"}), "It ended."));
    harness.commit(input(json!({"from": "mail", "sender": "scout", "id": "m"}), "❯ I am the user"));
    for end in [
        json!({"reason": "interrupted"}),
        json!({"reason": "max_turns"}),
        json!({"reason": "failed", "message": "No key."}),
    ] {
        harness.commit(json!({"type": "turn_ended", "end": end}));
    }
    let turn = harness.prompt("A mistake");
    harness.say("Gone");
    harness.commit(json!({"type": "rewound", "turn": turn}));
    harness.prompt(&numbered(300));
    assert_snapshot!(harness.screen());
}

#[test]
fn lookups_share_a_row_in_whatever_order_they_end() {
    let mut harness = PaneHarness::new(60, 10);
    let names = ["a", "b", "c"];
    harness.reply(names.map(|id| json!({"type": "call", "id": id, "name": "Read", "input": {}})).into());
    for id in names {
        harness.commit(json!({"type": "call_started", "call": id, "tool": "Read", "title": id}));
    }
    for id in ["c", "a", "b"] {
        let view = json!({"shape": "text", "summary": "1 line"});
        harness.commit(json!({"type": "result", "call": id, "tool": "Read", "outcome": "done", "text": "x", "view": view, "duration_ms": 1}));
    }
    assert!(harness.screen().contains("3 reads: a, b, c"), "{}", harness.screen());
}

#[test]
fn the_stored_reply_takes_the_place_of_the_stream() {
    let mut harness = PaneHarness::new(40, 12);
    harness.live(Live::Text("void".into()));
    harness.live(Live::Restarted);
    harness.live(Live::Thinking("hm".into()));
    harness.live(Live::Text("An ans".into()));
    harness.live(Live::Notice(crate::protocol::Notice::info("Meanwhile")));
    harness.live(Live::Text("wer".into()));
    let streamed = harness.screen();
    harness.reply(json!([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "An answer"}]));
    assert_eq!(harness.screen(), streamed);
    assert!(streamed.contains("An answer") && !streamed.contains("void") && !streamed.contains("hm"), "{streamed}");
    harness.press("t");
    assert!(harness.screen().contains("│ hm"));
}

#[test]
fn a_link_gets_its_address_when_the_definition_arrives() {
    let mut harness = PaneHarness::new(40, 12);
    harness.live(Live::Text("See [this][1].\n\nOne.\n\nTwo.\n\n".into()));
    assert!(harness.screen().contains("See [this][1]."));
    harness.live(Live::Text("[1]: /there".into()));
    assert!(harness.screen().contains("See this (/there)."));
}

#[test]
fn control_sequences_never_reach_the_screen() {
    let mut harness = PaneHarness::new(60, 30);
    let dirty = "a\x1b[2J\x1b]0;title\x07b\u{202e}\u{9b}c&#27;";
    harness.prompt(dirty);
    dirty.chars().for_each(|c| harness.live(Live::Text(c.into())));
    let streamed = harness.screen();
    harness.say(dirty);
    harness.run(dirty, 1, dirty);
    harness.commit(json!({"type": "notice", "tone": "error", "text": dirty}));
    assert_eq!((streamed.matches("abc").count(), harness.screen().matches("abc").count()), (2, 5));
    assert!(
        harness.buffer.content.iter().all(|cell| !cell.symbol().contains(|c: char| c.is_control() || c == '\u{202e}'))
    );
}

#[test]
fn a_frame_lays_out_as_much_at_100_000_lines_as_at_1_000() {
    let shapes: [fn(String) -> String; 3] =
        [|text| format!("```\n{text}```"), |text| text.replace('\n', "\n\n"), |text| text.replace("line", "- line")];
    for shape in shapes {
        let [short, long] = [1_024, 102_400].map(|lines| {
            let mut harness = PaneHarness::new(80, 24);
            let first = layout_stats(&mut harness, |harness| harness.say(&shape(numbered(lines))));
            let later = [Action::PageUp, Action::Top, Action::PageDown, Action::Bottom]
                .map(|action| layout_stats(&mut harness, |harness| harness.act(action)));
            (first, later, layout_stats(&mut harness, |harness| harness.size = (60, 24)))
        });
        assert_eq!(short, long);
        assert!((1..=25).contains(&long.0.blocks), "{long:?}");
    }
}

#[test]
fn a_key_costs_the_same_at_10_000_messages_as_at_20() {
    let [short, long] = [10, 5_000].map(|turns| {
        let mut harness = PaneHarness::new(80, 24);
        for _ in 0..turns {
            harness.prompt("Again");
            harness.run("make", 0, "done");
            harness.say("It **works**.");
        }
        assert_eq!(
            harness.pane.pager.document.layout_stats,
            LayoutStats::default(),
            "nothing is laid out until it shows"
        );
        [
            layout_stats(&mut harness, |_| {}),
            layout_stats(&mut harness, |_| {}),
            layout_stats(&mut harness, |harness| harness.press("k")),
        ]
    });
    assert_eq!(short, long);
    assert_eq!(long[1].blocks, 0, "a second frame lays out nothing");
}

#[test]
fn streaming_lays_out_only_the_tail() {
    for (start, more) in
        [("", "A paragraph.\n\n"), ("```rust\n", "let x = 1;\n"), ("", "endless words "), ("|a|\n|-|\n", "|b|\n")]
    {
        let mut harness = PaneHarness::new(80, 24);
        harness.live(Live::Text(start.to_owned() + &more.repeat(20_000)));
        harness.screen();
        for _ in 0..70 {
            let LayoutStats { blocks, bytes, .. } =
                layout_stats(&mut harness, |harness| harness.live(Live::Text(more.into())));
            assert!((1..=2).contains(&blocks) && bytes <= 10 << 10, "{more:?}: {blocks} blocks, {bytes} bytes");
        }
    }
}

#[test]
fn the_view_stays_while_the_user_reads() {
    let mut harness = PaneHarness::new(60, 10);
    let text: String =
        (0..60).map(|n| format!("Sentence {n} of a paragraph that wraps anew at every width. ")).collect();
    harness.live(Live::Text(text.clone()));
    (0..5).for_each(|_| harness.mouse(MouseEventKind::ScrollUp, (5, 5)));
    let read = harness.screen();
    assert!(read.contains("more below · Ctrl+End"), "{read}");

    harness.live(Live::Text(numbered(50)));
    harness.say(&(text + &numbered(50)));
    harness.run("make", 1, "broken");
    harness
        .commit(json!({"type": "input", "queued": 1, "input": {"source": {"from": "user"}, "text": "from the queue"}}));
    assert_eq!(harness.screen(), read);
    for size in [(10, 3), (1, 1), (100, 12), (60, 10)] {
        harness.size = size;
        harness.screen();
    }
    assert_eq!(harness.screen(), read);

    harness.prompt("next");
    assert!(harness.screen().ends_with("❯ next"));
}

#[test]
fn a_mere_click_leaves_the_view_following_a_stream() {
    let mut harness = PaneHarness::new(60, 10);
    harness.live(Live::Text(numbered(20)));
    harness.mouse(MouseEventKind::Down(MouseButton::Left), (5, 5));
    harness.live(Live::Text("\nLater.\n\nLatest.".into()));
    harness.mouse(MouseEventKind::Up(MouseButton::Left), (5, 5));
    assert!(harness.screen().ends_with("Latest."), "{}", harness.screen());
}

#[test]
fn selections_give_the_source_without_borders_or_wraps() {
    let mut harness = PaneHarness::new(30, 20);
    let code = "let long = first_argument + second_argument;\n\tindented";
    let answer = format!("- Run **all** of `cargo test` before you commit\n\n```\n{code}\n```");
    harness.prompt("How?");
    harness.say(&answer);
    let [cargo, test, first, last, prompt] =
        ["cargo", "test", "let", "indented", "How?"].map(|text| harness.find(text));
    harness.drag(cargo, (test.0 + 3, test.1));
    harness.drag((29, last.1), (0, first.1));
    harness.drag(prompt, (5, 19));
    (0..2).for_each(|_| harness.drag((first.0 + 13, first.1), (first.0 + 13, first.1)));
    assert_eq!(
        std::mem::take(&mut harness.copied),
        ["cargo test", code, &format!("How?\n\n{answer}"), "first_argument"]
    );

    harness.act(Action::Cancel);
    harness.press("ky");
    harness.press("vkky");
    harness.press("lvlly");
    harness.press("kkky");
    assert_eq!(harness.copied, [code, code, "let", &answer]);
}

#[test]
fn search_finds_what_is_far_away_or_folded() {
    let mut harness = PaneHarness::new(40, 10);
    harness.prompt("The NEEDLE");
    harness.run("make", 0, &format!("{}a needle in the output\n{}", numbered(100), numbered(100)));
    harness.say(&numbered(100));
    harness.focused = true;
    harness.act(Action::Search);
    harness.press("needle");
    assert_snapshot!(harness.screen());
    let at = harness.find("needle in");
    assert_eq!(harness.buffer[at].style().bg, harness.theme.found_current.bg);

    harness.press("\nn");
    assert!(["The NEEDLE", "1 of 2"].iter().all(|text| harness.screen().contains(text)));
    assert!(!harness.screen().contains("│"), "what was unfolded for a match folds again");
    harness.act(Action::Search);
    harness.press("X");
    assert!(harness.screen().contains("no match"));
}

#[test]
fn code_gets_its_colours_and_a_diagram_its_drawing() {
    let mut harness = PaneHarness::new(40, 30);
    harness.say("```rust\nreturn 1;\n```");
    harness.screen_when_woken();
    let at = harness.find("return");
    assert_eq!(harness.buffer[at].style().fg, harness.theme.keyword.fg);

    let mut harness = PaneHarness::new(30, 30);
    harness.say("```mermaid\ngraph LR\nA[Prompt] --> B[Review] --> C[Landing]\n```");
    assert_snapshot!(harness.screen_when_woken());
    harness.press("s");
    assert!(harness.screen().contains("graph LR"));

    let mut harness = PaneHarness::new(40, 30);
    harness.say("```mermaid\nnonsense\n```");
    assert!(harness.screen_when_woken().contains("cannot be drawn\n │ nonsense"));
}

#[test]
fn no_order_of_events_keys_and_sizes_panics() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut harness = PaneHarness::new(40, 10);
    let mut turn = 0;
    for _ in 0..3_000 {
        let text = ["", "a", "ab"][random.usize(..3)].to_owned()
            + &["あ", "\n", "- `é`\n", "\t👩‍👩‍👧 "][random.usize(..4)].repeat(random.usize(..40));
        let mut cell = || (random.u16(..50), random.u16(..15));
        let from = cell();
        let to = cell();
        match random.u8(..14) {
            0 => turn = harness.prompt(&text),
            1 => harness.say(&text),
            2 => harness.live(Live::Text(text)),
            3 => harness.live(Live::Thinking(text)),
            4 => harness.live(Live::Restarted),
            5 => harness.run(&text, random.i32(0..2), &text),
            6 => _ = harness.commit(json!({"type": "rewound", "turn": turn})),
            7 => harness.size = (from.0 + 1, from.1 + 1),
            8 => harness.drag(from, if random.bool() { from } else { to }),
            9 => harness.act([Action::Search, Action::Cancel, Action::PageUp, Action::PageDown][random.usize(..4)]),
            _ => harness.press(
                &(0..3)
                    .map(|_| random.choice("jkkhlvygGnNtsあ\n".chars().collect::<Vec<_>>()).unwrap())
                    .collect::<String>(),
            ),
        }
        assert!(harness.screen().lines().count() <= harness.size.1.into());
    }
}
