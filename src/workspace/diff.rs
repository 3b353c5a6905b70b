//! A change as hunks that can be read, and taken one by one.
//!
//! Lines are compared as bytes and decoded only to be shown, so that any choice of hunks is byte-exact.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use unicode_segmentation::UnicodeSegmentation;

use super::codec::Codec;
use super::content::{self, Content};
use super::lines::{self, Replacement};
use super::{format_size, preceding};
use crate::protocol::{ChangeKind, DiffLine, FileChange, FileDiff, Hunk, HunkContext, LineKind, Node};
use crate::sys::{paths, text};

const CONTEXT_LINES: usize = 3;
/// Larger changes are listed without hunks.
const MAX_SHOWN_BYTES: usize = 8 << 20;
/// Larger files are not even compared by line.
const MAX_COMPARED_BYTES: u64 = 32 << 20;
/// Changed words are marked in blocks up to this size, and for this long.
const MAX_MARKED_BYTES: usize = 8 << 10;
const WORD_DIFF_TIMEOUT: Duration = Duration::from_millis(500);

pub fn diff(change: &FileChange<impl Content>, root: &Path) -> FileDiff {
    Comparison::new(change.clone(), root).diff
}

pub struct Comparison<C = Arc<[u8]>> {
    pub change: FileChange<C>,
    pub diff: FileDiff,
    /// The bytes that each hunk stands for.
    spans: Vec<Replacement>,
}

impl<C: Content> Comparison<C> {
    pub fn new(change: FileChange<C>, root: &Path) -> Self {
        let kind = match (&change.before, &change.after) {
            (Node::Absent, _) => ChangeKind::Created,
            (_, Node::Absent) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        let path = paths::shown(&change.path, root);
        let notes = notes_on(&change.before, &change.after);
        let mut diff = FileDiff { path, kind, notes, hunks: Vec::new(), added: 0, removed: 0, errors: Vec::new() };
        let mut spans = Vec::new();
        if let (Some(old), Some(new)) = (content_of(&change.before), content_of(&change.after))
            && old != new
        {
            let sizes = [old, new].map(|content| content.map_or(0, Content::size));
            let load = |content: Option<&C>| content.map_or_else(|| Ok(Arc::default()), Content::load);
            if sizes.iter().any(|size| *size > MAX_COMPARED_BYTES) {
                diff.notes.push(with_sizes("too large to show", sizes));
            } else {
                match load(old).and_then(|old| Ok((old, load(new)?))) {
                    Ok((old, new)) => spans = compare(&old, &new, change.group.is_none(), &mut diff),
                    Err(error) => diff.notes.push(format!("cannot be shown: {error}")),
                }
            }
        }
        Self { change, diff, spans }
    }

    pub fn load(&self) -> io::Result<Comparison> {
        Ok(Comparison {
            change: content::load_change(&self.change)?,
            diff: self.diff.clone(),
            spans: self.spans.clone(),
        })
    }
}

impl Comparison {
    /// The file with only the hunks that are `taken`. What the notes describe goes with any of them.
    pub fn select(&self, taken: impl Fn(usize) -> bool) -> Node {
        let FileChange { before, after, .. } = &self.change;
        let count = (0..self.spans.len()).filter(|hunk| taken(*hunk)).count();
        match (before, after) {
            _ if count == self.spans.len() => after.clone(),
            (Node::File { bytes: old, .. }, Node::File { bytes: new, mode }) if count > 0 => {
                let mut bytes = Vec::new();
                let mut done = 0;
                for (_, span) in self.spans.iter().enumerate().filter(|(hunk, _)| taken(*hunk)) {
                    bytes.extend_from_slice(&old[done..span.old.start]);
                    bytes.extend_from_slice(&new[span.new.clone()]);
                    done = span.old.end;
                }
                bytes.extend_from_slice(&old[done..]);
                Node::File { bytes: bytes.into(), mode: *mode }
            }
            _ => before.clone(),
        }
    }
}

/// Bounds the memory of a listing of files. Large diffs and small ones have a share each, so that data files do not
/// crowd out source files. The diff that uses up a share is still whole.
#[derive(Default)]
pub struct HunkBudget {
    used_by_small: usize,
    used_by_large: usize,
}

impl HunkBudget {
    const SHARE_BYTES: usize = 8 << 20;
    const MAX_SMALL_BYTES: usize = 256 << 10;
    const NOTE: &str = "too many changes to show";

