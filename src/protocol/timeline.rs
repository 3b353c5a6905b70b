//! The one place that knows what a rewind takes back.

use super::{Entry, Record, Seq};

/// Values in the order of the entries that they came from, without those that have been rewound.
#[derive(Clone, Debug)]
pub struct Timeline<T>(Vec<(Seq, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Timeline<T> {
    pub fn push(&mut self, seq: Seq, value: T) {
        self.0.push((seq, value));
    }

    /// Adds a value in place of the last, if that came after the entry `since`.
    pub fn replace_since(&mut self, since: Seq, seq: Seq, value: T) {
        self.0.pop_if(|(last, _)| *last > since);
        self.push(seq, value);
    }

    /// Call it with every entry. Returns what the entry has taken back, oldest first.
    pub fn follow(&mut self, entry: &Entry) -> Vec<(Seq, T)> {
        match entry.record {
            Record::Rewound { turn } => self.0.extract_if(.., |(seq, _)| *seq >= turn).collect(),
            _ => Vec::new(),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &(Seq, T)> {
        self.0.iter()
    }

    pub fn last_mut(&mut self) -> Option<&mut T> {
        self.0.last_mut().map(|(_, value)| value)
    }

    pub fn last(&self) -> Option<&T> {
        self.0.last().map(|(_, value)| value)
    }
}
