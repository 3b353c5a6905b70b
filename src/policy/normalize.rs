//! Normalises deny and ask rules, so that one with a common typing mistake still applies.
//!
//! Rules are pasted from web pages, typed on Windows, or written as if a shell read them. The rule is kept as typed,
//! since a name may really hold a quote or a no-break space, and also matches the variants made here. Allow rules get
//! no variants: one that never matches only costs a prompt.

mod shorthand;

use std::path::Path;

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::command_pattern::Wildcard;
use crate::sys::text;

/// What stands for a folder at the start of a path, and the rule's own spelling of it.
const FOLDER_VARIABLES: [(&str, &str); 7] = [
    ("HOME", "~"),
    ("USERPROFILE", "~"),
    ("PWD", "."),
    ("pwd", "."),
    ("CD", "."),
    ("CLAUDE_PROJECT_DIR", ""),
    ("workspaceFolder", ""),
];

/// Refuses a path without a tool, and two rules in one. An error gives the fix.
pub fn check_form(tool: &str, specifier: Option<&str>) -> Result<(), String> {
    let is_for_mcp = tool.contains("__") || tool.to_ascii_lowercase().starts_with("mcp");
    match specifier {
        None if !is_for_mcp && tool.replace(".*", "*").contains('.') => {
            Err(format!("a rule starts with a tool; for a file write Read({tool}) or Edit({tool})"))
        }
        Some(specifier) if joins_rules(specifier) => {
            Err("it joins two rules; give each rule quotes of its own, and each `if` a hook of its own".to_owned())
        }
        _ => Ok(()),
    }
}

/// Whether the rule's own bracket closes early, and a tool's name opens another.
fn joins_rules(specifier: &str) -> bool {
    let mut open = 1_usize;
    let closes = |c: char| {
        open = if c == ')' { open.saturating_sub(1) } else { open + usize::from(c == '(') };
        open == 0
    };
    let before_next = specifier.split_once(closes).and_then(|(_, rest)| rest.split_once('('));
    let name = before_next.and_then(|(between, _)| between.trim_end().rsplit(|c: char| !c.is_alphanumeric()).next());
    name.is_some_and(|name| name.starts_with(char::is_alphabetic))
}

/// The variants of a path pattern. An error gives the fix.
pub fn path_variants(written: &str) -> Result<Vec<String>, String> {
    if is_regex(written) {
        return Err("a path in a rule is not a regex; write a gitignore pattern, such as *.txt or src/**".to_owned());
    }
    let plain = text::normalize_pasted(&with_slashes(written));
    let plain = without_label(plain.trim(), &["file_path:", "file_path=", "path:", "path="]);
    let mut variants = Vec::new();
    for item in paths_in(plain) {
        let item = item.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or(item);
        let item = text::unquoted(item);
        let item = item.strip_suffix("/...").map_or_else(|| item.to_owned(), |folder| format!("{folder}/**"));
        let item = item.as_str();
        let item = item.strip_suffix(":*").unwrap_or(item);
        let item = item.strip_prefix("file:///").map_or_else(|| item.to_owned(), |rest| format!("//{rest}"));
        let variant = with_folder_variable(&item);
        if let Some(variable) = variable_in(&variant) {
            return Err(format!(
                "`{variable}` is not replaced in a rule; write the path, or put a backslash before a `$` that is part of a name"
            ));
        }
        if variant.is_empty() {
            return Err("it names no path".to_owned());
        }
        let unquoted = variant.split('/').map(text::unquoted).collect::<Vec<_>>().join("/");
        let decoded = percent_decode_str(&unquoted).decode_utf8().map(String::from).ok();
        variants.extend([variant, unquoted].into_iter().chain(decoded));
    }
    // An accented letter is one character or two, depending on the program that named the file.
    let accented = variants.iter().filter(|variant| !variant.is_ascii());
    let normalized: Vec<String> = accented.flat_map(|it| [it.nfc().collect(), it.nfd().collect()]).collect();
    variants.extend(normalized);
    variants.retain(|variant| variant != written && !variant.is_empty());
    variants.dedup();
    Ok(variants)
}

