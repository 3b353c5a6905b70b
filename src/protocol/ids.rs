//! Names for things, as distinct types so that one cannot stand in for another.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An entry's place in its log, counting from 1. A turn is named by the number of its `TurnStarted` entry.
pub type Seq = u64;

/// Names one question put to the user.
pub type AskId = u64;

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn new(text: impl Into<Arc<str>>) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id!(SessionId);
text_id!(
    /// An agent within a session. It is also the name shown to the user, and the stem of the agent's log file.
    AgentId
);
text_id!(
    /// A tool call, unique within its agent's log.
    CallId
);
text_id!(
    /// A model in full, as `provider/id`.
    ModelName
);

impl AgentId {
    const LEAD: &str = "lead";

    /// The agent that the user talks to.
    pub fn lead() -> Self {
        Self::new(Self::LEAD)
    }

    pub fn is_lead(&self) -> bool {
        self.as_str() == Self::LEAD
    }
}

impl ModelName {
    pub fn provider(&self) -> &str {
        self.0.split_once('/').map_or("", |(provider, _)| provider)
    }

    /// The id that the provider knows. It may hold further slashes.
    pub fn id(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, id)| id)
    }
}