    /// Takes away the hunks if their share is used up.
    pub fn admit(&mut self, diff: FileDiff) -> FileDiff {
        let lines = diff.hunks.iter().flat_map(|hunk| hunk.lines.iter());
        let bytes: usize = lines.map(|line| size_of::<DiffLine>() + line.text.len()).sum();
        let used = if bytes > Self::MAX_SMALL_BYTES { &mut self.used_by_large } else { &mut self.used_by_small };
        if bytes > 0 && *used >= Self::SHARE_BYTES {
            return Self::refuse(diff);
        }
        *used += bytes;
        diff
    }

    pub fn refuse(mut diff: FileDiff) -> FileDiff {
        diff.notes.push(Self::NOTE.to_owned());
        FileDiff { hunks: Vec::new(), ..diff }
    }

    pub fn has_refused(diff: &FileDiff) -> bool {
        diff.notes.iter().any(|note| note == Self::NOTE)
    }
}

/// Hunks as unified-diff text for the model, cut at `max_bytes`.
pub fn unified(hunks: &[Hunk], max_bytes: usize) -> String {
    let mut output = String::new();
    for hunk in hunks {
        output += &format!("@@ line {} @@\n", hunk.old_start);
        for line in hunk.lines.iter() {
            let sign = match line.kind {
                LineKind::Context => ' ',
                LineKind::Removed => '-',
                LineKind::Added => '+',
            };
            output += &format!("{sign}{}\n", lines::parts(&line.text).0);
            if output.len() > max_bytes {
                return format!("{}\n[cut here]\n", text::head(&output, max_bytes));
            }
        }
    }
    output
}

/// `Some(None)` is empty, and `None` has no lines to compare.
fn content_of<C: Content>(node: &Node<C>) -> Option<Option<&C>> {
    match node {
        Node::Absent => Some(None),
        Node::File { bytes, .. } => Some(Some(bytes).filter(|bytes| bytes.size() > 0)),
        Node::Link { .. } | Node::Folder { .. } => None,
    }
}

fn with_sizes(note: &str, sizes: [u64; 2]) -> String {
    let sizes: Vec<String> = sizes.into_iter().filter(|size| *size > 0).map(format_size).collect();
    format!("{note}, {}", sizes.join(" → "))
}

fn notes_on<C: Content>(before: &Node<C>, after: &Node<C>) -> Vec<String> {
    let describe = |node: &Node<C>| match node {
        Node::Absent => String::new(),
        Node::File { bytes, .. } => format!("file, {}", format_size(bytes.size())),
        Node::Link { target } => format!("link to {}", target.display()),
        Node::Folder { .. } => "folder".to_owned(),
    };
    let note = match (before, after) {
        (Node::File { mode: old, .. }, Node::File { mode: new, .. })
        | (Node::Folder { mode: old }, Node::Folder { mode: new }) => {
            (old != new).then(|| format!("mode {old:o} → {new:o}"))
        }
        (Node::Absent, Node::File { bytes, mode }) | (Node::File { bytes, mode }, Node::Absent) => match bytes.size() {
            _ if mode & 0o7111 != 0 => Some(format!("mode {mode:o}")),
            0 => Some("empty".to_owned()),
            _ => None,
        },
        (Node::Absent, only) | (only, Node::Absent) => Some(describe(only)),
        _ => Some(format!("{} → {}", describe(before), describe(after))),
    };
    Vec::from_iter(note)
}

/// One version of a text file.
struct Side<'a> {
    codec: Codec,
    lines: Vec<&'a [u8]>,
    /// Where each line starts, and then where the last one ends.
    offsets: Vec<usize>,
}

