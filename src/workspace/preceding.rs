//! Gives each hunk the text that comes before it, for highlighting.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::protocol::{Hunk, HunkContext};

/// How far back a highlighter reads. The time that it takes grows with this.
const MAX_BYTES: usize = 48 << 10;

/// `old` and `new` give a line of each version by its index.
pub fn fill<'a>(hunks: &mut [Hunk], old: impl Fn(usize) -> Cow<'a, str>, new: impl Fn(usize) -> Cow<'a, str>) {
    let old = before_each(hunks.iter().map(|hunk| hunk.old_start - 1), old);
    let new = before_each(hunks.iter().map(|hunk| hunk.new_start - 1), new);
    for (hunk, (old, new)) in hunks.iter_mut().zip(old.into_iter().zip(new)) {
        hunk.preceding = HunkContext { old, new };
    }
}

/// `starts` are in order. A line is decoded at most once.
fn before_each<'a>(
    starts: impl Iterator<Item = usize>,
    line: impl Fn(usize) -> Cow<'a, str>,
) -> Vec<(Arc<str>, Range<usize>)> {
    let mut text = String::new();
    let mut ranges = Vec::new();
    let mut reached = 0;
    for start in starts {
        let mut bytes = 0;
        let backwards = (reached..start).rev().map(&line).take_while(|line| {
            let is_needed = bytes <= MAX_BYTES;
            bytes += line.len();
            is_needed
        });
        let lines: Vec<_> = backwards.collect();
        text.extend(lines.into_iter().rev());
        ranges.push(safe_start(&text)..text.len());
        reached = start;
    }
    let text = Arc::<str>::from(text);
    ranges.into_iter().map(|range| (text.clone(), range)).collect()
}

/// Where the whole text is too long, a line at the margin after a blank one is least likely to be inside anything.
fn safe_start(text: &str) -> usize {
    let Some(earliest) = text.len().checked_sub(MAX_BYTES).filter(|earliest| *earliest > 0) else { return 0 };
    let is_top_level = |bytes: &[u8]| matches!(bytes, [b'\n', b'\n', first] | [b'\n', b'\r', b'\n', first] if first.is_ascii_alphabetic());
    let bytes = text.as_bytes();
    (earliest.max(3)..text.len())
        .find(|at| is_top_level(&bytes[at - 2..=*at]) || is_top_level(&bytes[at - 3..=*at]))
        .unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_gets_the_start_of_the_file_or_a_top_level_line_within_reach() {
        let lines = ["def f():\n", "    pass\n", "\n"];
        let found = before_each([2, 4, 30_002].into_iter(), |index| lines[index % 3].into());
        let texts: Vec<_> = found.iter().map(|(text, range)| text.get(range.clone()).unwrap()).collect();
        assert_eq!(texts[..2], ["def f():\n    pass\n", "def f():\n    pass\n\ndef f():\n"]);
        assert!(texts[2].starts_with("def") && texts[2].ends_with("pass\n"));
        assert!((MAX_BYTES - 20..=MAX_BYTES).contains(&texts[2].len()));
    }
}
