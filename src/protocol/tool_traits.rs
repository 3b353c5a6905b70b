//! What a built-in tool says of itself, so that no other module keeps a list of tool names.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{EditFormat, MERGE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolTraits {
    pub name: &'static str,
    pub kind: ToolKind,
    pub offered_to: OfferedTo,
    /// It is offered however small the context window is.
    pub is_essential: bool,
    /// It is rarely used, so the model finds it by a search.
    pub is_deferred: bool,
    /// It is offered only to models that edit in this format.
    pub edit_format: Option<EditFormat>,
    /// Hooks see only the edit of each file, and not the call itself.
    pub has_hooks_per_file: bool,
    /// An agent that only explores does not get it.
    pub changes_state: bool,
    /// Its results are never pruned, since they hold instructions or the user's decisions.
    pub survives_pruning: bool,
    /// The tool whose path rules also hold for this one.
    pub path_rules_of: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    Execute,
    Fetch,
    Delegate,
    Todos,
    /// A result that is done holds the approved plan.
    Plan,
    Question,
    /// The summary of a result that is done holds the answer, as JSON.
    Answer,
    #[default]
    Other,
}

/// The agents that get a tool. The lead gets every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfferedTo {
    /// Any agent whose kind allows it.
    Allowed,
    /// Those, and any teammate that is not read-only.
    AllowedAndTeammates,
    Teammates,
    Lead,
}

impl ToolTraits {
    /// The traits of a tool that says nothing else.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            kind: ToolKind::Other,
            offered_to: OfferedTo::Allowed,
            is_essential: false,
            is_deferred: false,
            edit_format: None,
            has_hooks_per_file: false,
            changes_state: false,
            survives_pruning: false,
            path_rules_of: None,
        }
    }
}

/// The traits of all built-in tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ToolCatalog(pub &'static [ToolTraits]);

impl ToolCatalog {
    /// A tool that is not built in, such as a server's, has the plain traits.
    pub fn traits(self, name: &str) -> ToolTraits {
        self.0.iter().find(|tool| tool.name == name).copied().unwrap_or(ToolTraits::named(""))
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|tool| tool.name)
    }

    pub fn has(self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    pub fn kinds(self) -> ToolKinds {
        let kinds = self.0.iter().map(|tool| (tool.name, tool.kind)).chain([(MERGE, ToolKind::Edit)]);
        ToolKinds(kinds.map(|(name, kind)| (name.to_owned(), kind)).collect())
    }
}

/// What a front end needs to know of the tools.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ToolKinds(BTreeMap<String, ToolKind>);

impl ToolKinds {
    pub fn of(&self, tool: &str) -> ToolKind {
        self.0.get(tool).copied().unwrap_or_default()
    }
}
