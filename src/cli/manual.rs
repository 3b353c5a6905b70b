//! Completions and the man page, from the same definition as `--help`.

use std::io::{self, Write};

use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::CliResult;
use super::args::{Args, EXIT_CODES, with_settings_flags};

const ENVIRONMENT: [(&str, &str); 5] = [
    ("ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY", "A provider's key. Most others are NAME_API_KEY"),
    ("ANTHROPIC_BASE_URL, OPENAI_BASE_URL, OLLAMA_HOST", "A provider's address. Most others are NAME_BASE_URL"),
    ("LONGREIN_MODEL, LONGREIN_SANDBOX_NETWORK, ...", "Any setting, by its key in capitals"),
    ("LONGREIN_MEMORY_URL", "The address of the database that holds memory, if one does"),
    ("XDG_CONFIG_HOME, XDG_DATA_HOME", "Take the place of ~/.config and ~/.local/share"),
];

const FILES: [(&str, &str); 5] = [
    ("~/.config/longrein/config.toml", "Your settings"),
    ("~/.config/longrein/credentials.toml", "The keys that you typed on the set-up screen"),
    (".longrein/config.toml, .longrein/config.local.toml", "A project's settings, and the rules that you saved there"),
    ("AGENTS.md, CLAUDE.md, .claude/, .mcp.json", "Instructions, rules, hooks, skills, agents and MCP servers"),
    ("~/.local/share/longrein/", "Sessions, checkpoints, memory, tasks and worktrees, by project"),
];

pub fn completions(shell: clap_complete::Shell) -> CliResult {
    // The generator panics if its writer fails, as a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut with_settings_flags(Args::command(), false), "longrein", &mut script);
    io::stdout().write_all(&script)?;
    Ok(0)
}

/// One page that holds the subcommands too, since `cargo install` puts no pages where `man` would find them.
pub fn man_page() -> CliResult {
    let mut command = Args::command().disable_help_subcommand(true);
    command.build();
    let man = Man::new(command.clone());
    let out = &mut io::stdout().lock();
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    man.render_options_section(out)?;

    let mut page = Roff::new();
    page.control("SH", ["COMMANDS"]).text([roman("The flags under SETTINGS may follow any command.")]);
    describe_subcommands(&mut page, &command, "longrein");
    for (heading, items) in [("ENVIRONMENT", ENVIRONMENT), ("FILES", FILES)] {
        page.control("SH", [heading]);
        items.iter().for_each(|(term, meaning)| define(&mut page, term, meaning));
    }
    page.control("SH", ["EXIT STATUS"]).text([roman(EXIT_CODES)]);
    page.to_writer(out)?;
    Ok(0)
}

fn describe_subcommands(page: &mut Roff, parent: &Command, path: &str) {
    for command in parent.get_subcommands() {
        let path = format!("{path} {}", command.get_name());
        let operands: String = command.get_positionals().map(|operand| format!(" {operand}")).collect();
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        define(page, &format!("{path}{operands}"), &about);
        page.control("RS", []);
        let is_own = |argument: &&Arg| parent.get_arguments().all(|above| above.get_id() != argument.get_id());
        for argument in command.get_arguments().filter(is_own) {
            let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
            define(page, &format!("{short}{argument}"), &meaning_of(argument));
        }
        page.control("RE", []);
        describe_subcommands(page, command, &path);
    }
}

fn meaning_of(argument: &Arg) -> String {
    let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
    let choices: Vec<_> = argument.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
    if !choices.is_empty() {
        meaning += &format!(" [{}]", choices.join(", "));
    }
    let has_default = argument.get_action().takes_values() && !argument.is_hide_default_value_set();
    if let Some(default) = argument.get_default_values().first().filter(|_| has_default) {
        meaning += &format!(" [default: {}]", default.display());
    }
    meaning
}

fn define(page: &mut Roff, term: &str, meaning: &str) {
    page.control("TP", []).text([bold(term)]).text([roman(meaning)]);
}
