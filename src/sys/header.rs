//! The front matter (header) between `---` lines at the top of a skill, rule or agent file.
//!
//! It is meant to be YAML, but people write `description: Use when: ...` and `argument-hint: [file] [line]`, which a
//! YAML parser refuses or misreads. So each line is a key and the rest of the line, and whoever asks for a key says
//! whether it is text, a flag or a list. Quotes, block scalars, wrapped lines and both kinds of list work as in YAML.

use anyhow::{Result, bail, ensure};

use super::text::{is_hidden, normalize_pasted};

#[derive(Debug, Default)]
pub struct Header<'a> {
    fields: Vec<Field<'a>>,
    /// All but comments and the text of block scalars.
    lines: Vec<Line<'a>>,
    body: &'a str,
    lines_above_body: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// In the file, from 1.
    pub number: usize,
    pub text: &'a str,
    /// The key that it starts or is indented below.
    pub key: Option<&'a str>,
}

#[derive(Debug)]
struct Field<'a> {
    key: &'a str,
    value: &'a str,
    /// In the file, from 1.
    line: usize,
    /// The lines below it, up to the next key, with their indentation.
    more: Vec<&'a str>,
}

impl<'a> Header<'a> {
    /// The header, which may be absent, and the body. `text` has LF line ends.
    pub fn split(text: &'a str) -> Result<(Self, &'a str)> {
        ensure!(!text.contains('\0'), "it is not a text file");
        let mut header = Self::default();
        let start = text.trim_start_matches(|c: char| c.is_whitespace() || is_hidden(c));
        let (first, mut rest) = next_line(start);
        if normalize_pasted(first).trim_end() != "---" {
            return Ok((Self { body: text, ..header }, text.trim()));
        }
        let mut margin = None;
        let mut number = 1 + text.split_at(text.len() - start.len()).0.matches('\n').count();
        while !rest.is_empty() {
            let line;
            (line, rest) = next_line(rest);
            number += 1;
            let indent = line.len() - line.trim_start().len();
            let is_outer = margin.is_none_or(|margin| indent <= margin);
            match (key_and_value(line).filter(|_| is_outer), header.fields.last_mut()) {
                _ if is_outer && matches!(line.trim(), "---" | "...") => {
                    return Ok((Self { body: rest, lines_above_body: number, ..header }, rest.trim()));
                }
                _ if is_outer && line.trim_start().starts_with('#') => continue,
                (Some((key, value)), _) => {
                    margin = Some(indent);
                    header.fields.push(Field { key, value, line: number, more: Vec::new() });
                }
                (None, Some(field)) => field.more.push(line),
                (None, None) => {}
            }
            let field = header.fields.last().filter(|field| field.line == number || !is_outer);
            if !field.is_some_and(|field| !is_outer && field.value.starts_with(['|', '>'])) {
                header.lines.push(Line { number, text: line, key: field.map(|field| field.key) });
            }
        }
        bail!("its header has no end; close it with a line of ---")
    }