impl<'a> Side<'a> {
    fn new(bytes: &'a [u8], codec: Codec, skipped: usize) -> Self {
        let lines = codec.lines(&bytes[skipped..]);
        let mut offsets = vec![skipped];
        for line in &lines {
            offsets.push(offsets[offsets.len() - 1] + line.len());
        }
        Self { codec, lines, offsets }
    }

    fn span(&self, lines: &Range<usize>) -> Range<usize> {
        self.offsets[lines.start]..self.offsets[lines.end]
    }

    fn shown(&self, line: usize, kind: LineKind) -> DiffLine {
        DiffLine { kind, text: self.codec.decode(self.lines[line]).into(), changed: Box::default() }
    }

    fn endings(&self) -> Option<&'static str> {
        let names = self.lines.iter().filter_map(|line| match lines::parts(&self.codec.decode(line)).1 {
            "" => None,
            "\n" => Some("LF"),
            "\r" => Some("CR"),
            _ => Some("CRLF"),
        });
        names.reduce(|so_far, name| if so_far == name { name } else { "mixed" })
    }
}

/// Fills in what differs between two contents, and returns the bytes of each hunk.
fn compare(old: &[u8], new: &[u8], with_hunks: bool, diff: &mut FileDiff) -> Vec<Replacement> {
    let Some((old_codec, mut new_codec)) = Codec::detect(old).zip(Codec::detect(new)) else {
        diff.notes.push(with_sizes("binary", [old.len() as u64, new.len() as u64]));
        return Vec::new();
    };
    // Which legacy encoding a file is in is a guess, and a small edit can sway it.
    if [old_codec, new_codec].iter().all(|codec| !codec.is_wide() && codec.encoding != encoding_rs::UTF_8) {
        new_codec = old_codec;
    }
    if !old.is_empty() && !new.is_empty() && old_codec != new_codec {
        let name = |codec: Codec| format!("{}{}", codec.encoding.name(), if codec.bom > 0 { " with BOM" } else { "" });
        let only_ascii_on_one_side = old_codec.bom == new_codec.bom && (old.is_ascii() || new.is_ascii());
        diff.notes.extend((!only_ascii_on_one_side).then(|| format!("{} → {}", name(old_codec), name(new_codec))));
    }
    let shared_bom = if old_codec == new_codec { old_codec.bom } else { 0 };
    let old = Side::new(old, old_codec, shared_bom);
    let new = Side::new(new, new_codec, shared_bom);
    if let (Some(before), Some(after)) = (old.endings(), new.endings())
        && before != after
    {
        diff.notes.push(format!("line endings {before} → {after}"));
    }
    let replacements = lines::replacements(&old.lines, &new.lines);
    diff.removed = replacements.iter().map(|replacement| replacement.old.len()).sum();
    diff.added = replacements.iter().map(|replacement| replacement.new.len()).sum();
    if replacements
        .iter()
        .map(|replacement| old.span(&replacement.old).len() + new.span(&replacement.new).len())
        .sum::<usize>()
        > MAX_SHOWN_BYTES
    {
        diff.notes.push("too large to show".to_owned());
        return Vec::new();
    }
    let deadline = Instant::now() + WORD_DIFF_TIMEOUT;
    let mut spans = Vec::new();
    for run in replacements.chunk_by(|a, b| b.old.start - a.old.end <= 2 * CONTEXT_LINES).filter(|_| with_hunks) {
        let first = &run[0];
        let last = &run[run.len() - 1];
        let old_lines = first.old.start..last.old.end;
        let new_lines = first.new.start..last.new.end;
        spans.push(Replacement { old: old.span(&old_lines), new: new.span(&new_lines) });
        diff.hunks.push(hunk_of(run, &old, &new, deadline));
    }
    preceding::fill(
        &mut diff.hunks,
        |line| old.codec.decode(old.lines[line]),
        |line| new.codec.decode(new.lines[line]),
    );
    spans
}

