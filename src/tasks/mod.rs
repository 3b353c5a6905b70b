//! The task graph: one file for each task, shared by every process in the project.
//!
//! Each change reads, validates and writes under one lock, so ids and claims are atomic. A claim names its holder, a
//! session, which holds a file lock for as long as it lives. A dead holder's claim reads as released, but stays in the
//! file until someone else takes the task. So a session that is resumed first keeps its claim.

mod graph;
mod store;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::protocol::{SessionId, Task, WorkStatus};
use crate::sys::event_log::ProjectEventLog;
use crate::sys::lock;
use graph::Graph;
use store::{Store, StoredTask};

const MAX_TASKS: usize = 10_000;
const MAX_SUBJECT_CHARS: usize = 500;
const MAX_DESCRIPTION_BYTES: usize = 64 << 10;

/// Every method blocks.
pub struct Board {
    store: Store,
    event_log: ProjectEventLog,
    holder: SessionId,
    /// The lock that shows this session is alive, held from its first claim.
    alive: Mutex<Option<File>>,
}

#[derive(Clone, Debug, Default)]
pub struct Update {
    pub status: Option<WorkStatus>,
    /// An empty name clears it.
    pub owner: Option<String>,
    pub add_blocked_by: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub tasks: Vec<Task>,
    /// Files that were skipped, each with the reason.
    pub damaged: Vec<String>,
}

impl Board {
    /// Touches no file.
    pub fn new(project: &Path, holder: SessionId) -> Self {
        Self { store: Store::of(project), event_log: ProjectEventLog::of(project), holder, alive: Mutex::default() }
    }

    pub fn list(&self) -> Listing {
        let graph = self.store.load();
        Listing {
            tasks: graph.tasks.values().map(|task| graph.view(task)).collect(),
            damaged: graph.damaged.into_values().collect(),
        }
    }

    pub fn get(&self, id: &str) -> Result<Task> {
        let graph = self.store.load();
        Ok(graph.view(graph.find(id)?))
    }

    pub fn create(&self, subject: &str, description: &str, blocked_by: &[String]) -> Result<Task> {
        let subject = subject.trim();
        ensure!(!subject.is_empty(), "A task needs a subject.");
        ensure!(
            subject.chars().count() <= MAX_SUBJECT_CHARS,
            "The subject is over {MAX_SUBJECT_CHARS} characters. Move the rest to the description."
        );
        ensure!(
            description.len() <= MAX_DESCRIPTION_BYTES,
            "The description is over {} KiB. Put the details in a file.",
            MAX_DESCRIPTION_BYTES >> 10
        );
        self.change("task.created", |graph| {
            ensure!(
                graph.tasks.len() < MAX_TASKS,
                "The project has {MAX_TASKS} tasks. Delete old ones from {}.",
                self.store.folder.display()
            );
            let mut task = StoredTask::new(graph.next_id(), subject, description);
            graph.add_blockers(&mut task, blocked_by)?;
            Ok(task)
        })
    }

    /// `actor` becomes the owner of a task that it starts, unless the update names another.
    pub fn update(&self, id: &str, update: &Update, actor: &str) -> Result<Task> {
        let event = match update.status {
            Some(WorkStatus::InProgress) => "task.claimed",
            Some(WorkStatus::Completed) => "task.completed",
            Some(WorkStatus::Pending) => "task.released",
            None => "task.updated",
        };
        self.change(event, |graph| self.updated(graph, id, update, actor))
    }

    /// Validates an update as [`Board::update`] would, without saving it.
    pub fn check(&self, id: &str, update: &Update, actor: &str) -> Result<Task> {
        let graph = self.store.load();
        self.updated(&graph, id, update, actor).map(|task| graph.view(&task))
    }