    /// Wrapped lines are joined by spaces, except in a `|` block. `None` if it is absent or blank.
    pub fn text(&self, key: &str) -> Option<String> {
        let Field { value, more, .. } = self.field(key)?;
        let more: Vec<_> = more.iter().map(|line| line.trim()).collect();
        let text = match uncommented(value).trim_end_matches(['-', '+']) {
            "|" => more.join("\n"),
            ">" => more.join(" "),
            _ => unquoted([&[*value], more.as_slice()].concat().join(" ").trim()),
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A name, number or the like, which unlike text may be followed by a comment.
    pub fn word(&self, key: &str) -> Option<String> {
        let word = unquoted(uncommented(&self.text(key)?));
        Some(word).filter(|word| !matches!(word.as_str(), "" | "~" | "null"))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        match self.word(key).map(|word| word.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "yes" | "on" | "1") => Ok(Some(true)),
            Some("false" | "no" | "off" | "0") => Ok(Some(false)),
            Some(_) => bail!("{key} must be true or false"),
        }
    }

    /// Items on lines of their own, in square brackets, or separated by commas. Commas in brackets do not separate.
    pub fn list(&self, key: &str) -> Vec<String> {
        self.items(key, &[','])
    }

    /// A list of tools or rules, which spaces separate too.
    pub fn rules(&self, key: &str) -> Vec<String> {
        self.items(key, &[',', ' ', '\t'])
    }

    fn items(&self, key: &str, separators: &[char]) -> Vec<String> {
        let Some(Field { value, more, .. }) = self.field(key) else { return Vec::new() };
        let lines = [value].into_iter().chain(more).map(|line| uncommented(line.trim().trim_start_matches("- ")));
        let joined = lines.filter(|line| !line.starts_with(['|', '>'])).collect::<Vec<_>>().join(",");
        let joined = joined.trim_matches(',');
        let inner = joined.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(joined);
        // A whole list is often written inside one pair of quotes.
        separated(inner, separators).iter().flat_map(|item| separated(item, separators)).collect()
    }

    /// The line of a key whose value is nested, and that value for a YAML parser. `None` if it is absent or blank.
    pub fn yaml(&self, key: &str) -> Option<(usize, String)> {
        let Field { value, line, more, .. } = self.field(key)?;
        let yaml = format!("{value}\n{}\n", more.join("\n")).replace('\u{a0}', " ");
        (!yaml.trim().is_empty()).then_some((*line, yaml))
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.fields.iter().map(|field| field.key)
    }

    pub fn lines(&self) -> &[Line<'a>] {
        &self.lines
    }

    /// The lines of the body that look like a header which is not at the top, or does not open with `---`.
    pub fn displaced(&self) -> Vec<Line<'a>> {
        let numbered = self.body.lines().zip(self.lines_above_body + 1..);
        let lines = numbered.map(|(text, number)| Line { number, text, key: None });
        let is_fence = |line: &Line| ["```", "~~~"].iter().any(|fence| line.text.trim_start().starts_with(fence));
        let lines: Vec<_> = lines.take_while(|line| !is_fence(line)).collect();
        let is_preamble = |line: &Line| line.text.trim().is_empty() || line.text.starts_with(['#', '<']);
        let blocks: Vec<_> = lines.splitn(3, |line| is_dashes(line.text)).collect();
        let block = match blocks[..] {
            [first, _, ..] if starts_with_key(first) => first,
            [first, second] if first.iter().all(is_preamble) => {
                second.split(|line| line.text.trim().is_empty()).next().unwrap_or_default()
            }
            // Below a header that was read and some prose, it is an example.
            [first, second, _] if self.lines_above_body == 0 || first.iter().all(is_preamble) => second,
            _ => &[],
        };
        if starts_with_key(block) { block.to_vec() } else { Vec::new() }
    }

    /// Whether the key stands where it is taken for the wrapped rest of another key's value.
    pub fn is_indented(&self, key: &str) -> bool {
        let plain = self.fields.iter().filter(|field| !field.value.is_empty() && !field.value.starts_with(['|', '>']));
        let mut below = plain.flat_map(|field| &field.more).filter_map(|line| key_and_value(line));
        below.any(|(found, _)| Self::is_same_key(found, key))
    }

    /// `allowed-tools`, `allowed_tools` and `allowedTools` are one key.
    pub fn is_same_key(one: &str, other: &str) -> bool {
        fn letters(key: &str) -> impl Iterator<Item = char> {
            key.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
        }
        letters(one).eq(letters(other))
    }

    /// The last of several wins.
    fn field(&self, key: &str) -> Option<&Field<'a>> {
        self.fields.iter().rfind(|field| Self::is_same_key(field.key, key))
    }
}

fn is_dashes(line: &str) -> bool {
    let line = normalize_pasted(line.trim_end());
    line == "+++" || (!line.is_empty() && line.chars().all(|c| c == '-'))
}

/// A sentence with a colon starts with a capital or has several words before it, and indented code is not at the margin.
fn starts_with_key(lines: &[Line]) -> bool {
    let first =
        lines.iter().map(|line| line.text).find(|text| !text.trim().is_empty() && !text.starts_with(['#', '<']));
    let key = first.and_then(|text| text.split_once([':', '='])).map(|(key, _)| key.trim_end());
    key.is_some_and(|key| key.starts_with(char::is_lowercase) && !key.contains(' '))
}

