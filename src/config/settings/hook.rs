//! A hook as it is written in settings.

use serde::{Deserialize, Serialize};

use crate::config::listing;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookGroup {
    pub matcher: String,
    pub hooks: Vec<HookCommand>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookCommand {
    #[serde(rename = "type", default)]
    pub kind: HookKind,
    pub command: String,
    /// With these, even none, `command` is a program and no shell reads it.
    pub args: Option<Vec<String>>,
    /// In seconds.
    pub timeout: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    #[default]
    Command,
}

impl HookGroup {
    /// The line that the trust prompt shows and fingerprints. `key` is such as `hooks.Stop`.
    pub fn grant(&self, key: &str) -> String {
        let subject = if self.matcher.is_empty() { String::new() } else { format!(" for {}", quoted(&self.matcher)) };
        let commands: Vec<_> = self.hooks.iter().map(HookCommand::grant).collect();
        format!("{key}{subject} runs {}", commands.join(" and "))
    }
}

impl HookCommand {
    /// Names all that decides what runs. A plain command must keep its spelling, or trusted folders would ask again.
    fn grant(&self) -> String {
        let args: Vec<_> = self.args.iter().flatten().map(|word| quoted(word)).collect();
        let command = quoted(&self.command);
        if args.is_empty() { command } else { format!("{command} with the arguments {}", args.join(" ")) }
    }
}

fn quoted(text: &str) -> String {
    listing::spelt(&text.into())
}
