//! The interface through which features add text to a conversation.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::config::Paths;
use crate::protocol::{AgentId, Input, Mode, Record, SeenFile, Seq, SkillOverrides, Todo, ToolCall};

/// Called before every model request, so it must return quickly when it has nothing to add.
///
/// Its records are logged, and are not requested again after a resume. To add a text once for each context window,
/// check [`ContextQuery::has`], which stays correct across compaction, rewind and resume. Before the first turn it may
/// also be called only to measure its output.
#[async_trait]
pub trait ContextSource: Send + Sync {
    /// `Record::Input` for the model (see [`ContextQuery::record`]), and `Record::Notice` for the user.
    async fn gather(&self, _query: &ContextQuery) -> Vec<Record> {
        Vec::new()
    }

    /// Expands a user's prompt, such as a slash command that this source defines. An error ends the turn.
    async fn expand(&self, _prompt: &str, _paths: &Paths) -> anyhow::Result<Vec<Expansion>> {
        Ok(Vec::new())
    }
}

pub enum Expansion {
    Record(Record),
    Overrides(SkillOverrides),
    Call(UserCall),
}

/// A tool call that the user makes, as with `!command` or `@file`.
pub struct UserCall {
    pub call: ToolCall,
    /// What the user wrote, to name it in a warning.
    pub subject: String,
    /// The start of the warning shown if the call fails. `None` for no warning.
    pub if_it_fails: Option<String>,
}

pub struct ContextQuery {
    pub agent: AgentId,
    pub paths: Arc<Paths>,
    pub mode: Mode,
    pub system: Arc<str>,
    /// The command that must pass before the turn ends.
    pub goal: Option<String>,
    /// This is the first request of a turn, or the first after a compaction.
    pub fresh: bool,
    /// For each label of context that is in the window, its last entry.
    pub labels: Arc<HashMap<String, Seq>>,
    /// Every file that the agent has read or written, by resolved path.
    pub seen: Arc<HashMap<PathBuf, SeenFile>>,
    pub todos: Vec<Todo>,
    /// Steps since the todo list was last written.
    pub todo_age: u32,
    pub last_reply_at: Option<Timestamp>,
}

impl ContextQuery {
    pub fn has(&self, label: &str) -> bool {
        self.labels.contains_key(label)
    }

    /// Whether the window holds a version of the text that [`Self::record_if_changed`] knows by this name.
    pub fn has_version_of(&self, name: &str) -> bool {
        self.labels.keys().any(|label| label.strip_prefix(name).is_some_and(|rest| rest.starts_with(" #")))
    }

    /// A record of `text`, unless it equals the last one under this name. The label includes a hash of the text, so the
    /// text is sent again exactly when it has changed or was compacted away.
    pub fn record_if_changed(&self, name: &str, text: &str) -> Option<Record> {
        let stem = format!("{name} #");
        let label = format!("{stem}{:.6}", blake3::hash(text.as_bytes()).to_hex().as_str());
        match self.labels.iter().filter(|(known, _)| known.starts_with(&stem)).max_by_key(|(_, seq)| **seq) {
            Some((latest, _)) if *latest == label => None,
            Some(_) => Some(Self::record(label, format!("This replaces the earlier version. {text}"))),
            None => Some(Self::record(label, text)),
        }
    }

    pub fn record(label: impl Into<String>, text: impl Into<Arc<str>>) -> Record {
        Record::Input { input: Input::context(label, text), queued: None }
    }
}
