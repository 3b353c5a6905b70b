//! Which git commands only read, and which destroy what undo cannot bring back.

use super::options::Options;
use super::programs::{Search, Usage};
use super::{UNKNOWN, in_list};

const READING: &str = "blame cat-file count-objects describe diff diff-tree for-each-ref grep log ls-tree merge-base \
    name-rev rev-list rev-parse shortlog show show-ref version";
/// They show names but no content.
const LISTING: &str = "check-ignore ls-files status";

/// Git's own options, the subcommand, and the subcommand's arguments.
pub fn split(arguments: &[String]) -> Option<(Options<'_>, &str, &[String])> {
    let (global, rest) = Options::leading(arguments, "-C -c --git-dir --work-tree --namespace --config-env");
    let (command, arguments) = rest.split_first()?;
    Some((global, command, arguments))
}

pub fn usage(arguments: &[String], is_known: bool) -> Usage<'_> {
    let Some((global, command, arguments)) = split(arguments) else { return Usage::default() };
    let valued = match command {
        "commit" => "-m --message",
        "branch" | "tag" => "--sort --format",
        _ => "",
    };
    let options = Options::of(arguments, valued);
    let mut usage = Usage::unknown(arguments);
    let folders = global.values("-C");
    usage.within = folders.last().copied();
    usage.lists = vec!["."];
    usage.risk = risk(command, arguments, &options);
    usage.is_git_query = only_reads(command, arguments.first().map_or("", String::as_str), &options);
    usage.is_read_only = is_known
        && folders.len() < 2
        && global.are_all("-C -P --no-pager --no-optional-locks")
        && !options.has("--output --ext-diff --open-files-in-pager -O --no-index")
        && usage.is_git_query;
    match command {
        "commit" => usage.reads.retain(|word| !options.values("-m --message").contains(word)),
        "rm" if options.has("--cached") => usage.reads.clear(),
        "rm" | "mv" | "restore" | "checkout" => usage.writes = options.operands,
        "grep" => {
            let skips_ignored = !options.has("--no-index --no-exclude-standard");
            usage.search = Some(Search { folders: vec!["."], skips_ignored, skips_hidden: false, only: Vec::new() });
        }
        _ if in_list(LISTING, command) => usage.lists.append(&mut usage.reads),
        _ => {}
    }
    usage
}

fn only_reads(command: &str, first: &str, options: &Options) -> bool {
    let action = options.operands.first().copied();
    let filters = "-l --list --contains --merged --no-merged --points-at";
    match command {
        "branch" | "tag" => {
            let plain = if command == "tag" { "-n" } else { "-a -r -v --all --remotes --verbose --show-current" };
            options.are_all(&format!("{filters} {plain} --sort --format")) && (action.is_none() || options.has(filters))
        }
        "remote" => options.are_all("-v --verbose") && action.is_none_or(|action| action == "get-url"),
        "config" => options.are_all("--get --local") && options.has("--get"),
        "stash" => in_list("list show", first),
        "worktree" => action == Some("list"),
        "reflog" => action.is_none_or(|action| action == "show"),
        _ => in_list(READING, command) || in_list(LISTING, command),
    }
}

fn risk(command: &str, arguments: &[String], options: &Options) -> Option<&'static str> {
    let any_operand = |wanted: fn(&str) -> bool| options.operands.iter().any(|operand| wanted(operand));
    let is = |actions: &str| options.operands.first().is_some_and(|action| in_list(actions, action));
    Some(match command {
        "push" if options.has("-n --dry-run") && !options.has("-o --push-option") => return None,
        "push" if options.has("-f --force --force-with-lease --mirror") || any_operand(|it| it.starts_with('+')) => {
            "forces a push, which can destroy commits on the remote"
        }
        "push" if options.has("-d --delete --prune") || any_operand(|it| it.starts_with(':')) => {
            "deletes a branch or tag on the remote"
        }
        "reset" if options.has("--hard") => "is a hard reset, which discards uncommitted work",
        "clean" if options.has("-x -X") && (options.has("-e") || !options.has("-n --dry-run")) => {
            "deletes ignored files, which git cannot bring back"
        }
        "branch" if options.has("-D") || (options.has("-d --delete") && options.has("-f --force")) => {
            "deletes a branch even if it is not merged"
        }
        "stash" if is("drop clear") => "deletes stashed work, which a plain undo does not bring back",
        "reflog" if is("expire delete") => "deletes the record by which lost commits are found",
        "filter-branch" | "filter-repo" => "rewrites the repository's history",
        "config" if arguments.windows(2).any(|pair| sets_a_hook(&pair[0], &pair[1])) => {
            "makes git run a program from now on"
        }
        _ => return None,
    })
}

fn sets_a_hook(key: &str, value: &str) -> bool {
    let key = key.to_lowercase();
    // An alias runs a shell command after `!`, and can set any other key with `-c`.
    let is_program_alias = key.starts_with("alias.") && value.trim_start().starts_with(['!', '-', UNKNOWN]);
    in_list("core.hookspath core.fsmonitor core.sshcommand", &key) || is_program_alias
}
