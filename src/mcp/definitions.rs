//! Loads server definitions from their config files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::managed;
use crate::config::{Config, Paths, PluginDirs, SettingSource};
use crate::sys::{files, paths, text};

pub(super) const KEY: &str = "mcpServers";
pub(super) const FORMAT_VERSION: u64 = 1;
/// `~/.claude.json` also holds a history, and grows large.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Where `longrein mcp add` keeps a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// For this user in this project.
    Local,
    /// In `.mcp.json`, for everyone who works on the project.
    Project,
    /// For this user in every project.
    User,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Local, Self::Project, Self::User];

    pub fn file(self, paths: &Paths) -> PathBuf {
        match self {
            Self::Local => paths.project.join("mcp.json"),
            Self::Project => paths.root.join(".mcp.json"),
            Self::User => paths.config.join("mcp.json"),
        }
    }
}

#[derive(Clone)]
pub struct Definition {
    pub name: String,
    /// The file or flag that it is from.
    pub source: String,
    /// As written, with variables not yet expanded.
    pub written: Value,
    /// Defined by the project and not yet trusted, so it is not started.
    pub is_untrusted: bool,
    /// The working directory of its command.
    pub folder: PathBuf,
}

impl Definition {
    /// Its command or address, without the values of variables.
    pub fn target(&self) -> String {
        Endpoint::of(&self.written).map_or_else(|_| String::new(), |endpoint| text::one_line(&endpoint.target(), 300))
    }
}

#[derive(Default)]
pub struct Definitions {
    pub servers: BTreeMap<String, Definition>,
    /// Each file that could not be read, and why.
    pub problems: Vec<String>,
}

impl Definitions {
    /// Puts the project's servers on the trust prompt. It fails if `--mcp-config` names something unusable.
    pub fn declare(config: &mut Config) -> Result<()> {
        Self::default().add_project(config);
        Self::default().add_from_flags(config)
    }

    /// Of two servers of one name, the later source wins. It blocks.
    pub fn load(config: &Config) -> Self {
        let mut found = Self::default();
        let paths = &config.paths;
        let theirs = paths.claude_state();
        let their_document = found.document(&theirs, paths);
        let their_project = &their_document["projects"][paths.root.to_string_lossy().as_ref()];
        let switched_off = |list: &str| their_project[list].as_array().into_iter().flatten().filter_map(Value::as_str);
        let add_theirs = |found: &mut Self, document: &Value| {
            let mut document = json!({ KEY: document[KEY] });
            remove(&mut document, switched_off("disabledMcpServers"));
            found.add(&document, &paths.shown(&theirs), &paths.cwd, |_| true);
        };
        if paths.reads(SettingSource::User) {
            add_theirs(&mut found, &their_document);
            found.add_own(Scope::User, paths);
        }
        let mut project = config.clone();
        let off = ["disabledMcpServers", "disabledMcpjsonServers"].into_iter().flat_map(switched_off);
        project.settings.mcp.disabled.extend(off.map(str::to_owned));
        found.add_project(&mut project);
        if paths.reads(SettingSource::Local) {
            add_theirs(&mut found, their_project);
            found.add_own(Scope::Local, paths);
        }
        paths.plugins.iter().for_each(|plugin| found.add_plugin(config, plugin));
        if config.only_given_servers {
            found = Self::default();
        }
        let given = found.add_from_flags(config);
        found.problems.extend(given.err().map(|error| format!("{error:#}")));
        found.apply_managed(config);
        found
    }

    fn add_plugin(&mut self, config: &Config, dirs: &PluginDirs) {
        let mut contents = config.plugins.iter().filter_map(|plugin| plugin.contents.as_ref());
        for (name, written) in contents.find(|it| it.dirs.root == dirs.root).into_iter().flat_map(|it| &it.servers) {
            let mut written = filled_in(written, &dirs.variables());
            if written["command"].is_string() && (written["env"].is_null() || written["env"].is_object()) {
                dirs.variables()
                    .iter()
                    .for_each(|(name, folder)| written["env"][name] = folder.to_string_lossy().into());
            }
            let document = json!({ KEY: { format!("plugin_{}_{name}", dirs.name): written } });
            self.add(&document, &format!("the plugin {}", dirs.name), &config.paths.cwd, |_| true);
        }
    }

