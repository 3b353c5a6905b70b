//! Other systems report changes late or not at all, so there the tree is scanned.

use std::collections::BTreeSet;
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

    pub fn drain(&mut self) -> Option<BTreeSet<PathBuf>> {
        match *self {}
    }
}
