//! Telling text from binary, and which encoding a file is in.

use std::borrow::Cow;

use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::sys::files::encoding_of;

/// How much of a file a legacy encoding is guessed from.
const SAMPLE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codec {
    pub encoding: &'static Encoding,
    /// The length of the byte-order mark.
    pub bom: usize,
}

impl Codec {
    /// `None` for a binary file.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        let (encoding, bom) = match Encoding::for_bom(bytes) {
            Some(marked) => marked,
            None if bytes.contains(&0) => (encoding_of(&bytes[..bytes.len().min(512)]), 0),
            None if is_mostly_utf8(bytes) => (UTF_8, 0),
            None => (legacy_encoding(legacy_sample(bytes)), 0),
        };
        let codec = Self { encoding, bom };
        let binary = match codec.is_wide() {
            true => codec.decode(&bytes[bom..]).contains(|c| c < '\x07'),
            false => bytes.contains(&0),
        };
        (!binary).then_some(codec)
    }

    pub fn is_wide(self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    /// Bytes that mean nothing become U+FFFD.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        self.encoding.decode_without_bom_handling(bytes).0
    }

    /// `None` unless the bytes would read back as `text`.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        if self.is_wide() {
            let bytes_of = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(bytes_of).collect());
        }
        let (bytes, _, _) = self.encoding.encode(text);
        (self.decode(&bytes) == text).then_some(bytes)
    }

    /// The same lines that [`super::lines::split`] finds in the decoded text.
    pub fn lines(self, bytes: &[u8]) -> Vec<&[u8]> {
        let ends_of = |terminator| {
            let unit = self.encode(terminator).unwrap_or_default();
            let units = bytes.chunks_exact(unit.len()).enumerate();
            units.filter(|(_, found)| **found == *unit).map(|(at, _)| (at + 1) * unit.len()).collect::<Vec<_>>()
        };
        let ends = Some(ends_of("\n")).filter(|ends| !ends.is_empty()).unwrap_or_else(|| ends_of("\r"));
        let mut start = 0;
        let lines = ends.into_iter().chain([bytes.len()]).map(|end| &bytes[std::mem::replace(&mut start, end)..end]);
        lines.filter(|line| !line.is_empty()).collect()
    }

    /// How many of the first `bytes` decode to `text`.
    pub fn length_of(self, text: &str, bytes: &[u8]) -> Option<usize> {
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let mut taken = 0;
        let mut decoded = 0;
        while decoded < text.len() && taken < bytes.len() {
            decoded += decoder.decode_to_utf8(&bytes[taken..=taken], &mut [0; 16], false).2;
            taken += 1;
        }
        // A broken sequence shows only once the character after it has been read.
        (taken.saturating_sub(4)..=taken).rev().find(|length| self.decode(&bytes[..*length]) == text)
    }
}

/// A few stray bytes do not make a UTF-8 file a legacy one.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    if str::from_utf8(bytes).is_ok() {
        return true;
    }
    let balance = |chunk: std::str::Utf8Chunk| {
        chunk.valid().chars().filter(|c| !c.is_ascii()).count() as isize - isize::from(!chunk.invalid().is_empty())
    };
    bytes.utf8_chunks().map(balance).sum::<isize>() >= 0
}

/// The detector is made for prose, and goes astray on source code with a word or two that is not ASCII.
fn legacy_encoding(sample: &[u8]) -> &'static Encoding {
    let guess = encoding_of(sample);
    if !guess.is_single_byte() {
        return guess;
    }
    // In single-byte encodings these first bytes are rare marks, which do not come in such a row.
    let is_japanese = |four: &[u8]| matches!(four, [0x81..=0x9f, 0x80..=0xff, 0x81..=0x9f, _]);
    let runs = || sample.split(u8::is_ascii).map(<[u8]>::len);
    if sample.windows(4).any(is_japanese) && !SHIFT_JIS.decode_without_bom_handling(sample).1 {
        SHIFT_JIS
    } else if runs().all(|run| run < 3) && runs().sum::<usize>() < 6 {
        WINDOWS_1252
    } else {
        guess
    }
}

/// Starts just before the first byte that is not ASCII, and ends between characters.
fn legacy_sample(bytes: &[u8]) -> &[u8] {
    let rest = &bytes[Encoding::ascii_valid_up_to(bytes).saturating_sub(64)..];
    let end = rest.iter().skip(SAMPLE_BYTES).position(|byte| *byte < b'0');
    &rest[..end.map_or(rest.len(), |end| SAMPLE_BYTES + end)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_or_two_is_enough_to_tell_the_encoding() {
        let cases = [
            ("# 日本語\n", SHIFT_JIS),
            ("これは日本語\n", SHIFT_JIS),
            ("price = £5\n", WINDOWS_1252),
            ("x = 'naïve'\n", WINDOWS_1252),
            ("“I’m here”\n", WINDOWS_1252),
            ("# привет мир\n", encoding_rs::WINDOWS_1251),
            ("# 这是中文注释\n", encoding_rs::GBK),
        ];
        for (text, encoding) in cases {
            assert_eq!(Codec::detect(&encoding.encode(text).0), Some(Codec { encoding, bom: 0 }), "{text}");
        }
    }
}
