//! Vim's motions and text objects. Positions count characters from the start of the draft.

use std::ops::Range;

pub struct Text {
    pub chars: Vec<char>,
    pub caret: usize,
}

#[derive(PartialEq, Eq)]
pub enum Parse<T> {
    Done(T),
    Incomplete,
    Invalid,
}

/// How much of its target an operator takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MotionKind {
    Exclusive,
    Inclusive,
    Linewise,
}

impl<T> Parse<T> {
    pub fn map<U>(self, then: impl FnOnce(T) -> U) -> Parse<U> {
        match self {
            Self::Done(value) => Parse::Done(then(value)),
            Self::Incomplete => Parse::Incomplete,
            Self::Invalid => Parse::Invalid,
        }
    }
}

impl Text {
    /// `range`, with the whole of each of `chips` that it reaches into.
    pub fn widened(&self, range: Range<usize>, chips: &[String]) -> Range<usize> {
        let range_of = |chip: &String| {
            let chip: Vec<char> = chip.chars().collect();
            self.chars.windows(chip.len()).position(|found| found == chip).map(|at| at..at + chip.len())
        };
        let touched = chips.iter().filter_map(range_of).filter(|chip| chip.start < range.end && range.start < chip.end);
        touched.fold(range.clone(), |whole, chip| whole.start.min(chip.start)..whole.end.max(chip.end))
    }

    /// The line around a position, without its line end.
    pub fn line(&self, at: usize) -> Range<usize> {
        self.back_while(at, |c| c != '\n')..self.forward_while(at, |c| c != '\n')
    }

    pub fn first_word(&self, at: usize) -> usize {
        self.forward_while(self.line(at).start, is_blank)
    }

    pub fn motion(&self, keys: &str, count: usize) -> Parse<(usize, MotionKind)> {
        let mut chars = keys.chars();
        let (first, second) = match (chars.next(), chars.next()) {
            (None, _) | (Some('g' | 'f' | 'F' | 't' | 'T'), None) => return Parse::Incomplete,
            (Some(first), second) => (first, second),
        };
        let motion_kind = match first {
            'j' | 'k' | 'g' | 'G' | '_' => MotionKind::Linewise,
            'e' | 'E' | 'f' | 't' => MotionKind::Inclusive,
            _ => MotionKind::Exclusive,
        };
        let (step, count) = if first == '_' { ('j', count - 1) } else { (first, count) };
        let to = (0..count).try_fold(self.caret, |at, _| self.step(at, step, second));
        to.map_or(Parse::Invalid, |to| Parse::Done((to, motion_kind)))
    }

    /// What an operator acts on. When `changing`, a word does not take the space after it.
    pub fn span(&self, keys: &str, count: usize, changing: bool) -> Parse<(Range<usize>, MotionKind)> {
        if let Some((which @ ("i" | "a"), kind)) = keys.split_at_checked(1) {
            let Some(kind) = kind.chars().next() else { return Parse::Incomplete };
            return self
                .object(kind, which == "a")
                .map_or(Parse::Invalid, |range| Parse::Done((range, MotionKind::Exclusive)));
        }
        self.motion(keys, count).map(|(to, motion_kind)| {
            let start = self.caret.min(to);
            let end = self.caret.max(to);
            let end = match (motion_kind, keys) {
                (MotionKind::Linewise, _) => return (self.line(start).start..self.line(end).end, motion_kind),
                (MotionKind::Inclusive, _) => (end + 1).min(self.chars.len()),
                (_, "w" | "W") if changing => self.back_while(end, char::is_whitespace).max(start),
                (_, "w" | "W") if count == 1 => end.min(self.line(start).end),
                _ => end,
            };
            (start..end, motion_kind)
        })
    }

    fn step(&self, at: usize, key: char, argument: Option<char>) -> Option<usize> {
        let line = self.line(at);
        let big = key.is_uppercase();
        let like = |at: usize| {
            let kind = self.chars.get(at).map(|c| class(*c, big));
            move |c: char| Some(class(c, big)) == kind
        };
        let same_column = |other: Range<usize>| (other.start + at - line.start).min(other.end);
        let is_sought = |position: &usize| self.chars.get(*position).copied() == argument;
        Some(match key {
            'h' => at.saturating_sub(1).max(line.start),
            'l' | ' ' => (at + 1).min(line.end),
            'j' if line.end < self.chars.len() => same_column(self.line(line.end + 1)),
            'k' if line.start > 0 => same_column(self.line(line.start - 1)),
            'j' | 'k' => at,
            '0' => line.start,
            '^' => self.first_word(at),
            '$' => line.end,
            'g' if argument == Some('g') => self.first_word(0),
            'G' => self.first_word(self.chars.len()),
            'w' | 'W' => self.forward_while(self.forward_while(at, like(at)), char::is_whitespace),
            'b' | 'B' => {
                let end = self.back_while(at, char::is_whitespace);
                self.back_while(end, like(end.saturating_sub(1)))
            }
            'e' | 'E' => {
                let start = self.forward_while((at + 1).min(self.chars.len()), char::is_whitespace);
                self.forward_while(start, like(start)).saturating_sub(1)
            }
            'f' | 't' => (at + 1..line.end).find(is_sought)? - usize::from(key == 't'),
            'F' | 'T' => (line.start..at).rfind(is_sought)? + usize::from(key == 'T'),
            _ => return None,
        })
    }

    fn object(&self, kind: char, around: bool) -> Option<Range<usize>> {
        let (open, close) = match kind {
            'w' | 'W' => {
                let own = class(*self.chars.get(self.caret)?, kind == 'W');
                let same = |c| c != '\n' && class(c, kind == 'W') == own;
                let end = self.forward_while(self.caret, same);
                return Some(
                    self.back_while(self.caret, same)..if around { self.forward_while(end, is_blank) } else { end },
                );
            }
            '(' | ')' | 'b' => ('(', ')'),
            '[' | ']' => ('[', ']'),
            '{' | '}' | 'B' => ('{', '}'),
            '"' | '\'' | '`' => (kind, kind),
            _ => return None,
        };
        let on_open = usize::from(self.chars.get(self.caret) == Some(&open));
        let start = self.unmatched((0..self.caret + on_open).rev(), open, close)?;
        let end = self.unmatched(start + 1..self.chars.len(), close, open)?;
        Some(if around { start..end + 1 } else { start + 1..end })
    }

    /// The first `sought` among `positions` that does not pair with an `other` before it.
    fn unmatched(&self, mut positions: impl Iterator<Item = usize>, sought: char, other: char) -> Option<usize> {
        let mut depth = 0;
        positions.find(|position| {
            let c = self.chars[*position];
            depth += if c == sought { -1 } else { i32::from(c == other) };
            depth < 0
        })
    }

    fn forward_while(&self, from: usize, predicate: impl Fn(char) -> bool) -> usize {
        from + self.chars[from..].iter().take_while(|c| predicate(**c)).count()
    }

    fn back_while(&self, from: usize, predicate: impl Fn(char) -> bool) -> usize {
        from - self.chars[..from].iter().rev().take_while(|c| predicate(**c)).count()
    }
}

fn is_blank(c: char) -> bool {
    c == ' ' || c == '\t'
}

/// Characters of one class make a word. A `big` word is anything between spaces.
fn class(c: char, big: bool) -> (bool, bool) {
    (c.is_whitespace(), !big && (c.is_alphanumeric() || c == '_'))
}
