//! Stops commands from planting code that would later run outside the sandbox.
//!
//! Git's settings and hooks and the settings of agents are writable, since git replaces them in its everyday work. They
//! are compared before and after each command. A change that is known to be harmless stays. Any other is reverted until
//! the user accepts it.

mod agent_files;
mod classify;
mod content;
mod git_config;
mod reverted;
mod scope;
mod snapshot;
mod store;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

pub use reverted::RevertedChange;
pub use store::{recover, take_notices};

use self::classify::Comparison;
use self::content::Content;
use self::scope::GuardScope;
use self::snapshot::{Snapshot, Source};
use self::store::BaselineStore;
use crate::config::Paths;
use crate::sys::lock;

/// How many steps from one guarded file to another are followed.
const MAX_REFERENCE_DEPTH: usize = 6;
/// At most this many of a command's changes are compared with git's index.
const MAX_GIT_INDEX_CHECKS: usize = 64;

/// All of its methods block.
#[derive(Default)]
pub struct Guard(Mutex<State>);

#[derive(Default)]
struct State {
    baseline: Baseline,
    /// How many confined commands run. With none, a change is the user's.
    running: usize,
    store: Option<BaselineStore>,
    is_saved: bool,
    /// Reverted, and not yet shown to the user.
    reverted: Vec<RevertedChange>,
    /// Changes that came with a branch, and that the user refused.
    refused: Vec<RevertedChange>,
    /// Versions that the user has accepted, or had before accepting one.
    accepted: Vec<(PathBuf, Content)>,
}

/// The guarded files as the user has accepted them.
#[derive(Default)]
struct Baseline {
    scope: GuardScope,
    sources: BTreeSet<Source>,
    snapshot: Snapshot,
}

/// Held while any process of a sandboxed command runs. Dropping it checks the files a last time.
pub struct GuardToken(Arc<Guard>);

impl Guard {
    /// Call it before a command starts that can write the workspace.
    pub fn enter(self: &Arc<Self>, paths: &Paths) -> GuardToken {
        let mut state = lock(&self.0);
        let mut scope = GuardScope::of(paths);
        if state.running == 0 {
            state.reset_baseline();
        } else {
            state.revert_risky_changes();
            scope = state.baseline.scope.clone();
            scope.add(paths);
        }
        if scope != state.baseline.scope {
            state.baseline.scope = scope;
            state.baseline.follow();
            state.is_saved = false;
        }
        if state.store.is_none() {
            state.store = BaselineStore::create(&paths.project).ok();
        }
        // With a full disk commands must still run, if only to make room. The baseline is then kept in memory only.
        state.save();
        state.set_running(1);
        GuardToken(self.clone())
    }

    /// Reverts what the commands that still run have changed so far.
    pub fn revert_risky_changes(&self) {
        let mut state = lock(&self.0);
        if state.running > 0 {
            state.revert_risky_changes();
        }
    }

    /// Makes the current files the baseline, after a command that the user let run outside the sandbox.
    pub fn reset_baseline(&self) {
        let mut state = lock(&self.0);
        if state.running > 0 {
            state.reset_baseline();
            state.save();
        }
    }

    /// The caller must show these changes to the user, and then accept or refuse each.
    pub fn take_reverted(&self) -> Vec<RevertedChange> {
        std::mem::take(&mut lock(&self.0).reverted)
    }

    /// Applies a reverted change again.
    pub fn accept(&self, reverted: &RevertedChange) -> Result<()> {
        let mut state = lock(&self.0);
        ensure!(reverted.is_still_reverted(), "{} has changed again meanwhile", reverted.name);
        reverted.wanted.put(&reverted.path).with_context(|| format!("cannot write {}", reverted.name))?;
        reverted.discard_copy();
        state
            .accepted
            .extend([&reverted.kept, &reverted.wanted].map(|content| (reverted.path.clone(), content.clone())));
        let Baseline { sources, snapshot, .. } = &mut state.baseline;
        let mut now = Snapshot::take(&*sources, snapshot);
        snapshot.files.remove(&reverted.path);
        snapshot
            .files
            .extend(now.files.remove_entry(&reverted.path).filter(|(_, file)| file.content == reverted.wanted));
        state.baseline.follow();
        state.is_saved = false;
        state.save();
        Ok(())
    }

    pub fn refuse(&self, reverted: RevertedChange) {
        let mut state = lock(&self.0);
        state.refused.retain(|earlier| earlier.path != reverted.path);
        state.refused.extend(reverted.is_from_branch.then_some(reverted));
    }

    pub fn has_refusals(&self) -> bool {
        !lock(&self.0).refused.is_empty()
    }

