//! Where a session's checkpoints are kept, and within which limits.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use super::change::{Change, FileClass, SkipReason, StoredNode};
use super::overlap::CommandTimes;
use super::prune::prune;
use super::recent::RecentChanges;
use super::reserve::DiskReserve;
use super::scan::skip_reason_of;
use super::store::Store;
use crate::config::{CheckpointSettings, Config};
use crate::protocol::{FileChange, Node, SessionId};
use crate::sys::build_output::is_build_output;
use crate::sys::files;

pub struct StorageOptions {
    pub settings: CheckpointSettings,
    pub root: PathBuf,
    /// The root and the added folders. None is inside another.
    pub trees: Vec<PathBuf>,
    pub home: PathBuf,
    pub data: PathBuf,
    pub folder: PathBuf,
    pub log: PathBuf,
    pub stamps: PathBuf,
    /// Identifies the root in file names.
    tag: String,
}

impl StorageOptions {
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
            log: folder.join(format!("{session}.{tag}.jsonl")),
            stamps: folder.join(format!("{tag}.stamps")),
            folder,
            tag,
        }
    }

    pub fn max_total(&self) -> u64 {
        self.settings.max_total_mib.saturating_mul(1 << 20)
    }
}

/// The open files that a project's sessions share, and the size limits.
pub struct Storage {
    pub store: Store,
    pub recent: RecentChanges,
    pub command_times: CommandTimes,
    pub reserve: DiskReserve,
    pub max_file: u64,
    pub max_total: u64,
    /// A shared lock, which keeps other processes from pruning.
    _in_use: File,
}

impl Storage {
    /// The error is a string because it is cached, and shown more than once.
    pub fn open(options: &StorageOptions, with_pruning: bool) -> Result<Self, String> {
        if !options.settings.enabled {
            return Err("Checkpoints are off. Set checkpoints.enabled = true to record changes.".to_owned());
        }
        let open = || -> Result<Self> {
            let in_use = files::open_append(&options.folder.join("lock"))?;
            if with_pruning
                && in_use.try_lock().is_ok()
                && let Err(error) = prune(options, SystemTime::now())
            {
                tracing::warn!("cannot prune {}: {error:#}", options.folder.display());
            }
            in_use.lock_shared()?;
            let max_file = options.settings.max_file_mib.saturating_mul(1 << 20);
            Ok(Self {
                store: Store::open(&options.folder)?,
                recent: RecentChanges::open(&options.folder)?,
                command_times: CommandTimes::new(&options.folder, &options.tag),
                reserve: DiskReserve::open(&options.folder)?,
                max_file,
                max_total: options.max_total(),
                _in_use: in_use,
            })
        };
        open().map_err(|error| format!("cannot open {}: {error:#}", options.folder.display()))
    }

    /// Copies both sides of a change that the writer is about to make.
    pub fn store_change(&self, change: &FileChange, root: &Path) -> Change {
        let class = class_of(change, root);
        let keep = |node: &Node| match node {
            Node::Absent => StoredNode::Absent,
            _ if class.is_none() => StoredNode::NotStored(SkipReason::Ignored),
            Node::File { bytes, .. } if bytes.len() as u64 > self.max_file => {
                StoredNode::NotStored(SkipReason::TooLarge)
            }
            _ => self
                .store
                .put_node(node, self.max_total)
                .unwrap_or_else(|error| StoredNode::NotStored(skip_reason_of(&error))),
        };
        Change::new(&change.path, keep(&change.before), keep(&change.after), class.unwrap_or(FileClass::Ignored))
    }
}

/// `None` for build output. A tried command's changes to ignored files come in groups, named after what is ignored.
pub fn class_of(change: &FileChange, root: &Path) -> Option<FileClass> {
    if change.path.iter().any(|name| name == ".git") {
        return Some(FileClass::Git);
    }
    let Some(ignored) = change.group.as_ref().map(|group| root.join(group)) else { return Some(FileClass::Source) };
    let is_folder = [&change.before, &change.after].iter().any(|node| matches!(node, Node::Folder { .. }));
    let mut on_the_way = change.path.ancestors().take_while(|path| path.starts_with(&ignored));
    (!on_the_way.any(|path| is_build_output(path, is_folder || path != change.path))).then_some(FileClass::Ignored)
}
