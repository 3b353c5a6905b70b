//! The files that a search covers.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use globset::{GlobBuilder, GlobMatcher};
use ignore::types::{Types, TypesBuilder};
use ignore::{DirEntry, WalkState};
use tokio_util::sync::CancellationToken;

use crate::config::Paths;
use crate::policy::Policy;
use crate::sys::{lock, paths, temp, text};
use crate::workspace::unignored_files;

const MAX_FILES: usize = 1_000_000;
const TIMEOUT: Duration = Duration::from_secs(60);
const TYPE_SYNONYMS: [(&str, &str); 5] =
    [("javascript", "js"), ("rs", "rust"), ("rb", "ruby"), ("yml", "yaml"), ("c++", "cpp")];

/// Includes hidden files. Excludes `.git`, what git ignores and what the policy forbids reading. An ignored folder is
/// searched if the search starts in it. Links to folders are not followed.
pub struct Walk {
    /// A folder or a single file. Reading it is the effect that the gate judges.
    pub start: PathBuf,
    pub paths: Arc<Paths>,
    /// The readings of a pattern, and whether it includes (true) or excludes the files that match any.
    filter: Option<(Vec<GlobMatcher>, bool)>,
    types: Option<Types>,
    policy: Arc<Policy>,
}

/// Stops a search on cancellation or at its deadline.
pub struct SearchLimit {
    cancel: CancellationToken,
    deadline: Instant,
}

impl SearchLimit {
    pub fn new(cancel: CancellationToken) -> Self {
        Self { cancel, deadline: Instant::now() + TIMEOUT }
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.cancel.is_cancelled(), "The search was interrupted.");
        ensure!(Instant::now() < self.deadline, "The search took over {TIMEOUT:?}. Give a narrower path or glob.");
        Ok(())
    }
}

impl Walk {
    /// A `glob` without a slash matches names at any depth, and one that starts with `!` leaves files out.
    pub fn new(path: Option<&str>, glob: Option<&str>, paths: &Arc<Paths>, policy: &Arc<Policy>) -> Result<Self> {
        let mut start = paths.absolute(path.unwrap_or("."));
        let mut filter = None;
        if let Some(glob) = glob.map(str::trim).filter(|glob| !glob.is_empty()) {
            let (mut pattern, includes) = glob.strip_prefix('!').map_or((glob, true), |rest| (rest, false));
            let depth = if pattern.contains('/') { "" } else { "**/" };
            if includes {
                // The search starts in the folder that the pattern spells out, so the gate judges that folder.
                let plain = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
                let (folder, rest) = pattern.split_at(text::head(pattern, plain).rfind('/').map_or(0, |at| at + 1));
                start = paths::real_spelling(&paths::absolute(folder, &start, &paths.home));
                pattern = rest;
                // A folder may have brackets or braces in its name.
                while let Some((folder, rest)) =
                    pattern.split_once('/').filter(|(folder, _)| !folder.contains('*') && start.join(folder).is_dir())
                {
                    start = paths::absolute(format!("./{folder}"), &start, &paths.home);
                    pattern = rest;
                }
            }
            let inside = if pattern.is_empty() || pattern.ends_with('/') { "**" } else { "" };
            let mut globs = readings(&format!("{depth}{pattern}{inside}"))?;
            if pattern.contains(',') && !pattern.contains(['{', '/']) {
                globs.extend(readings(&format!("{depth}{{{}}}", pattern.replace(", ", ",")))?);
            }
            filter = Some((globs, includes));
        }
        if start.starts_with(temp::TMP) && !paths.workspace().any(|folder| start.starts_with(folder)) {
            paths.temp.create()?;
            start = paths.temp.resolve(&start);
        }
        Ok(Self { start, paths: paths.clone(), filter, types: None, policy: policy.clone() })
    }

    /// Keeps to one of ripgrep's types of file.
    pub fn of_type(self, name: &str) -> Result<Self> {
        let name = name.trim().trim_start_matches('.').to_lowercase();
        let name = TYPE_SYNONYMS.iter().find(|(other, _)| *other == name).map_or(name.as_str(), |(_, known)| known);
        let types = TypesBuilder::new().add_defaults().select(name).build();
        let types = types.map_err(|_| anyhow!("Unknown type {name:?}. Use one such as py, js or rust, or a glob."))?;
        Ok(Self { types: Some(types), ..self })
    }