    /// Warnings about the files that still differ from the branch because a change was not accepted.
    pub fn branch_warnings(&self) -> Vec<String> {
        let mut state = lock(&self.0);
        state.refused.iter_mut().for_each(RevertedChange::compare_with_index);
        state.refused.retain(|reverted| reverted.is_from_branch && reverted.is_still_reverted());
        state.refused.iter().map(RevertedChange::branch_warning).collect()
    }

    /// Call it when all commands have ended. Changes that nobody was told of are saved for [`take_notices`].
    pub fn close(&self) {
        let mut state = lock(&self.0);
        if state.running > 0 {
            state.revert_risky_changes();
        }
        let reverted = std::mem::take(&mut state.reverted);
        store::save_notices(&state.baseline.scope.state, &reverted);
        state.store.take().into_iter().for_each(BaselineStore::remove);
    }
}

impl Drop for GuardToken {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.revert_risky_changes();
        state.set_running(-1);
    }
}

impl State {
    fn reset_baseline(&mut self) {
        let now = Snapshot::take(&self.baseline.sources, &self.baseline.snapshot);
        let has_changed = !now.differences(&self.baseline.snapshot).is_empty();
        self.baseline.snapshot = now;
        if has_changed {
            self.baseline.follow();
            self.is_saved = false;
        }
    }

    fn revert_risky_changes(&mut self) {
        let before = self.baseline.snapshot.clone();
        // A version that the user has accepted is not asked about again, as when switching branches back and forth.
        let is_accepted = |reverted: &RevertedChange| {
            reverted.is_from_branch
                && self.accepted.iter().any(|(path, content)| *path == reverted.path && *content == reverted.wanted)
        };
        let reverted = self.baseline.enforce(is_accepted);
        self.reverted.extend(reverted);
        self.is_saved &= before.differences(&self.baseline.snapshot).is_empty();
        self.save();
    }

    fn save(&mut self) {
        if !self.is_saved {
            self.is_saved = self.store.as_ref().is_some_and(|store| store.save(&self.baseline).is_ok());
        }
    }

    fn set_running(&mut self, step: isize) {
        self.running = self.running.saturating_add_signed(step);
        // A saved baseline that is out of date would revert the user's own changes.
        let _ = self.store.as_ref().map(|store| store.set_running(self.running > 0 && self.is_saved));
    }
}

impl Baseline {
    /// Reverts each change that is neither harmless nor accepted, and adopts the rest.
    fn enforce(&mut self, is_accepted: impl Fn(&RevertedChange) -> bool) -> Vec<RevertedChange> {
        let mut now = Snapshot::take(&self.sources, &self.snapshot);
        let differences = self.snapshot.differences(&now);
        let comparison = Comparison { scope: &self.scope, before: &self.snapshot, after: &now };
        let risky_changes = differences.iter().filter_map(|path| Some((path, comparison.risky_change(path)?)));
        let mut reverted: Vec<_> = risky_changes
            .map(|(path, risky_change)| {
                RevertedChange::revert(path, now.content(path).clone(), risky_change, &self.scope)
            })
            .collect();
        if reverted.iter().all(|reverted| reverted.failure.is_none()) {
            reverted.iter_mut().take(MAX_GIT_INDEX_CHECKS).for_each(RevertedChange::compare_with_index);
        }
        reverted.retain(|reverted| {
            let stays = is_accepted(reverted) && reverted.wanted.put(&reverted.path).is_ok();
            if stays {
                reverted.discard_copy();
            }
            !stays
        });
        for reverted in &reverted {
            let known = self.snapshot.files.get(&reverted.path).or(now.files.get(&reverted.path)).map(|file| file.kind);
            now.files.remove(&reverted.path);
            let restored =
                known.map(|kind| snapshot::GuardedFile { kind, content: reverted.kept.clone(), stamp: None });
            now.files.extend(
                restored.filter(|file| file.content != Content::Absent).map(|file| (reverted.path.clone(), file)),
            );
        }
        self.snapshot = now;
        if !differences.is_empty() {
            self.follow();
        }
        reverted
    }

    /// Adds the files that guarded files refer to, and forgets those that none refers to any more.
    fn follow(&mut self) {
        for _ in 0..MAX_REFERENCE_DEPTH {
            let sources = self.scope.sources(&self.snapshot);
            if sources == self.sources {
                return;
            }
            if !self.sources.is_subset(&sources) {
                let dropped = Snapshot::take(self.sources.difference(&sources), &self.snapshot);
                let kept = Snapshot::take(&sources, &self.snapshot);
                self.snapshot
                    .files
                    .retain(|path, _| kept.files.contains_key(path) || !dropped.files.contains_key(path));
            }
            for (path, file) in Snapshot::take(sources.difference(&self.sources), &self.snapshot).files {
                self.snapshot.files.entry(path).or_insert(file);
            }
            self.sources = sources;
        }
    }
}