/// `.*` alone is no sign of one, since it is also the pattern for hidden files.
fn is_regex(path: &str) -> bool {
    let is_anchored = path.starts_with('^') || (path.ends_with('$') && !path.ends_with("\\$"));
    path.contains(".*\\.") || path.contains(".+\\.") || (is_anchored && path.contains(['.', '/', '*']))
}

/// The items, if it is a list of paths. Spaces separate only names with extensions, since a name may hold a space.
fn paths_in(written: &str) -> Vec<&str> {
    let items: Vec<_> = written.split([',', '|', ';']).map(str::trim).collect();
    let words: Vec<_> = written.split_whitespace().collect();
    let has_extension = |word: &&str| Path::new(word).extension().is_some() && !word.contains(['\\', '"', '\'']);
    match items.len() {
        _ if written.contains('{') => vec![written],
        2.. if items.iter().all(|item| item.contains(['.', '/', '*'])) => items,
        1 if words.len() > 1 && words.iter().all(has_extension) => words,
        _ => vec![written],
    }
}

/// The variants of a command pattern.
pub fn command_variants(written: &str, home: &Path) -> Result<Vec<String>, String> {
    let mut variants = single_command_variants(written, home)?;
    let typed = text::normalize_pasted(written);
    let plain = text::unquoted(without_label(typed.trim(), &["command:"]));
    for command in shorthand::expand(plain)?.into_iter().filter(|command| command != plain) {
        variants.extend(single_command_variants(&command, home)?);
        variants.push(command);
    }
    variants.retain(|variant| !variant.trim_matches([' ', '*', ':']).is_empty());
    Ok(variants)
}

fn single_command_variants(written: &str, home: &Path) -> Result<Vec<String>, String> {
    let typed = text::normalize_pasted(written);
    let plain = text::unquoted(without_label(typed.trim(), &["command:"]));
    if plain.starts_with('^') || plain.contains("\\s+") && !plain.contains(['"', '\'']) {
        return Err("a rule is not a regex; write no `^`, a space for `\\s+`, and `*` for any text".to_owned());
    }
    let (stem, more) = match plain.strip_suffix(":*").or_else(|| plain.strip_suffix(" *")) {
        Some(stem) => (stem.trim_end_matches(':'), " *"),
        None => (plain, ""),
    };
    let stem = text::unquoted(stem.trim()).replace(":* ", " * ");
    let mut words: Vec<String> = stem.split_whitespace().map(str::to_owned).collect();
    // `git:push`. No program has a colon in its name.
    if let Some((program, rest)) = words.first().and_then(|first| first.split_once(':'))
        && !program.is_empty()
        && !program.contains('*')
    {
        let parts = [program.to_owned(), rest.to_owned()];
        words.splice(..1, parts);
    }
    // A program and its subcommand, as a phone or an editor capitalises them.
    for word in words.iter_mut().take(2).take_while(|word| word.chars().all(|c| c.is_ascii_alphanumeric())) {
        word.make_ascii_lowercase();
    }
    for word in &mut words {
        let variant = with_folder_variable(text::unquoted(word));
        if let Some(rest) = variant.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            *word = format!("{}{rest}", home.display());
        }
    }
    let variant = format!("{}{more}", words.join(" "));
    let mut variants = vec![typed.trim().to_owned(), format!("{stem}{more}"), variant.clone()];
    // An editor makes one long dash of `-` and also of `--`.
    if written.contains(['–', '—']) {
        variants.push(variant.replace(" -", " --").replace("---", "--"));
    }
    variants.retain(|variant| variant != written);
    variants.dedup();
    Ok(variants)
}

/// The names of hosts, agents or skills in a rule.
pub fn name_variants(written: &str) -> Result<Vec<String>, String> {
    let plain = text::normalize_pasted(written).to_lowercase();
    let names = text::unquoted(plain.trim()).split([',', '|']).map(|name| name.trim_matches([' ', '"', '\'', '`']));
    let names: Vec<_> = names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
    if names.is_empty() || plain.contains(['$', '%']) {
        return Err("write the name itself; variables are not replaced in a rule".to_owned());
    }
    Ok(names)
}