    fn updated(&self, graph: &Graph, id: &str, update: &Update, actor: &str) -> Result<StoredTask> {
        let mut task = graph.find(id)?.clone();
        graph.add_blockers(&mut task, &update.add_blocked_by)?;
        if let (Some(holder), Some(owner)) = (&task.holder, &task.owner)
            && (update.status.is_some() || update.owner.is_some())
            && (*holder != self.holder || owner != actor)
        {
            bail!("Task {id} is in progress, and {owner} has it. Pick another, or ask {owner} to give it up.");
        }
        if let Some(owner) = &update.owner {
            task.owner = Some(owner.trim().to_owned()).filter(|owner| !owner.is_empty());
        }
        let Some(status) = update.status else {
            // Reassigning a task in progress makes it pending, for the new owner to start.
            if update.owner.is_some() && task.holder.is_some() && task.owner.as_deref() != Some(actor) {
                (task.status, task.holder) = (WorkStatus::Pending, None);
            }
            return Ok(task);
        };
        let blockers = graph.view(&task).blocked_by;
        ensure!(
            status == WorkStatus::Pending || blockers.is_empty(),
            "Task {id} is blocked by {}. Complete that first.",
            blockers.join(", ")
        );
        ensure!(!(status == WorkStatus::Completed && task.status == status), "Task {id} is completed already.");
        (task.status, task.holder) = (status, None);
        match status {
            WorkStatus::InProgress => {
                task.owner = task.owner.filter(|_| update.owner.is_some()).or_else(|| Some(actor.to_owned()));
                task.holder = (task.owner.as_deref() == Some(actor)).then(|| self.holder.clone());
            }
            WorkStatus::Pending if update.owner.is_none() => task.owner = None,
            WorkStatus::Pending | WorkStatus::Completed => {}
        }
        Ok(task)
    }

    /// The task that `actor` has under way in this session, also from before a crash.
    pub fn claimed_by(&self, actor: &str) -> Result<Option<Task>> {
        self.hold_liveness_lock()?;
        let graph = self.store.load();
        let held = graph
            .tasks
            .values()
            .find(|task| task.holder.as_ref() == Some(&self.holder) && task.owner.as_deref() == Some(actor));
        Ok(held.map(|task| graph.view(task)))
    }

    /// Starts the first unblocked task that was assigned to `actor`, or else the first that nobody owns.
    pub fn claim_next(&self, actor: &str) -> Result<Option<Task>> {
        let _locked = self.store.lock()?;
        let graph = self.store.load();
        let is_open = |task: &&StoredTask| {
            task.status != WorkStatus::Completed && task.holder.is_none() && graph.view(task).blocked_by.is_empty()
        };
        let owned_by =
            |owner: Option<&str>| graph.tasks.values().filter(is_open).find(|task| task.owner.as_deref() == owner);
        let Some(task) = owned_by(Some(actor)).or_else(|| owned_by(None)) else { return Ok(None) };
        let claimed = StoredTask {
            status: WorkStatus::InProgress,
            owner: Some(actor.to_owned()),
            holder: Some(self.holder.clone()),
            ..task.clone()
        };
        self.save("task.claimed", &graph, claimed).map(Some)
    }

    pub fn set_worktree(&self, id: &str, worktree: Option<PathBuf>) -> Result<Task> {
        self.change("task.updated", |graph| Ok(StoredTask { worktree, ..graph.find(id)?.clone() }))
    }

    /// For a clean exit: `actor`'s tasks stay in progress, and anyone may take them over.
    pub fn release_claims(&self, actor: &str) -> Result<()> {
        while lock(&self.alive).is_some()
            && let Some(held) = self.claimed_by(actor)?
        {
            self.change("task.updated", |graph| Ok(StoredTask { holder: None, ..graph.find(&held.id)?.clone() }))?;
        }
        Ok(())
    }

    fn change(&self, event: &str, changed: impl FnOnce(&Graph) -> Result<StoredTask>) -> Result<Task> {
        let _locked = self.store.lock()?;
        let graph = self.store.load();
        self.save(event, &graph, changed(&graph)?)
    }

    fn save(&self, event: &str, graph: &Graph, task: StoredTask) -> Result<Task> {
        if task.holder.as_ref() == Some(&self.holder) {
            self.hold_liveness_lock()?;
        }
        self.store.save(&task)?;
        let view = graph.view(&task);
        if let Some(owner) = graph.abandoned.get(&task.id) {
            self.event_log
                .note("task.released", json!({ "task": view.id, "owner": owner, "reason": "its owner died" }));
        }
        self.event_log.note(
            event,
            json!({ "task": view.id, "subject": view.subject, "status": view.status, "owner": view.owner }),
        );
        Ok(view)
    }

    fn hold_liveness_lock(&self) -> Result<()> {
        let mut alive = lock(&self.alive);
        if alive.is_none() {
            *alive = Some(self.store.hold(&self.holder)?);
        }
        Ok(())
    }
}