    /// An administrator's `managed-mcp.json` takes the place of all others, and their lists hold for every server.
    fn apply_managed(&mut self, config: &Config) {
        let files = config.paths.managed.iter().map(|folder| folder.join("managed-mcp.json"));
        let only = files.rev().find(|file| file.exists());
        let is_forbidden = |_: &String, it: &mut Definition| only.is_some() || !managed::permits(config, it);
        let forbidden = self.servers.extract_if(.., is_forbidden).map(|(name, _)| name).collect::<Vec<_>>();
        if !forbidden.is_empty() {
            self.problems
                .push(format!("The managed settings forbid these MCP servers: {}.", text::listed(forbidden, 10)));
        }
        if let Some(file) = only {
            let document = self.document(&file, &config.paths);
            self.add(&document, &config.paths.shown(&file), &config.paths.cwd, |_| true);
            self.servers.retain(|_, definition| managed::permits(config, definition));
        }
    }

    fn add_own(&mut self, scope: Scope, paths: &Paths) {
        let file = scope.file(paths);
        let document = self.document(&file, paths);
        self.add(&document, &paths.shown(&file), &paths.cwd, |_| true);
    }

    fn add_project(&mut self, config: &mut Config) {
        let paths = config.paths.clone();
        if !paths.reads(SettingSource::Project) {
            return;
        }
        for folder in [&paths.root].into_iter().chain((paths.cwd != paths.root).then_some(&paths.cwd)) {
            let file = folder.join(".mcp.json");
            let mut document = with_key(self.document(&file, &paths));
            remove(&mut document, config.settings.mcp.disabled.iter().map(String::as_str));
            let admits = |(name, written): (&str, &Value)| config.admit(&grant(&file, &paths, name, written));
            self.add(&document, &paths.shown(&file), folder, admits);
        }
    }

    fn add_from_flags(&mut self, config: &Config) -> Result<()> {
        for given in &config.mcp_configs {
            let document = if given.trim_start().starts_with('{') {
                parse(given).context("--mcp-config")?
            } else {
                let document = read(&config.paths.absolute(given));
                let document = document.and_then(|found| found.context("there is no such file; check the path"));
                document.with_context(|| format!("--mcp-config {}", text::one_line(given, 200)))?
            };
            self.add(&with_key(document), "--mcp-config", &config.paths.cwd, |_| true);
        }
        Ok(())
    }

    fn add(&mut self, document: &Value, source: &str, folder: &Path, mut admits: impl FnMut((&str, &Value)) -> bool) {
        if !document[KEY].is_object() && !document[KEY].is_null() {
            self.problems.push(format!("{source} was skipped: {KEY} must be an object with a key for each server."));
        }
        for (name, written) in document[KEY].as_object().into_iter().flatten() {
            if written["disabled"] == true {
                continue;
            }
            let is_untrusted = !admits((name, written));
            let name = super::names::plain(name);
            // Until it is trusted, a project cannot displace a server of the user's either.
            if !is_untrusted || !self.servers.contains_key(&name) {
                let source = source.to_owned();
                let written = written.clone();
                let folder = folder.to_owned();
                self.servers.insert(name.clone(), Definition { name, source, written, is_untrusted, folder });
            }
        }
    }

    fn document(&mut self, file: &Path, paths: &Paths) -> Value {
        let problem = |error| self.problems.push(format!("{} was skipped: {error:#}.", paths.shown(file)));
        read(file).map_err(problem).ok().flatten().unwrap_or_default()
    }
}

/// The line that the trust prompt shows, which spells out all that the server would run with.
pub(super) fn grant(file: &Path, paths: &Paths, name: &str, written: &Value) -> String {
    let file = paths::shown(file, &paths.root);
    format!("{file} {}", described(name, written))
}

