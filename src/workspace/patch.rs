//! The patch format that OpenAI's models are trained on. Every error is written for the model.
//!
//! A patch has no line numbers. Each chunk is looked for after the one before it, first exactly and then with less and
//! less regard for blanks and typography, and the first match wins. Lines of context stay as the file has them.

use anyhow::{Context, Result, bail, ensure};

use super::nearest::nearest;
use crate::sys::text::one_line;

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const END_OF_FILE: &str = "*** End of File";
const MAX_FILES: usize = 500;
const MAX_MISFITS: usize = 3;

#[derive(Debug, PartialEq)]
pub struct FilePatch {
    pub path: String,
    pub action: PatchAction,
}

#[derive(Debug, PartialEq)]
pub enum PatchAction {
    Add(String),
    Delete,
    Update { move_to: Option<String>, chunks: Vec<Chunk> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Chunk {
    /// Lines of the file that come before it, outermost first.
    anchors: Vec<String>,
    lines: Vec<(Mark, String)>,
    is_at_end: bool,
    /// Its first old line, from 1, if it has the header of a unified diff.
    line_number: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mark {
    Context,
    /// An empty line without its space: context, or only a gap between chunks.
    Blank,
    Removed,
    Added,
}

pub fn parse_patch(patch: &str) -> Result<Vec<FilePatch>> {
    let mut lines: Vec<(usize, &str)> = (1..).zip(patch.trim().lines()).collect();
    if let [(_, first), .., (_, last)] = lines[..]
        && first.contains("<<")
        && last.trim() == "EOF"
    {
        lines = lines[1..lines.len() - 1].to_vec();
    }
    let [(_, first), body @ .., (_, last)] = &lines[..] else { bail!("A patch is {BEGIN}, its files, and {END}.") };
    ensure!(first.trim() == BEGIN, "The patch must start with the line {BEGIN}.");
    ensure!(last.trim() == END, "The patch must end with the line {END}. If it was cut off, send smaller ones.");
    let mut files: Vec<FilePatch> = Vec::new();
    // Empty lines count only if more of the added file follows.
    let mut blanks = 0;
    for &(number, line) in body {
        let is_in_chunk = matches!(files.last(), Some(FilePatch { action: PatchAction::Update { chunks, .. }, .. }) if !chunks.is_empty());
        // In a chunk, a space before a marker makes it a line of context.
        let marker = if is_in_chunk && line.starts_with(' ') { line } else { line.trim() };
        if let Some(file) = file_header(marker) {
            ensure!(!file.path.is_empty(), "Line {number} of the patch names no file.");
            ensure!(files.len() < MAX_FILES, "A patch takes at most {MAX_FILES} files. Split it.");
            files.push(file);
            blanks = 0;
            continue;
        }
        let fits = match files.last_mut().map(|file| &mut file.action) {
            Some(PatchAction::Update { move_to, chunks }) => match marker.strip_prefix("*** Move to:") {
                Some(path) => chunks.is_empty() && move_to.replace(path.trim().to_owned()).is_none(),
                None => add_to_chunks(chunks, line, marker),
            },
            Some(PatchAction::Add(content)) if line.starts_with('+') => {
                content.extend([&"\n".repeat(std::mem::take(&mut blanks)), line.split_at(1).1, "\n"]);
                true
            }
            _ => {
                blanks += 1;
                marker.is_empty() || marker == END_OF_FILE
            }
        };
        ensure!(
            fits,
            "Line {number} of the patch is out of place: {}\nA file starts with *** Add File:, *** Delete File: or \
             *** Update File:. Each line of a new file starts with +, and each line of a chunk with a space, - or +.",
            one_line(line, 120)
        );
    }
    ensure!(!files.is_empty(), "The patch names no file.");
    for FilePatch { path, action } in &mut files {
        let PatchAction::Update { move_to, chunks } = action else { continue };
        for chunk in chunks.iter_mut() {
            while chunk.lines.pop_if(|(mark, _)| *mark == Mark::Blank).is_some() {}
        }
        chunks.retain(|chunk| !chunk.lines.is_empty());
        ensure!(move_to.is_some() || !chunks.is_empty(), "The update of {path} has no chunk.");
    }
    Ok(files)
}

fn file_header(line: &str) -> Option<FilePatch> {
    let (verb, path) = line.strip_prefix("*** ")?.split_once(" File:")?;
    let action = match verb {
        "Add" => PatchAction::Add(String::new()),
        "Delete" => PatchAction::Delete,
        "Update" => PatchAction::Update { move_to: None, chunks: Vec::new() },
        _ => return None,
    };
    Some(FilePatch { path: path.trim().to_owned(), action })
}

/// Returns whether the line belongs in a chunk. `marker` is the line as a marker would be read.
fn add_to_chunks(chunks: &mut Vec<Chunk>, line: &str, marker: &str) -> bool {
    let anchor = line.strip_prefix("@@");
    if chunks.is_empty() && line.is_empty() {
        return true;
    }
    if chunks.last().is_none_or(|chunk| anchor.is_some() && !chunk.lines.is_empty()) {
        chunks.push(Chunk::default());
    }
    let Some(chunk) = chunks.last_mut() else { return false };
    if let Some(anchor) = anchor {
        if let Some((numbers, _)) = anchor.strip_prefix(" -").and_then(|rest| rest.split_once("@@")) {
            chunk.line_number = Some(numbers.split([',', ' ']).next().and_then(|it| it.parse().ok()).unwrap_or(0));
            return true;
        }
        let anchor = anchor.trim_end().trim_end_matches(" @@");
        let anchor = anchor.strip_prefix(' ').unwrap_or(anchor);
        chunk.anchors.extend((!anchor.trim().is_empty()).then(|| anchor.to_owned()));
        return true;
    }
    let mark = match line.as_bytes().first() {
        _ if marker == END_OF_FILE => return !std::mem::replace(&mut chunk.is_at_end, true),
        None => Mark::Blank,
        Some(b' ') => Mark::Context,
        Some(b'-') => Mark::Removed,
        Some(b'+') => Mark::Added,
        Some(_) => return false,
    };
    chunk.lines.push((mark, line.get(1..).unwrap_or_default().to_owned()));
    true
}

/// `text` has LF endings. A missing one at its end stays missing.
pub fn apply(text: &str, chunks: &[Chunk]) -> Result<String> {
    let file: Vec<&str> = text.split_terminator('\n').collect();
    let mut result: Vec<&str> = Vec::new();
    let mut done = 0;
    let mut misfits = Vec::new();
    let mut previous = None;
    for (number, chunk) in (1..).zip(chunks) {
        let mut at = match chunk.locate(&file, done, previous, text) {
            Ok(at) => at,
            Err(_) if misfits.len() == MAX_MISFITS => break,
            Err(error) => {
                misfits.push(format!("chunk {number} does not fit: {error:#}"));
                continue;
            }
        };
        previous = Some((chunk, at));
        result.extend(&file[done..at]);
        for (mark, line) in &chunk.lines {
            match mark {
                Mark::Added => result.push(line),
                Mark::Context | Mark::Blank => result.push(file[at]),
                Mark::Removed => {}
            }
            at += usize::from(*mark != Mark::Added);
        }
        done = at;
    }
    ensure!(misfits.is_empty(), "{}", misfits.join("\n"));
    result.extend(&file[done..]);
    let ends_in_newline = !result.is_empty() && (text.is_empty() || text.ends_with('\n'));
    Ok(result.join("\n") + if ends_in_newline { "\n" } else { "" })
}

impl Chunk {
    /// The line at which it starts, which is not before `from`. `previous` is the chunk before it, with its line.
    fn locate(&self, file: &[&str], from: usize, previous: Option<(&Self, usize)>, text: &str) -> Result<usize> {
        let mut after = from;
        let mut anchor_line = from;
        for anchor in &self.anchors {
            // Several chunks of one function may each name it, and the last chunk may have reached into it.
            let is_passed = |(chunk, start): (&Self, usize)| {
                chunk.anchors.contains(anchor) || find(&file[..from], &[anchor], start).is_some()
            };
            let passed = || previous.is_some_and(is_passed).then_some(None);
            let found = find(file, &[anchor], after)
                .map(Some)
                .or_else(passed)
                .or_else(|| find_part(file, anchor, after).map(Some));
            let found = found.with_context(|| match find_part(file, anchor, 0) {
                Some(at) => format!("its @@ line is line {}, before the last chunk. Keep the file's order.", at + 1),
                None => format!("its @@ line is not in the file. {}", nearest(text, anchor)),
            })?;
            if let Some(found) = found {
                anchor_line = found;
                after = found + 1;
            }
        }
        let old: Vec<&str> =
            self.lines.iter().filter(|(mark, _)| *mark != Mark::Added).map(|(_, line)| &**line).collect();
        if let Some(number) = self.line_number.filter(|_| !file.is_empty()) {
            // Models miscount, so the number only chooses between places that fit.
            ensure!(!old.is_empty(), "it has no lines of context. Line numbers do not place a chunk.");
            let exact = number.checked_sub(1).filter(|at| *at >= after && find(file, &old, *at) == Some(*at));
            let is_ambiguous = find(file, &old, after).is_some_and(|first| find(file, &old, first + 1).is_some());
            if is_ambiguous {
                return exact.context("its lines are in several places. Add lines of context.");
            }
        }
        if old.is_empty() {
            return Ok(if self.anchors.is_empty() || self.is_at_end { file.len() } else { after });
        }
        let at_end = file.len().saturating_sub(old.len());
        let repeats_anchor = || find(&file[..file.len().min(anchor_line + old.len())], &old, anchor_line);
        let found = match self.is_at_end {
            true => find(file, &old, at_end.max(anchor_line)),
            false => repeats_anchor().filter(|_| after > anchor_line).or_else(|| find(file, &old, after)),
        };
        match (found, find(file, &old, 0)) {
            (Some(at), _) => Ok(at),
            (None, Some(at)) if self.is_at_end => {
                bail!("its lines are at line {}, not at the end of the file.", at + 1)
            }
            (None, Some(at)) => {
                bail!("its lines are at line {}, before its @@ line or the last chunk. Keep the file's order.", at + 1)
            }
            (None, None) => {
                bail!("its context and removed lines are not in the file. {}", nearest(text, &old.join("\n")))
            }
        }
    }
}

fn find(file: &[&str], wanted: &[&str], from: usize) -> Option<usize> {
    let comparisons: [fn(&str, &str) -> bool; 4] = [
        |a, b| a == b,
        |a, b| a.trim_end() == b.trim_end(),
        |a, b| a.trim() == b.trim(),
        |a, b| a.trim().chars().map(ascii_form).eq(b.trim().chars().map(ascii_form)),
    ];
    comparisons.into_iter().find_map(|is_same| {
        let fits = |lines: &[&str]| lines.iter().zip(wanted).all(|(real, wanted)| is_same(real, wanted));
        Some(from + file.get(from..)?.windows(wanted.len()).position(fits)?)
    })
}

/// The first line that holds `part`, and not just as the start of a longer name.
fn find_part(file: &[&str], part: &str, from: usize) -> Option<usize> {
    let part = part.trim();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let holds =
        |line: &&str| line.split(part).skip(1).any(|rest| !(part.ends_with(is_word) && rest.starts_with(is_word)));
    Some(from + file.get(from..)?.iter().position(holds)?)
}

fn ascii_form(c: char) -> char {
    match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other => crate::sys::text::plain_form(other),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn patched(text: &str, chunks: &str) -> Result<String> {
        let files = parse_patch(&format!("{BEGIN}\n*** Update File: f\n{chunks}\n{END}\n"))?;
        let [FilePatch { action: PatchAction::Update { chunks, .. }, .. }] = &files[..] else { bail!("no update") };
        apply(text, chunks)
    }

    #[test]
    fn chunks_go_where_they_say() {
        let twins = "class A:\n  def f():\n    x\nclass B:\n  def f():\n    x\n";
        let cases = [
            ("a\nb\na\n", "-a\n+c", "c\nb\na\n"),
            ("a\nb\na\n", "-a\n+c\n*** End of File", "a\nb\nc\n"),
            ("a\nb\na\n", "@@\n-a\n+1\n\n@@\n-a\n+2", "1\nb\n2\n"),
            ("a\nb", "@@ -2,1 +2,1 @@\n-b\n+c", "a\nc"),
            ("a\nb\na\n", "@@ -3,1 +3,1 @@ b\n-a\n+c", "a\nb\nc\n"),
            ("f_all\nx\nf()\nx\n", "@@ f\n-x", "f_all\nx\nf()\n"),
            ("    *** Delete File: x\nb\n", "@@\n     *** Delete File: x\n-b", "    *** Delete File: x\n"),
            ("a\n\nb\n", " a\n\n-b", "a\n\n"),
            ("a\nb\n", "+c", "a\nb\nc\n"),
            ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
            ("a\nb\nc\n", "@@ a\n a\n-b\n@@ a\n-c\n+d", "a\nd\n"),
            ("\ta  \nb\n", " a\n-b\n+c", "\ta  \nc\n"),
            ("  a\na\n", "-a\n+b", "  a\nb\n"),
            ("it’s – so\nb\n", " it's - so\n-b", "it’s – so\n"),
            ("*** Delete File: x\nb\n", "@@\n *** Delete File: x\n-b", "*** Delete File: x\n"),
            (
                twins,
                "@@ class B:\n@@   def f\n-    x\n+    y",
                "class A:\n  def f():\n    x\nclass B:\n  def f():\n    y\n",
            ),
        ];
        for (text, chunks, expected) in cases {
            assert_eq!(patched(text, chunks).unwrap(), expected, "{chunks}");
        }
    }

    #[test]
    fn what_does_not_fit_is_explained() {
        let cases = [
            ("-one\n-too", "1→one\n2→two"),
            ("-two\n@@\n-one", "Keep the file's order"),
            ("-one\n*** End of File", "not at the end"),
            ("@@ three\n-two", "its @@ line is not in the file"),
            ("-one\ntwo", "Line 4 of the patch is out of place: two"),
            ("@@ two\n+a\n@@ one\n+b", "Keep the file's order"),
            ("@@ -1,0 +2,1 @@\n+a", "no lines of context"),
            ("-won\n@@\n-too", "chunk 2 does not fit"),
            ("@@", "has no chunk"),
        ];
        for (chunks, expected) in cases {
            let error = format!("{:#}", patched("one\ntwo\n", chunks).unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
        assert!(parse_patch(&format!("{BEGIN}\n*** Add File: a\n+cut")).is_err());
    }

    #[test]
    fn a_wrapper_blanks_and_crlf_are_forgiven() {
        let patch = format!(
            "<<'EOF'\r\n {BEGIN} \r\n  *** Add File: a b \r\n+x\r\n\r\n+y\r\n\r\n*** Delete File: c\r\n{END}\r\nEOF\r\n"
        );
        let add = FilePatch { path: "a b".into(), action: PatchAction::Add("x\n\ny\n".into()) };
        assert_eq!(parse_patch(&patch).unwrap(), [add, FilePatch { path: "c".into(), action: PatchAction::Delete }]);
    }

    proptest! {
        #![proptest_config(crate::sys::seeded(300))]

        #[test]
        fn a_whole_diff_gives_the_new_text(lines in prop::collection::vec(("[ +-]", "[ab é@*]{0,3}"), 1..12)) {
            let side = |other: &str| lines.iter().filter(|(mark, _)| mark != other).map(|(_, line)| format!("{line}\n")).collect::<String>();
            let chunk: Vec<_> = lines.iter().map(|(mark, line)| format!("{mark}{line}")).collect();
            prop_assert_eq!(patched(&side("+"), &format!("@@\n{}", chunk.join("\n"))).unwrap(), side("-"));
        }

        #[test]
        fn no_line_that_a_patch_does_not_remove_is_lost(chunks in "((@@|@@ a| a| b|-b|\\+c||\\*\\*\\* End of File)\n){1,8}") {
            if let Ok(text) = patched("a\nb\na\nb\n", &chunks) {
                prop_assert_eq!(text.matches('a').count(), 2);
            }
        }
    }
}
