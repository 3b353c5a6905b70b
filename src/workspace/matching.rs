//! Finding the text that an edit names, and putting the new text in its place in the file's own style.
//!
//! A match is exact apart from line endings, which a model cannot see. Failing that, it may differ in indentation
//! if it is the only one. Nothing is ever matched by similarity.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail};

use super::lines::{self, LineOrigin};
use super::nearest::nearest;
use super::text::with_endings_of;

/// The columns that a tab counts for.
const TAB: usize = 4;

/// `text` with `old` replaced by `new`: its only occurrence, or `all` of them.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<String> {
    // An edit that spells out carriage returns means them.
    let literal = (old.contains('\r') || new.contains('\r')) && text.contains(old);
    let (plain, old, new) = match literal {
        true => (text.to_owned(), old.to_owned(), new.to_owned()),
        false => (lines::with_lf(text), old.replace("\r\n", "\n"), new.replace("\r\n", "\n")),
    };
    let mut starts: Vec<usize> = plain.match_indices(&old).map(|(start, _)| start).collect();
    if let [only] = starts[..]
        && !all
    {
        // A second occurrence may overlap the first.
        starts.extend(plain.rfind(&old).filter(|last| *last != only));
    }
    if starts.len() > 1 && !all {
        bail!(
            "old_string occurs {} times, at lines {}. Add the lines around the one you mean, or set replace_all.",
            starts.len(),
            line_numbers(&plain, &starts)
        );
    }
    if literal {
        return Ok(text.replace(&old, &new));
    }
    if starts.is_empty() {
        let (range, new) = reindented(&plain, &old, &new)?;
        return Ok(spliced(text, [range], &new));
    }
    Ok(spliced(text, starts.into_iter().map(|start| start..start + old.len()), &new))
}

fn line_numbers(text: &str, starts: &[usize]) -> String {
    let number = |start: &usize| (text.split_at(*start).0.matches('\n').count() + 1).to_string();
    let more = (starts.len() > 10).then(|| "…".to_owned());
    starts.iter().take(10).map(number).chain(more).collect::<Vec<_>>().join(", ")
}

/// Replaces each of `ranges` with `new`. Their offsets count every line ending as one byte.
fn spliced(text: &str, ranges: impl IntoIterator<Item = Range<usize>>, new: &str) -> String {
    let terminator = lines::terminator(text);
    let pairs: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(earlier, (at, _))| at - earlier).collect();
    let real = |at: usize| at + pairs.partition_point(|pair| *pair < at);
    let ends: Vec<usize> = text.match_indices(terminator).map(|(at, _)| at + 1).collect();
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for range in ranges {
        let start = real(range.start);
        let end = real(range.end);
        let line_end = ends.get(ends.partition_point(|end| *end <= start)).or(ends.last());
        let usual = line_end.map_or("\n", |end| lines::parts(text.split_at(*end).0).1);
        let old: Vec<&str> = text.get(start..end).unwrap_or_default().split_inclusive(terminator).collect();
        result.push_str(text.get(done..start).unwrap_or_default());
        result.push_str(&with_endings_of(&old, new, usual));
        done = end;
    }
    result + text.split_at(done).1
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Line<'a> {
    indent: &'a str,
    body: &'a str,
}

fn indented(text: &str) -> Vec<Line<'_>> {
    let line = |line| {
        let (indent, body) = str::split_at(line, line.len() - line.trim_start_matches([' ', '\t']).len());
        Line { indent, body }
    };
    text.split('\n').map(line).collect()
}