/// Formats a definition like a command line. Quoting and a JSON suffix keep different definitions distinct.
fn described(name: &str, written: &Value) -> String {
    let word = |value: &Value| {
        let is_plain = |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@".contains(c));
        value.as_str().filter(|text| !text.is_empty()).filter(is_plain).map_or_else(|| value.to_string(), str::to_owned)
    };
    let mut rest = written.as_object().cloned().unwrap_or_default();
    let (verb, kind, target) = match rest.shift_remove("command") {
        Some(command) => {
            let arguments = rest.get("args").and_then(Value::as_array).cloned();
            rest.retain(|key, _| key != "args" || arguments.is_none());
            ("starts", "stdio", [vec![command], arguments.unwrap_or_default()].concat())
        }
        None => ("connects to", "http", Vec::from_iter(rest.shift_remove("url"))),
    };
    rest.retain(|key, value| !(key == "type" && value == kind) && value.as_object().is_none_or(|it| !it.is_empty()));
    let more = (!rest.is_empty()).then(|| {
        let mut rest = Value::Object(rest);
        rest.sort_all_objects();
        format!(", with {rest}")
    });
    let target: Vec<_> = target.iter().map(word).collect();
    format!("{verb} the MCP server {}: {}{}", word(&name.into()), target.join(" "), more.unwrap_or_default())
}

/// `None` if there is no such file, or nothing in it.
pub(super) fn read(file: &Path) -> Result<Option<Value>> {
    let content = files::read_text_file_up_to(file, MAX_FILE_BYTES)?.filter(|content| !content.trim().is_empty());
    let Some(document) = content.as_deref().map(parse).transpose()? else { return Ok(None) };
    if file.ends_with("mcp.json") && document["longreinVersion"].as_u64() > Some(FORMAT_VERSION) {
        bail!("a newer longrein wrote it; upgrade");
    }
    Ok(Some(document))
}

fn parse(content: &str) -> Result<Value> {
    crate::sys::json::object(content).map(Value::Object)
}

fn remove<'a>(document: &mut Value, names: impl Iterator<Item = &'a str>) {
    if let Some(servers) = document.get_mut(KEY).and_then(Value::as_object_mut) {
        names.for_each(|name| drop(servers.shift_remove(name)));
    }
}

fn filled_in(written: &Value, folders: &[(&str, PathBuf)]) -> Value {
    match written {
        Value::String(text) => paths::fill_in(text, folders).into(),
        Value::Array(items) => items.iter().map(|item| filled_in(item, folders)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, it)| (name.clone(), filled_in(it, folders))).collect(),
        other => other.clone(),
    }
}

/// Files made for other programs list their servers under `servers`, or under no key at all.
fn with_key(mut document: Value) -> Value {
    let is_server = |value: &Value| value["command"].is_string() || value["url"].is_string();
    let Some(fields) = document.as_object_mut().filter(|fields| !fields.contains_key(KEY)) else { return document };
    let bare = || fields.iter().filter(|(_, it)| is_server(it)).map(|(name, it)| (name.clone(), it.clone())).collect();
    let servers = fields.get("servers").cloned().unwrap_or_else(|| Value::Object(bare()));
    fields.insert(KEY.into(), servers);
    document
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_spells_out_all_that_a_server_runs_with() {
        let cases = [
            (
                json!({"type": "stdio", "command": "db", "args": ["-p", 5], "env": {}}),
                "starts the MCP server a: db -p 5",
            ),
            (json!({"command": "db", "args": ["-p 5", ""]}), r#"starts the MCP server a: db "-p 5" """#),
            (json!({"command": "db", "env": {"B": "c"}}), r#"starts the MCP server a: db, with {"env":{"B":"c"}}"#),
            (json!({"type": "http", "url": "https://x.invalid"}), "connects to the MCP server a: https://x.invalid"),
            (
                json!({"url": "https://x.invalid", "type": "http", "command": "db"}),
                r#"starts the MCP server a: db, with {"type":"http","url":"https://x.invalid"}"#,
            ),
        ];
        for (written, expected) in cases {
            assert_eq!(described("a", &written), expected);
        }
    }
}
