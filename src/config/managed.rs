//! An administrator's settings, in Claude Code's format. Nothing else can loosen them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::assignment::Assignment;
use super::file::read_text;
use super::{Config, claude};
use crate::sys::json;

/// Keys that only say what a session starts with, so flags and variables still beat them.
const DEFAULTS: [&str; 2] = ["permissions.mode", "providers.anthropic.default_model"];
const LOOSENING_PERMISSIONS: [&str; 2] = ["permissions.allow", "permissions.secret_exceptions"];
const CLASS_DEFAULTS: [&str; 3] = ["permissions.read", "permissions.write", "permissions.exec"];

/// What only managed settings can say.
#[derive(Clone, Debug, Default)]
pub struct Managed {
    /// As a `Source` names them.
    pub(super) files: Vec<Arc<str>>,
    pub forbids_bypass: bool,
    pub only_own_rules: bool,
    pub only_own_hooks: bool,
    pub needs_sandbox: bool,
    /// Each list that is given must admit a server.
    pub allowed_servers: Vec<Vec<Value>>,
    pub denied_servers: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Locks {
    allow_managed_permission_rules_only: bool,
    allow_managed_hooks_only: bool,
    disable_all_hooks: bool,
    allowed_mcp_servers: Option<Vec<Value>>,
    denied_mcp_servers: Vec<Value>,
    disable_bypass_permissions_mode: Value,
    permissions: Value,
    sandbox: Value,
}

/// Returns the defaults, and the assignments that must come last. A file that cannot be read stops the start.
pub(super) fn read(config: &mut Config) -> Result<(Vec<Assignment>, Vec<Assignment>)> {
    let mut assignments = Vec::new();
    let files = config.paths.managed.iter().map(|folder| files_in(folder)).collect::<Result<Vec<_>>>()?;
    for path in files.concat() {
        let Some(content) = read_text(&path, &config.paths)?.filter(|it| !it.trim().is_empty()) else { continue };
        let name = path.display().to_string();
        let locks = json::object(&content).and_then(|all| Ok(serde_path_to_error::deserialize(Value::Object(all))?));
        locks.and_then(|locks| config.managed.add(locks)).with_context(|| format!("the managed settings in {name}"))?;
        config.managed.files.push(name.as_str().into());
        let found = claude::managed_file(&name, &content)?.with_read_denials(&config.paths);
        config.warnings.extend(found.warnings);
        let unenforced =
            found.skipped.iter().map(|line| format!("Of the managed settings, this is not enforced: {line}."));
        config.warnings.extend(unenforced);
        assignments.extend(found.assignments);
    }
    Ok(assignments.into_iter().partition(|each| DEFAULTS.iter().any(|key| each.is_at(key))))
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let further = folder.join("managed-settings.d");
    let entries = further.exists().then(|| fs::read_dir(&further)).transpose();
    let entries = entries.with_context(|| format!("cannot read the managed settings in {}", further.display()))?;
    let more = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = more.filter(|path| path.extension().is_some_and(|ending| ending == "json")).collect();
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    Ok(files)
}

impl Managed {
    fn add(&mut self, locks: Locks) -> Result<()> {
        let names_server =
            |it: &Value| it["serverName"].is_string() || it["serverUrl"].is_string() || it["serverCommand"].is_array();
        ensure!(
            locks.allowed_mcp_servers.iter().flatten().chain(&locks.denied_mcp_servers).all(names_server),
            "each item of a list of MCP servers needs a `serverName`, a `serverUrl` or a `serverCommand` list"
        );
        let bypass = [&locks.permissions["disableBypassPermissionsMode"], &locks.disable_bypass_permissions_mode];
        self.forbids_bypass |= bypass.iter().any(|value| !value.is_null() && **value != false);
        self.only_own_rules |= locks.allow_managed_permission_rules_only;
        self.only_own_hooks |= locks.allow_managed_hooks_only || locks.disable_all_hooks;
        self.needs_sandbox |= locks.sandbox["enabled"] == true;
        self.allowed_servers.extend(locks.allowed_mcp_servers);
        self.denied_servers.extend(locks.denied_mcp_servers);
        Ok(())
    }
}

impl Config {
    /// Called before the managed assignments are added.
    pub(super) fn drop_what_managed_settings_forbid(&mut self) {
        let managed = &self.managed;
        let is_forbidden = |each: &mut Assignment| {
            let is_among = |keys: &[&str]| keys.iter().any(|key| each.is_at(key));
            let allows =
                is_among(&LOOSENING_PERMISSIONS) || (is_among(&CLASS_DEFAULTS) && each.value.as_str() == Some("allow"));
            (managed.only_own_rules && allows)
                || (managed.only_own_hooks && each.is_under("hooks"))
                || (managed.needs_sandbox && each.is_at("sandbox.runner") && each.value.as_str() == Some("direct"))
        };
        let dropped = self.assignments.extract_if(.., is_forbidden);
        let mut lines: Vec<_> = dropped.map(|each| format!("{} in {}", each.name(), each.source)).collect();
        lines.dedup();
        if !lines.is_empty() {
            let listed = crate::sys::text::listed(lines, 5);
            self.warnings.push(format!("The managed settings forbid these, so they were ignored: {listed}."));
        }
    }
}
