//! A snapshot of all tasks and their dependencies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};

use super::store::StoredTask;
use crate::protocol::{Task, WorkStatus};
use crate::sys::text;

#[derive(Default)]
pub struct Graph {
    pub tasks: BTreeMap<u64, StoredTask>,
    /// Files that could not be read. Their ids stay taken, and what waits for them stays blocked.
    pub damaged: BTreeMap<u64, String>,
    /// Tasks that count as released because the claiming session died, with their former owners.
    pub abandoned: BTreeMap<u64, Option<String>>,
}

impl Graph {
    pub fn next_id(&self) -> u64 {
        self.tasks.keys().chain(self.damaged.keys()).max().map_or(1, |last| last.saturating_add(1))
    }

    pub fn find(&self, written: &str) -> Result<&StoredTask> {
        let id = written.trim().trim_start_matches('#').parse::<u64>().ok();
        id.and_then(|id| self.tasks.get(&id)).ok_or_else(|| match id.and_then(|id| self.damaged.get(&id)) {
            Some(damage) => anyhow!("{damage}"),
            None => anyhow!(
                "Unknown task id {:?}: there is no such task. List the tasks to see their ids.",
                text::one_line(written, 40)
            ),
        })
    }

    pub fn view(&self, task: &StoredTask) -> Task {
        let blocks = |id: &&u64| {
            self.damaged.contains_key(id)
                || self.tasks.get(id).is_some_and(|blocker| blocker.status != WorkStatus::Completed)
        };
        Task {
            id: task.id.to_string(),
            subject: task.subject.clone(),
            description: task.description.clone(),
            status: task.status,
            owner: task.owner.clone(),
            blocked_by: task.depends_on.iter().filter(blocks).map(u64::to_string).collect(),
            depends_on: task.depends_on.iter().map(u64::to_string).collect(),
            worktree: task.worktree.clone(),
        }
    }

    pub fn add_blockers(&self, task: &mut StoredTask, blockers: &[String]) -> Result<()> {
        for blocker in blockers {
            let blocker = self.find(blocker)?.id;
            ensure!(
                !self.waits_for(blocker, task.id),
                "Task {0} cannot wait for task {blocker}: that would make a cycle, since {blocker} cannot be done before {0}.",
                task.id
            );
            task.depends_on.insert(blocker);
        }
        Ok(())
    }

    /// Whether `task` is `other`, or depends on it however indirectly.
    fn waits_for(&self, task: u64, other: u64) -> bool {
        let mut seen = BTreeSet::new();
        let mut next = vec![task];
        while let Some(id) = next.pop() {
            if seen.insert(id) {
                next.extend(self.tasks.get(&id).into_iter().flat_map(|task| &task.depends_on));
            }
        }
        seen.contains(&other)
    }
}
