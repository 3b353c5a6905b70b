//! The inside of `Read(…)` and `Edit(…)`: an anchor and a gitignore pattern.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet};

use super::normalize;
use crate::config::Paths;
use crate::sys::{paths, spelling};

/// Folder entries looked at to find what a pattern outside the workspace matches.
const MAX_ENTRIES: usize = 2_000;

#[derive(Clone)]
pub struct PathPattern {
    /// Where the part before the first wildcard may lie in the project that the rule was written for.
    bases: Vec<PathBuf>,
    /// That part again if it is relative, so that the rule also holds in a worktree.
    relative: Option<(Anchor, PathBuf)>,
    /// The rest. It is compiled on first use, to keep the start quick.
    rest: Option<(Glob, OnceLock<Option<GlobSet>>)>,
    /// The rest of a deny or ask rule again, for folded names.
    folded_rest: OnceLock<Option<Box<GlobSet>>>,
    restricts: bool,
    is_one_path: bool,
    /// For a deny or ask rule, its variants from `normalize`.
    variants: Vec<PathPattern>,
}

#[derive(Clone, Copy, PartialEq)]
enum Anchor {
    Cwd,
    Root,
}

impl PathPattern {
    /// A pattern that `restricts` is read widely: from the root as well as the working directory, and through links.
    pub fn new(written: &str, restricts: bool, paths: &Paths) -> Result<Self, String> {
        if !restricts {
            return Self::as_written(written, false, paths);
        }
        let mut others = normalize::path_variants(written)?;
        if let Some(path) = mentioned(written, paths) {
            others.push(path.to_owned());
            others.extend(normalize::path_variants(path)?);
        }
        others.extend(as_absolute(others.first().map_or(written, String::as_str), paths));
        let mut variants: Vec<_> = others.iter().flat_map(|other| Self::as_written(other, true, paths)).collect();
        let first = Self::as_written(written, true, paths).or_else(|fix| variants.pop().ok_or(fix))?;
        Ok(Self { variants, ..first })
    }

    fn as_written(written: &str, restricts: bool, paths: &Paths) -> Result<Self, String> {
        let starts_with_folder =
            |folder: &Path| restricts && folder.parent().is_some() && Path::new(written).starts_with(folder);
        let (anchor, base, pattern) = if let Some(rest) = written.strip_prefix("//") {
            (None, Path::new("/"), rest)
        } else if written == "~" || written.starts_with("~/") {
            (None, paths.home.as_path(), written.trim_start_matches('~'))
        } else if starts_with_folder(&paths.root) || starts_with_folder(&paths.home) {
            (None, Path::new("/"), written)
        } else if written.starts_with('/') {
            (Some(Anchor::Root), paths.root.as_path(), written)
        } else {
            (Some(Anchor::Cwd), paths.cwd.as_path(), written)
        };
        let mut components: Vec<&str> = pattern.split('/').filter(|component| !component.is_empty()).collect();
        if anchor == Some(Anchor::Cwd) && components.len() == 1 && !matches!(components[0], "." | "..") {
            components.insert(0, "**");
        }
        let is_one_path = !components.iter().any(|component| has_wildcard(component));
        // A folder's rule covers what is in it anyway, and this way it covers the folder too.
        components.pop_if(|last| *last == "**");
        let (fixed, open) = components.split_at(components.iter().take_while(|it| !has_wildcard(it)).count());
        let fixed: PathBuf = fixed.iter().map(|component| unescaped(component)).collect();
        let glob = (!open.is_empty()).then(|| {
            let any_case = restricts && open.iter().all(|component| is_name_or_extension(component));
            let joined = open.join("/");
            let glob = GlobBuilder::new(&joined)
                .literal_separator(true)
                .backslash_escape(true)
                .case_insensitive(any_case)
                .build();
            glob.map_err(|error| {
                format!("{}; put a backslash before a character that is meant literally", error.kind())
            })
        });

        let mut folders = vec![base];
        folders.extend((restricts && anchor.is_some()).then_some(paths.root.as_path()));
        let mut bases: Vec<_> = folders.iter().map(|folder| joined(folder, &fixed)).collect();
        if restricts {
            bases.extend(bases.iter().filter_map(|base| in_other_case(base)).collect::<Vec<_>>());
        }
        if restricts || anchor.is_none() {
            bases.extend(bases.iter().map(|base| paths::resolve(base)).collect::<Vec<_>>());
        }
        bases.sort();
        bases.dedup();
        let rest = glob.transpose()?.map(|glob| (glob, OnceLock::new()));
        let relative = anchor.map(|anchor| (anchor, fixed));
        Ok(Self { bases, relative, rest, folded_rest: OnceLock::new(), restricts, is_one_path, variants: Vec::new() })
    }

