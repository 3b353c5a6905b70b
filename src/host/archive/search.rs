//! Finding sessions by their words.

use anyhow::{Result, ensure};
use regex::{Regex, RegexBuilder};

use super::index::IndexedSession;
use crate::sys::text;

const MAX_QUERY_BYTES: usize = 500;
const BYTES_BEFORE: usize = 40;
const EXCERPT_CHARS: usize = 160;

/// Words that must all occur, in any case.
pub struct Search(Vec<Regex>);

impl Search {
    pub fn new(query: &str) -> Result<Self> {
        ensure!(query.len() <= MAX_QUERY_BYTES, "A search can have {MAX_QUERY_BYTES} bytes at most.");
        let pattern = |word| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build();
        Ok(Self(query.split_whitespace().map(pattern).collect::<Result<_, _>>()?))
    }

    pub fn matches(&self, session: &IndexedSession) -> bool {
        let names = [session.summary.id.as_str(), &session.summary.title, &session.project.info.name];
        self.0.iter().all(|word| names.into_iter().chain(texts(session)).any(|text| word.is_match(text)))
    }

    /// The text around the first match of the first word that the title lacks.
    pub fn excerpt(&self, session: &IndexedSession) -> Option<String> {
        let word = self.0.iter().find(|word| !word.is_match(&session.summary.title))?;
        let (before, rest) = texts(session).find_map(|text| Some(text.split_at(word.find(text)?.start())))?;
        let before = text::tail(before, BYTES_BEFORE).rsplit('\n').next().unwrap_or_default();
        let rest = text::head(rest, 4 * EXCERPT_CHARS).lines().next().unwrap_or_default();
        Some(text::one_line(&format!("{before}{rest}"), EXCERPT_CHARS))
    }
}

fn texts(session: &IndexedSession) -> impl Iterator<Item = &str> {
    session.logs.iter().flat_map(|log| [log.prompts.as_str(), log.replies.as_str(), log.words.as_str()])
}
