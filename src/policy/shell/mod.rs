//! What a command line would do, as far as that can be told without running it.
//!
//! `parse` reads bash's grammar into a tree. `walk` goes through it as the shell would, following `cd` and variables
//! and looking inside wrappers and nested shells, and leaves a flat list of [`Part`]s. `programs` knows what common
//! programs do with their arguments. Nothing here knows of rules.
//!
//! Text that is known only at run time is a [`HOLE`] in its argument. Syntax that is rare and hard to get right is an
//! error and never a guess, so that the gate asks.
//!
//! The parser is our own because a gate needs one that either agrees with bash or says that it cannot. Both candidates
//! misread commands without an error. tree-sitter-bash 0.25 takes `$(rm x)` on an indented line of a here-document for
//! text, and `\rm` at the start of a line for an argument of the line before. brush-parser 0.4 takes `( (rm x) )` for
//! arithmetic, and a whole `"$(…)"` for text if a here-document in it has a lone `(`; twelve nested `$((` keep it busy
//! for seconds, and deep nesting overflows its stack. The tests compare ours with bash itself.

mod expand;
pub mod git;
mod launchers;
mod lex;
mod options;
mod outward;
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

pub use options::Options;
pub use outward::{Outward, outward};
pub use programs::{Deletion, Search, Usage, is_interpreter};
pub use terminal::needs_terminal;
pub use walk::parts;
pub use wrappers::is_harmless;

use super::Access;
use crate::sys::paths;

/// Stands for any text. No real argument can hold it.
pub const HOLE: char = '\0';

/// Byte offsets into the command line.
pub type Span = (usize, usize);

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub span: Span,
    pub deed: Deed,
    pub folder: Folder,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Run(Run),
    Redirect(Access, String),
    /// A word that a command may later use as a path.
    Mention(String),
    /// Several commands that a deny rule may describe as a whole, as written.
    Pipeline(String),
    /// Does more than its commands say. The text completes "This part …", as do the next two.
    Unusual(&'static str),
    /// Runs commands that cannot be known beforehand.
    Hidden(&'static str),
    Risk(&'static str),
    /// Why the rest could not be read.
    Unreadable(&'static str),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// Never empty.
    pub words: Vec<String>,
    /// The `NAME=value` before it that could change what it does.
    pub environment: Vec<String>,
    /// The command that it stands in, as written, without redirects.
    pub written: String,
    /// `written` is a wrapper around it.
    pub is_wrapped: bool,
    /// It is a plain wrapper, or a guess at what a launcher starts: rules can stop it, but none need allow it.
    pub is_incidental: bool,
    /// A pipe, a file or a here-document feeds it.
    pub has_input: bool,
}

impl Run {
    /// Without its folder.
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

/// Where a part may run. After `make && cd out; …` that is more than one place.
#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub candidates: Vec<PathBuf>,
    /// It may also be somewhere else.
    pub is_lost: bool,
}

impl Folder {
    /// What a word may name. `..` stays in, since only the file system knows where it leads after a link.
    pub fn paths(&self, word: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.candidates.iter().map(|folder| folder.join(word)).collect();
        paths.dedup();
        paths
    }

    /// Whether [`Folder::paths`] is all that it may name. `/proc/self` leads elsewhere for the command than for us.
    pub fn is_sure_of(&self, word: &str) -> bool {
        let is_per_process = |folder: &PathBuf| {
            let path = paths::absolute(folder.join(word), folder, folder);
            path.starts_with("/proc") || path.starts_with("/dev/fd")
        };
        !word.contains(HOLE)
            && (!self.is_lost || Path::new(word).is_absolute())
            && !self.candidates.iter().any(is_per_process)
    }

    pub fn entering(&self, word: &str) -> Self {
        let candidates = if word.contains(HOLE) { self.candidates.clone() } else { self.paths(word) };
        Self { candidates, is_lost: !self.is_sure_of(word) }
    }
}

/// Whether a list of names, separated by spaces, has this one.
pub fn among(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == name)
}
