//! What a model would otherwise spend its first steps on: the top of the project, its commits, its commands and tools.

use std::sync::Arc;

use super::git;
use super::project_commands::ProjectCommands;
use crate::config::{Config, Paths};
use crate::policy::Policy;
use crate::protocol::{Confinement, PromptLength};
use crate::sys::text::{listed, one_line};
use crate::sys::{self, paths};
use crate::workspace::unignored_files;

const MAX_ENTRIES: usize = 40;
/// A folder with more is not sorted whole.
const MAX_READ_ENTRIES: usize = 1_000;
const MAX_NAME_CHARS: usize = 60;
const COMMITS: usize = 5;
const PROGRAMS: [&str; 24] = [
    "bun", "cargo", "cc", "cmake", "curl", "docker", "dotnet", "gh", "git", "go", "java", "jq", "make", "node", "npm",
    "php", "pnpm", "pytest", "python", "python3", "rg", "ruby", "uv", "yarn",
];

/// Whole lines.
pub async fn describe(
    config: &Arc<Config>,
    policy: &Arc<Policy>,
    paths: &Arc<Paths>,
    length: PromptLength,
    confinement: Confinement,
) -> String {
    let is_full = length == PromptLength::Full;
    let facts = {
        let config = config.clone();
        let policy = policy.clone();
        let paths = paths.clone();
        sys::blocking(move || {
            let ProjectCommands { test, lint } = ProjectCommands::find(&paths.root, &config.settings, &policy);
            let place = if paths.root == paths.cwd { String::new() } else { format!(" (in {})", paths.root.display()) };
            let placed = |command: Option<String>| {
                let Some(command) = command else { return String::new() };
                let program = command.split(' ').next().unwrap_or_default();
                let is_missing = confinement != Confinement::Container
                    && program.chars().all(char::is_alphanumeric)
                    && !is_installed(program, &config);
                format!("{command}{place}{}", if is_missing { " (not on PATH)" } else { "" })
            };
            // A container has other programs than this machine.
            let programs = (is_full && confinement != Confinement::Container).then(|| installed_programs(&config));
            [
                ("In the working directory", top_entries(&paths, &policy)),
                ("Tests", placed(test)),
                ("Lint", placed(lint.filter(|_| is_full))),
                ("Installed", programs.unwrap_or_default()),
            ]
        })
    };
    let commits = async { if is_full { git::commits(&paths.root, COMMITS, None).await } else { Vec::new() } };
    let (facts, commits) = tokio::join!(facts, commits);
    let mut text: String =
        facts.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}\n")).collect();
    if !commits.is_empty() {
        text += &format!("Latest commits:\n{}\n", commits.join("\n"));
    }
    text
}

/// Folders first, and hidden names last.
fn top_entries(paths: &Paths, policy: &Policy) -> String {
    let entries =
        unignored_files(&paths.cwd, paths).max_depth(Some(1)).build().flatten().skip(1).take(MAX_READ_ENTRIES);
    let mut entries: Vec<_> = entries
        .filter(|entry| policy.may_read(entry.path()))
        .map(|entry| {
            let name = one_line(&entry.file_name().to_string_lossy(), MAX_NAME_CHARS);
            (name.starts_with('.'), entry.file_type().is_none_or(|kind| !kind.is_dir()), name)
        })
        .collect();
    entries.sort();
    listed(entries.into_iter().map(|(_, is_file, name)| if is_file { name } else { name + "/" }), MAX_ENTRIES)
}

fn installed_programs(config: &Config) -> String {
    PROGRAMS.into_iter().filter(|name| is_installed(name, config)).collect::<Vec<_>>().join(", ")
}

fn is_installed(program: &str, config: &Config) -> bool {
    paths::programs(program, config.env.get("PATH").unwrap_or_default()).next().is_some()
}
