//! What a model is given, by its family. `assets/models.toml` has the profiles.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelProfile {
    pub edit_format: EditFormat,
    pub prompt: PromptLength,
    pub tools: ToolRange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditFormat {
    /// An old text and its replacement, or a whole file.
    #[default]
    Replace,
    Patch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptLength {
    #[default]
    Full,
    Short,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolRange {
    #[default]
    All,
    /// Of the built-in tools only the essential ones, each with only the arguments that it needs.
    Essential,
}
