//! The one way in which features add text to a conversation.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::config::Paths;
use crate::protocol::{AgentId, Input, Mode, Record, Seen, Seq, SkillOverrides, Todo, ToolCall};

/// Asked before every model request, so it must be quick to have nothing to say.
///
/// What it returns is logged, and never asked for again after resume. A source that should speak once in each
/// window checks [`ContextQuery::has`], and needs no memory of its own across compaction, rewind and resume. Before
/// the first turn it may also be asked only to measure what it would say.
#[async_trait]
pub trait ContextSource: Send + Sync {
    /// `Record::Input` for the model (see [`ContextQuery::say`]), and `Record::Notice` for the user.
    async fn gather(&self, _situation: &ContextQuery) -> Vec<Record> {
        Vec::new()
    }

    /// What follows from a prompt of the user's, such as a slash command of this source's. An error ends the turn.
    async fn expand(&self, _prompt: &str, _places: &Paths) -> anyhow::Result<Vec<Expansion>> {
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
    /// Opens the warning for a call that ran and failed. `None` if its result is enough.
    pub if_it_fails: Option<String>,
}

pub struct ContextQuery {
    pub agent: AgentId,
    pub paths: Arc<Paths>,
    pub mode: Mode,
    /// This is the first request of a turn, or the first after a compaction.
    pub fresh: bool,
    /// For each label of context that is in the window, its last entry.
    pub labels: Arc<HashMap<String, Seq>>,
    /// Every file that the agent has read or written, by resolved path.
    pub seen: Arc<HashMap<PathBuf, Seen>>,
    pub todos: Vec<Todo>,
    /// Steps since the todo list was last written.
    pub todo_age: u32,
    pub last_reply_at: Option<Timestamp>,
}

impl ContextQuery {
    pub fn has(&self, label: &str) -> bool {
        self.labels.contains_key(label)
    }

    /// Says a text unless it is the last that was said under this name. The label holds a digest of the text, so the
    /// log alone tells, and a text is sent again exactly when it has changed or has left the window.
    pub fn say_if_new(&self, name: &str, text: &str) -> Option<Record> {
        let stem = format!("{name} #");
        let label = format!("{stem}{:.6}", blake3::hash(text.as_bytes()).to_hex().as_str());
        match self.labels.iter().filter(|(known, _)| known.starts_with(&stem)).max_by_key(|(_, seq)| **seq) {
            Some((latest, _)) if *latest == label => None,
            Some(_) => Some(Self::say(label, format!("This replaces the earlier version. {text}"))),
            None => Some(Self::say(label, text)),
        }
    }

    pub fn say(label: impl Into<String>, text: impl Into<Arc<str>>) -> Record {
        Record::Input { input: Input::context(label, text), queued: None }
    }
}
