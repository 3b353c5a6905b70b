//! Which parts of a proposed change the user takes, and what they said about the others.

use std::collections::BTreeMap;

use super::outline::{Part, parts};
use crate::protocol::{DiffLine, FileDiff, Rejection};

/// At first everything is taken.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    left_out: BTreeMap<Part, Option<String>>,
    whole_files: bool,
    /// By file. Those of one group are switched together.
    groups: Vec<Option<String>>,
}

/// How much of a file is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    All,
    Some,
    None,
}

impl Selection {
    pub fn new(groups: Vec<Option<String>>) -> Self {
        Self { groups, ..Self::default() }
    }

    /// One in which a file cannot be taken in part.
    pub fn of_files() -> Self {
        Self { whole_files: true, ..Self::default() }
    }

    pub fn by_hunk(&self) -> bool {
        !self.whole_files
    }

    pub fn takes(&self, part: Part) -> bool {
        !self.left_out.contains_key(&part)
    }

    pub fn comment(&self, part: Part) -> Option<&str> {
        self.left_out.get(&part)?.as_deref()
    }

    pub fn left_out(&self) -> usize {
        self.left_out.len()
    }

    pub fn share(&self, file: usize, diff: &FileDiff) -> Share {
        match self.left_out.range(Part { file, hunk: None }..Part { file: file + 1, hunk: None }).count() {
            0 => Share::All,
            left_out if left_out < diff.hunks.len() => Share::Some,
            _ => Share::None,
        }
    }

    pub fn group(&self, file: usize) -> Option<&str> {
        self.groups.get(file)?.as_deref()
    }

    pub fn toggle(&mut self, part: Part, files: &[FileDiff]) {
        if self.whole_files || self.group(part.file).is_some() {
            self.toggle_file(part.file, files);
        } else if self.left_out.remove(&part).is_none() {
            self.left_out.insert(part, None);
        }
    }

    /// Leaves out the whole file and its group, unless it already is: then takes all of it.
    pub fn toggle_file(&mut self, file: usize, files: &[FileDiff]) {
        let take = self.share(file, &files[file]) == Share::None;
        let goes_along =
            |other| other == file || self.group(file).is_some_and(|group| self.group(other) == Some(group));
        for part in parts(files).filter(|part| goes_along(part.file)).collect::<Vec<_>>() {
            if take {
                self.left_out.remove(&part);
            } else {
                self.left_out.entry(part).or_default();
            }
        }
    }

    pub fn reject(&mut self, part: Part, comment: Option<String>) {
        self.left_out.insert(part, comment);
    }

    pub fn rejections(&self) -> Vec<Rejection> {
        let rejection = |(part, comment): (&Part, &Option<String>)| Rejection {
            file: part.file,
            hunk: part.hunk,
            comment: comment.clone(),
        };
        self.left_out.iter().map(rejection).collect()
    }

    /// The same choices for a revised proposal: a part stays out if it still changes the same lines in the same way.
    pub fn carried(&self, from: &[FileDiff], to: &[FileDiff]) -> Self {
        let mut left_out = BTreeMap::new();
        for (old, comment) in &self.left_out {
            let mut same = parts(to)
                .filter(|new| from[old.file].path == to[new.file].path && start(from, *old) == start(to, *new));
            if let Some(new) = same.find(|new| lines(from, *old).eq(lines(to, *new))) {
                left_out.insert(new, comment.clone());
            }
        }
        Self { left_out, ..self.clone() }
    }
}

/// Where a part starts in the file as it is, which no revision changes.
fn start(files: &[FileDiff], part: Part) -> Option<usize> {
    part.hunk.map(|hunk| files[part.file].hunks[hunk].old_start)
}

fn lines(files: &[FileDiff], part: Part) -> impl Iterator<Item = &DiffLine> {
    part.hunk.into_iter().flat_map(move |hunk| &files[part.file].hunks[hunk].lines)
}
