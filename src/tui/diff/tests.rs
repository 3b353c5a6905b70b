use std::path::Path;
use std::sync::LazyLock;

use insta::assert_snapshot;
use ratatui::buffer::Buffer;

use super::rows::LAID_OUT;
use super::*;
use crate::protocol::{FileChange, Node};
use crate::tui::keymap::{Action, Keymap};
use crate::tui::view::{Canvas, InputEvent};
use crate::view::highlight::Highlighter;

static HIGHLIGHTER: LazyLock<Highlighter> = LazyLock::new(|| Highlighter::new(|| {}));

/// The diff that the workspace makes of two texts. An empty one is an absent file.
pub fn file(path: &str, before: &str, after: &str) -> FileDiff {
    let node = |text: &str| match text {
        "" => Node::Absent,
        _ => Node::File { bytes: std::sync::Arc::<[u8]>::from(text.as_bytes()), mode: 0o644 },
    };
    let change = FileChange { path: Path::new("/w").join(path), before: node(before), after: node(after), group: None };
    crate::workspace::diff(&change, Path::new("/w"))
}

pub fn two_hunks(path: &str) -> FileDiff {
    let middle: String = (0..12).map(|n| format!("keep {n}\n")).collect();
    file(path, &format!("top old\n{middle}end old\n"), &format!("top fresh\n{middle}end fresh\n"))
}

pub fn painted(width: u16, height: u16, draw: impl FnOnce(Rect, &mut Canvas)) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    let theme = &Theme::for_test();
    let highlighter = &*HIGHLIGHTER;
    let keys = &Keymap::default();
    draw(buffer.area, &mut Canvas { buffer: &mut buffer, theme, highlighter, keys, focused: true, caret: None });
    buffer
}