    /// The path itself or a folder above it.
    pub fn matches(&self, path: &Path, paths: &Paths) -> bool {
        self.bases.iter().any(|base| self.matches_from(base, path))
            || self.bases_in(paths).any(|base| self.matches_from(&base, path))
            || self.variants.iter().any(|variant| variant.matches(path, paths))
    }

    /// Whether it names this very path and no other.
    pub fn is_exactly(&self, path: &Path) -> bool {
        self.is_one_path && self.bases.iter().any(|base| base == path)
    }

    /// Whether something that it names exists inside the folder.
    pub fn lies_in(&self, folder: &Path, paths: &Paths) -> bool {
        let mut bases = self.bases.iter().cloned().chain(self.bases_in(paths));
        bases.any(|base| {
            spelling::is_within(&base, folder)
                && base.exists()
                && (self.rest.is_none() || !self.below(&base).is_empty())
        }) || self.variants.iter().any(|variant| variant.lies_in(folder, paths))
    }

    /// The paths that it matches, if it is anchored outside the project.
    pub fn existing(&self) -> Vec<PathBuf> {
        let own = match (&self.rest, &self.relative) {
            (None, _) => self.bases.clone(),
            (Some(_), None) => self.bases.iter().flat_map(|base| self.below(base)).collect(),
            (Some(_), Some(_)) => Vec::new(),
        };
        own.into_iter().chain(self.variants.iter().flat_map(Self::existing)).collect()
    }

    fn below(&self, base: &Path) -> Vec<PathBuf> {
        let glob = self.rest.as_ref().map_or("", |(glob, _)| glob.glob());
        let depth = (!glob.contains("**")).then(|| glob.split('/').count());
        let entries = ignore::WalkBuilder::new(base).standard_filters(false).max_depth(depth).build();
        let paths = entries.take(MAX_ENTRIES).flatten().map(ignore::DirEntry::into_path);
        paths.filter(|path| self.matches_from(base, path)).collect()
    }

    /// Further bases, for an agent that works somewhere else.
    fn bases_in<'a>(&'a self, paths: &'a Paths) -> impl Iterator<Item = PathBuf> + 'a {
        let is_elsewhere = !self.bases.iter().any(|base| base.starts_with(&paths.root));
        self.relative.iter().filter(move |_| is_elsewhere).flat_map(move |(anchor, fixed)| {
            let cwd = (*anchor == Anchor::Cwd).then_some(&paths.cwd);
            let root = (*anchor == Anchor::Root || self.restricts).then_some(&paths.root);
            cwd.into_iter().chain(root).map(|folder| joined(folder, fixed))
        })
    }

    fn matches_from(&self, base: &Path, path: &Path) -> bool {
        self.matches_as_spelt(base, path)
            || self.restricts && self.matches_folded(base, path) && spelling::is_ignored_at(path)
    }