fn hunk_of(run: &[Replacement], old: &Side, new: &Side, deadline: Instant) -> Hunk {
    let lead = run[0].old.start.min(CONTEXT_LINES);
    let mut at = run[0].old.start - lead;
    let old_start = at + 1;
    let mut listed = Vec::new();
    let mut list = |kind, lines: Range<usize>| listed.extend(lines.map(|line| (kind, line)));
    for replacement in run {
        list(LineKind::Context, at..replacement.old.start);
        list(LineKind::Removed, replacement.old.clone());
        list(LineKind::Added, replacement.new.clone());
        at = replacement.old.end;
    }
    list(LineKind::Context, at..old.lines.len().min(at + CONTEXT_LINES));
    // With their number known, the lines are made in their place and never copied.
    let mut lines: Arc<[DiffLine]> = listed
        .into_iter()
        .map(|(kind, line)| if kind == LineKind::Added { new } else { old }.shown(line, kind))
        .collect();
    for block in Arc::make_mut(&mut lines).chunk_by_mut(DiffLine::shares_block) {
        let (removed, added) = block.split_at_mut(block.partition_point(|line| line.kind == LineKind::Removed));
        // Blocks of the same length were most likely changed line by line.
        let size = if removed.len() == added.len() { 1 } else { usize::MAX };
        let pairs = removed.chunks_mut(size).zip(added.chunks_mut(size));
        pairs.take_while(|_| Instant::now() < deadline).for_each(|(removed, added)| mark_words(removed, added));
    }
    Hunk { old_start, new_start: run[0].new.start - lead + 1, lines, preceding: HunkContext::default() }
}

/// Marks the changed words, unless the lines have so little in common that the marks would be noise.
fn mark_words(removed: &mut [DiffLine], added: &mut [DiffLine]) {
    let size = |lines: &[DiffLine]| lines.iter().map(|line| line.text.len()).sum::<usize>();
    if size(removed) + size(added) > MAX_MARKED_BYTES {
        return;
    }
    let (old, old_spans) = words(removed);
    let (new, new_spans) = words(added);
    let replacements = lines::replacements(&old, &new);
    let visible_len = |words: &[&str]| words.iter().map(|word| word.trim().len()).sum::<usize>();
    let kept = visible_len(&old)
        - replacements.iter().map(|replacement| visible_len(&old[replacement.old.clone()])).sum::<usize>();
    if kept * 4 < visible_len(&old).min(visible_len(&new)) {
        return;
    }
    mark(removed, replacements.iter().flat_map(|replacement| &old_spans[replacement.old.clone()]).collect());
    mark(added, replacements.iter().flat_map(|replacement| &new_spans[replacement.new.clone()]).collect());
}

/// `words` are in order. Those that touch get one mark.
fn mark(lines: &mut [DiffLine], words: Vec<&WordSpan>) {
    for in_line in words.chunk_by(|a, b| a.0 == b.0) {
        let runs = in_line.chunk_by(|a, b| a.1.end == b.1.start);
        let marks: Vec<_> = runs.map(|run| (run[0].1.start, run[run.len() - 1].1.end)).collect();
        lines[in_line[0].0].changed = marks.as_slice().into();
    }
}

/// A line, and bytes within it.
type WordSpan = (usize, Range<usize>);

