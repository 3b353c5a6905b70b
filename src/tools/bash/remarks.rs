//! What the user and the model are told of the sandbox's part in a command, besides what was blocked.

use tokio_util::sync::CancellationToken;

use super::execution::Execution;
use super::held::HeldChanges;
use crate::sandbox::Access;
use crate::sys::{blocking, lock};
use crate::tools::ToolContext;

/// How much of the end of the output is searched.
const EVIDENCE_BYTES: usize = 8 << 10;

impl Execution {
    /// For when a command has ended or goes on as a job. It may ask the user, and returns the notes for the model.
    pub async fn remarks(&mut self, context: &dyn ToolContext, cancel: &CancellationToken) -> Vec<String> {
        let mut remarks = self.remarks_on_files();
        if !remarks.is_empty() {
            context.warn(remarks.join("\n")).await;
        }
        let Some(guard) = self.guard.clone() else { return remarks };
        let ticket = self.process.take_ticket();
        let checker = guard.clone();
        let is_unconfined = self.access == Access::Unconfined;
        blocking(move || match ticket {
            Some(ticket) => drop(ticket),
            None if is_unconfined => checker.adopt(),
            None => checker.check(),
        })
        .await;
        let root = self.order.paths.root.clone();
        remarks.extend(HeldChanges { guard, command: &self.order.command, root, context, cancel }.settle().await);
        remarks
    }

    fn remarks_on_files(&mut self) -> Vec<String> {
        let mut remarks = self.process.remarks();
        let temp = &self.order.paths.temp;
        temp.publish();
        let output = lock(&self.capture).last(EVIDENCE_BYTES).to_owned();
        let complaints = |signs: &[&str]| {
            let lines = output.lines().filter(|line| signs.iter().any(|sign| line.to_lowercase().contains(sign)));
            temp.users_entries_in(&lines.collect::<Vec<_>>().join("\n"))
        };
        for (path, _) in complaints(&["no such file", "enoent", "not found"]).iter().filter(|(_, was_shown)| !was_shown)
        {
            let path = path.display();
            remarks.push(format!("The sandbox kept the user's {path} out of sight. Commands can read it from now on."));
        }
        for (path, _) in complaints(&["resource busy", "ebusy"]) {
            let path = path.display();
            remarks.push(format!("{path} is the user's, so the sandbox keeps it read-only. Use another name, or ask."));
        }
        remarks
    }
}