pub fn text_of(buffer: &Buffer) -> String {
    let row = |row: Rect| row.positions().map(|at| buffer[at].symbol()).collect::<String>().trim_end().to_owned();
    buffer.area.rows().map(row).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

fn screen(view: &mut DiffView, width: u16, height: u16) -> String {
    text_of(&painted(width, height, |area, canvas| view.draw(area, canvas)))
}

fn view(files: impl Into<Arc<[FileDiff]>>) -> DiffView {
    DiffView::new(files.into(), Some(Selection::default()))
}

#[test]
fn unified_and_side_by_side() {
    let mut view = view([
        file(
            "src/sum.py",
            "def total(xs):\n    return sum(xs[1:])\n",
            "def total(xs):\n    assert xs\n    return sum(xs)\n",
        ),
        file("NOTES", "", "new\n"),
    ]);
    assert_snapshot!(format!("{}\n\n{}", screen(&mut view, 78, 12), screen(&mut view, 120, 12)));
}

#[test]
fn nothing_that_changes_is_invisible() {
    let cases = [
        ("a\n", "a  \n", "+ a··"),
        ("\tgo()\n", "    go()\n", "- →   go()"),
        ("\tgo()\n", "    go()\n", "+ ····go()"),
        ("a\n", "a\r\n", "+ a <CRLF>"),
        ("a\n", "a\r\n", "- a <LF>"),
        ("a\n", "a", "+ a <no newline at end>"),
        ("if a\n", "if \u{202e}a\u{200b}\n", "+ if <U+202E>a<U+200B>"),
        ("a\n", "\x1b[2Jb\n", "+ <U+001B>[2Jb"),
    ];
    for (before, after, expected) in cases {
        let screen = screen(&mut view([file("f", before, after)]), 60, 6);
        assert!(screen.contains(expected), "no {expected:?} in\n{screen}");
    }
    let screen = screen(&mut view([file("a\nb", "a\r\nb\r\n", "a\r\nc\r\n")]), 60, 6);
    assert!(screen.contains("a<LF>b") && !screen.contains("CR"), "{screen}");
}

#[test]
fn only_changed_words_are_marked() {
    let mut view = view([file("f", "one two\n", "one six\n")]);
    let buffer = painted(40, 3, |area, canvas| view.draw(area, canvas));
    let marked = buffer.content().iter().filter(|cell| Some(cell.bg) == Theme::for_test().added_word.bg);
    assert_eq!(marked.map(|cell| cell.symbol()).collect::<String>(), "six");
}

#[test]
fn every_character_of_a_huge_line_can_be_scrolled_to() {
    let line: String = (0..1_500).map(|n| char::from_u32(0x4e00 + n).unwrap()).collect();
    for width in [30, 130] {
        let mut view = view([file("f", "old\n", &format!("{line}\n"))]);
        let mut seen = screen(&mut view, width, 12);
        while view.has_more_below() {
            view.handle(&InputEvent::Action(Action::PageDown));
            seen += &screen(&mut view, width, 12);
        }
        let seen: std::collections::HashSet<char> = seen.chars().collect();
        assert!(line.chars().all(|c| seen.contains(&c)), "at {width} columns");
    }
}

#[test]
fn a_frame_lays_out_as_much_for_20_000_lines_as_for_2_000() {
    let work = |lines: usize, width: u16| {
        let text = |word: &str| (0..lines).map(|n| format!("{word} {n}\n")).collect::<String>();
        let mut diff = file("f", "old\n", "new\n");
        let lines = |before: &str, after: &str| file("f", before, after).hunks.remove(0).lines;
        diff.hunks[0].lines = [lines(&text("old"), ""), lines("", &text("new"))].concat().into();
        LAID_OUT.set(0);
        let mut view = view([diff]);
        screen(&mut view, width, 40);
        for action in [Action::PageDown, Action::Bottom, Action::Split, Action::Up] {
            view.handle(&InputEvent::Action(action));
            screen(&mut view, width, 40);
        }
        LAID_OUT.get()
    };
    for width in [80, 160] {
        assert_eq!(work(1_000, width), work(10_000, width));
    }
}

#[test]
fn the_cursor_stays_in_view_whatever_the_keys_and_the_size() {
    use Action::*;
    let files: Arc<[_]> =
        [two_hunks("a"), file("long", "", &"word ".repeat(900)), file("bin", "", "\0"), two_hunks("b")].into();
    let actions =
        [NextHunk, PreviousHunk, NextFile, PreviousFile, Split, Up, Down, PageUp, PageDown, Top, Bottom, Toggle];
    let mut random = fastrand::Rng::with_seed(3);
    let mut view = DiffView::by_line();
    view.replace(files.clone());
    for _ in 0..300 {
        view.handle(&InputEvent::Action(actions[random.usize(..actions.len())]));
        if random.u8(..10) == 0 {
            view.replace(files[random.usize(..3)..].into());
        }
        let width = random.u16(1..140);
        let height = random.u16(1..30);
        let screen = screen(&mut view, width, height);
        let body = screen.lines().skip(view.body.y.into());
        assert!(width < 3 || body.filter(|row| row.starts_with('›')).count() == 1, "{width}x{height}\n{screen}");
    }
}

#[test]
fn many_files_are_listed_above_the_diff() {
    let mut view = view((1..=9).map(|n| two_hunks(&format!("src/part{n}.txt"))).collect::<Vec<_>>());
    screen(&mut view, 78, 16);
    for action in [Action::NextFile, Action::ToggleFile, Action::NextFile, Action::NextHunk, Action::Toggle] {
        view.handle(&InputEvent::Action(action));
    }
    assert_snapshot!(screen(&mut view, 78, 16));
}

#[test]
fn old_and_new_go_side_by_side_only_where_every_line_fits() {
    let wants = |columns: usize| {
        let files = [file("a", "old\n", &format!("{}\n", "x".repeat(columns)))];
        let mut view = DiffView::new(files.into(), None);
        let screen = text_of(&painted(140, 6, |area, canvas| view.draw(area, canvas)));
        assert!(!screen.contains('↳'), "{screen}");
        view.side_by_side
    };
    assert!(wants(60) && !wants(70));
    assert!((60..70).map(wants).is_sorted_by(|narrower, wider| narrower >= wider));
}

#[test]
fn a_hunk_that_starts_inside_a_string_is_coloured_as_one() {
    use crate::view::highlight::{Highlighter, Token};
    let text = |last: &str| format!("s = '''\n{}'''\n{last} x\n", "if words\n".repeat(9));
    let diff = file("a.py", &text("import"), &text("del"));
    let (wake, woken) = std::sync::mpsc::channel();
    let highlighter = Highlighter::new(move || wake.send(()).unwrap_or_default());
    let first_token = |line| {
        let part = Part { file: 0, hunk: Some(0) };
        Syntax::new(&highlighter).runs(&diff, part, line).first().map(|(_, token)| *token)
    };
    assert_eq!(first_token(0), None);
    woken.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    assert_eq!([0, 4].map(first_token), [Some(Token::String), Some(Token::Keyword)]);
}