/// A host as a request names it: in ASCII and without a port. `.example.com` is that host and those below it.
pub fn host_variants(name: &str) -> Vec<String> {
    let name = name.trim_start_matches("domain:").trim_end_matches('.');
    let bare = name.trim_start_matches("*.").trim_start_matches('.');
    let parsed = reqwest::Url::parse(&format!("http://{bare}")).ok();
    let host = parsed.as_ref().and_then(reqwest::Url::host_str).unwrap_or(bare);
    match name.chars().next() {
        _ if name.starts_with("*.") => vec![format!("*.{host}")],
        Some('.') => vec![host.to_owned(), format!("*.{host}")],
        _ => vec![host.to_owned()],
    }
}

/// Whether a tool's name or pattern is meant for this tool, whatever its case and separators.
pub fn names_tool(written: &str, tool: &str) -> bool {
    let plain = |name: &str| name.to_ascii_lowercase().replace(".*", "*").replace(['.', '-'], "_");
    let written = plain(written);
    let tool = plain(tool);
    if written.contains('*') {
        return Wildcard::new(&written).matches(&tool);
    }
    let server = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map(|(server, _)| server);
    written.replace("__", "_") == tool.replace("__", "_")
        || server.is_some_and(|server| written.trim_end_matches('_') == format!("mcp__{server}"))
}

/// A whole rule without the quotes or invisible characters around it.
pub fn without_wrapping(written: &str) -> &str {
    written.trim_matches(|c: char| c.is_whitespace() || text::is_hidden(c) || "\"'`“”‘’".contains(c))
}

fn without_label<'a>(written: &'a str, labels: &[&str]) -> &'a str {
    let written = text::unquoted(written);
    labels.iter().find_map(|label| written.strip_prefix(label)).unwrap_or(written).trim()
}

/// Reads backslashes as Windows does. In JSON and TOML, some have become control characters by now: `.\notes`.
fn with_slashes(written: &str) -> String {
    let mut path = String::new();
    let mut chars = written.chars().peekable();
    while let Some(c) = chars.next() {
        let escapes = |next: &char| "[]{}()?$ ".contains(*next) || (path.is_empty() && "*#!".contains(*next));
        match c {
            '\\' if !chars.peek().is_some_and(escapes) => path.push('/'),
            '\n' => path.push_str("/n"),
            '\r' => path.push_str("/r"),
            '\t' => path.push_str("/t"),
            '\u{8}' => path.push_str("/b"),
            '\u{c}' => path.push_str("/f"),
            _ => path.push(c),
        }
    }
    path
}

fn with_folder_variable(path: &str) -> String {
    let start = path.trim_start_matches(['/', '"']);
    let replaced = FOLDER_VARIABLES.iter().find_map(|(name, folder)| {
        let spellings = [format!("${name}"), format!("${{{name}}}"), format!("$({name})"), format!("%{name}%")];
        let rest = spellings.iter().find_map(|spelling| start.strip_prefix(spelling))?.trim_start_matches('"');
        let rest = if rest.is_empty() && folder.is_empty() { "/" } else { rest };
        (rest.is_empty() || rest.starts_with('/')).then(|| format!("{folder}{rest}"))
    });
    replaced.unwrap_or_else(|| path.to_owned())
}

/// Only a name in capitals or braces counts, since web frameworks call files `$id.tsx`.
fn variable_in(path: &str) -> Option<&str> {
    let is_name = |name: &str| {
        name.len() > 1
            && name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    path.split('/').find(|component| {
        let mut dollars = component.match_indices('$').map(|(at, _)| component.split_at(at));
        let has_dollar = dollars.any(|(before, from)| {
            let after = from.trim_start_matches('$');
            let name = after.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
            !before.ends_with('\\') && (after.starts_with(['{', '(']) || is_name(name))
        });
        has_dollar || component.strip_prefix('%').and_then(|rest| rest.strip_suffix('%')).is_some_and(is_name)
    })
}
