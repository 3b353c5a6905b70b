//! Command patterns in the notation of a manual or a regex: lists, alternatives and placeholders.
//!
//! Most of these forms are also valid shell. Each is expanded only where the shell's meaning is the unlikely one, so that
//! `curl *|sh`, `rm -rf .*` and `echo $TOKEN` restrict no more than they say.

use crate::policy::shell::in_list;

const MAX_COMMANDS: usize = 256;

/// A `|` before one of these is a pipe.
const READ_INPUT: &str = "awk base64 bash cat curl cut dash eval fish grep head iex jq ksh less nc node perl php pwsh python \
    python3 ruby sed sh sort source ssh sudo tail tee tr wc xargs zsh";
/// A `|` before one of these separates two commands.
const IGNORE_INPUT: &str = "chmod chown cp kill ln mkdir mv rm rmdir touch";
/// After these programs and subcommands of git, `.*` is the pattern for hidden files or the working directory.
const TAKE_HIDDEN_FILES: &str =
    "add cat cd checkout chmod chown cp find grep head less ls more mv restore rm source tail";
/// Variables that stand for any argument.
const PLACEHOLDERS: &str = "1 @ arg args arguments branch cmd command dir directory file file_name file_path filename \
    filepath files folder host message msg name package pkg target url";

/// The plain patterns that it stands for. An error gives the fix.
pub fn expand(written: &str) -> Result<Vec<String>, String> {
    let written = written.strip_prefix("$ ").unwrap_or(written);
    if matches!(written, ".*" | ".+" | "..." | "…") {
        return Err("for every command write `*`".to_owned());
    }
    let mut commands = Vec::new();
    for item in items(written) {
        let (stem, more) = item.strip_suffix(":*").map_or((item, ""), |stem| (stem, ":*"));
        let mut starts = vec![String::new()];
        for word in with_stars(stem).split(' ') {
            let choices = choices(word);
            if commands.len() + starts.len() * choices.len() > MAX_COMMANDS {
                return Err(format!("it stands for over {MAX_COMMANDS} commands; use a `*`"));
            }
            starts = starts.iter().flat_map(|start| choices.iter().map(move |it| format!("{start} {it}"))).collect();
        }
        commands.extend(starts.iter().map(|command| format!("{}{more}", command.trim())));
    }
    Ok(commands)
}

/// Splits `touch *, rm *` and `touch *|rm *`.
fn items(written: &str) -> Vec<&str> {
    if written.contains(['"', '\'', '{', '(']) {
        return vec![written];
    }
    if written.contains(", ") || written.contains("*,") {
        return written.split(',').map(str::trim).collect();
    }
    let parts: Vec<_> = written.split('|').collect();
    let is_command = |part: &&str| {
        let program = program_of(part);
        in_list(IGNORE_INPUT, program) || (program == program_of(written) && !in_list(READ_INPUT, program))
    };
    let has_arguments = |part: &&str| part.contains([' ', ':']);
    let is_list = parts.iter().all(has_arguments) && parts.iter().skip(1).all(is_command) && !written.contains(" | ");
    if is_list { parts } else { vec![written] }
}

fn program_of(command: &str) -> &str {
    command.trim_start().split([' ', ':']).next().unwrap_or_default()
}

/// Reads `.*` as a regex does.
fn with_stars(command: &str) -> String {
    let is_about_files = command.split(' ').take(2).any(|word| in_list(TAKE_HIDDEN_FILES, word))
        || program_of(command).replace(".*", "").contains('*');
    if is_about_files { command.to_owned() } else { command.replace(".*", "*").replace(" .+", " *") }
}

/// What one word stands for: the names in `{a,b}`, `(a|b)` or `a|b`, a star, or itself.
fn choices(word: &str) -> Vec<&str> {
    let inside = |open: char, close: char| word.strip_prefix(open)?.strip_suffix(close);
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let variable = word.trim_matches('"').strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
    if matches!(word, "..." | "…")
        || variable.is_some_and(|name| in_list(PLACEHOLDERS, &name.to_lowercase()))
        || inside('<', '>')
            .or(inside('[', ']'))
            .or(inside('{', '}'))
            .is_some_and(|it| is_name(it.trim_end_matches('.')))
    {
        return vec!["*"];
    }
    let group = inside('{', '}').or(inside('(', ')'));
    let names: Vec<_> = group.map_or_else(|| word.split('|').collect(), |group| group.split([',', '|']).collect());
    let is_pipeline = group.is_none() && names.iter().skip(1).any(|name| in_list(READ_INPUT, name));
    if names.len() > 1 && names.iter().all(|name| is_name(name)) && !is_pipeline { names } else { vec![word] }
}
