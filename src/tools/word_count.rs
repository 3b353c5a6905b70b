//! Counting words, characters and lines, as a word processor does.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use unicode_segmentation::UnicodeSegmentation;

use super::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::policy::READ_RULE;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, Outcome, ToolSpec};
use crate::sys::{self, files, paths, text};
use crate::tools::Definition;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { path_rules_of: Some(READ_RULE), ..ToolTraits::named("WordCount") },
    build: |_| Some(Arc::new(WordCount)),
};

pub struct WordCount;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    text: Option<String>,
    file_path: Option<String>,
}

#[async_trait]
impl Tool for WordCount {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(DEFINITION.traits.name, "Counts the words, characters and lines of a text or a file.")
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        let report = |text: &str| Output::plain(Outcome::Done, Counts::of(text).to_string());
        match (parameters.text, parameters.file_path.filter(|path| !path.is_empty())) {
            (Some(text), None) => Ok(Prepared::ready(text::one_line(&text, 60), report(&text))),
            (text, Some(path)) if text.as_deref().is_none_or(str::is_empty) => {
                let path = scope.paths.absolute(path);
                let title = paths::shown(&path, &scope.paths.cwd);
                let effects = vec![Effect::Read(path.clone())];
                // Resolved now, so that a symlink cannot be retargeted after the permission check.
                let resolved = scope.paths.temp.resolve(&path);
                Ok(Prepared::run(title, effects, move |_| sys::blocking(move || Ok(report(&read(&resolved)?)))))
            }
            _ => bail!("Give either text or file_path."),
        }
    }
}

fn read(path: &Path) -> Result<String> {
    let shown = path.display();
    let text =
        files::read_text_file(path).or_else(|error| bail!("Cannot count {shown}: {error}. Try `wc` in Bash."))?;
    let text = text.with_context(|| format!("There is no file {shown}. Find it with Glob."))?;
    ensure!(!text.contains('\0'), "{shown} is not text. Give a text file.");
    Ok(text)
}

#[derive(Default)]
struct Counts {
    words: usize,
    /// The words that are single Chinese or Japanese characters.
    unspaced: usize,
    /// As a reader sees them: an accented letter or a joined emoji is one.
    characters: usize,
    spaces: usize,
    lines: usize,
}

impl Counts {
    /// A word is a run between spaces that holds a letter or digit, so a lone dash or bullet is none.
    fn of(text: &str) -> Self {
        let mut counts = Self { lines: text.lines().count(), ..Self::default() };
        let mut in_word = false;
        for c in text.graphemes(true).filter_map(|grapheme| grapheme.chars().next()) {
            counts.characters += 1;
            counts.spaces += usize::from(c.is_whitespace());
            if is_unspaced(c) {
                counts.unspaced += usize::from(c.is_alphanumeric());
                in_word = false;
            } else if c.is_whitespace() || matches!(c, '—' | '，' | '；' | '：' | '！' | '？') {
                in_word = false;
            } else if c.is_alphanumeric() && !in_word {
                counts.words += 1;
                in_word = true;
            }
        }
        Self { words: counts.words + counts.unspaced, ..counts }
    }
}

/// Han, kana and their punctuation. Korean is written with spaces.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{3001}'..='\u{30ff}' | '\u{31f0}'..='\u{31ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
        | '\u{ff61}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = text::counted(self.words, "word");
        let characters = text::counted(self.characters, "character");
        let visible = self.characters - self.spaces;
        let lines = text::counted(self.lines, "line");
        write!(f, "{words}, {characters} ({visible} without spaces), {lines}")?;
        if self.unspaced > 0 {
            write!(f, ". Chinese and Japanese characters count as a word each; there are {}", self.unspaced)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_counted_as_a_reader_would() {
        let cases = [
            ("", (0, 0, 0)),
            ("It's well-known - isn't it?\r\n", (4, 28, 1)),
            ("one\n\ntwo—three", (3, 14, 3)),
            ("我用Rust写代码。", (6, 10, 1)),
            ("コードを書く", (6, 6, 1)),
            ("안녕 세상", (2, 5, 1)),
            ("e\u{301} 👩‍👩‍👧", (1, 3, 1)),
        ];
        for (text, expected) in cases {
            let counts = Counts::of(text);
            assert_eq!((counts.words, counts.characters, counts.lines), expected, "{text}");
        }
    }
}
