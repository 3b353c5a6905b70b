//! Searching the source of every cell, folded or not, without laying any of it out.

use std::ops::Range;

use regex::RegexBuilder;

use super::document::Document;
use super::selection::TextPosition;
use crate::tui::field::Field;

/// The newest are kept.
const MAX_MATCHES: usize = 10_000;

pub struct Search {
    pub field: Field,
    pub is_typing: bool,
    /// In order.
    matches: Vec<Range<TextPosition>>,
    current: usize,
    /// The search goes backwards from here, where the view was.
    origin: TextPosition,
    /// A cell that was unfolded only to show the current match.
    pub unfolded: Option<usize>,
}

impl Search {
    pub fn new(origin: TextPosition) -> Self {
        Self { field: Field::line(""), is_typing: true, matches: Vec::new(), current: 0, origin, unfolded: None }
    }

    /// Looks for what is typed now. Case matters only if that has a capital.
    pub fn run(&mut self, document: &mut Document) {
        let query = self.field.text();
        self.matches.clear();
        let mut pattern = RegexBuilder::new(&regex::escape(&query));
        pattern.case_insensitive(!query.chars().any(char::is_uppercase));
        let Some(pattern) = (!query.is_empty()).then(|| pattern.build().ok()).flatten() else { return };
        for cell in (0..document.len()).rev() {
            let found: Vec<_> = pattern.find_iter(document.text(cell)).map(|found| found.range()).collect();
            let newest = found.into_iter().rev().take(MAX_MATCHES - self.matches.len());
            self.matches.extend(newest.map(|found| (cell, found.start)..(cell, found.end)));
            if self.matches.len() == MAX_MATCHES {
                break;
            }
        }
        self.matches.reverse();
        self.current = self.matches.partition_point(|found| found.start <= self.origin).saturating_sub(1);
    }

    /// Moves to the adjacent match, wrapping around. It searches again first, to include new text.
    pub fn step(&mut self, document: &mut Document, is_backwards: bool) {
        self.origin = self.current().map_or(self.origin, |found| found.start);
        self.run(document);
        let count = self.matches.len().max(1);
        self.current = (self.current + if is_backwards { count - 1 } else { 1 }) % count;
    }

    pub fn current(&self) -> Option<&Range<TextPosition>> {
        self.matches.get(self.current)
    }

    /// If `position` is within a match, whether that is the current one.
    pub fn covers(&self, position: TextPosition) -> Option<bool> {
        let index = self.matches.partition_point(|found| found.end <= position);
        self.matches.get(index).filter(|found| found.contains(&position)).map(|_| index == self.current)
    }

    pub fn match_count(&self) -> String {
        match self.matches.len() {
            0 if self.field.is_empty() => String::new(),
            0 => "no match".into(),
            count => format!("{} of {count}{}", self.current + 1, if count == MAX_MATCHES { "+" } else { "" }),
        }
    }
}
