//! The one definition of the command line, from which help, the man page and completions are made.

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{ArgGroup, ArgMatches, Command, CommandFactory, FromArgMatches, Parser, ValueHint};
use toml::Value;

use super::flag_values::{self, JsonObject, SettingSources};
use crate::config::Overrides;
use crate::headless::{Format, Options};
use crate::policy::split_rules;
use crate::protocol::{EditFormat, Effort, Mode, SessionId, ToolKind};

const PROGRAMS: &str = "For programs";

const USAGE: &str =
    "longrein [OPTIONS] [PROMPT]\n       longrein -p [OPTIONS] [PROMPT]\n       longrein COMMAND [OPTIONS]";
pub const EXIT_CODES: &str =
    "0 done, 1 the run failed or hit a limit, 2 bad usage or settings, and 129, 130 or 143 for a signal.";

/// A coding agent for the terminal: see every change before it lands, take the parts you want, undo the rest.
#[derive(Debug, Parser)]
#[command(name = "longrein", version, args_override_self = true, max_term_width = 110)]
#[command(group = ArgGroup::new("headless").multiple(true))]
#[command(override_usage = USAGE, after_help = format!("Exit codes: {EXIT_CODES}"))]
pub struct Args {
    /// The first prompt
    pub prompt: Option<String>,

    /// Run the prompt without the interface, and print the answer. Piped input is added to the prompt
    #[arg(short, long, group = "headless")]
    pub print: bool,

    /// What -p prints
    #[arg(long, value_name = "FORMAT", requires = "headless")]
    pub output_format: Option<Format>,

    /// With stream-json, prompts and control requests come on standard input, a line of JSON each
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "stream-json"], group = "headless", conflicts_with = "demo", help_heading = PROGRAMS)]
    input_format: Option<String>,

    /// With stdio, the program at standard input approves calls
    #[arg(long, value_name = "TOOL", value_parser = ["stdio"], requires = "input_format", help_heading = PROGRAMS)]
    pub permission_prompt_tool: Option<String>,

    /// Add each reply to stream-json piece by piece, as it comes
    #[arg(long, requires = "output_format", help_heading = PROGRAMS)]
    include_partial_messages: bool,

    /// Print each prompt of standard input again, with its uuid
    #[arg(long, requires = "input_format", help_heading = PROGRAMS)]
    replay_user_messages: bool,

    /// The answer must be a JSON object that fits this schema
    #[arg(long, value_name = "JSON", requires = "headless", value_parser = flag_values::json_object, help_heading = PROGRAMS)]
    pub json_schema: Option<JsonObject>,

    /// Accepted because programs pass it before they switch to that mode, which needs no flag here
    #[arg(long, hide = true)]
    allow_dangerously_skip_permissions: bool,

    /// Accepted with a warning, because programs pass them and they only tune a request
    #[arg(long = "betas", aliases = ["max-thinking-tokens", "thinking-display"], hide = true)]
    pub tuning: Vec<String>,

    /// Go on until this command passes, or a limit is reached
    #[arg(long, value_name = "COMMAND", conflicts_with = "demo", value_parser = flag_values::goal)]
    pub goal: Option<String>,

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

    /// Start the session in the background, and print its id
    #[arg(long, conflicts_with_all = ["headless", "demo"], help_heading = "Sessions")]
    pub bg: bool,

    /// The id of the new session
    #[arg(long, value_name = "UUID", value_parser = flag_values::session_id, help_heading = "Sessions")]
    pub session_id: Option<SessionId>,

    /// Work in a git worktree of this name, made from your files as they are. /merge brings the work back
    #[arg(short, long, value_name = "NAME", conflicts_with = "demo", help_heading = "Sessions")]
    pub worktree: Option<Option<String>>,

    #[command(flatten)]
    settings: SettingsFlags,

    /// Those that were given after a subcommand's name, and after that of its own subcommand.
    #[arg(skip)]
    later_settings: Vec<SettingsFlags>,

    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
}

/// The flags that may also follow a subcommand. They are not global in clap's sense: there a list after the subcommand
/// replaces the one before it, which would lose deny rules.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Settings")]
struct SettingsFlags {
    /// The model to use
    #[arg(long, value_name = "[PROVIDER/]ID")]
    model: Option<String>,

    /// A model to move on to when the one before it fails. Repeatable
    #[arg(long, value_name = "[PROVIDER/]ID", value_delimiter = ',')]
    fallback_model: Vec<String>,

    /// How hard the model reasons
    #[arg(long, value_name = "LEVEL", value_parser = one_of(Effort::ALL.map(Effort::name)))]
    effort: Option<Value>,

