//! Where a session's checkpoints are kept, and within which limits.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::kept::{Change, Class, Kept, Why};
use super::overlap::CommandTimes;
use super::prune::prune;
use super::recent::Recent;
use super::reserve::Reserve;
use super::store::Store;
use super::survey::why_not;
use crate::config::{CheckpointSettings, Config};
use crate::protocol::{FileChange, Node, SessionId};
use crate::sys::build_output::is_build_output;
use crate::sys::files;

pub struct Terms {
    pub settings: CheckpointSettings,
    pub root: PathBuf,
    /// The root and the added folders. None is inside another.
    pub trees: Vec<PathBuf>,
    pub home: PathBuf,
    pub data: PathBuf,
    pub folder: PathBuf,
    pub ledger: PathBuf,
    pub stamps: PathBuf,
    /// Stands for the root in file names.
    tag: String,
}

impl Terms {
    pub fn new(config: &Config, root: &Path, session: &SessionId) -> Self {
        let paths = &config.paths;
        // The added folders are recorded once, and not again for each worktree.
        let mut trees: Vec<PathBuf> = paths.extra.iter().filter(|_| root == paths.root).cloned().collect();
        trees.push(root.to_owned());
        trees.sort();
        trees.dedup_by(|inner, outer| inner.starts_with(outer));
        let folder = paths.project.join("checkpoints");
        let tag = if root == paths.root {
            "main".to_owned()
        } else {
            format!("{:.12}", blake3::hash(root.as_os_str().as_bytes()).to_hex().as_str())
        };
        Self {
            settings: config.settings.checkpoints.clone(),
            root: root.to_owned(),
            trees,
            home: paths.home.clone(),
            data: paths.data.clone(),
            ledger: folder.join(format!("{session}.{tag}.jsonl")),
            stamps: folder.join(format!("{tag}.stamps")),
            folder,
            tag,
        }
    }

    pub fn max_total(&self) -> u64 {
        self.settings.max_total_mib.saturating_mul(1 << 20)
    }
}

/// The open store, with its limits.
pub struct Shelf {
    pub store: Store,
    pub recent: Recent,
    pub command_times: CommandTimes,
    pub reserve: Reserve,
    pub max_file: u64,
    pub max_total: u64,
    /// A shared lock, which keeps other processes from pruning.
    _in_use: File,
}

impl Shelf {
    /// The error is kept, and shown more than once.
    pub fn open(terms: &Terms, with_pruning: bool) -> Result<Self, String> {
        if !terms.settings.enabled {
            return Err("Checkpoints are off. Set checkpoints.enabled = true to record changes.".to_owned());
        }
        let open = || -> Result<Self> {
            let in_use = files::open_append(&terms.folder.join("lock"))?;
            if with_pruning
                && in_use.try_lock().is_ok()
                && let Err(error) = prune(terms, SystemTime::now())
            {
                tracing::warn!("cannot prune {}: {error:#}", terms.folder.display());
            }
            in_use.lock_shared()?;
            let max_file = terms.settings.max_file_mib.saturating_mul(1 << 20);
            Ok(Self {
                store: Store::open(&terms.folder)?,
                recent: Recent::open(&terms.folder)?,
                command_times: CommandTimes::new(&terms.folder, &terms.tag),
                reserve: Reserve::open(&terms.folder)?,
                max_file,
                max_total: terms.max_total(),
                _in_use: in_use,
            })
        };
        open().map_err(|error| format!("cannot open {}: {error:#}", terms.folder.display()))
    }

    /// Copies both sides of a change that the writer is about to make.
    pub fn keep(&self, change: &FileChange, root: &Path) -> Change {
        let class = class_of(change, root);
        let keep = |node: &Node| match node {
            Node::Absent => Kept::Absent,
            _ if class.is_none() => Kept::Not(Why::Ignored),
            Node::File { bytes, .. } if bytes.len() as u64 > self.max_file => Kept::Not(Why::TooLarge),
            _ => self.store.keep(node, self.max_total).unwrap_or_else(|error| Kept::Not(why_not(&error))),
        };
        Change::new(&change.path, keep(&change.before), keep(&change.after), class.unwrap_or(Class::Ignored))
    }
}

/// `None` for build output. A tried command's changes to ignored files come in groups, named after what is ignored.
pub fn class_of(change: &FileChange, root: &Path) -> Option<Class> {
    if change.path.iter().any(|name| name == ".git") {
        return Some(Class::Git);
    }
    let Some(ignored) = change.group.as_ref().map(|group| root.join(group)) else { return Some(Class::Source) };
    let is_folder = [&change.before, &change.after].iter().any(|node| matches!(node, Node::Folder { .. }));
    let mut on_the_way = change.path.ancestors().take_while(|path| path.starts_with(&ignored));
    (!on_the_way.any(|path| is_build_output(path, is_folder || path != change.path))).then_some(Class::Ignored)
}
