//! Where bash 3.2, which macOS ships, reads a command differently from later versions.
//!
//! It finds the end of `$(…)` by counting quotes and brackets, also those in a here-document, a comment or a `case`
//! pattern. So it may run what a later bash takes for text.

/// Whether it surely ends a substitution at the last character of `text`, which starts after the opening bracket.
pub fn ends_alike(text: &str) -> bool {
    // Whether it passes over a comment depends on the quotes around the substitution.
    [true, false].into_iter().all(|skips_comments| end_of(text.as_bytes(), skips_comments) == Some(text.len() - 1))
}

fn end_of(text: &[u8], skips_comments: bool) -> Option<usize> {
    let mut awaited = vec![b')'];
    let mut bytes = text.iter().copied().enumerate().peekable();
    while let Some((at, byte)) = bytes.next() {
        let before = at.checked_sub(1).map_or(b' ', |before| text[before]);
        match (*awaited.last()?, byte) {
            (close, _) if close == byte => drop(awaited.pop()),
            (b'\'', _) => {}
            (_, b'\\') => drop(bytes.next()),
            (b'`', _) => {}
            (b'"', b'(') if before == b'$' => awaited.push(b')'),
            (b'"', b'`') | (b')', b'\'' | b'"' | b'`') => awaited.push(byte),
            (b')', b'(') => awaited.push(b')'),
            (b')', b'#') if skips_comments && before.is_ascii_whitespace() => {
                while bytes.next_if(|(_, byte)| *byte != b'\n').is_some() {}
            }
            _ => {}
        }
        if awaited.is_empty() {
            return Some(at);
        }
    }
    None
}
