//! What one plugin's folder holds.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use crate::config::{Paths, PluginDirs, claude, trust};
use crate::protocol::{GUARD_EVENTS, Guards};
use crate::sys::header::Header;
use crate::sys::{files, json, paths, text};

const MANIFEST: &str = ".claude-plugin/plugin.json";
const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
const HOOKS: &str = "hooks/hooks.json";
const MAX_NAME_BYTES: usize = 64;
/// The usual folder of each kind of extension, and the key of the manifest that names more.
const EXTENSIONS: [(&str, &str); 4] =
    [("skills", "skills"), ("commands", "commands"), ("agents", "agents"), ("output-styles", "outputStyles")];
const READ_KEYS: &str = "$schema agents author commands description displayName homepage hooks keywords license mcpServers \
    name outputStyles repository skills version";
const UNREAD_FILES: [&str; 4] = [".lsp.json", "bin", "monitors", "settings.json"];

#[derive(Clone)]
pub struct Contents {
    pub dirs: PluginDirs,
    pub hooks: Guards,
    /// By name, as written.
    pub servers: Map<String, Value>,
    /// What it holds and longrein does not use.
    pub skipped: Vec<String>,
}

impl Contents {
    /// Its name is `name`, or else the manifest's, or else the folder's.
    pub fn read(paths: &Paths, root: &Path, name: Option<&str>) -> Result<Self> {
        ensure!(root.is_dir(), "it is not installed at {}", paths.shown(root));
        let root = paths::resolve(root);
        let manifest = document(&root, MANIFEST)?.unwrap_or_default();
        let folder_name = root.file_name().unwrap_or_default().to_string_lossy();
        let name = name.or(manifest.get("name").and_then(Value::as_str)).unwrap_or(&folder_name).to_owned();
        let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(
            is_name && name.len() <= MAX_NAME_BYTES,
            "its name must be up to {MAX_NAME_BYTES} letters, digits, - and _"
        );

        let mut extensions = Vec::new();
        for (kind, key) in EXTENSIONS {
            let named =
                listed(&manifest, key).into_iter().map(|path| inside(&root, key, &path)).collect::<Result<Vec<_>>>()?;
            let usual = Some(root.join(kind)).filter(|usual| usual.is_dir() && !named.contains(usual));
            extensions.extend(usual.into_iter().chain(named).map(|path| (kind, path)));
        }
        let dirs = PluginDirs { data: paths.data.join("plugins").join(&name), name, root: root.clone(), extensions };
        let mut hooks =
            Guards { file: format!("the plugin {}", dirs.name), folders: dirs.variables(), ..Guards::default() };
        let is_unread = |key: &&String| !READ_KEYS.split(' ').any(|read| read == *key);
        let mut skipped: Vec<_> = manifest.keys().filter(is_unread).map(|key| format!("the key `{key}`")).collect();
        skipped.extend(UNREAD_FILES.into_iter().filter(|name| root.join(name).exists()).map(str::to_owned));
        for events in parts(&root, &manifest, "hooks", HOOKS)? {
            let (groups, warnings) = claude::hooks_of(&hooks.file, 1, &events.into())?;
            hooks.hooks.extend(groups);
            skipped.extend(warnings);
        }
        let servers: Map<_, _> = parts(&root, &manifest, "mcpServers", ".mcp.json")?.into_iter().flatten().collect();
        let is_empty =
            manifest.is_empty() && dirs.extensions.is_empty() && hooks.hooks.is_empty() && servers.is_empty();
        ensure!(!is_empty, "it has no {MANIFEST}, and no skills, commands, agents, hooks or servers");
        Ok(Self { dirs, hooks, servers, skipped })
    }

    pub(super) fn fingerprint(&self, paths: &Paths) -> String {
        trust::fingerprint(&self.grants(paths).join("\n"))
    }

    /// What it would run or allow, and how much else it brings.
    pub fn description(&self, paths: &Paths) -> Vec<String> {
        let count = |(kind, _): (&str, &str)| match self.documents(kind).len() {
            0 => None,
            count => Some(text::counted(count, kind.trim_end_matches('s'))),
        };
        let counts: Vec<_> = EXTENSIONS.into_iter().filter_map(count).collect();
        let rest = (!counts.is_empty()).then(|| format!("has {}", counts.join(", ")));
        self.grants(paths).into_iter().chain(rest).map(|line| text::reveal(&line).replace('\n', " ")).collect()
    }

