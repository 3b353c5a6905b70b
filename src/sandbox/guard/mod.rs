//! Keeping commands from leaving behind what would later run outside the sandbox.
//!
//! Git's settings and hooks and the settings of agents are writable, since git replaces them in its everyday work. They
//! are compared before and after each command. A change that is known to be harmless stays. Any other is taken back,
//! and held until the user accepts it.

mod agent_files;
mod content;
mod git_config;
mod held;
mod record;
mod scope;
mod snapshot;
mod verdict;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

pub use held::Held;
pub use record::{recover, take_notices};

use self::content::Content;
use self::record::Record;
use self::scope::Scope;
use self::snapshot::{Snapshot, Source};
use self::verdict::Comparison;
use crate::config::Paths;
use crate::sys::lock;

/// How many steps from one guarded file to another are followed.
const MAX_HOPS: usize = 6;
/// For how many of the changes of one command git is asked whether they came with a branch.
const MAX_COMPARED: usize = 64;

/// All of its methods block.
#[derive(Default)]
pub struct Guard(Mutex<State>);

#[derive(Default)]
struct State {
    baseline: Baseline,
    /// How many confined commands run. With none, a change is the user's.
    running: usize,
    record: Option<Record>,
    is_saved: bool,
    /// Taken back, and not yet put to the user.
    held: Vec<Held>,
    /// Not accepted, although the branch has them.
    refused: Vec<Held>,
    /// Versions that the user has accepted, or had before accepting one.
    accepted: Vec<(PathBuf, Content)>,
}

/// The guarded files as the user has accepted them.
#[derive(Default)]
struct Baseline {
    scope: Scope,
    sources: BTreeSet<Source>,
    snapshot: Snapshot,
}

/// Stands for a confined command and all that it starts. Dropping it checks the files a last time.
pub struct Ticket(Arc<Guard>);

impl Guard {
    /// Call it before a command starts that can write the workspace.
    pub fn enter(self: &Arc<Self>, paths: &Paths) -> Ticket {
        let mut state = lock(&self.0);
        let mut scope = Scope::of(paths);
        if state.running == 0 {
            state.adopt();
        } else {
            state.check();
            scope = state.baseline.scope.clone();
            scope.add(paths);
        }
        if scope != state.baseline.scope {
            state.baseline.scope = scope;
            state.baseline.follow();
            state.is_saved = false;
        }
        if state.record.is_none() {
            state.record = Record::create(&paths.project).ok();
        }
        // With a full disk commands must still run, if only to make room. The copy in memory serves then.
        state.save();
        state.set_running(1);
        Ticket(self.clone())
    }

    /// Takes back what the commands that still run have changed so far.
    pub fn check(&self) {
        let mut state = lock(&self.0);
        if state.running > 0 {
            state.check();
        }
    }

    /// Takes the files as they are, after a command that the user let run outside the sandbox.
    pub fn adopt(&self) {
        let mut state = lock(&self.0);
        if state.running > 0 {
            state.adopt();
            state.save();
        }
    }

    /// The caller must put them to the user, and then accept or refuse each.
    pub fn take_held(&self) -> Vec<Held> {
        std::mem::take(&mut lock(&self.0).held)
    }

    /// Makes the change after all.
    pub fn accept(&self, held: &Held) -> Result<()> {
        let mut state = lock(&self.0);
        ensure!(held.is_in_force(), "{} has changed again meanwhile", held.name);
        held.wanted.put(&held.path).with_context(|| format!("cannot write {}", held.name))?;
        held.discard_copy();
        state.accepted.extend([&held.kept, &held.wanted].map(|content| (held.path.clone(), content.clone())));
        let Baseline { sources, snapshot, .. } = &mut state.baseline;
        let mut now = Snapshot::take(&*sources, snapshot);
        snapshot.files.remove(&held.path);
        snapshot.files.extend(now.files.remove_entry(&held.path).filter(|(_, file)| file.content == held.wanted));
        state.baseline.follow();
        state.is_saved = false;
        state.save();
        Ok(())
    }