    /// What may run without asking
    #[arg(long, value_name = "MODE", value_parser = one_of(Mode::ALL.map(Mode::name)))]
    permission_mode: Option<Value>,

    /// The same as --permission-mode bypassPermissions
    #[arg(long)]
    dangerously_skip_permissions: bool,

    /// Allow these without asking, such as 'Edit,Bash(cargo test *)'. Repeatable
    #[arg(long = "allowedTools", visible_alias = "allowed-tools", value_name = "RULES")]
    allowed_tools: Vec<String>,

    /// Refuse these, whatever else allows them. Repeatable
    #[arg(long = "disallowedTools", visible_alias = "disallowed-tools", value_name = "RULES")]
    disallowed_tools: Vec<String>,

    /// The most model requests for one prompt [default: 500, and 50 for -p without a budget or a goal]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,

    /// Stop once this much is spent, sub-agents included
    #[arg(long, value_name = "DOLLARS", value_parser = flag_values::dollars)]
    max_budget_usd: Option<f64>,

    /// The most time for one prompt
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_seconds: Option<u32>,

    /// Count another folder as part of the workspace. Repeatable
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    add_dir: Vec<String>,

    /// Use the MCP servers of this file, or of this JSON, as well. Repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    mcp_config: Vec<String>,

    /// Use no other MCP servers than those of --mcp-config
    #[arg(long)]
    strict_mcp_config: bool,

    /// More settings in Claude Code's format: a file, or the JSON itself. Repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    settings: Vec<String>,

    /// Read settings, instructions, skills and servers only from these, and your config.toml: any of user, project and local
    #[arg(long, value_name = "LIST", value_parser = flag_values::sources)]
    setting_sources: Option<SettingSources>,

    /// Use the plugin in this folder. Repeatable
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    plugin_dir: Vec<String>,

    /// More kinds of sub-agent, as {"NAME": {"description": "…", "prompt": "…"}}
    #[arg(long, value_name = "JSON", value_parser = flag_values::json_object)]
    agents: Option<JsonObject>,

    /// The only built-in tools to offer, such as Read,Grep
    #[arg(long, value_name = "NAMES", value_parser = flag_values::tool_names)]
    tools: Option<String>,

