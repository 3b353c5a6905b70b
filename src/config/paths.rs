//! The folders that longrein works in and keeps its state in.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use crate::sys::env::Env;
use crate::sys::temp::Temp;
use crate::sys::{paths, spelling, text};

const PROJECTS: &str = "projects";
const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

/// All paths are absolute, with links resolved.
#[derive(Clone, Debug)]
pub struct Paths {
    pub cwd: PathBuf,
    /// The workspace: the repository that holds `cwd`, or else `cwd` itself.
    pub root: PathBuf,
    /// The user's main checkout: `root`, unless that is a worktree that longrein created.
    pub checkout: PathBuf,
    /// Further folders that count as workspace.
    pub extra: Vec<PathBuf>,
    pub home: PathBuf,
    /// The user's settings, credentials and themes.
    pub config: PathBuf,
    /// The state of all projects.
    pub data: PathBuf,
    /// This project's sessions, checkpoints and other state. It may not exist yet.
    pub project: PathBuf,
    /// Claude Code's folder.
    pub claude: PathBuf,
    /// An administrator's settings, the one that counts most last.
    pub managed: Vec<PathBuf>,
    /// Those that are in use.
    pub plugins: Vec<PluginDirs>,
    /// Those of `--setting-sources`, if it is given.
    pub sources: Option<Vec<SettingSource>>,
    pub temp: Arc<Temp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingSource {
    User,
    Project,
    Local,
}

/// The folders of one plugin.
#[derive(Clone, Debug)]
pub struct PluginDirs {
    pub name: String,
    pub root: PathBuf,
    /// For what it keeps between its versions.
    pub data: PathBuf,
    /// Each kind of extension, such as `skills`, with a folder or a file of them.
    pub extensions: Vec<(&'static str, PathBuf)>,
}

impl PluginDirs {
    /// What its hooks, servers and texts may name.
    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        vec![("CLAUDE_PLUGIN_ROOT", self.root.clone()), ("CLAUDE_PLUGIN_DATA", self.data.clone())]
    }
}

impl Paths {
    pub fn find(cwd: &Path, env: &Env) -> anyhow::Result<Self> {
        let cwd = cwd.canonicalize().with_context(|| format!("cannot open the folder {}", cwd.display()))?;
        let cwd = spelling::stored(&cwd);
        let absolute = |name: &str| env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home = absolute("HOME").or_else(std::env::home_dir);
        let home = paths::resolve(&home.context("cannot find the home folder; set HOME")?);
        let ours = |variable: &str, default: &str| {
            paths::resolve(&absolute(variable).unwrap_or_else(|| home.join(default)).join("longrein"))
        };
        let config = ours("XDG_CONFIG_HOME", ".config");
        let data = ours("XDG_DATA_HOME", ".local/share");
        // A repository of dotfiles must not make the whole home folder the workspace.
        let mut candidates = cwd.ancestors().take_while(|folder| !home.starts_with(folder));
        let root = candidates.find(|folder| folder.join(".git").exists()).unwrap_or(&cwd).to_owned();
        let project = data.join(PROJECTS).join(project_name(&root));
        let moved = env.get("CLAUDE_CONFIG_DIR").map(|written| paths::resolve(&paths::absolute(written, &cwd, &home)));
        Ok(Self {
            claude: moved.unwrap_or_else(|| home.join(".claude")),
            managed: absolute("LONGREIN_MANAGED_DIR").into_iter().chain([MANAGED_FOLDER.into()]).collect(),
            plugins: Vec::new(),
            sources: None,
            cwd,
            checkout: root.clone(),
            root,
            extra: Vec::new(),
            home,
            config,
            data,
            project,
            temp: Arc::default(),
        })
    }

    /// Whether its settings, instructions, extensions and servers are read.
    pub fn reads(&self, source: SettingSource) -> bool {
        self.sources.as_ref().is_none_or(|sources| sources.contains(&source))
    }

    /// The state folder of each project that has one.
    pub fn stored_projects(&self) -> impl Iterator<Item = PathBuf> + use<> {
        std::fs::read_dir(self.data.join(PROJECTS)).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    /// What no command may reach: the sockets of live sessions, and the keys for devices.
    pub fn private(&self) -> PathBuf {
        self.data.join("private")
    }

    /// Claude Code's file of servers and projects.
    pub fn claude_state(&self) -> PathBuf {
        if self.claude == self.home.join(".claude") { &self.home } else { &self.claude }.join(".claude.json")
    }

    /// The root and the extra folders.
    pub fn workspace(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.root.as_path()).chain(self.extra.iter().map(PathBuf::as_path))
    }

    /// Makes a path absolute as the user or a model wrote it.
    pub fn absolute(&self, written: impl AsRef<Path>) -> PathBuf {
        let in_temp = written.as_ref().strip_prefix("$TMPDIR").map(|rest| self.temp.variable().join(rest));
        paths::absolute(in_temp.as_deref().unwrap_or(written.as_ref()), &self.cwd, &self.home)
    }

    /// The display name of a configuration or instruction file.
    pub fn shown(&self, path: &Path) -> String {
        let is_in_project = path.starts_with(&self.cwd) && !self.home.starts_with(&self.cwd);
        let name = match path.strip_prefix(&self.home) {
            Ok(rest) if !is_in_project => format!("~/{}", rest.display()),
            _ => paths::shown(path, &self.cwd),
        };
        text::reveal(&name).into_owned()
    }
}

/// Readable, and unique by a hash of the whole path. Stored state is found by it, so it can never change.
fn project_name(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(40).collect();
    format!("{name}-{:.12}", blake3::hash(root.as_os_str().as_bytes()).to_hex().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_keeps_the_name_that_its_state_is_stored_under() {
        assert_eq!(project_name(Path::new("/home/me/my shop")), "my-shop-05dce9768f22");
    }
}