fn next_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once([':', '：'])?;
    let key = key.trim_matches(|c: char| c.is_whitespace() || is_hidden(c) || "\"'“”‘’".contains(c));
    let is_key = key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c.is_alphanumeric() || is_hidden(c) || "-_‐‑–".contains(c));
    is_key.then_some((key, value.trim()))
}

fn uncommented(value: &str) -> &str {
    if value.starts_with('#') { "" } else { value.split_once(" #").map_or(value, |(before, _)| before).trim() }
}

fn unquoted(value: &str) -> String {
    let inside = |mark: char| value.strip_prefix(mark)?.strip_suffix(mark);
    match (inside('"'), inside('\'')) {
        (Some(inner), _) => serde_json::from_str(value).unwrap_or_else(|_| inner.to_owned()),
        (_, Some(inner)) => inner.replace("''", "'"),
        _ => value.to_owned(),
    }
}

/// Splits outside brackets and quotes, and takes each item out of its quotes.
fn separated(text: &str, separators: &[char]) -> Vec<String> {
    let mut depth = 0_usize;
    let mut quote = None;
    let items = text.split(|c: char| {
        match c {
            _ if quote.is_some() => quote = quote.filter(|open| *open != c),
            '"' | '\'' if depth == 0 => quote = Some(c),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => return depth == 0 && separators.contains(&c),
        }
        false
    });
    items.map(|item| unquoted(item.trim())).filter(|item| !item.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn with_header<T>(lines: &str, look: impl FnOnce(&Header) -> T) -> T {
        let text = format!("\n--- \n{lines}\nlast: 1\n---\nBody\n---\nMore\n");
        let (header, body) = Header::split(&text).unwrap();
        assert_eq!(body, "Body\n---\nMore");
        look(&header)
    }

    #[test]
    fn text_is_read_however_it_is_written() {
        let cases = [
            ("k: Use when: a fix for #12 is due", "Use when: a fix for #12 is due"),
            ("k: [file] [line]", "[file] [line]"),
            (r#"k: "say \"hi\"""#, r#"say "hi""#),
            ("k: 'it''s'", "it's"),
            ("K:one\n  two: three\n# no\nand four", "one two: three and four"),
            ("k: >-\n  one\n  two", "one two"),
            ("k: |\n  one\n  ---\n  # two", "one\n---\n# two"),
            ("other:\n  k: inner\nk: outer\nmore:\n  k: inner", "outer"),
        ];
        for (lines, expected) in cases {
            assert_eq!(with_header(lines, |header| header.text("k")).as_deref(), Some(expected), "{lines}");
        }
    }

    #[test]
    fn lists_are_read_however_they_are_written() {
        let forms = [
            "allowed-tools: Read, Bash(git add, it's:*) # why",
            "allowed_tools: Read Bash(git add, it's:*)",
            "allowedTools: \"Read, Bash(git add, it's:*)\"",
            "allowed-tools: ['Read', \"Bash(git add, it's:*)\"]",
            "allowed-tools: [\n  Read,\n  Bash(git add, it's:*),\n]",
            "allowed-tools:\n- Read\n  # why\n  - Bash(git add, it's:*)",
        ];
        for lines in forms {
            let rules = with_header(lines, |header| header.rules("allowed-tools"));
            assert_eq!(rules, ["Read", "Bash(git add, it's:*)"], "{lines}");
        }
        assert_eq!(with_header("p: my src/*.{a,b}, c", |header| header.list("p")), ["my src/*.{a,b}", "c"]);
    }

    #[test]
    fn damage_is_an_error() {
        assert!(Header::split("---\nname: a\nBody").is_err());
        assert!(with_header("k: perhaps", |header| header.flag("k")).is_err());
        assert_eq!(with_header("k: \"Yes\" # why", |header| header.flag("k")).unwrap(), Some(true));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn no_line_disturbs_the_keys_after_it(value in "[ -~é：]{0,40}") {
            let last = with_header(&format!("k: {value}"), |header| {
                drop((header.text("k"), header.rules("k"), header.flag("k")));
                header.word("last")
            });
            prop_assert_eq!(last.as_deref(), Some("1"));
        }
    }
}