    /// What it would run or allow, a line each. It reads every header.
    fn grants(&self, paths: &Paths) -> Vec<String> {
        let mut lines: Vec<_> =
            self.hooks.hooks.iter().map(|(event, group)| trust::grant_of_hooks(event, group)).collect();
        lines.extend(self.servers.iter().map(|(name, written)| format!("starts the MCP server {name}: {written}")));
        for path in EXTENSIONS.into_iter().flat_map(|(kind, _)| self.documents(kind)) {
            let content = files::read_text_file(&path).ok().flatten().unwrap_or_default();
            let Ok((header, _)) = Header::split(&content) else { continue };
            let file = paths::shown(&path, &self.dirs.root);
            let allowed = header.rules("allowed-tools");
            lines.extend((!allowed.is_empty()).then(|| format!("{file} allows {}", allowed.join(", "))));
            let hooks = paths.read_guards(&path, &header).map(|(guards, _)| guards.hooks).unwrap_or_default();
            lines.extend(hooks.iter().map(|(event, group)| trust::grant_of_hooks(&format!("{file} {event}"), group)));
        }
        lines
    }

    fn documents(&self, kind: &str) -> Vec<PathBuf> {
        let main_file = (kind == "skills").then_some("SKILL.md");
        self.dirs.extension_dirs(kind).flat_map(|dir| dir.documents(main_file)).collect()
    }
}

/// The plugin's folder and name. `root` is the plugin itself, or a marketplace that holds it.
pub fn from_marketplace(root: &Path, name: Option<&str>) -> Result<(PathBuf, Option<String>)> {
    let is_plugin = name.is_none() && root.join(MANIFEST).exists();
    let Some(marketplace) = document(root, MARKETPLACE)?.filter(|_| !is_plugin) else {
        return Ok((root.to_owned(), name.map(str::to_owned)));
    };
    let offered = listed(&marketplace, "plugins");
    let chosen = offered.iter().find(|it| name.map_or(offered.len() == 1, |name| it["name"] == name));
    let Some(chosen) = chosen else {
        let names = text::listed(offered.iter().filter_map(|it| it["name"].as_str().map(str::to_owned)), 50);
        bail!("it is a marketplace; choose one of its plugins with --name: {names}");
    };
    ensure!(chosen["source"].is_string(), "that plugin lives elsewhere; add it from there: {}", chosen["source"]);
    Ok((inside(&paths::resolve(root), "source", &chosen["source"])?, chosen["name"].as_str().map(str::to_owned)))
}

pub(super) fn may_hold_a_guard(root: &Path) -> bool {
    let texts = [HOOKS, MANIFEST].map(|name| std::fs::read(root.join(name)).unwrap_or_default());
    let mentions = |word: &&str| texts.iter().any(|text| String::from_utf8_lossy(text).contains(word));
    GUARD_EVENTS.iter().any(mentions) || String::from_utf8_lossy(&texts[1]).contains("\"hooks\"")
}

fn document(root: &Path, name: impl AsRef<Path>) -> Result<Option<Map<String, Value>>> {
    let path = root.join(name);
    let read = || files::read_text_file(&path)?.as_deref().map(json::object).transpose();
    read().with_context(|| paths::shown(&path, root))
}

/// A lone value counts as a list of one.
fn listed(object: &Map<String, Value>, key: &str) -> Vec<Value> {
    let value = object.get(key).filter(|value| !value.is_null());
    value.map(|value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()])).unwrap_or_default()
}

fn inside(root: &Path, key: &str, written: &Value) -> Result<PathBuf> {
    let written = written.as_str().with_context(|| format!("`{key}` takes paths in quotes"))?;
    let path = paths::resolve(&root.join(written.trim_start_matches("${CLAUDE_PLUGIN_ROOT}/")));
    ensure!(path.starts_with(root) && path.exists(), "`{key}` names {written}, which is not in its folder");
    Ok(path)
}

/// The objects in the file `usual`, and in the files that the manifest names or in the manifest itself.
fn parts(root: &Path, manifest: &Map<String, Value>, key: &str, usual: &str) -> Result<Vec<Map<String, Value>>> {
    let mut parts = Vec::from_iter(document(root, usual)?);
    for item in listed(manifest, key) {
        match item {
            Value::Object(inline) => parts.push(inline),
            named => match inside(root, key, &named)? {
                path if path == root.join(usual) => {}
                path => parts.extend(document(root, path)?),
            },
        }
    }
    let inner = |mut part: Map<String, Value>| match part.remove(key) {
        Some(Value::Object(inner)) => Ok(inner),
        Some(_) => bail!("`{key}` must be an object"),
        None => Ok(part),
    };
    parts.into_iter().map(inner).collect()
}
