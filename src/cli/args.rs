//! The one definition of the command line, from which help, the man page and completions are made.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, ValueHint};
use toml::Value;

use crate::config::Overrides;
use crate::headless::Format;
use crate::policy::split_rules;
use crate::protocol::{Effort, Mode};

const AFTER_HELP: &str =
    "Exit codes: 0 done, 1 the run failed or hit a limit, 2 bad usage or settings, 130 and 143 for signals.";

/// A coding agent for the terminal: see every change before it lands, take the parts you want, undo the rest.
#[derive(Debug, Parser)]
#[command(name = "longrein", version, args_override_self = true, after_help = AFTER_HELP, max_term_width = 110)]
pub struct Args {
    /// The first prompt
    pub prompt: Option<String>,

    /// Run the prompt without the interface, and print the answer. Piped input is added to the prompt
    #[arg(short, long)]
    pub print: bool,

    /// What -p prints
    #[arg(long, value_name = "FORMAT", requires = "print")]
    pub output_format: Option<Format>,

    /// Accepted because scripts pass it along with stream-json, which is always complete here
    #[arg(long, hide = true)]
    verbose: bool,

    /// Take a scripted tour in a temporary project. It needs no key
    #[arg(long, conflicts_with_all = ["continue_last", "resume"])]
    pub demo: bool,

    /// Go on with this folder's last session
    #[arg(short, long = "continue", group = "earlier", help_heading = "Sessions")]
    pub continue_last: bool,

    /// Go on with a session, given by the start of its id or picked from a list
    #[arg(short, long, value_name = "ID", group = "earlier", help_heading = "Sessions")]
    pub resume: Option<Option<String>>,

    /// Go on with a copy of that session, and leave the original as it is
    #[arg(long, requires = "earlier", help_heading = "Sessions")]
    pub fork_session: bool,

    /// Use the MCP servers of this file, or of this JSON, as well. Repeatable
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub mcp_config: Vec<String>,

    /// Work in a git worktree of this name, made from your files as they are. /merge brings the work back
    #[arg(short, long, value_name = "NAME", conflicts_with = "demo", help_heading = "Sessions")]
    pub worktree: Option<Option<String>>,

    #[command(flatten)]
    settings: SettingsFlags,

    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
}

/// Each of these stands for a settings key.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Settings")]
struct SettingsFlags {
    /// The model to use
    #[arg(long, global = true, value_name = "[PROVIDER/]ID")]
    model: Option<String>,

    /// A model to move on to when the one before it fails. Repeatable
    #[arg(long, global = true, value_name = "[PROVIDER/]ID", value_delimiter = ',')]
    fallback_model: Vec<String>,

    /// How hard the model reasons
    #[arg(long, global = true, value_name = "LEVEL", value_parser = one_of(Effort::ALL.map(Effort::name)))]
    effort: Option<Value>,

    /// What is asked about
    #[arg(long, global = true, value_name = "MODE", value_parser = one_of(Mode::ALL.map(Mode::name)))]
    permission_mode: Option<Value>,

    /// Allow these without asking, such as 'Edit,Bash(cargo test *)'. Repeatable
    #[arg(long = "allowedTools", visible_alias = "allowed-tools", global = true, value_name = "RULES")]
    allowed_tools: Vec<String>,

    /// Refuse these, whatever else allows them. Repeatable
    #[arg(long = "disallowedTools", visible_alias = "disallowed-tools", global = true, value_name = "RULES")]
    disallowed_tools: Vec<String>,

    /// The most model requests for one prompt [default: 50]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,

    /// Stop once this much is spent, sub-agents included
    #[arg(long, global = true, value_name = "DOLLARS", value_parser = dollars)]
    max_budget_usd: Option<f64>,

    /// Count another folder as part of the workspace. Repeatable
    #[arg(long, global = true, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    add_dir: Vec<String>,

    /// Replace the built-in system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,

    /// Add to the system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,

    /// Override one setting. The value is TOML, or else a string. Repeatable
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// Trust this folder's settings, hooks and servers for this run
    #[arg(long, global = true)]
    trust: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    /// List this project's sessions
    Sessions {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// What is remembered of you and of this project
    Memory {
        #[command(subcommand)]
        command: super::memory::MemoryCommand,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
    /// The project's task board
    Task {
        #[command(subcommand)]
        command: super::task::TaskCommand,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
    /// Take back what the last turn of this folder's last session changed
    Undo(super::undo::Flags),
    /// Take back the last undo
    Redo(super::undo::Flags),
    /// Show each setting, with where its value comes from
    Config {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check the set-up, and say how to mend what is wrong
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Serve the stored sessions to a browser on this machine, and their metrics to Prometheus
    Dashboard {
        /// The port to listen on [default: any free one]
        #[arg(long, default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// Add, list and remove MCP servers, and sign in to them
    #[command(subcommand)]
    Mcp(super::mcp::McpCommand),
    /// Serve an editor over the Agent Client Protocol, on standard input and output
    Acp,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

impl Args {
    pub fn overrides(&self) -> Overrides {
        let given = &self.settings;
        let list = |items: Vec<String>| (!items.is_empty()).then(|| Value::from(items));
        let rules = |lists: &[String]| list(lists.iter().flat_map(|rules| split_rules(rules)).collect());
        let flags = [
            ("--model", "model", given.model.clone().map(Value::from)),
            ("--fallback-model", "fallback_models", list(given.fallback_model.clone())),
            ("--effort", "effort", given.effort.clone()),
            ("--permission-mode", "permissions.mode", given.permission_mode.clone()),
            ("--allowedTools", "permissions.allow", rules(&given.allowed_tools)),
            ("--disallowedTools", "permissions.deny", rules(&given.disallowed_tools)),
            ("--max-turns", "max_turns", given.max_turns.map(Value::from)),
            ("--max-budget-usd", "max_budget_usd", given.max_budget_usd.map(Value::from)),
            ("--add-dir", "add_dirs", list(given.add_dir.clone())),
            ("--system-prompt", "system_prompt", given.system_prompt.clone().map(Value::from)),
            ("--append-system-prompt", "append_system_prompt", given.append_system_prompt.clone().map(Value::from)),
        ];
        let flags = flags.into_iter().filter_map(|(flag, key, value)| Some((flag, key, value?))).collect();
        Overrides { set: given.set.clone(), flags, trust: given.trust }
    }
}

fn one_of<const N: usize>(names: [&'static str; N]) -> impl TypedValueParser<Value = Value> {
    PossibleValuesParser::new(names).map(Value::String)
}

fn dollars(written: &str) -> Result<f64, &'static str> {
    let amount = written.trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount > 0.0).ok_or("give an amount above zero, such as 2.50")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Args::command().debug_assert();
    }
}
