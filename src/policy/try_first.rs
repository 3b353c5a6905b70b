//! Which command lines the review mode tries on an overlay before they touch the workspace.
//!
//! An overlay has no network, keeps nothing that is written outside the root, and cannot rename a folder. So a line is
//! tried only if it overwrites or deletes a file and every one of its parts is known to need none of those.

use std::path::{Path, PathBuf};

use super::FileAccess;
use super::shell::{Options, Part, PartKind, Run, UNKNOWN, Usage, WorkingDir, base_name, in_list};
use crate::sys::build_output::is_build_output;
use crate::sys::paths;

/// They touch only the files that their arguments name.
const FILE_TOOLS: &str = "[ cat cp cut diff find grep head ls mkdir mv nl printf rg rm rmdir sed sort tail tee test \
    touch truncate uniq unlink wc";

/// Programs that rewrite files that they may find for themselves: names, a subcommand, and the options that make them
/// write, if they do not by default.
const FORMATTERS: [(&str, &str, &str); 8] = [
    ("black isort patch rustfmt stylua", "", ""),
    ("autopep8 clang-format yapf", "", "-i --in-place"),
    ("gofmt gofumpt goimports prettier shfmt", "", "-w --write"),
    ("cargo deno taplo terraform tofu zig", "fmt", ""),
    ("ruff", "format", ""),
    ("ruff", "check", "--fix"),
    ("biome", "format", "--write"),
    ("dos2unix unix2dos", "", ""),
];

/// A line has the greatest kind of its parts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Neutral,
    Rewrites,
    NeedsRealTree,
}

pub fn is_suitable(command: &str, parts: &[Part], root: &Path) -> bool {
    let line = Line { root, may_use_temp: ["/tmp", "TMP", "mktemp"].iter().any(|sign| command.contains(sign)) };
    let kind = |part: &Part| match &part.kind {
        PartKind::Run(run) if run.is_incidental => Kind::Neutral,
        PartKind::Run(run) => line.run(run, &part.folder),
        PartKind::Redirect(FileAccess::Write, target) => line.target(target, &part.folder),
        PartKind::Redirect(FileAccess::Read, _) | PartKind::PossiblePath(_) | PartKind::Pipeline(_) => Kind::Neutral,
        PartKind::Unusual(_) | PartKind::Opaque(_) | PartKind::Risk(_) | PartKind::Unparsable(_) => Kind::NeedsRealTree,
    };
    parts.iter().map(kind).max() == Some(Kind::Rewrites)
}

struct Line<'a> {
    root: &'a Path,
    /// A path that is only known at run time may then lie outside the root.
    may_use_temp: bool,
}

impl Line<'_> {
    fn run(&self, run: &Run, folder: &WorkingDir) -> Kind {
        let usage = Usage::of(run);
        let program = run.program();
        let options = Options::of(run.arguments(), "");
        let exists = |word: &&str| folder.paths(word).iter().any(|path| path.exists());
        let is_folder = |word: &&str| !folder.is_sure_of(word) || folder.paths(word).iter().any(|path| path.is_dir());
        if usage.is_read_only {
            return Kind::Neutral;
        }
        if !run.is_standard() || !run.environment.is_empty() || usage.within.is_some() {
            return Kind::NeedsRealTree;
        }
        if program == "git" {
            let operands = options.operands.get(1..).unwrap_or_default();
            let has_paths = run.arguments().iter().any(|word| word == "--") || operands.last().is_some_and(exists);
            let rewrites = match run.arguments().first().map_or("", String::as_str) {
                "checkout" => has_paths && !options.has("-b -B --detach --orphan"),
                "restore" => !options.has("-S --staged") || options.has("-W --worktree"),
                "clean" => !options.has("-n --dry-run"),
                "rm" | "apply" => !options.has("--cached --check"),
                "mv" => !operands.iter().rev().skip(1).any(is_folder),
                _ => false,
            };
            return if rewrites { self.found_files(operands, folder) } else { Kind::NeedsRealTree };
        }
        if is_formatter(program, &options) {
            return self.found_files(&options.operands, folder);
        }
        let is_file_tool = in_list(FILE_TOOLS, program) || (program == "perl" && options.has("-i"));
        // A review shows neither a folder's new name nor a file's new time.
        let is_unseen = match program {
            "mv" => usage.writes.iter().any(is_folder),
            "touch" => usage.writes.iter().any(exists),
            _ => false,
        };
        if !is_file_tool || is_unseen {
            return Kind::NeedsRealTree;
        }
        let deleted = usage.deletion.iter().flat_map(|deletion| &deletion.targets);
        let mut targets: Vec<String> = usage.writes.iter().chain(deleted).map(|word| (*word).to_owned()).collect();
        match &usage.copies {
            Some((sources, destination)) if is_folder(destination) => {
                targets.extend(sources.iter().map(|source| format!("{destination}/{}", base_name(source))));
            }
            copies => targets.extend(copies.iter().map(|(_, destination)| (*destination).to_owned())),
        }
        let kind = targets.iter().map(|word| self.target(word, folder)).max().unwrap_or(Kind::Neutral);
        if program == "mkdir" && kind == Kind::Rewrites { Kind::Neutral } else { kind }
    }

    /// For a program that rewrites what it finds in its folder and below its operands.
    fn found_files(&self, operands: &[&str], folder: &WorkingDir) -> Kind {
        operands.iter().chain(&["."]).map(|word| self.target(word, folder)).fold(Kind::Rewrites, Kind::max)
    }

    fn target(&self, word: &str, folder: &WorkingDir) -> Kind {
        let (known, is_open) = word.split_once(UNKNOWN).map_or((word, false), |(known, _)| (known, true));
        let resolved: Vec<PathBuf> = folder.paths(known).iter().map(|path| paths::resolve(path)).collect();
        let is_source = |path: &PathBuf| {
            let mut below_root = path.ancestors().take_while(|above| *above != self.root);
            path.starts_with(self.root) && !below_root.any(|above| is_build_output(above, above.is_dir()))
        };
        if !folder.is_sure_of(known) || (is_open && self.may_use_temp) || !resolved.iter().all(is_source) {
            Kind::NeedsRealTree
        } else if is_open || resolved.iter().any(|path| path.exists()) {
            Kind::Rewrites
        } else {
            Kind::Neutral
        }
    }
}

fn is_formatter(program: &str, options: &Options) -> bool {
    let fits = |(names, subcommand, writing): &(&str, &str, &str)| {
        in_list(names, program)
            && (subcommand.is_empty() || options.operands.first() == Some(subcommand))
            && (writing.is_empty() || options.has(writing))
    };
    FORMATTERS.iter().any(fits) && !options.has("--check --diff --dry-run --help --version")
}
