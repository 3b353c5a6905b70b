//! Cutting text safely, and keeping it from acting on a terminal.

use std::borrow::Cow;

/// The longest start of `text` that fits in `max_bytes`.
pub fn head(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(max_bytes)).0
}

/// The longest end of `text` that fits in `max_bytes`.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.ceil_char_boundary(text.len().saturating_sub(max_bytes))).1
}

/// `text` as one sanitised line of at most `max_chars`, ending in an ellipsis if it was cut.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let clean = sanitize(head(text.trim_start(), max_chars.saturating_mul(16)));
    let line = clean.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max_chars {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// As one word of a shell command.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Splits at spaces, keeping together what a pair of quotes encloses. An apostrophe inside a word is no quote.
pub fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let quoted = ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let (word, after) = quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word.to_owned());
        rest = after.trim_start();
    }
    words
}

/// "1 file", "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A count in a few characters: "950", "12.3k", "1.2M".
pub fn compact_number(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..100_000 => format!("{:.1}k", count as f64 / 1e3),
        100_000..1_000_000 => format!("{}k", count / 1_000),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Removes escape sequences and control characters, keeping tabs and line ends. A lone CR becomes a line end.
pub fn sanitize(text: &str) -> Cow<'_, str> {
    if text.chars().any(is_control) { Cow::Owned(Sanitizer::default().push(text)) } else { Cow::Borrowed(text) }
}

/// Escapes invisible and bidirectional control characters, for text that the user must approve.
pub fn reveal(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return Cow::Borrowed(text);
    }
    let spelt = |c: char| if is_hidden(c) { format!("<U+{:04X}>", u32::from(c)) } else { c.to_string() };
    Cow::Owned(text.chars().map(spelt).collect())
}

/// Normalises pasted text: removes invisible characters, and converts typographic ones to ASCII.
pub fn normalize_pasted(text: &str) -> String {
    let typed = |c: char| match c {
        _ if c.is_whitespace() => Some(if c.is_ascii() { c } else { ' ' }),
        _ if is_hidden(c) || matches!(c, '\u{fe00}'..='\u{fe0f}') => None,
        '‘' | '’' | '‚' => Some('\''),
        '“' | '”' | '„' | '«' | '»' => Some('"'),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        // The full-width forms of ASCII.
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(c) - 0xfee0),
        _ => Some(c),
    };
    text.chars().filter_map(typed).collect()
}

/// Without one pair of quotes around the whole.
pub fn unquoted(text: &str) -> &str {
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote));
    ['"', '\'', '`'].into_iter().find_map(inside).unwrap_or(text)
}

fn is_control(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

pub fn is_hidden(c: char) -> bool {
    is_control(c)
        || matches!(c,
            '\u{a0}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{3164}' | '\u{feff}'
            | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{2060}'..='\u{206f}' | '\u{fff9}'..='\u{fffb}'
            | '\u{ffa0}' | '\u{e0000}'..='\u{e01ef}')
}

/// [`sanitize`] for text that arrives in pieces, which may cut a sequence in two.
#[derive(Clone, Copy, Debug, Default)]
pub enum Sanitizer {
    #[default]
    Text,
    AfterReturn,
    Escape,
    Parameters,
    /// Inside a title, link or the like. A line end also closes it, so that an unclosed one hides one line at most.
    Payload,
}

impl Sanitizer {
    pub fn push(&mut self, piece: &str) -> String {
        let mut clean = String::with_capacity(piece.len());
        for c in piece.chars() {
            *self = match (*self, c) {
                (Self::AfterReturn, '\n') => Self::Text,
                (Self::AfterReturn, '\r') => Self::AfterReturn,
                (_, '\x1b') => Self::Escape,
                (_, '\n' | '\r') => {
                    clean.push('\n');
                    if c == '\r' { Self::AfterReturn } else { Self::Text }
                }
                (Self::Escape, '[') => Self::Parameters,
                (Self::Escape, ']' | 'P' | 'X' | '^' | '_') => Self::Payload,
                (Self::Escape, ' '..='/') => Self::Escape,
                (Self::Parameters, ' '..='?') => Self::Parameters,
                (Self::Escape | Self::Parameters, '0'..='~') | (Self::Payload, '\x07') => Self::Text,
                (Self::Payload, _) => Self::Payload,
                _ => {
                    clean.extend(Some(c).filter(|c| !is_control(*c)));
                    Self::Text
                }
            };
        }
        clean
    }
}

/// "40ms", "1.2s", "45s", "3m 05s".
pub fn duration(milliseconds: u64) -> String {
    match (milliseconds, milliseconds / 1_000) {
        (0, _) => "<1ms".into(),
        (1..1_000, _) => format!("{milliseconds}ms"),
        (_, seconds @ 0..10) => format!("{seconds}.{}s", milliseconds % 1_000 / 100),
        (_, seconds @ 0..60) => format!("{seconds}s"),
        (_, seconds @ 0..3_600) => format!("{}m {:02}s", seconds / 60, seconds % 60),
        (_, seconds) => format!("{}h {:02}m", seconds / 3_600, seconds / 60 % 60),
    }
}

/// The character that is typed for one that only looks like it: a no-break space, or a typographic quote.
pub fn plain_form(c: char) -> char {
    match c {
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        other => other,
    }
}

/// The first `max` items, and how many more there are.
pub fn listed(items: impl IntoIterator<Item = String>, max: usize) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(max).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_removed_wherever_the_text_is_cut() {
        let dirty = "\x1b[2J\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07a\rb\x1b]8;;x\x1b\\c\x1b(B\u{9b}\0\tend";
        for cut in (0..=dirty.len()).filter(|cut| dirty.is_char_boundary(*cut)) {
            let (first, second) = dirty.split_at(cut);
            let mut sanitizer = Sanitizer::default();
            assert_eq!(sanitizer.push(first) + &sanitizer.push(second), "red\na\nbc\tend");
        }
    }

    #[test]
    fn cuts_fall_between_characters() {
        for lead in ["", "a", "ab"] {
            let text = format!("{lead}{}", "あ".repeat(5_000));
            assert!((98..=100).contains(&head(&text, 100).len()));
            assert_eq!(tail(&text, 100), "あ".repeat(33));
            assert_eq!(one_line(&text, 10).chars().count(), 10);
        }
    }

    #[test]
    fn hidden_characters_are_spelt_out() {
        assert_eq!(reveal("rm\u{202e} a\x1b\n"), "rm<U+202E> a<U+001B>\n");
    }
}