/// Names and numbers whole, and everything else by grapheme.
fn words(lines: &[DiffLine]) -> (Vec<&str>, Vec<WordSpan>) {
    let mut spans: Vec<WordSpan> = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        let mut in_word = false;
        for (at, grapheme) in line.text.grapheme_indices(true) {
            // Scripts from U+2E80 up put no spaces between words.
            let is_letter = grapheme.starts_with(|c: char| c == '_' || c.is_alphanumeric() && c < '\u{2e80}');
            match spans.last_mut() {
                Some((_, word)) if in_word && is_letter => word.end += grapheme.len(),
                _ => spans.push((number, at..at + grapheme.len())),
            }
            in_word = is_letter;
        }
    }
    (spans.iter().map(|(line, range)| lines[*line].text.get(range.clone()).unwrap_or_default()).collect(), spans)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys::seeded;
    use crate::workspace::file_node;

    fn compared(before: Node, after: Node) -> Comparison {
        Comparison::new(FileChange { path: "/w/f".into(), before, after, group: None }, Path::new("/w"))
    }

    #[test]
    fn what_hunks_cannot_show_is_noted() {
        let cases = [
            (file_node("a\n"), Node::File { bytes: b"a\n"[..].into(), mode: 0o755 }, "mode 644 → 755"),
            (file_node("a\r\n"), file_node("a\n"), "line endings CRLF → LF"),
            (file_node("\u{feff}a\n"), file_node("a\n"), "UTF-8 with BOM → UTF-8"),
            (file_node([0; 3]), file_node([0; 2048]), "binary, 3 bytes → 2 KiB"),
            (Node::Absent, Node::Link { target: "x".into() }, "link to x"),
            (Node::Folder { mode: 0o755 }, file_node("a"), "folder → file, 1 byte"),
            (Node::Absent, file_node(""), "empty"),
        ];
        for (before, after, note) in cases {
            assert_eq!(compared(before, after).diff.notes, [note]);
        }
    }

    #[test]
    fn changed_words_are_marked() {
        let diff = compared(file_node("a\nlet größe = old(1);\n"), file_node("a\nlet größe = fresh(1);\n")).diff;
        let marked = |line: &DiffLine| line.changed.iter().map(|(a, b)| line.text.get(*a..*b).unwrap()).collect();
        assert_eq!(diff.hunks[0].lines.iter().map(marked).collect::<Vec<String>>(), ["", "old", "fresh"]);
        assert_eq!((diff.path.as_str(), diff.added, diff.removed), ("f", 1, 1));
    }

    #[test]
    fn a_long_listing_keeps_its_counts_and_the_hunks_of_small_files() {
        let large = compared(Node::Absent, file_node("line\n".repeat(100_000))).diff;
        let small = compared(file_node("a\n"), file_node("b\n")).diff;
        let mut budget = HunkBudget::default();
        let listed = [&large, &large, &large, &small].map(|diff| budget.admit(diff.clone()));
        let shown = listed.each_ref().map(|diff| (diff.hunks.len(), diff.added, HunkBudget::has_refused(diff)));
        assert_eq!(shown, [(1, 100_000, false), (1, 100_000, false), (0, 100_000, true), (1, 1, false)]);
    }

    /// What a reader of the hunks expects: the shown lines put in at the shown numbers.
    fn patched(old: &str, hunks: &[Hunk], taken: impl Fn(usize) -> bool) -> String {
        let mut lines: Vec<&str> = old.split_inclusive('\n').collect();
        for (_, hunk) in hunks.iter().enumerate().rev().filter(|(number, _)| taken(*number)) {
            let without = |kind| hunk.lines.iter().filter(move |line| line.kind != kind).map(|line| &*line.text);
            let range = hunk.old_start - 1..hunk.old_start - 1 + without(LineKind::Added).count();
            assert!(lines.splice(range, without(LineKind::Removed)).eq(without(LineKind::Added)));
        }
        lines.concat()
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn any_subset_of_hunks_gives_the_file_that_was_shown(
            rows in prop::collection::vec(("[abé]{0,2}\r?\n", prop::option::weighted(0.1, "([ax]\r?\n){0,3}")), 1..80),
            tails in ("z?", "z?"),
            wide in any::<bool>(),
            chosen in any::<u32>(),
        ) {
            let old = rows.iter().map(|row| row.0.as_str()).collect::<String>() + &tails.0;
            let new = rows.iter().map(|row| row.1.as_deref().unwrap_or(&row.0)).collect::<String>() + &tails.1;
            let saved = |text: &str| match wide {
                true => file_node(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
                false => file_node(text),
            };
            let comparison = compared(saved(&old), saved(&new));
            let taken = |hunk: usize| chosen >> hunk & 1 == 1;
            prop_assert_eq!(comparison.select(taken), saved(&patched(&old, &comparison.diff.hunks, taken)));
            prop_assert_eq!(patched(&old, &comparison.diff.hunks, |_| true), new);
        }
    }
}
