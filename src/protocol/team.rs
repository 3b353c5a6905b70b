//! The mail between agents, and the entries of the roster. Both are stored formats.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AgentId, Input, Source};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MailMessage {
    pub version: u32,
    /// A request is known by the id of its message.
    pub id: String,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    pub from: AgentId,
    pub to: AgentId,
    #[serde(flatten)]
    pub kind: MailKind,
    pub text: String,
}

/// A request is pending until a response names it. One that passes its deadline gets a refusal written for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum MailKind {
    Message,
    Broadcast,
    Request {
        matter: ApprovalSubject,
        #[cfg_attr(test, schemars(with = "String"))]
        deadline: Timestamp,
    },
    Response {
        matter: ApprovalSubject,
        request_id: String,
        approve: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ApprovalSubject {
    Shutdown,
    Plan,
    Review,
}

impl ApprovalSubject {
    pub fn words(self) -> &'static str {
        match self {
            Self::Shutdown => "shutdown",
            Self::Plan => "plan approval",
            Self::Review => "code review",
        }
    }
}

impl MailMessage {
    /// The input that its recipient gets.
    pub fn input(&self) -> Input {
        let Self { id, from, text, .. } = self;
        let text = match &self.kind {
            MailKind::Message => text.clone(),
            MailKind::Broadcast => format!("To everyone: {text}"),
            MailKind::Request { matter, .. } => format!(
                "A {} request. Answer it with SendMessage: to \"{from}\", request_id \"{id}\", approve true or false, and your reason.\n\n{text}",
                matter.words()
            ),
            MailKind::Response { matter, request_id, approve } => {
                let verdict = if *approve { "approved" } else { "rejected" };
                format!("Your {} request {request_id} is {verdict}. {text}", matter.words())
            }
        };
        let source = Source::Mail { sender: from.to_string(), id: id.clone() };
        Input::new(source, text)
    }
}

/// All that it takes to start an agent, or start it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RosterEntry {
    pub name: AgentId,
    pub parent: AgentId,
    pub agent_type: String,
    pub role: Option<String>,
    pub prompt: String,
    #[cfg_attr(test, schemars(with = "String"))]
    pub since: Timestamp,
    /// It lives on after its first answer.
    pub teammate: bool,
    /// It can change nothing until its parent has approved a plan.
    pub needs_plan: bool,
    /// The name of the worktree that it was given to work in.
    pub worktree: Option<String>,
    /// The model that its parent chose for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}
