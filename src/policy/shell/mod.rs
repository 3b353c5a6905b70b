//! Static analysis of a bash command line: what it would run, read and write, worked out without running it.
//!
//! [`parts`] is the entry point, and works in two passes. `lex` and `parse` build a syntax tree by recursive descent.
//! `walk` then interprets the tree as the shell would: it tracks the working directory and the variables, expands words
//! (`values`, `expand`), and looks inside wrappers such as `env` and `bash -c` (`wrappers`, `launchers`). Where control
//! flow branches it merges the states, keeping every possible directory and only the variables that agree.
//!
//! The result is a flat list of [`Part`]s. `cd src && timeout 9 make > log` gives, among others, a run of `make` and a
//! write to `log`, both in `src`. [`Usage`] then says which files a known program reads or writes. Nothing here knows
//! of permission rules.
//!
//! Text that is known only at run time becomes [`UNKNOWN`] in its argument. Syntax that is rare and hard to get right
//! becomes [`PartKind::Unparsable`], never a guess, so that the user is asked.
//!
//! The parser is our own because a gate needs one that either agrees with bash or says that it cannot. Both candidates
//! misread commands without an error. tree-sitter-bash 0.25 takes `$(rm x)` on an indented line of a here-document for
//! text, and `\rm` at the start of a line for an argument of the line before. brush-parser 0.4 takes `( (rm x) )` for
//! arithmetic, and a whole `"$(…)"` for text if a here-document in it has a lone `(`; twelve nested `$((` keep it busy
//! for seconds, and deep nesting overflows its stack. The tests compare ours with bash itself.

mod expand;
mod external_effect;
pub mod git;
mod launchers;
mod lex;
mod old_bash;
mod options;
mod parse;
mod programs;
mod syntax;
mod terminal;
#[cfg(test)]
mod tests;
mod values;
mod walk;
mod wrappers;

use std::path::{Path, PathBuf};

pub use external_effect::{ExternalEffect, external_effect, system_effect};
pub use options::Options;
pub use programs::{Deletion, Search, Usage, is_interpreter};
pub use terminal::needs_terminal;
pub use walk::{parts, parts_on};
pub use wrappers::is_harmless;

use super::FileAccess;
use crate::sys::paths;

/// Marks text that is only known at run time. No real argument can hold a NUL.
pub const UNKNOWN: char = '\0';

/// Byte offsets into the command line.
pub type Span = (usize, usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub span: Span,
    pub kind: PartKind,
    pub folder: WorkingDir,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PartKind {
    Run(Run),
    Redirect(FileAccess, String),
    /// A word that a command may later use as a path.
    PossiblePath(String),
    /// Several commands that a deny rule may describe as a whole, as written.
    Pipeline(String),
    /// Has effects beyond its commands, such as defining a function. The text completes "This part …", as do the next
    /// two.
    Unusual(&'static str),
    /// Runs commands that cannot be known beforehand.
    Opaque(&'static str),
    Risk(&'static str),
    /// The rest of the line could not be parsed, for this reason.
    Unparsable(&'static str),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// Never empty.
    pub words: Vec<String>,
    /// The `NAME=value` before it that could change what it does.
    pub environment: Vec<String>,
    /// The whole simple command, as written, with wrappers but without redirects.
    pub written: String,
    /// `written` is a wrapper around it.
    pub is_wrapped: bool,
    /// It is a plain wrapper, or a guess at what a launcher starts: rules can stop it, but none need allow it.
    pub is_incidental: bool,
    /// A pipe, a file or a here-document feeds it.
    pub has_input: bool,
}

impl Run {
    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        self.words.first().map_or("", |word| base_name(word))
    }

    pub fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Whether the name means the system's program, and not some `./ls`.
    pub fn is_standard(&self) -> bool {
        let folder = self.words.first().and_then(|word| word.rsplit_once('/'));
        folder.is_none_or(|(folder, _)| matches!(folder, "/bin" | "/usr/bin"))
    }
}

pub fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// `git` for `Git.exe`.
pub fn windows_name(program: &str) -> Option<String> {
    program.to_ascii_lowercase().strip_suffix(".exe").map(str::to_owned)
}

/// The directories that a part may run in. After `make && cd out; …` there is more than one.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkingDir {
    pub candidates: Vec<PathBuf>,
    /// The directory may be none of the candidates.
    pub is_uncertain: bool,
}

impl WorkingDir {
    /// What a word may name. `..` stays in, since only the file system knows where it leads after a link.
    pub fn paths(&self, word: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.candidates.iter().map(|folder| folder.join(word)).collect();
        paths.dedup();
        paths
    }

    /// Whether [`WorkingDir::paths`] is all that it may name. `/proc/self` leads elsewhere for the command than for us.
    pub fn is_sure_of(&self, word: &str) -> bool {
        let is_per_process = |folder: &PathBuf| {
            let path = paths::absolute(folder.join(word), folder, folder);
            path.starts_with("/proc") || path.starts_with("/dev/fd")
        };
        !word.contains(UNKNOWN)
            && (!self.is_uncertain || Path::new(word).is_absolute())
            && !self.candidates.iter().any(is_per_process)
    }

    pub fn entering(&self, word: &str) -> Self {
        let candidates = if word.contains(UNKNOWN) { self.candidates.clone() } else { self.paths(word) };
        Self { candidates, is_uncertain: !self.is_sure_of(word) }
    }
}

/// Whether a list of names, separated by spaces, has this one.
pub fn in_list(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}
