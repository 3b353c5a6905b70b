//! Where a service departs from its dialect. The model table lists what is known, and `adaptation` adds what a refusal
//! teaches.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// Optional parameters that it refuses.
    pub omit: Vec<String>,
    /// The header that takes its key, if that is not the dialect's.
    pub key_header: Option<String>,
    /// It wants this version of Messages in the body, and the model only in the address.
    pub version_in_body: Option<String>,
    /// Chat Completions takes `max_completion_tokens`, and not `max_tokens`.
    pub completion_tokens: bool,
    pub effort: EffortField,
    /// It takes `prompt_cache_key`.
    pub cache_key: bool,
    /// Models whose ids start so are cached only if the request is marked.
    pub cache_marker_for: Vec<String>,
    /// Responses takes tools with a grammar.
    pub custom_tools: bool,
    /// A call's id is nine letters and digits.
    pub short_call_ids: bool,
    /// The user may not speak straight after a tool.
    pub strict_roles: bool,
    /// `reasoning_content` must be on every reply, those of other models too.
    pub reasoning_on_every_reply: bool,
}

/// How Chat Completions takes the effort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffortField {
    /// `reasoning_effort`.
    #[default]
    Flat,
    /// `reasoning.effort`.
    Nested,
    /// As `Flat`, but `thinking` turns it off.
    ThinkingSwitch,
}

impl Quirks {
    pub fn takes(&self, parameter: &str) -> bool {
        !self.omit.iter().any(|omitted| omitted == parameter)
    }
}
