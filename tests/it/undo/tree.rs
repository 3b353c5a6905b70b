//! A folder's whole content, for comparing.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// By name: the kind and mode, then the bytes or the link's target.
pub type Tree = BTreeMap<String, String>;

pub fn tree(root: &Path) -> Tree {
    let describe = |(name, found): (String, Metadata)| {
        let path = root.join(&name);
        let content = match path.read_link() {
            Ok(target) => target.display().to_string(),
            Err(_) if found.is_dir() => String::new(),
            Err(_) => fs::read(path).unwrap().escape_ascii().to_string(),
        };
        (name, format!("{:o} {content}", found.mode()))
    };
    entries(root).into_iter().map(describe).collect()
}

pub fn entries(root: &Path) -> BTreeMap<String, Metadata> {
    let mut entries = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            folders.extend(found.is_dir().then(|| path.clone()));
            entries.insert(path.strip_prefix(root).unwrap().display().to_string(), found);
        }
    }
    entries
}