    fn matches_folded(&self, base: &Path, path: &Path) -> bool {
        let Some(inside) = spelling::strip_alike(path, base) else { return false };
        let Some((glob, _)) = &self.rest else { return true };
        let compile = || {
            let pattern = spelling::folded(glob.glob());
            let folded = GlobBuilder::new(&pattern).literal_separator(true).backslash_escape(true).build();
            GlobSet::new([folded.ok()?]).ok().map(Box::new)
        };
        let inside = PathBuf::from(spelling::folded(&inside.to_string_lossy()));
        let matches = |set: &GlobSet| inside.ancestors().any(|it| !it.as_os_str().is_empty() && set.is_match(it));
        spelling::strip_alike(&inside, Path::new(glob.glob())).is_some()
            || self.folded_rest.get_or_init(compile).as_deref().is_some_and(matches)
    }

    fn matches_as_spelt(&self, base: &Path, path: &Path) -> bool {
        let Ok(inside) = path.strip_prefix(base) else { return false };
        let Some((glob, compiled)) = &self.rest else { return true };
        // `app/[id]` is more often a folder of that name than a choice of two letters.
        if self.restricts && inside.starts_with(glob.glob()) {
            return true;
        }
        match compiled.get_or_init(|| GlobSet::new([glob]).ok()) {
            Some(set) => inside.ancestors().any(|it| !it.as_os_str().is_empty() && set.is_match(it)),
            None => self.restricts,
        }
    }
}

/// `@notes.txt` is a file as a prompt mentions it, unless the `@` is part of a name, as in `@types`.
fn mentioned<'a>(written: &'a str, paths: &Paths) -> Option<&'a str> {
    let first = written.split('/').next()?;
    let exists = [&paths.cwd, &paths.root].iter().any(|folder| folder.join(first).exists());
    written.strip_prefix('@').filter(|path| !exists && !path.is_empty() && !path.starts_with('*'))
}

/// `/etc/hosts` is from the project's root, unless only the file system's root has such a thing.
/// A lone `/lib` or `/var` is left to the project, since no command could run with those hidden.
fn as_absolute(written: &str, paths: &Paths) -> Option<String> {
    let rest = written.strip_prefix('/').filter(|rest| !rest.starts_with('/'))?;
    let fixed: Vec<_> = rest.split('/').take_while(|it| !it.is_empty() && !has_wildcard(it)).collect();
    let is_outside =
        fixed.len() > 1 && !paths.root.join(fixed[0]).exists() && Path::new("/").join(fixed.join("/")).exists();
    is_outside.then(|| format!("/{written}"))
}

/// What exists under this name in other letters' case or another Unicode form, if nothing exists as written.
fn in_other_case(path: &Path) -> Option<PathBuf> {
    if path.symlink_metadata().is_ok() {
        return None;
    }
    let parent = path.parent()?;
    let folder = in_other_case(parent).unwrap_or_else(|| parent.to_owned());
    let folded = |name: &OsStr| spelling::folded(&name.to_string_lossy());
    let wanted = folded(path.file_name()?);
    let mut entries = folder.read_dir().ok()?.take(MAX_ENTRIES).flatten();
    let found = entries.find(|entry| folded(&entry.file_name()) == wanted);
    found
        .map(|entry| entry.path())
        .or_else(|| (folder != parent).then(|| folder.join(path.file_name().unwrap_or_default())))
}

/// Whether to match it case-insensitively. Not so for `secret*`, which would then match `SecretStore.java`.
fn is_name_or_extension(component: &str) -> bool {
    matches!(component, "*" | "**") || !has_wildcard(component.strip_prefix("*.").unwrap_or(component))
}

fn joined(folder: &Path, fixed: &Path) -> PathBuf {
    paths::absolute(folder.join(fixed), folder, folder)
}

fn has_wildcard(component: &str) -> bool {
    let mut chars = component.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '*' | '?' | '[' | '{' => return true,
            _ => {}
        }
    }
    false
}

fn unescaped(component: &str) -> String {
    let mut chars = component.chars();
    std::iter::from_fn(|| chars.next().map(|c| if c == '\\' { chars.next().unwrap_or(c) } else { c })).collect()
}

/// A path as a pattern that matches only itself.
pub fn escaped(path: &str) -> String {
    path.chars().flat_map(|c| "*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
