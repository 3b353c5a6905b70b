//! A file as text, and the way back from changed text to bytes.
//!
//! A model works on decoded text with LF endings. What it did not change must come back as the very same bytes, so
//! new text is compared with the old: lines keep the ending they had, and bytes that have no faithful decoding are
//! copied rather than encoded again.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::codec::Codec;
use super::lines::{self, LineOrigin};
use crate::protocol::Node;

pub struct Text<'a> {
    bytes: &'a [u8],
    pub codec: Codec,
    /// Without the byte-order mark, and with the file's own line endings.
    pub string: Cow<'a, str>,
}

impl<'a> Text<'a> {
    /// `None` for a binary file.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        Codec::detect(bytes).map(|codec| Self { bytes, codec, string: codec.decode(&bytes[codec.bom..]) })
    }

    /// The file with all its text replaced. It keeps its line endings, unless `new` spells out its own.
    pub fn rewritten(&self, new: &str) -> Result<Vec<u8>> {
        let new = new.strip_prefix('\u{feff}').filter(|_| self.codec.bom > 0).unwrap_or(new);
        if new.contains("\r\n") {
            return self.encoded(new);
        }
        self.encoded(&with_endings_of(&lines::split(&self.string), new, "\n"))
    }

    /// The bytes of the file if its text were exactly `new`.
    pub fn encoded(&self, new: &str) -> Result<Vec<u8>> {
        let (bom, body) = self.bytes.split_at(self.codec.bom);
        if self.codec.encode(&self.string).is_some_and(|again| again == body) {
            return Ok([bom, &self.encode(new)?].concat());
        }
        let unsafe_edit = || {
            anyhow!(
                "The file has bytes that are not valid {}, shown as \u{fffd}, and this change cannot keep them. \
                 Edit only the text around them, or use Bash.",
                self.codec.encoding.name()
            )
        };
        let mut bytes = Vec::new();
        let mut rest = body;
        for (kind, piece) in pieces(&self.string, new) {
            if kind == PieceKind::Added {
                ensure!(!piece.contains('\u{fffd}'), unsafe_edit());
                bytes.extend_from_slice(&self.encode(&piece)?);
                continue;
            }
            let (old, later) = rest.split_at(self.codec.length_of(&piece, rest).ok_or_else(unsafe_edit)?);
            bytes.extend_from_slice(if kind == PieceKind::Kept { old } else { &[] });
            rest = later;
        }
        ensure!(self.codec.decode(&bytes) == new, unsafe_edit());
        Ok([bom, &bytes].concat())
    }

    fn encode<'t>(&self, text: &'t str) -> Result<Cow<'t, [u8]>> {
        self.codec.encode(text).ok_or_else(|| {
            let foreign = text.chars().find(|c| self.codec.encode(&c.to_string()).is_none()).unwrap_or('\u{fffd}');
            anyhow!(
                "The file is in {}, which cannot hold {foreign} (U+{:04X}). Use an escape or another character.",
                self.codec.encoding.name(),
                u32::from(foreign)
            )
        })
    }
}

/// Gives each line of `new` the ending of the old line that it is, replaces or follows. `usual` is the last resort.
pub fn with_endings_of(old: &[&str], new: &str, usual: &str) -> String {
    let endings: Vec<&str> = old.iter().map(|line| lines::parts(line).1).collect();
    let usual = endings.iter().copied().rfind(|ending| !ending.is_empty()).unwrap_or(usual);
    if endings.iter().all(|ending| ending.is_empty() || *ending == usual) {
        return new.replace('\n', usual);
    }
    let old: Vec<&str> = old.iter().map(|line| lines::parts(line).0).collect();
    let new: Vec<&str> = new.split('\n').collect();
    let ended = new.len() - 1;
    let mut styled = String::new();
    for (index, LineOrigin::Same(at) | LineOrigin::Near(at)) in lines::origins(&old, &new).into_iter().enumerate() {
        styled.push_str(new[index]);
        if index < ended {
            styled.push_str(if endings[at].is_empty() { usual } else { endings[at] });
        }
    }
    styled
}

#[derive(Clone, Copy, PartialEq)]
enum PieceKind {
    Kept,
    Removed,
    Added,
}

/// A character-level diff from `old` to `new`.
fn pieces(old: &str, new: &str) -> Vec<(PieceKind, String)> {
    let old = lines::split(old);
    let new = lines::split(new);
    let characters = |lines: &[&str]| lines.iter().flat_map(|line| line.chars()).collect::<Vec<_>>();
    let mut pieces = Vec::new();
    let mut line = 0;
    for block in lines::replacements(&old, &new) {
        pieces.push((PieceKind::Kept, old[line..block.old.start].concat()));
        line = block.old.end;
        let before = characters(&old[block.old]);
        let after = characters(&new[block.new]);
        let mut at = 0;
        for replacement in lines::replacements(&before, &after) {
            pieces.push((PieceKind::Kept, before[at..replacement.old.start].iter().collect()));
            at = replacement.old.end;
            pieces.push((PieceKind::Removed, before[replacement.old].iter().collect()));
            pieces.push((PieceKind::Added, after[replacement.new].iter().collect()));
        }
        pieces.push((PieceKind::Kept, before[at..].iter().collect()));
    }
    pieces.push((PieceKind::Kept, old[line..].concat()));
    pieces
}

/// `None` unless it is a text file.
pub fn text_of(node: &Node) -> Option<String> {
    let Node::File { bytes, .. } = node else { return None };
    Some(Text::of(bytes)?.string.into_owned())
}

/// `None` unless it is a text file of at most `max_bytes`.
pub fn read_text(path: &Path, max_bytes: u64) -> Option<String> {
    text_of(&super::read_node(path, max_bytes).ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_rewrite_keeps_the_style_of_the_file() {
        let cases: [(&[u8], &str, &[u8]); 7] = [
            (b"a\r\nb\r\n", "a\nx\nb\n", b"a\r\nx\r\nb\r\n"),
            (b"a\r\nb\nc\r\n", "a\nB\nx\nc\n", b"a\r\nB\nx\nc\r\n"),
            (b"a\rb\r", "a\nc\n", b"a\rc\r"),
            (b"a\nb\n", "a\r\nb\r\n", b"a\r\nb\r\n"),
            (b"\xef\xbb\xbfa\n", "\u{feff}b\n", b"\xef\xbb\xbfb\n"),
            (b"\xfe\xff\0a\0\r\0\n", "é\n", b"\xfe\xff\0\xe9\0\r\0\n"),
            (b"\xc3\xa9 1 \xff 2\n", "é 3 \u{fffd} 4\n", b"\xc3\xa9 3 \xff 4\n"),
        ];
        for (before, new, after) in cases {
            assert_eq!(Text::of(before).unwrap().rewritten(new).unwrap(), after, "{new:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::sys::seeded(300))]

        #[test]
        fn whatever_the_bytes_a_change_touches_only_its_own(
            head in prop::collection::vec(1..=255u8, 0..30),
            tail in prop::collection::vec(1..=255u8, 0..30),
        ) {
            let around = |middle: &[u8]| [b" ", &head[..], middle, &tail[..]].concat();
            let before = around(b"\n\n\nOLD\n");
            let text = Text::of(&before).unwrap();
            prop_assert_eq!(text.encoded(&text.string.replace("OLD", "NEWER")).unwrap(), around(b"\n\n\nNEWER\n"));
        }
    }
}
