//! Which parts of a proposed change the user accepts, and their comments on the rejected ones.

use std::collections::BTreeMap;

use super::outline::{Part, parts};
use crate::protocol::{DiffLine, FileDiff, Rejection};

/// Everything is selected at first.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    left_out: BTreeMap<Part, Option<String>>,
    whole_files: bool,
    /// Each file's group. The files of one group are toggled together.
    groups: Vec<Option<String>>,
}

/// How much of a file is selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckState {
    All,
    Some,
    None,
}

impl Selection {
    pub fn new(groups: Vec<Option<String>>) -> Self {
        Self { groups, ..Self::default() }
    }

    /// A selection of whole files, without single hunks.
    pub fn of_files() -> Self {
        Self { whole_files: true, ..Self::default() }
    }

    pub fn by_hunk(&self) -> bool {
        !self.whole_files
    }

    pub fn is_selected(&self, part: Part) -> bool {
        !self.left_out.contains_key(&part)
    }

    pub fn comment(&self, part: Part) -> Option<&str> {
        self.left_out.get(&part)?.as_deref()
    }

    pub fn left_out(&self) -> usize {
        self.left_out.len()
    }

    pub fn check_state(&self, file: usize, diff: &FileDiff) -> CheckState {
        match self.left_out.range(Part { file, hunk: None }..Part { file: file + 1, hunk: None }).count() {
            0 => CheckState::All,
            left_out if left_out < diff.hunks.len() => CheckState::Some,
            _ => CheckState::None,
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

    /// Deselects the whole file and its group, or selects them if the file is fully deselected.
    pub fn toggle_file(&mut self, file: usize, files: &[FileDiff]) {
        let take = self.check_state(file, &files[file]) == CheckState::None;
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
    pub fn carry_over(&self, from: &[FileDiff], to: &[FileDiff]) -> Self {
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
    part.hunk.into_iter().flat_map(move |hunk| files[part.file].hunks[hunk].lines.iter())
}
