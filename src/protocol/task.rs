//! The project's tasks, as scripts and front ends see them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::WorkStatus;

/// Its JSON is released: fields may be added, never renamed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub subject: String,
    pub description: String,
    pub status: WorkStatus,
    pub owner: Option<String>,
    /// Those of `depends_on` that are not completed yet.
    pub blocked_by: Vec<String>,
    pub depends_on: Vec<String>,
    pub worktree: Option<PathBuf>,
}

impl Task {
    /// All that is known of it, for a person.
    pub fn details(&self) -> String {
        let mut lines = vec![format!("#{} {}", self.id, self.subject), format!("Status: {}", self.status_summary())];
        lines.extend((!self.depends_on.is_empty()).then(|| format!("Depends on: #{}", self.depends_on.join(" #"))));
        lines.extend(self.worktree.as_ref().map(|path| format!("Worktree: {}", path.display())));
        format!("{}\n\n{}", lines.join("\n"), self.description).trim_end().to_owned()
    }

    /// Where it stands, in a few words: "in progress, ada".
    pub fn status_summary(&self) -> String {
        let mut words = vec![self.status.words().to_owned()];
        words.extend(self.owner.clone());
        if !self.blocked_by.is_empty() && self.status != WorkStatus::Completed {
            words.push(format!("blocked by #{}", self.blocked_by.join(" #")));
        }
        words.join(", ")
    }
}
