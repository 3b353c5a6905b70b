//! JSON as people type it in settings files.

/// Blanks out comments and trailing commas. Every offset and line stays as it is in `text`.
/// Text that cannot be scanned is returned as it is, for the parser to point at the fault.
pub fn strict(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    if json_strip_comments::strip_slice(&mut bytes).is_err() {
        return text.to_owned();
    }
    text.match_indices('\n').for_each(|(at, _)| bytes[at] = b'\n');
    String::from_utf8(bytes).unwrap_or_else(|_| text.to_owned())
}
