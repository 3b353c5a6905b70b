//! Other systems report changes late or not at all, so there the tree is scanned.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub enum Watcher {}

impl Watcher {
    pub fn start(_root: &Path) -> Option<Self> {
        None
    }

    pub fn add(&mut self, _folder: &Path) -> bool {
        match *self {}
    }

    pub fn remove(&mut self, _folder: &Path) {
        match *self {}
    }

    pub fn drain(&mut self, _rewritten_arrivals: &mut HashSet<PathBuf>) -> Option<BTreeSet<PathBuf>> {
        match *self {}
    }
}
