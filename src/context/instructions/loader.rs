//! Which instruction files apply, and in what order.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobSetBuilder};

use super::imports;
use crate::config::SettingSource;
use crate::config::{ExtensionDir, Paths};
use crate::policy::Policy;
use crate::sys::header::Header;
use crate::sys::{files, paths, text};

const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const LOCAL_NAME: &str = "CLAUDE.local.md";
const RULES: &str = ".claude/rules";
const MAX_IMPORT_DEPTH: usize = 4;
const MAX_FILE_BYTES: usize = 128 << 10;
const MAX_TOTAL_BYTES: usize = 512 << 10;

pub struct Document {
    pub name: String,
    /// A phrase that says where it applies, such as " in src/". Empty if it applies everywhere.
    pub scope: String,
    pub text: String,
}

/// One pass over the files. More specific files come later, so that they take precedence.
pub struct Loader<'a> {
    pub documents: Vec<Document>,
    pub problems: Vec<String>,
    paths: &'a Paths,
    policy: &'a Policy,
    trusted: bool,
    touched: &'a [PathBuf],
    /// With links resolved.
    visited: HashSet<PathBuf>,
    bytes: usize,
}

/// How a file came to be read.
#[derive(Clone, Copy)]
struct Origin<'a> {
    in_project: bool,
    scope: &'a str,
    depth: usize,
}

impl<'a> Loader<'a> {
    /// `touched` are the files that the agent has read or written, which bring in their folders' files and rules.
    pub fn of(paths: &'a Paths, policy: &'a Policy, trusted: bool, touched: &'a [PathBuf]) -> Self {
        let mut loader = Self {
            documents: Vec::new(),
            problems: Vec::new(),
            paths,
            policy,
            trusted,
            touched,
            visited: HashSet::new(),
            bytes: 0,
        };
        let own = Origin { in_project: false, scope: "", depth: 0 };
        let home = &paths.home;
        let root = &paths.root;
        for folder in &paths.managed {
            loader.file(&folder.join("CLAUDE.md"), own);
        }
        if paths.reads(SettingSource::User) {
            for path in [paths.claude.join("CLAUDE.md"), home.join(".agents/AGENTS.md"), paths.config.join("AGENTS.md")]
            {
                loader.file(&path, own);
            }
            loader.rules(paths.claude.join("rules"), root, own);
        }

        // A folder sorts after those above it.
        let folders_to = |path: &'a Path| path.ancestors().take_while(|folder| folder.starts_with(root));
        let above: BTreeSet<_> = folders_to(&paths.cwd).collect();
        let below: BTreeSet<_> = touched.iter().filter_map(|file| file.parent()).flat_map(folders_to).collect();
        for folder in above.iter().chain(below.difference(&above)) {
            let scope = if above.contains(folder) { String::new() } else { format!(" in {}/", paths.shown(folder)) };
            let origin = Origin { in_project: true, scope: &scope, depth: 0 };
            if paths.reads(SettingSource::Project) {
                for name in NAMES {
                    loader.file(&folder.join(name), origin);
                }
                loader.rules(folder.join(RULES), folder, origin);
            }
            if paths.reads(SettingSource::Local) {
                loader.file(&folder.join(LOCAL_NAME), origin);
            }
        }
        loader
    }

    /// A rule's `paths` are relative to `base`.
    fn rules(&mut self, folder: PathBuf, base: &Path, origin: Origin) {
        for path in (ExtensionDir { folder, in_project: origin.in_project, plugin: None }).documents(None) {
            self.try_load(&path, origin, |loader, content| {
                let (header, body) = Header::split(content)?;
                let patterns = header.list("paths");
                if patterns.is_empty() {
                    loader.take(&path, body, origin)?;
                } else if any_matches(&patterns, loader.touched, base)? {
                    loader.take(&path, body, Origin { scope: &format!(" for {}", patterns.join(", ")), ..origin })?;
                }
                Ok(())
            });
        }
    }

    fn file(&mut self, path: &Path, origin: Origin) {
        self.try_load(path, origin, |loader, content| loader.take(path, content.trim(), origin));
    }

    /// Passes a file's text to `take`, unless the file is missing or already loaded.
    fn try_load(&mut self, path: &Path, origin: Origin, take: impl FnOnce(&mut Self, &str) -> Result<()>) {
        let Some(real) = path.canonicalize().ok().filter(|real| !self.visited.contains(real)) else { return };
        if let Err(error) = self.read(path, &real, origin).and_then(|content| take(self, &content)) {
            self.problems.push(format!("{} was not loaded: {error}.", self.paths.shown(path)));
            self.visited.insert(real);
        }
    }

    fn read(&self, path: &Path, real: &Path, origin: Origin) -> Result<String> {
        ensure!(self.policy.may_read(path), "it looks secret, or a rule forbids reading it");
        let is_inside = self.paths.workspace().any(|folder| real.starts_with(folder));
        ensure!(
            is_inside || self.trusted || !origin.in_project,
            "it is outside the workspace, and this folder is not trusted; use --add-dir or --trust"
        );
        let content = files::read_text_file(path)?.context("it has gone")?;
        ensure!(!content.contains('\0'), "it is not a text file");
        Ok(text::sanitize(&content).into_owned())
    }

    fn take(&mut self, path: &Path, content: &str, origin: Origin) -> Result<()> {
        let name = self.paths.shown(path);
        let real = paths::resolve(path);
        let kept = text::head(content, MAX_FILE_BYTES);
        ensure!(self.bytes + kept.len() <= MAX_TOTAL_BYTES, "instructions come to over {} KiB", MAX_TOTAL_BYTES >> 10);
        if kept.len() < content.len() {
            self.problems
                .push(format!("Only the first {} KiB of {name} were loaded. Shorten it.", MAX_FILE_BYTES >> 10));
        }
        // Projects often keep one text under both names.
        let is_copy = self.documents.iter().any(|known| known.text == kept && known.scope == origin.scope);
        if !kept.is_empty() && !is_copy {
            self.bytes += kept.len();
            self.documents.push(Document { name: name.clone(), scope: origin.scope.into(), text: kept.into() });
        }
        let folder = real.parent().unwrap_or(&real).to_owned();
        self.visited.insert(real);
        for written in imports::of(kept) {
            match imports::locate(written, &folder, &self.paths.home) {
                Some(import) if self.visited.contains(&paths::resolve(&import)) => {}
                Some(import) if origin.depth < MAX_IMPORT_DEPTH => {
                    self.file(&import, Origin { depth: origin.depth + 1, ..origin });
                }
                Some(import) => self.problems.push(format!(
                    "{} was not loaded: imports go at most {MAX_IMPORT_DEPTH} deep.",
                    self.paths.shown(&import)
                )),
                // Anything else after an @ may be a person or a package.
                None if written.ends_with(".md") => {
                    self.problems.push(format!("{name} imports {}, which is missing.", text::one_line(written, 200)));
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// As in `.gitignore`, a pattern without a slash matches at any depth, and one for a folder matches all in it.
fn any_matches(patterns: &[String], files: &[PathBuf], base: &Path) -> Result<bool> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim_end_matches('/')) {
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let glob = format!("{depth}{}", pattern.trim_start_matches("./").trim_start_matches('/'));
        set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
    }
    let set = set.build()?;
    Ok(files
        .iter()
        .filter_map(|file| file.strip_prefix(base).ok())
        .flat_map(Path::ancestors)
        .any(|it| set.is_match(it)))
}