    /// Replace the built-in system prompt by this file's text
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flag_values::text_of_file)]
    system_prompt_file: Option<String>,

    /// Add this file's text to the system prompt
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = flag_values::text_of_file)]
    append_system_prompt_file: Option<String>,

    /// With disabled, the same as --effort none. The others leave reasoning to the model
    #[arg(long, hide = true, value_parser = ["adaptive", "enabled", "disabled"])]
    thinking: Option<String>,

    /// Replace the built-in system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system_prompt: Option<String>,

    /// Add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,

    /// Override one setting. The value is TOML, or else a string. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// Trust this folder's settings, hooks and servers for this run
    #[arg(long)]
    trust: bool,
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    /// Come back to a live session, or resume one that has ended
    Attach {
        /// The start of its id [default: this folder's latest]
        id: Option<String>,
    },
    /// End a live session
    Stop {
        /// The start of its id
        id: String,
    },
    /// Relay between sessions and their devices, without being able to read them
    Gateway(super::gateway::GatewayFlags),
    /// List or revoke the devices that are paired
    Devices {
        #[command(subcommand)]
        command: Option<super::devices::DevicesCommand>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List this project's sessions
    Sessions {
        /// List the live sessions of all projects instead
        #[arg(long)]
        live: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the models that can be used, with window and price
    Models {
        /// First fetch limits and prices from a public catalogue
        #[arg(long)]
        refresh: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a session
    Export {
        /// The start of its id [default: this folder's last session]
        id: Option<String>,
        /// What to print
        #[arg(long, value_name = "FORMAT", default_value = "markdown")]
        format: super::export::ExportFormat,
    },
    /// List, search or forget what is remembered of you and of this project
    Memory {
        #[command(subcommand)]
        command: Option<super::memory::MemoryCommand>,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
    /// List, show or add the project's tasks
    Task {
        #[command(subcommand)]
        command: Option<super::task::TaskCommand>,
        /// Print JSON
        #[arg(long, global = true)]
        json: bool,
    },
    /// Take back what the last turn of this folder's last session changed
    Undo(super::undo::UndoFlags),
    /// Take back the last undo
    Redo(super::undo::Flags),
    /// Show each setting, with where its value comes from
    Config {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Ask the permission gate about a command, without running it
    Permissions {
        #[command(subcommand)]
        command: super::permissions::PermissionsCommand,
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
        #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
        port: u16,
    },
    /// List, add or remove MCP servers, and sign in to them
    Mcp {
        #[command(subcommand)]
        command: Option<super::mcp::McpCommand>,
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Add, list or remove plugins in Claude Code's format
    Plugin {
        #[command(subcommand)]
        command: Option<super::plugin::PluginCommand>,
    },
    /// Choose a provider and save its key
    Login,
    /// Serve an editor over the Agent Client Protocol, on standard input and output
    Acp {
        /// Do what `longrein login` does. An editor adds this to sign in
        #[arg(long)]
        login: bool,
    },
    /// Print the completion script for a shell
    ///
    /// For bash, put `source <(longrein completions bash)` in ~/.bashrc, and likewise for zsh.
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    ///
    /// Read it with `longrein man | man -l -`.
    Man,
}

impl Args {
    /// Prints and exits for help, the version and bad usage.
    pub fn of_process() -> Self {
        match Self::try_parse() {
            Ok(args) if args.subcommand.is_none() => args,
            _ => Self::parse_with_subcommands().unwrap_or_else(|error| error.exit()),
        }
    }

    /// Building the full definition is slow, so a plain session start skips it.
    fn parse_with_subcommands() -> Result<Self, clap::Error> {
        // With -p, a word such as "undo" is the prompt, and so is a list or other text that starts with a dash.
        let as_prompt = Self::command().args_conflicts_with_subcommands(true);
        let as_prompt = as_prompt.mut_arg("prompt", |prompt| prompt.allow_hyphen_values(true)).try_get_matches();
        let is_flag = |word: &String| {
            word.starts_with('-') && !word.split('=').next().unwrap_or_default().contains(char::is_whitespace)
        };
        if let Ok(matches) = as_prompt
            && matches.get_flag("print")
            && !matches.get_one("prompt").is_some_and(is_flag)
        {
            return Self::from_arg_matches(&matches);
        }
        let mut command = with_settings_flags(Self::command(), true);
        let matches = command.try_get_matches_from_mut(std::env::args_os())?;
        let mut args = Self::from_arg_matches(&matches)?;
        let chooses_session = args.continue_last || args.resume.is_some() || args.worktree.is_some() || args.bg;
        if chooses_session || args.is_headless() || args.demo || args.goal.is_some() || args.prompt.is_some() {
            let name = matches.subcommand_name().unwrap_or_default();
            let message = format!(
                "'{name}' is a command, so it takes no prompt and none of -p, -c, -r, -w, --bg, --goal and --demo. \
                 If it is your prompt, put -- before it"
            );
            return Err(command.error(ErrorKind::ArgumentConflict, message));
        }
        let levels = std::iter::successors(Some(&matches), |level: &&ArgMatches| Some(level.subcommand()?.1));
        args.later_settings = levels.skip(1).map(SettingsFlags::from_arg_matches).collect::<Result<_, _>>()?;
        Ok(args)
    }

    pub fn overrides(&self) -> Overrides {
        Overrides {
            set: self.given().flat_map(|given| given.set.clone()).collect(),
            flags: self.given().flat_map(SettingsFlags::assignments).collect(),
            settings: self.given().flat_map(|given| given.settings.clone()).collect(),
            sources: self.given().filter_map(|given| given.setting_sources.clone()).last(),
            trust: self.given().any(|given| given.trust),
            tools: crate::tools::catalog(),
        }
    }

    pub fn mcp_configs(&self) -> Vec<String> {
        self.given().flat_map(|given| given.mcp_config.clone()).collect()
    }

    pub fn only_given_servers(&self) -> bool {
        self.given().any(|given| given.strict_mcp_config)
    }

    pub fn plugin_dirs(&self) -> Vec<String> {
        self.given().flat_map(|given| given.plugin_dir.clone()).collect()
    }

    pub fn agents(&self) -> JsonObject {
        self.given().filter_map(|given| given.agents.clone()).flatten().collect()
    }

    /// Whether it asks for anything that a session which is already running would ignore.
    pub fn sets_up_a_session(&self) -> bool {
        let Overrides { set, flags, settings, sources, .. } = self.overrides();
        let lists = [set, settings, self.mcp_configs(), self.plugin_dirs()];
        !(flags.is_empty() && lists.iter().all(Vec::is_empty) && self.agents().is_empty())
            || sources.is_some()
            || self.only_given_servers()
            || self.goal.is_some()
            || self.worktree.is_some()
    }

    pub fn is_headless(&self) -> bool {
        self.print || self.input_format.is_some()
    }

    pub fn has_streaming_input(&self) -> bool {
        self.input_format.as_deref() == Some("stream-json")
    }

    pub fn headless_options(&self) -> anyhow::Result<Options> {
        let format = self.output_format.unwrap_or_default();
        let needs_stream = self.has_streaming_input() || self.include_partial_messages;
        ensure!(!needs_stream || format == Format::StreamJson, "these flags need --output-format stream-json");
        ensure!(
            !self.has_streaming_input() || self.prompt.is_none(),
            "with stream-json, send the prompt on standard input"
        );
        ensure!(
            self.has_streaming_input() || self.permission_prompt_tool.is_none(),
            "approvals need --input-format stream-json"
        );
        Ok(Options {
            format,
            includes_partial_messages: self.include_partial_messages,
            replays_prompts: self.replay_user_messages,
        })
    }

    fn given(&self) -> impl Iterator<Item = &SettingsFlags> {
        std::iter::once(&self.settings).chain(&self.later_settings)
    }
}

/// Gives every subcommand the settings flags. Hidden, they do not bury its own few in its help.
pub fn with_settings_flags(command: Command, hidden: bool) -> Command {
    let holder = <SettingsFlags as clap::Args>::augment_args(Command::new("flags"));
    command.mut_subcommands(|subcommand| {
        let flags = holder.get_arguments().map(|flag| flag.clone().hide(hidden));
        let note = "The settings flags of `longrein --help`, such as --set and --trust, may follow too.";
        with_settings_flags(subcommand.args(flags).after_help(note), hidden)
    })
}

impl SettingsFlags {
    /// Each flag that was given, with the key that it stands for and its value.
    fn assignments(&self) -> Vec<(&'static str, &'static str, Value)> {
        let bypass = self.dangerously_skip_permissions.then(|| Value::from(Mode::BypassPermissions.name()));
        let list = |items: Vec<String>| (!items.is_empty()).then(|| Value::from(items));
        let rules = |lists: &[String]| list(lists.iter().flat_map(|rules| split_rules(rules)).collect());
        let flags = [
            ("--model", "model", self.model.clone().map(Value::from)),
            ("--fallback-model", "fallback_models", list(self.fallback_model.clone())),
            (
                "--thinking",
                "effort",
                (self.thinking.as_deref() == Some("disabled")).then(|| Effort::None.name().into()),
            ),
            ("--effort", "effort", self.effort.clone()),
            ("--dangerously-skip-permissions", "permissions.mode", bypass),
            ("--permission-mode", "permissions.mode", self.permission_mode.clone()),
            ("--allowedTools", "permissions.allow", rules(&self.allowed_tools)),
            ("--disallowedTools", "permissions.deny", rules(&self.disallowed_tools)),
            ("--max-turns", "max_turns", self.max_turns.map(Value::from)),
            ("--max-budget-usd", "max_budget_usd", self.max_budget_usd.map(Value::from)),
            ("--max-seconds", "max_seconds", self.max_seconds.map(Value::from)),
            ("--add-dir", "add_dirs", list(self.add_dir.clone())),
            ("--tools", "tools.disabled", self.tools.as_deref().and_then(|kept| list(other_tools(kept)))),
            (
                "--append-system-prompt-file",
                "append_system_prompt",
                self.append_system_prompt_file.clone().map(Value::from),
            ),
            ("--system-prompt-file", "system_prompt", self.system_prompt_file.clone().map(Value::from)),
            ("--system-prompt", "system_prompt", self.system_prompt.clone().map(Value::from)),
            ("--append-system-prompt", "append_system_prompt", self.append_system_prompt.clone().map(Value::from)),
        ];
        flags.into_iter().filter_map(|(flag, key, value)| Some((flag, key, value?))).collect()
    }
}

fn one_of<const N: usize>(names: [&'static str; N]) -> impl TypedValueParser<Value = Value> {
    PossibleValuesParser::new(names).map(Value::String)
}

/// The built-in tools that `kept` leaves out. A patch is another way to edit and write.
fn other_tools(kept: &str) -> Vec<String> {
    let kept = split_rules(kept);
    let is_kept = |name: &str| kept.iter().any(|it| it == "default" || it == name || (it == "Task" && name == "Agent"));
    let all = crate::tools::catalog().0.iter();
    let edits = all.clone().filter(|tool| tool.edit_format == Some(EditFormat::Replace)).all(|tool| is_kept(tool.name));
    let others = all
        .filter(|tool| !is_kept(tool.name) && tool.kind != ToolKind::Answer && !(edits && tool.edit_format.is_some()));
    others.map(|tool| tool.name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        with_settings_flags(Args::command(), true).debug_assert();
    }

    #[test]
    fn every_argument_is_explained() {
        let mut commands = vec![Args::command()];
        while let Some(command) = commands.pop() {
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{} of {}", argument.get_id(), command.get_name());
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
