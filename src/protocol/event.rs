//! What a session tells its front ends.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    AgentId, Ask, AskId, CallId, Confinement, Effort, Entry, Mode, ModelName, Notice, RunningJob, Spend, Task,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Event {
    pub agent: AgentId,
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// A line that is already in the agent's log. Each arrives once, in order.
    Committed(Arc<Entry>),
    Live(Live),
}

/// A disposable preview or state. None of it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Live {
    /// More of the reply that is streaming. The next `Reply` entry replaces it all.
    Text(String),
    Thinking(String),
    /// What has streamed so far is void.
    Restarted,
    /// More output of a running call, sanitised. Its `Result` entry replaces it all.
    Output {
        call: CallId,
        text: String,
    },
    Activity(Activity),
    Status(Arc<Status>),
    /// May be repeated for a question that is already open.
    Asked(Arc<Ask>),
    /// The question was answered, here or elsewhere, or withdrawn.
    Settled(AskId),
    Notice(Notice),
    /// Another session waits for the user.
    Alert(String),
    /// The project's whole task board, whenever it is seen to have changed.
    Tasks(Arc<[Task]>),
    /// The commands that run in the background, whenever that changes.
    Jobs(Vec<RunningJob>),
    /// All that was stored before the subscription began has been delivered.
    CaughtUp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// No turn is running, and none is about to start.
    #[default]
    Idle,
    /// Waiting for the model, or receiving its reply.
    Thinking,
    /// The model is writing the arguments of a call.
    Drafting {
        tool: String,
    },
    Working,
    Compacting,
    Retrying {
        #[cfg_attr(test, schemars(with = "String"))]
        until: Timestamp,
        cause: String,
    },
}

/// What a status line shows of one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Status {
    /// The model in use, which is a fallback during an outage.
    pub model: ModelName,
    pub effort: Option<Effort>,
    pub mode: Mode,
    pub confinement: Confinement,
    pub context_used: u64,
    pub context_window: u64,
    /// Of the whole session, children included.
    pub spend: Spend,
    /// What its kind of agent is shown in, as that names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub colour: Option<String>,
}