/// The one place where `old` fits once indentation is set aside, and `new` indented to suit it.
fn reindented(text: &str, old: &str, new: &str) -> Result<(Range<usize>, String)> {
    let file = indented(text);
    let wanted = indented(old);
    let mut replacement = indented(new);
    let last = wanted.len() - 1;
    // The first line may be the end of a real one, and the last line the start of one.
    let fits = |(at, (real, wanted)): (usize, (&Line, &Line))| match at {
        _ if at == last => real.body.starts_with(wanted.body),
        0 if wanted.indent.is_empty() => real.body.ends_with(wanted.body),
        _ => real.body == wanted.body,
    };
    let windows = file.windows(wanted.len()).enumerate().filter(|_| !old.trim().is_empty());
    let found: Vec<_> = windows.filter(|(_, real)| real.iter().zip(&wanted).enumerate().all(fits)).take(11).collect();
    let offset = |line: usize| file[..line].iter().map(|line| line.indent.len() + line.body.len() + 1).sum::<usize>();
    let (first, mut real) = match found[..] {
        [(first, real)] => (first, real.to_vec()),
        [] => bail!("old_string is not in the file. {}", nearest(text, old)),
        _ => bail!(
            "old_string is not in the file as written, and apart from indentation it fits at lines {}. \
             Copy the one you mean exactly, with the lines around it.",
            line_numbers(text, &found.iter().map(|(line, _)| offset(*line)).collect::<Vec<_>>())
        ),
    };
    let mut start = offset(first);
    let mid_line =
        last > 0 && wanted[0].indent.is_empty() && (wanted[0].body.is_empty() || real[0].body != wanted[0].body);
    if mid_line {
        start += real[0].indent.len() + real[0].body.len() - wanted[0].body.len();
        real[0] = wanted[0];
    }
    real[last].body = wanted[last].body;
    if wanted[last].indent.is_empty() && wanted[last].body.is_empty() {
        real[last].indent = "";
    }
    let end = offset(first + last) + real[last].indent.len() + real[last].body.len();

    let non_blank = (usize::from(mid_line)..=last).filter(|at| !wanted[*at].body.is_empty());
    let style =
        IndentStyle::new(non_blank.map(|at| (at, wanted[at].indent, real[at].indent)).collect(), &file, &replacement);
    let origins = lines::origins(&wanted, &replacement);
    let restyled = replacement.drain(..).zip(origins).enumerate().map(|(at, (line, origin))| match origin {
        _ if at == 0 && mid_line => [line.indent, line.body].concat(),
        LineOrigin::Same(0) if mid_line => style.translate(line.indent, 0) + line.body,
        LineOrigin::Same(same) => [real[same].indent, line.body].concat(),
        LineOrigin::Near(_) if line.body.is_empty() => String::new(),
        LineOrigin::Near(near) => style.translate(line.indent, near) + line.body,
    });
    Ok((start..end, restyled.collect::<Vec<_>>().join("\n")))
}

/// How the edit's indentation translates into the file's.
struct IndentStyle<'a> {
    /// For lines that matched: the number, the edit's indentation and the file's.
    known: Vec<(usize, &'a str, &'a str)>,
    tabs: bool,
    /// The columns of one level, in the edit and in the file.
    steps: (usize, usize),
}

impl<'a> IndentStyle<'a> {
    fn new(known: Vec<(usize, &'a str, &'a str)>, file: &[Line], replacement: &[Line]) -> Self {
        let file: Vec<&str> = file.iter().filter(|line| !line.body.is_empty()).map(|line| line.indent).collect();
        let mut real = known.iter().map(|known| known.2).chain(file.iter().copied());
        let tabs = real.find(|indent| !indent.is_empty()).is_some_and(|indent| indent.starts_with('\t'));
        let file_step = if tabs { TAB } else { usual_step(file).unwrap_or(TAB) };
        let written = replacement.iter().filter(|line| !line.body.is_empty()).map(|line| line.indent);
        let edit_step = usual_step(written.chain(known.iter().map(|known| known.1))).unwrap_or(file_step);
        Self { known, tabs, steps: (edit_step, file_step) }
    }

    /// Measures from the known line that is most like it in depth, and then nearest to line `near`.
    fn translate(&self, indent: &str, near: usize) -> String {
        let distance = |known: &&(usize, &str, &str)| (width(known.1).abs_diff(width(indent)), known.0.abs_diff(near));
        let Some(&(_, written, real)) = self.known.iter().min_by_key(distance) else { return indent.to_owned() };
        let (edit_step, file_step) = self.steps;
        let apart = width(written).abs_diff(width(indent));
        let apart = apart / edit_step * file_step + apart % edit_step;
        let columns =
            if width(indent) > width(written) { width(real) + apart } else { width(real).saturating_sub(apart) };
        match self.tabs {
            _ if apart == 0 => real.to_owned(),
            true => "\t".repeat(columns / TAB) + &" ".repeat(columns % TAB),
            false => " ".repeat(columns),
        }
    }
}

