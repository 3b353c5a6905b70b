//! Vim keys for the draft: counts, motions, operators, words and brackets as objects, visual mode and `.`.

mod motion;

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use motion::{MotionKind, Parse, Text};
use tui_textarea::{CursorMove, DataCursor};

use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::view::InputEvent;

const MAX_COUNT: usize = 999;

#[derive(Default)]
pub struct Vim {
    /// Operators treat each of these as a unit, since a partial chip is meaningless.
    pub chips: Vec<String>,
    mode: Mode,
    /// The keys of a command that is not complete yet.
    pending: String,
    /// What was last deleted or yanked, and whether it is whole lines.
    register: (String, bool),
    /// The keys of the change under way, and those of the last one.
    recording: Vec<InputEvent>,
    last_change: Vec<InputEvent>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Insert,
    Normal,
    /// With the other end of the selection.
    Visual(usize),
}

impl Vim {
    pub fn label(&self) -> &'static str {
        match self.mode {
            Mode::Insert => "INSERT",
            Mode::Normal => "NORMAL",
            Mode::Visual(_) => "VISUAL",
        }
    }

    pub fn is_inserting(&self) -> bool {
        self.mode == Mode::Insert
    }

    /// Returns whether there was anything to leave.
    pub fn escape(&mut self, field: &mut Field) -> bool {
        let left = self.mode != Mode::Normal || !self.pending.is_empty();
        let mut text = read(field);
        if self.mode == Mode::Insert {
            text.caret = text.caret.saturating_sub(1).max(text.line(text.caret).start);
            self.last_change = std::mem::take(&mut self.recording);
        }
        self.mode = Mode::Normal;
        self.pending = String::new();
        self.recording.clear();
        self.show(field, text.caret);
        left
    }

    /// Returns whether the input was consumed as a command. If not, the field handles it.
    pub fn handle(&mut self, input: &InputEvent, field: &mut Field) -> bool {
        let c = match *input {
            _ if self.mode == Mode::Insert => {
                self.recording.extend((!self.recording.is_empty()).then(|| input.clone()));
                return false;
            }
            InputEvent::Key(KeyEvent { code: KeyCode::Char('r'), modifiers: KeyModifiers::CONTROL, .. }) => 'U',
            InputEvent::Key(KeyEvent { code: KeyCode::Char(c), modifiers, .. })
                if KeyModifiers::SHIFT.contains(modifiers) =>
            {
                c
            }
            InputEvent::Edit(Action::DeleteBack | Action::CharBack) => 'h',
            InputEvent::Edit(Action::CharForward) => 'l',
            _ => return false,
        };
        self.pending.push(c);
        self.recording.push(input.clone());
        let keys = self.pending.clone();
        let before = field.text();
        if self.command(&keys, field) != Parse::Incomplete {
            self.pending.clear();
            if self.mode == Mode::Normal {
                let recorded = std::mem::take(&mut self.recording);
                if field.text() != before && !matches!(keys.as_str(), "u" | "U" | ".") {
                    self.last_change = recorded;
                }
            }
        }
        true
    }

    fn command(&mut self, keys: &str, field: &mut Field) -> Parse<()> {
        let text = read(field);
        let (count, keys) = split_count(keys);
        let caret = text.caret;
        let line = text.line(text.caret);
        if let (Mode::Visual(anchor), "d" | "x" | "c" | "y") = (self.mode, keys) {
            let range = anchor.min(caret)..(anchor.max(caret) + 1).min(text.chars.len());
            self.operate(if keys == "x" { "d" } else { keys }, range, false, &text, field);
            return Parse::Done(());
        }
        let keys = match keys {
            "x" => "dl",
            "X" => "dh",
            "s" => "cl",
            "S" => "cc",
            "D" => "d$",
            "C" => "c$",
            "Y" => "yy",
            other => other,
        };
        match keys.split_at_checked(1).unwrap_or(("", keys)) {
            ("", "") | ("r", "") => return Parse::Incomplete,
            ("i", _) => self.insert_at(caret, field),
            ("a", _) => self.insert_at((caret + 1).min(line.end), field),
            ("I", _) => self.insert_at(text.first_word(caret), field),
            ("A", _) => self.insert_at(line.end, field),
            ("o", _) => self.open_line(line.end, line.end + 1, field),
            ("O", _) => self.open_line(line.start, line.start, field),
            ("v", _) => {
                self.mode = if self.mode == Mode::Normal { Mode::Visual(caret) } else { Mode::Normal };
                self.show(field, caret);
            }
            ("u", _) => _ = field.area.undo(),
            ("U", _) => _ = field.area.redo(),
            (".", _) => self.repeat(field),
            ("r", with) if caret < line.end => self.replace(caret..caret + 1, with, caret, field),
            ("J", _) if line.end < text.chars.len() => {
                self.replace(line.end..text.first_word(line.end + 1), " ", line.end, field)
            }
            (put @ ("p" | "P"), _) => self.put(put == "p", &text, field),
            (operator @ ("d" | "c" | "y"), rest) => {
                let (more, rest) = split_count(rest);
                let count = (count * more).min(MAX_COUNT);
                let rest = if rest == operator { "_" } else { rest };
                return text.span(rest, count, operator == "c").map(|(range, motion_kind)| {
                    self.operate(operator, range, motion_kind == MotionKind::Linewise, &text, field);
                });
            }
            _ => return text.motion(keys, count).map(|(to, _)| self.show(field, to)),
        }
        Parse::Done(())
    }

    fn operate(&mut self, operator: &str, range: Range<usize>, lines: bool, text: &Text, field: &mut Field) {
        let range = text.widened(range, &self.chips);
        self.register = (text.chars[range.clone()].iter().collect(), lines);
        self.mode = if operator == "c" { Mode::Insert } else { Mode::Normal };
        match operator {
            "y" => self.show(field, if lines { text.caret } else { range.start }),
            // Whole lines take one line end with them: their own, or for the last line the one before.
            "d" if lines && range.end < text.chars.len() => {
                self.replace(range.start..range.end + 1, "", range.start, field)
            }
            "d" if lines => {
                let start = range.start.saturating_sub(1);
                self.replace(start..range.end, "", text.line(start).start, field);
            }
            _ => self.replace(range.clone(), "", range.start, field),
        }
    }

    fn put(&mut self, after: bool, text: &Text, field: &mut Field) {
        let (yanked, lines) = self.register.clone();
        let line = text.line(text.caret);
        let (at, new, caret) = match (lines, after) {
            (true, true) => (line.end, format!("\n{yanked}"), line.end + 1),
            (true, false) => (line.start, format!("{yanked}\n"), line.start),
            (false, _) => {
                let at = (text.caret + usize::from(after)).min(line.end);
                (at, yanked.clone(), (at + yanked.chars().count()).saturating_sub(1))
            }
        };
        self.replace(at..at, &new, caret, field);
    }

    fn repeat(&mut self, field: &mut Field) {
        self.pending.clear();
        self.recording.clear();
        for input in std::mem::take(&mut self.last_change) {
            if !self.handle(&input, field) {
                field.handle(&input);
            }
        }
        self.escape(field);
    }

    fn open_line(&mut self, at: usize, caret: usize, field: &mut Field) {
        self.mode = Mode::Insert;
        self.replace(at..at, "\n", caret, field);
    }

    fn insert_at(&mut self, caret: usize, field: &mut Field) {
        self.mode = Mode::Insert;
        self.show(field, caret);
    }

    fn replace(&self, range: Range<usize>, with: &str, caret: usize, field: &mut Field) {
        field.area.cancel_selection();
        jump(field, range.start);
        field.area.delete_str(range.len());
        field.insert(with);
        self.show(field, caret);
    }

    /// Outside insert mode, the caret rests on a character.
    fn show(&self, field: &mut Field, caret: usize) {
        field.area.cancel_selection();
        if let Mode::Visual(anchor) = self.mode {
            jump(field, anchor + usize::from(caret < anchor));
            field.area.start_selection();
        }
        jump(field, caret);
        if self.mode != Mode::Insert && matches!(field.around_caret(), (before, "") if !before.is_empty()) {
            field.area.move_cursor(CursorMove::Back);
        }
    }
}