    pub fn refuse(&self, held: Held) {
        let mut state = lock(&self.0);
        state.refused.retain(|earlier| earlier.path != held.path);
        state.refused.extend(held.is_from_branch.then_some(held));
    }

    pub fn has_refusals(&self) -> bool {
        !lock(&self.0).refused.is_empty()
    }

    /// Warnings about the files that still differ from the branch because a change was not accepted.
    pub fn branch_warnings(&self) -> Vec<String> {
        let mut state = lock(&self.0);
        state.refused.iter_mut().for_each(Held::compare_with_index);
        state.refused.retain(|held| held.is_from_branch && held.is_in_force());
        state.refused.iter().map(Held::branch_warning).collect()
    }

    /// For when all commands have ended. What nobody was told of is left for [`take_notices`].
    pub fn close(&self) {
        let mut state = lock(&self.0);
        if state.running > 0 {
            state.check();
        }
        let held = std::mem::take(&mut state.held);
        record::leave_notices(&state.baseline.scope.state, &held);
        state.record.take().into_iter().for_each(Record::remove);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.check();
        state.set_running(-1);
    }
}

impl State {
    fn adopt(&mut self) {
        let now = Snapshot::take(&self.baseline.sources, &self.baseline.snapshot);
        let has_changed = !now.differences(&self.baseline.snapshot).is_empty();
        self.baseline.snapshot = now;
        if has_changed {
            self.baseline.follow();
            self.is_saved = false;
        }
    }

    fn check(&mut self) {
        let before = self.baseline.snapshot.clone();
        // Going back and forth between two branches asks once.
        let is_accepted = |held: &Held| {
            held.is_from_branch
                && self.accepted.iter().any(|(path, content)| *path == held.path && *content == held.wanted)
        };
        let held = self.baseline.enforce(is_accepted);
        self.held.extend(held);
        self.is_saved &= before.differences(&self.baseline.snapshot).is_empty();
        self.save();
    }

    fn save(&mut self) {
        if !self.is_saved {
            self.is_saved = self.record.as_ref().is_some_and(|record| record.save(&self.baseline).is_ok());
        }
    }

    fn set_running(&mut self, step: isize) {
        self.running = self.running.saturating_add_signed(step);
        // A copy that is out of date would take back the user's own changes.
        let _ = self.record.as_ref().map(|record| record.set_running(self.running > 0 && self.is_saved));
    }
}

impl Baseline {
    /// Takes back each change that is neither harmless nor accepted, and adopts the rest.
    fn enforce(&mut self, is_accepted: impl Fn(&Held) -> bool) -> Vec<Held> {
        let mut now = Snapshot::take(&self.sources, &self.snapshot);
        let differences = self.snapshot.differences(&now);
        let comparison = Comparison { scope: &self.scope, before: &self.snapshot, after: &now };
        let objections = differences.iter().filter_map(|path| Some((path, comparison.objection(path)?)));
        let mut held: Vec<_> = objections
            .map(|(path, objection)| Held::take_back(path, now.content(path).clone(), objection, &self.scope))
            .collect();
        if held.iter().all(|held| held.failure.is_none()) {
            held.iter_mut().take(MAX_COMPARED).for_each(Held::compare_with_index);
        }
        held.retain(|held| {
            let stays = is_accepted(held) && held.wanted.put(&held.path).is_ok();
            if stays {
                held.discard_copy();
            }
            !stays
        });
        for held in &held {
            let known = self.snapshot.files.get(&held.path).or(now.files.get(&held.path)).map(|file| file.kind);
            now.files.remove(&held.path);
            let restored = known.map(|kind| snapshot::Guarded { kind, content: held.kept.clone(), stamp: None });
            now.files
                .extend(restored.filter(|file| file.content != Content::Absent).map(|file| (held.path.clone(), file)));
        }
        self.snapshot = now;
        if !differences.is_empty() {
            self.follow();
        }
        held
    }

    /// Adds the files that the known ones lead to, as they are, and forgets those that nothing leads to any more.
    fn follow(&mut self) {
        for _ in 0..MAX_HOPS {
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