fn width(indent: &str) -> usize {
    indent.chars().map(|c| if c == '\t' { TAB } else { 1 }).sum()
}

/// The commonest change of depth from one line to the next, among those that people indent by.
fn usual_step<'a>(indents: impl IntoIterator<Item = &'a str>) -> Option<usize> {
    let widths: Vec<usize> = indents.into_iter().map(width).collect();
    let mut votes = BTreeMap::<usize, usize>::new();
    for step in widths.windows(2).map(|pair| pair[0].abs_diff(pair[1])).filter(|step| matches!(step, 2 | 3 | 4 | 8)) {
        *votes.entry(step).or_default() += 1;
    }
    votes.into_iter().rev().max_by_key(|(_, votes)| *votes).map(|(step, _)| step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_is_replaced_in_the_style_of_the_file() {
        let cases = [
            ("a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc\r\n"),
            ("a\r\nb\r\n", "b", "b\nc", "a\r\nb\r\nc\r\n"),
            ("a\r\nb\r\n", "\nb\n", "\n", "a\r\n"),
            ("a\r\nb\nc\r\nd", "a\nb\nc\nd", "a\nB\nc\nD", "a\r\nB\nc\r\nD"),
            ("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r"),
            ("a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n"),
            ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
            ("a\nb", "a", "z", "z\nb"),
            ("it’s\n", "it’s", "it's", "it's\n"),
            ("f() {\n\tgo()\n}\n", "f() {\n    go()\n}", "f() {\n    go()\n    on()\n}", "f() {\n\tgo()\n\ton()\n}\n"),
            ("{\r\n\ta\r\n}\r\n", "  a\n", "  if {\n    a\n  }\n", "{\r\n\tif {\r\n\t\ta\r\n\t}\r\n}\r\n"),
            (
                "c:\n    d:\n        a\n",
                "d:\n  a",
                "d:\n  if:\n    a\nb",
                "c:\n    d:\n        if:\n            a\n    b\n",
            ),
            ("c:\n  a\n  b\n", "\ta\n\tb", "\ta\n\t\tx\n\tb", "c:\n  a\n    x\n  b\n"),
            ("\tx = f(\n\t\ta,\n\t); y\n", "f(\n    a,\n  )", "g(\n    b,\n  )", "\tx = g(\n\t\tb,\n\t); y\n"),
            ("f {\n\ta\n\t\n\tb\n}\n", "f {\na\n\nb", "f {\na\n\nb\nc", "f {\n\ta\n\t\n\tb\n\tc\n}\n"),
            ("\ta\n\tb\n", "    a\n", "", "\tb\n"),
        ];
        for (text, old, new, expected) in cases {
            assert_eq!(replace(text, old, new, false).unwrap(), expected, "{text:?}");
        }
        assert_eq!(replace("a\r\na\n", "a", "b\nc", true).unwrap(), "b\r\nc\r\nb\nc\n");
    }

    #[test]
    fn anything_else_is_refused_with_the_real_text() {
        let cases = [
            ("if a {\n one()\n}\n", "if a {\n two()\n}", "2→ one()"),
            ("x\nit’s old\n", "it's old", "’ (U+2019)"),
            ("x = 1\nx = 1\n", "x = 1", "2 times, at lines 1, 2"),
            ("aaa", "aa", "2 times"),
            ("a\r\nb\na\nb\n", "a\nb", "2 times"),
            ("\ta\n\t\ta\n", "  a", "fits at lines 1, 2"),
            ("one\ntwo\n", "1→one\n2→two", "line numbers"),
            ("a \nb\n", "a\nb", "1→a \n"),
            ("a\n", "\t", "Read the file"),
        ];
        for (text, old, expected) in cases {
            let error = replace(text, old, "new", false).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