fn split_count(keys: &str) -> (usize, &str) {
    let rest = if keys.starts_with('0') { keys } else { keys.trim_start_matches(|c: char| c.is_ascii_digit()) };
    (keys.strip_suffix(rest).and_then(|digits| digits.parse().ok()).unwrap_or(1).min(MAX_COUNT), rest)
}

fn read(field: &Field) -> Text {
    let DataCursor(row, column) = field.area.cursor();
    let above: usize = field.area.lines()[..row].iter().map(|line| line.chars().count() + 1).sum();
    Text { chars: field.text().chars().collect(), caret: above + column }
}

fn jump(field: &mut Field, to: usize) {
    let text = read(field);
    let to = to.min(text.chars.len());
    let row = text.chars[..to].iter().filter(|c| **c == '\n').count();
    let narrow = |number: usize| u16::try_from(number).unwrap_or(u16::MAX);
    field.area.move_cursor(CursorMove::Jump(narrow(row), narrow(to - text.line(to).start)));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The draft after `keys`, which start in normal mode on its first character. `|` marks the caret, `~` is Esc.
    fn after(draft: &str, keys: &str) -> String {
        let mut vim = Vim::default();
        let mut field = Field::lines(draft);
        vim.chips.push("[Paste #1]".to_owned());
        for c in "~gg0".chars().chain(keys.chars()) {
            let key = InputEvent::Key(KeyCode::Char(c).into());
            if c == '~' {
                vim.escape(&mut field);
            } else if !vim.handle(&key, &mut field) {
                field.handle(&key);
            }
        }
        field.area.cancel_selection();
        field.insert("|");
        field.text()
    }

    #[test]
    fn commands_do_what_they_do_in_vim() {
        let cases = [
            ("a [Paste #1] b", "4lx", "a | b"),
            ("a [Paste #1] b", "d2w", "| b"),
            ("a [Paste #1] b", "x", "| [Paste #1] b"),
            ("one two three", "2w", "one two |three"),
            ("one two three", "$b", "one two |three"),
            ("one two three", "dw", "|two three"),
            ("one two three", "wcwsix~", "one si|x three"),
            ("one two three", "wdaw", "one |three"),
            ("one two three", "dw.", "|three"),
            ("one two three", "cwa~w.", "a |a three"),
            ("one two three", "dth", "|hree"),
            ("one two three", "wved", "one | three"),
            ("one two three", "wDu0", "|one two three"),
            ("f(a, (b)) c", "faci(x~", "f(|x) c"),
            ("say \"hi\" now", "fhdi\"", "say \"|\" now"),
            ("日本語", "xp", "本|日語"),
            ("a\nb\nc", "jddp", "a\nc\n|b"),
            ("a\nb\nc", "Gdd", "a\n|b"),
            ("a\nb\nc", "2yyGp", "a\nb\nc\n|a\nb"),
            ("a\n  b", "J", "a| b"),
            ("a b\nc", "wdw", "a| \nc"),
            ("a", "ob~Oc~", "a\n|c\nb"),
            ("ab", "rxA!~", "xb|!"),
        ];
        for (draft, keys, expected) in cases {
            assert_eq!(after(draft, keys), expected, "{keys}");
        }
    }

    #[test]
    fn no_keys_break_it() {
        let mut random = fastrand::Rng::with_seed(3);
        let keys: Vec<_> = "~~~hjklwbe0$^gGfFtTdcyiaoOxXsSDCJpPruUv.2(\"é ".chars().collect();
        for _ in 0..1_000 {
            let typed: String = (0..14).map(|_| keys[random.usize(..keys.len())]).collect();
            assert_eq!(after(["", "é (b)\n\n \"c\""][random.usize(..2)], &typed).matches('|').count(), 1, "{typed}");
        }
    }
}
