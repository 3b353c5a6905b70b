//! Splitting text into lines, and finding where two sequences differ.

use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::DiffTag;
use similar::algorithms::{Capture, Compact, Replace, myers};

/// After this long, the diff falls back to a result that is correct but not minimal.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// A lone CR ends lines only in a text that has no LF.
pub fn terminator(text: &str) -> char {
    if !text.contains('\n') && text.contains('\r') { '\r' } else { '\n' }
}

/// Each line with its ending.
pub fn split(text: &str) -> Vec<&str> {
    text.split_inclusive(terminator(text)).collect()
}

/// A line's content and its ending.
pub fn parts(line: &str) -> (&str, &str) {
    let content = line.strip_suffix('\n').unwrap_or(line);
    line.split_at(content.strip_suffix('\r').unwrap_or(content).len())
}

/// The text with every line ending as LF.
pub fn with_lf(text: &str) -> String {
    text.replace(if terminator(text) == '\r' { "\r" } else { "\r\n" }, "\n")
}

/// A line as the model is shown it. The arrow cannot be mistaken for indentation.
pub fn numbered(index: usize, content: &str) -> String {
    format!("{}→{content}\n", index + 1)
}

/// A run of old items, and the run of new ones that takes its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// In order, with at least one equal item between any two.
pub fn replacements<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<Replacement> {
    let mut found: Vec<Replacement> = Vec::new();
    let mut old_at = 0;
    let mut new_at = 0;
    // Named directly, so that the library's other algorithms stay out of the binary.
    let mut ops = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) =
        myers::diff_deadline(&mut ops, old, 0..old.len(), new, 0..new.len(), Some(Instant::now() + DIFF_TIMEOUT));
    for op in ops.into_inner().into_inner().into_ops() {
        let replacement =
            Replacement { old: old_at..old_at + op.old_range().len(), new: new_at..new_at + op.new_range().len() };
        (old_at, new_at) = (replacement.old.end, replacement.new.end);
        match found.last_mut() {
            _ if op.tag() == DiffTag::Equal => {}
            Some(last) if last.old.end == replacement.old.start => (last.old.end, last.new.end) = (old_at, new_at),
            _ => found.push(replacement),
        }
    }
    found
}

/// Where a new item comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineOrigin {
    /// It is this old item.
    Same(usize),
    /// It replaces this old item, or else follows it.
    Near(usize),
}

/// The origin of each item of `new`.
pub fn origins<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<LineOrigin> {
    let mut found = Vec::with_capacity(new.len());
    let mut old_at = 0;
    for replacement in replacements(old, new) {
        found.extend((old_at..replacement.old.start).map(LineOrigin::Same));
        let last = replacement.old.end.saturating_sub(1);
        found.extend((0..replacement.new.len()).map(|step| LineOrigin::Near((replacement.old.start + step).min(last))));
        old_at = replacement.old.end;
    }
    found.extend((old_at..old.len()).map(LineOrigin::Same));
    found
}
