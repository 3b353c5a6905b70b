//! Files and places as the protocol spells them: `file:` addresses, and columns in UTF-16 units.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Both count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: usize,
    pub character: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TextEdit {
    range: Range,
    new_text: String,
}

#[derive(Deserialize)]
struct Range {
    start: Position,
    end: Position,
}

impl Position {
    /// The place just after `before`, which is the start of the line.
    pub fn after(line: usize, before: &str) -> Self {
        Self { line, character: before.encode_utf16().count() }
    }

    /// In characters from 1, as a person counts in this line of text.
    pub fn column_in(self, line: &str) -> usize {
        line.split_at(self.offset_in(line)).0.chars().count() + 1
    }

    fn offset_in(self, line: &str) -> usize {
        let mut units = 0;
        let is_reached = |(_, c): &(usize, char)| {
            units += c.len_utf16();
            units > self.character
        };
        line.char_indices().find(is_reached).map_or(line.len(), |(offset, _)| offset)
    }
}

pub fn uri_of(path: &Path) -> Value {
    Url::from_file_path(path).map_or(Value::Null, |url| url.as_str().into())
}

pub fn path_of(uri: &Value) -> Option<PathBuf> {
    Url::parse(uri.as_str()?).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// `edits` is a list of the protocol's `TextEdit`s, all of which refer to `text` as it is.
pub fn apply_edits(text: &str, edits: &[Value]) -> Result<String> {
    let starts: Vec<usize> = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let offset = |position: Position| match starts.get(position.line) {
        Some(start) => start + position.offset_in(text.split_at(*start).1.lines().next().unwrap_or_default()),
        None => text.len(),
    };
    let mut spans = Vec::new();
    for edit in edits {
        let TextEdit { range, new_text } =
            TextEdit::deserialize(edit).context("The language server sent a malformed edit")?;
        spans.push((offset(range.start), offset(range.end), new_text));
    }
    spans.sort_by_key(|(start, end, _)| (*start, *end));
    spans.dedup();
    let mut result = String::new();
    let mut done = 0;
    for (start, end, new_text) in spans {
        ensure!(done <= start && start <= end, "The language server sent edits that overlap. Use Edit.");
        result.extend([text.get(done..start).unwrap_or_default(), &new_text]);
        done = end;
    }
    Ok(result + text.split_at(done).1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::sys::seeded(200))]

        #[test]
        fn an_edit_lands_on_its_word_whatever_comes_before(above in "([aé🙂]{0,3}\r?\n){0,3}", before in "[aé🙂\t]{0,5}") {
            let line = above.matches('\n').count();
            let start = Position::after(line, &before);
            let edit = json!({ "range": { "start": start, "end": Position::after(line, &format!("{before}old")) }, "newText": "new" });
            prop_assert_eq!(apply_edits(&format!("{above}{before}old\r\n"), &[edit]).unwrap(), format!("{above}{before}new\r\n"));
            prop_assert_eq!(start.column_in(&format!("{before}old")), before.chars().count() + 1);
        }
    }
}
