//! One line of an inbox. This is a stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{AgentId, Input, Source};

pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub version: u32,
    /// A request is known by the id of its letter.
    pub id: String,
    pub at: Timestamp,
    pub from: AgentId,
    pub to: AgentId,
    #[serde(flatten)]
    pub kind: Kind,
    pub text: String,
}

/// A request is pending until a response names it. One that passes its deadline gets a refusal written for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Kind {
    Message,
    Broadcast,
    Request { matter: Matter, deadline: Timestamp },
    Response { matter: Matter, request_id: String, approve: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matter {
    Shutdown,
    Plan,
    Review,
}

impl Matter {
    pub fn words(self) -> &'static str {
        match self {
            Self::Shutdown => "shutdown",
            Self::Plan => "plan approval",
            Self::Review => "code review",
        }
    }
}

impl Letter {
    /// As its reader is given it.
    pub fn input(&self) -> Input {
        let Self { id, from, text, .. } = self;
        let text = match &self.kind {
            Kind::Message => text.clone(),
            Kind::Broadcast => format!("To everyone: {text}"),
            Kind::Request { matter, .. } => format!(
                "A {} request. Answer it with SendMessage: to \"{from}\", request_id \"{id}\", approve true or false, and your reason.\n\n{text}",
                matter.words()
            ),
            Kind::Response { matter, request_id, approve } => {
                let verdict = if *approve { "approved" } else { "rejected" };
                format!("Your {} request {request_id} is {verdict}. {text}", matter.words())
            }
        };
        let source = Source::Mail { sender: from.to_string(), id: id.clone() };
        Input { source, text: text.into(), images: Vec::new() }
    }
}