    /// Sorted by path. It blocks.
    pub fn files(&self, limit: &SearchLimit) -> Result<Vec<PathBuf>> {
        let real_start = paths::resolve(&self.start);
        let shown = self.shown(&self.start);
        ensure!(real_start.exists(), "There is no {shown}. Check the path, or search from the folder above it.");
        ensure!(!real_start.iter().any(is_git), "Searches leave out .git. Use git commands, or Read one file.");
        let found = Mutex::new(Vec::new());
        let seen = AtomicUsize::new(0);
        unignored_files(&self.start, &self.paths).build_parallel().run(|| {
            Box::new(|entry| {
                if seen.fetch_add(1, Ordering::Relaxed) >= MAX_FILES || limit.check().is_err() {
                    return WalkState::Quit;
                }
                if let Some(entry) = entry.ok().filter(|entry| self.includes(entry, &real_start)) {
                    lock(&found).push(entry.into_path());
                }
                WalkState::Continue
            })
        });
        limit.check()?;
        ensure!(seen.into_inner() <= MAX_FILES, "{shown} holds over {MAX_FILES} files. Give a narrower path.");
        let mut found = std::mem::take(&mut *lock(&found));
        found.sort_unstable();
        Ok(found)
    }

    /// The user's own files in `/tmp` that match, if the search starts there. [`Self::files`] has only the session's.
    pub fn users_temp_files(&self) -> Vec<PathBuf> {
        if self.paths.temp.folder() != Some(&self.start) {
            return Vec::new();
        }
        let pattern =
            self.filter.as_ref().filter(|(_, includes)| *includes).map_or("*", |(globs, _)| globs[0].glob().glob());
        self.paths.temp.users_files(pattern).into_iter().filter(|path| self.policy.may_read(path)).collect()
    }

    pub fn shown(&self, path: &Path) -> String {
        paths::shown(path, &self.paths.cwd).replace('\n', "\\n")
    }

    fn includes(&self, entry: &DirEntry, real_start: &Path) -> bool {
        let path = entry.path();
        let target = match path.strip_prefix(&self.start) {
            // The walk follows no link, and a listing spells names as they are stored.
            Ok(below) if entry.depth() > 0 && !entry.path_is_symlink() => real_start.join(below),
            _ => paths::resolve(path),
        };
        let is_file = if entry.path_is_symlink() {
            // The gate allowed this folder, not wherever a link in it may lead.
            let is_inside = self.paths.workspace().chain([real_start]).any(|folder| target.starts_with(folder));
            is_inside && target.is_file() && !target.iter().any(is_git)
        } else {
            entry.file_type().is_some_and(|kind| kind.is_file())
        };
        let relative = path.strip_prefix(&self.start).ok().filter(|_| entry.depth() > 0);
        let relative = relative.unwrap_or(Path::new(entry.file_name()));
        let matches = |globs: &[GlobMatcher]| {
            let name = relative.to_string_lossy();
            let name = paths::plain_name(&name);
            globs.iter().any(|glob| glob.is_match(&*name))
        };
        is_file
            && self.filter.as_ref().is_none_or(|(globs, includes)| matches(globs) == *includes)
            && self.types.as_ref().is_none_or(|types| types.matched(path, false).is_whitelist())
            && self.policy.may_read_resolved(path, &target)
            && temp::public_name(path).is_none_or(|public| self.policy.may_read(&public))
    }
}

/// Brackets are a class of characters, and in many web frameworks also part of a name, as in `app/[shop]/`.
fn readings(pattern: &str) -> Result<Vec<GlobMatcher>> {
    let pattern = paths::plain_name(pattern);
    let build =
        |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build().map(|it| it.compile_matcher());
    let is_paired = pattern.contains('[') && pattern.contains(']') && !pattern.contains('\\');
    let literal = is_paired.then(|| build(&pattern.replace('[', "\\[").replace(']', "\\]")).ok()).flatten();
    match (build(&pattern), literal) {
        (Err(error), None) => bail!("Invalid glob: {}. Write one like src/**/*.rs.", error.kind()),
        (class, literal) => Ok(class.into_iter().chain(literal).collect()),
    }
}

fn is_git(name: &OsStr) -> bool {
    name == ".git"
}
