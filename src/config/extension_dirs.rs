//! The folders that hold skills, commands, agents and rules, both longrein's and other agents'.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Paths, PluginDirs, SettingSource};

const FOLDERS: [&str; 3] = [".longrein", ".claude", ".agents"];
const MAX_DEPTH: usize = 6;
/// The limit on entries scanned in one folder tree, so that a link to a huge folder cannot delay startup.
const MAX_ENTRIES: usize = 10_000;

/// A folder such as `.claude/skills`.
#[derive(Clone, Debug)]
pub struct ExtensionDir {
    pub folder: PathBuf,
    /// It came with the project, so what it grants needs trust. Otherwise it is the user's own.
    pub in_project: bool,
    pub plugin: Option<PluginDirs>,
}

impl Paths {
    /// The existing folders named `kind`, highest precedence first: from the working directory up to the root, then the
    /// user's, then those of plugins.
    pub fn extension_dirs(&self, kind: &str) -> Vec<ExtensionDir> {
        let dir = |base: PathBuf, in_project| ExtensionDir { folder: base.join(kind), in_project, plugin: None };
        let project = self.cwd.ancestors().take_while(|folder| folder.starts_with(&self.root));
        let project = project.filter(|folder| *folder != self.home && self.reads(SettingSource::Project));
        let project = project.flat_map(|folder| FOLDERS.map(|name| dir(folder.join(name), true)));
        let own = [self.config.clone(), self.home.join(".longrein"), self.claude.clone(), self.home.join(".agents")];
        let own = own.into_iter().filter(|_| self.reads(SettingSource::User));
        let usual = project.chain(own.map(|base| dir(base, false))).filter(|dir| dir.folder.is_dir());
        usual.chain(self.plugins.iter().flat_map(|plugin| plugin.extension_dirs(kind))).collect()
    }
}

impl PluginDirs {
    pub fn extension_dirs(&self, kind: &str) -> impl Iterator<Item = ExtensionDir> {
        let folders = self.extensions.iter().filter(move |(its_kind, _)| *its_kind == kind);
        folders.map(|(_, folder)| ExtensionDir {
            folder: folder.clone(),
            in_project: false,
            plugin: Some(self.clone()),
        })
    }
}

impl ExtensionDir {
    /// What comes from a plugin is called `PLUGIN:NAME`.
    pub fn qualified(&self, name: &str) -> String {
        match &self.plugin {
            Some(plugin) => {
                format!("{}:{}", plugin.name, name.strip_prefix(&format!("{}:", plugin.name)).unwrap_or(name))
            }
            None => name.to_owned(),
        }
    }

    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        self.plugin.iter().flat_map(PluginDirs::variables).collect()
    }

    /// Its Markdown files, sorted, following symlinks. A subfolder that holds `main_file` yields only that file.
    pub fn documents(&self, main_file: Option<&str>) -> Vec<PathBuf> {
        // A plugin may name the folder of a single skill.
        let single =
            main_file.map(|main| self.folder.join(main)).filter(|main| self.plugin.is_some() && main.is_file());
        if let Some(single) = single {
            return vec![single];
        }
        let mut walk = Walk { main_file, ancestors: Vec::new(), budget: MAX_ENTRIES, found: Vec::new() };
        walk.visit(self.folder.clone());
        walk.found
    }
}

struct Walk<'a> {
    main_file: Option<&'a str>,
    /// The device and inode of each ancestor, to detect symlink cycles.
    ancestors: Vec<(u64, u64)>,
    budget: usize,
    found: Vec<PathBuf>,
}

impl Walk<'_> {
    fn visit(&mut self, path: PathBuf) {
        match path.metadata() {
            Ok(folder) if folder.is_dir() => self.enter(&path, (folder.dev(), folder.ino())),
            _ if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")) => self.found.push(path),
            _ => {}
        }
    }

    fn enter(&mut self, folder: &Path, identity: (u64, u64)) {
        if self.ancestors.len() == MAX_DEPTH || self.ancestors.contains(&identity) {
            return;
        }
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.take(self.budget).map(|entry| entry.file_name()).collect();
        self.budget -= names.len();
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        let main_file = self.main_file.filter(|_| !self.ancestors.is_empty());
        if let Some(main) = main_file.and_then(|main| names.iter().find(|name| name.eq_ignore_ascii_case(main))) {
            return self.found.push(folder.join(main));
        }
        self.ancestors.push(identity);
        names.iter().for_each(|name| self.visit(folder.join(name)));
        self.ancestors.pop();
    }
}
