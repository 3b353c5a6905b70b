//! The sandbox's warnings about a command, other than denials.

use tokio_util::sync::CancellationToken;

use super::execution::Execution;
use super::reverted::RevertedChangesPrompt;
use crate::sandbox::Access;
use crate::sys::{blocking, lock};
use crate::tools::ToolContext;

/// How much of the end of the output is searched.
const SEARCHED_TAIL_BYTES: usize = 8 << 10;

impl Execution {
    /// For when a command has ended or goes on as a job. It may ask the user, and returns the notes for the model.
    pub async fn warnings(&mut self, context: &dyn ToolContext, cancel: &CancellationToken) -> Vec<String> {
        let mut warnings = self.file_warnings();
        if !warnings.is_empty() {
            context.warn(warnings.join("\n")).await;
        }
        let Some(guard) = self.guard.clone() else { return warnings };
        let guard_token = self.process.take_guard_token();
        let checker = guard.clone();
        let is_unconfined = self.access == Access::Unconfined;
        blocking(move || match guard_token {
            Some(guard_token) => drop(guard_token),
            None if is_unconfined => checker.reset_baseline(),
            None => checker.revert_risky_changes(),
        })
        .await;
        let root = self.request.paths.root.clone();
        warnings.extend(
            RevertedChangesPrompt { guard, command: &self.request.command, root, context, cancel }.resolve().await,
        );
        warnings
    }

    fn file_warnings(&mut self) -> Vec<String> {
        let mut warnings = self.process.warnings();
        let temp = &self.request.paths.temp;
        temp.publish();
        let output = lock(&self.capture).last(SEARCHED_TAIL_BYTES).to_owned();
        let error_lines = |signs: &[&str]| {
            let lines = output.lines().filter(|line| signs.iter().any(|sign| line.to_lowercase().contains(sign)));
            temp.users_entries_in(&lines.collect::<Vec<_>>().join("\n"))
        };
        for (path, _) in
            error_lines(&["no such file", "enoent", "not found"]).iter().filter(|(_, was_shown)| !was_shown)
        {
            let path = path.display();
            warnings
                .push(format!("The sandbox kept the user's {path} out of sight. Commands can read it from now on."));
        }
        for (path, _) in error_lines(&["resource busy", "ebusy"]) {
            let path = path.display();
            warnings
                .push(format!("{path} is the user's, so the sandbox keeps it read-only. Use another name, or ask."));
        }
        warnings
    }
}
