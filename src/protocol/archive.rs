//! What is stored for all projects, as the dashboard's routes give it. Those are released: add fields, and rename none.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AgentId, Counts, Entry, MailMessage, ModelName, RosterEntry, RowAction, Seq, SessionId, SessionSummary,
    SessionTarget, Spend, Statistics, Task,
};

/// A project is named by [`ProjectFolder::id`], and `None` stands for all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ArchiveRequest {
    Projects,
    /// Those that have every word of `search`, the last written first.
    Sessions {
        project: Option<String>,
        search: String,
        skip: usize,
    },
    Session {
        project: String,
        id: SessionId,
    },
    Log {
        project: String,
        id: SessionId,
        agent: AgentId,
        after: Seq,
    },
    Team {
        project: String,
        id: SessionId,
    },
    Tasks {
        project: String,
    },
    Overview {
        project: Option<String>,
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        since: Option<Date>,
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        until: Option<Date>,
    },
    /// Starts a detached session in a process of its own. Answered with its id.
    Start {
        project: String,
        target: SessionTarget,
    },
    /// The user's, and the current project's.
    Memory,
    /// Does what a row of `Memory` offers, as far as that needs no session.
    AmendMemory {
        act: RowAction,
        text: Option<String>,
    },
    Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProjectFolder {
    pub id: String,
    pub name: String,
    /// It is the one that longrein was started in.
    pub current: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SessionPage {
    pub sessions: Vec<ArchivedSession>,
    pub total: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ArchivedSession {
    #[serde(flatten)]
    pub summary: SessionSummary,
    pub project: ProjectFolder,
    /// What each agent spent. That of a fork counts from the fork on.
    pub agents: Vec<AgentSpend>,
    pub excerpt: Option<String>,
    pub is_fork: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AgentSpend {
    pub name: AgentId,
    pub spend: Spend,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LogPage {
    pub entries: Vec<Entry>,
    pub more: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Overview {
    pub sessions: u64,
    pub damaged: u64,
    pub totals: Statistics,
    /// By status.
    pub tasks: Counts,
    #[cfg_attr(test, schemars(with = "BTreeMap<String, BTreeMap<ModelName, Spend>>"))]
    pub days: BTreeMap<Date, BTreeMap<ModelName, Spend>>,
    pub projects: BTreeMap<String, Spend>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskBoard {
    pub tasks: Vec<Task>,
    pub damaged: Vec<String>,
    /// The last sessions in which more than one agent worked.
    pub teams: Vec<ArchivedSession>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TeamRecord {
    pub roster: Vec<RosterEntry>,
    pub letters: Vec<MailMessage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SettingsPage {
    pub settings: Vec<SettingRow>,
    /// How many grants wait for the folder to be trusted.
    pub untrusted: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SettingRow {
    pub key: String,
    pub value: Value,
    pub source: String,
}
