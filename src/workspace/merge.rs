//! Three-way merge.
//!
//! Changes to different lines merge even when the lines are neighbours, which `diff3` would call a conflict: an undo
//! should not stop because the user edited the next line.

use std::ops::Range;

use super::codec::Codec;
use super::lines;
use crate::protocol::Node;

/// `base` with the changes of both sides. `None` if they conflict.
pub fn merge(base: &Node, ours: &Node, theirs: &Node) -> Option<Node> {
    if let Some(only_change) = pick(base, ours, theirs) {
        return Some(only_change.clone());
    }
    let [Some(base), Some(ours), Some(theirs)] = [base, ours, theirs].map(|node| match node {
        Node::File { bytes, mode } => Some((bytes, mode)),
        _ => None,
    }) else {
        return None;
    };
    let bytes =
        pick(base.0, ours.0, theirs.0).cloned().or_else(|| merge_lines([base.0, ours.0, theirs.0]).map(Into::into));
    Some(Node::File { bytes: bytes?, mode: *pick(base.1, ours.1, theirs.1)? })
}

/// The side that differs from `base`. `None` if both do, and from each other.
pub fn pick<'a, T: PartialEq>(base: &T, ours: &'a T, theirs: &'a T) -> Option<&'a T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

#[derive(PartialEq)]
struct Edit<'a> {
    replaced: Range<usize>,
    lines: &'a [&'a [u8]],
}

fn merge_lines(versions: [&[u8]; 3]) -> Option<Vec<u8>> {
    let [Some(codec), Some(our_codec), Some(their_codec)] = versions.map(Codec::detect) else { return None };
    if [our_codec, their_codec].iter().any(|other| other.is_wide() != codec.is_wide()) {
        return None;
    }
    let (base_bom, base) = versions[0].split_at(codec.bom);
    let (our_bom, ours) = versions[1].split_at(our_codec.bom);
    let (their_bom, theirs) = versions[2].split_at(their_codec.bom);
    let [base, ours, theirs] = [base, ours, theirs].map(|bytes| codec.lines(bytes));
    let mut edits = Vec::new();
    for side in [&ours, &theirs] {
        edits.extend(
            lines::replacements(&base, side)
                .into_iter()
                .map(|replacement| Edit { replaced: replacement.old, lines: &side[replacement.new] }),
        );
    }
    edits.sort_by_key(|edit| (edit.replaced.start, edit.replaced.end));
    edits.dedup();
    if edits.windows(2).any(|pair| conflicts(&pair[0], &pair[1])) {
        return None;
    }
    let mut merged = Vec::new();
    let mut done = 0;
    for edit in edits {
        merged.extend_from_slice(&base[done..edit.replaced.start]);
        merged.extend_from_slice(edit.lines);
        done = edit.replaced.end;
    }
    merged.extend_from_slice(&base[done..]);
    let body = merged.concat();
    // One side may have taken the ending off the line that the other added to.
    (codec.lines(&body).len() == merged.len()).then_some([*pick(&base_bom, &our_bom, &their_bom)?, &body].concat())
}

fn conflicts(first: &Edit, second: &Edit) -> bool {
    // Where an insertion touches a change that holds the same lines, both sides may mean the same thing.
    let repeats =
        |a: &Edit, b: &Edit| a.replaced.is_empty() && (b.lines.starts_with(a.lines) || b.lines.ends_with(a.lines));
    first.replaced.end > second.replaced.start
        || first.replaced == second.replaced
        || first.replaced.end == second.replaced.start && (repeats(first, second) || repeats(second, first))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::file_node;

    #[test]
    fn different_lines_merge_and_the_same_lines_do_not() {
        let cases = [
            ("a\nb\n", "A\nb\n", "a\nB\n", Some("A\nB\n")),
            ("a\r\n", "a\r\nmine\r\n", "A\r\n", Some("A\r\nmine\r\n")),
            ("a\nb\nc\n", "A\nb\nC\n", "A\nb\nc\n", Some("A\nb\nC\n")),
            ("\u{feff}a\n", "\u{feff}x\na\n", "\u{feff}A\n", Some("\u{feff}x\nA\n")),
            ("a\n", "b\n", "c\n", None),
            ("a\n", "a\nb\n", "a\nc\n", None),
            ("a\nb\nc\n", "a\nb\nx\nc\n", "a\n", None),
            ("a\n", "a\nb\n", "a", None),
            ("a\nb\n", "a\nx\nb\n", "a\nx\nB\n", None),
            ("\0a\nb\n", "\0A\nb\n", "\0a\nB\n", None),
        ];
        for (base, ours, theirs, merged) in cases {
            let [base, ours, theirs] = [base, ours, theirs].map(file_node);
            assert_eq!(merge(&base, &ours, &theirs), merged.map(file_node), "{merged:?}");
            assert_eq!(merge(&base, &theirs, &ours), merged.map(file_node), "{merged:?}");
        }
    }

    #[test]
    fn a_mode_merges_with_an_edit_but_a_deletion_does_not() {
        let executable = |text: &str| Node::File { bytes: text.as_bytes().into(), mode: 0o755 };
        assert_eq!(merge(&file_node("a"), &executable("a"), &file_node("b")), Some(executable("b")));
        assert_eq!(merge(&file_node("a"), &Node::Absent, &file_node("b")), None);
    }
}
