//! What a program's `initialize` request adds to the flags. It comes before the settings are read.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value, json};

use crate::config::{Config, HOOK_EVENTS, Overrides, nearest};
use crate::protocol::{GUARD_EVENTS, Guards, HookCommand, HookGroup, HookKind};

const SOURCE: &str = "initialize";
/// Fields that are read, and those that only tune Claude Code itself.
const KNOWN: &str = "additionalDirectories agentSdkVersion agents appendSystemPrompt disallowedTools excludeDynamicSections \
    forwardSubagentText hooks jsonSchema mcpServers plugins sdkMcpServerManifests sdkMcpServerManifestsOrigin sdkMcpServers \
    settings subtype systemPrompt systemPromptSnapshot";

/// The body of the request, or null if the program sent none.
#[derive(Default)]
pub struct Opening(pub(super) Value);

impl Opening {
    pub fn add_overrides(&self, overrides: &mut Overrides) {
        let request = &self.0;
        let listed = |field: &str| Some(strings(&request[field])).filter(|items| !items.is_empty());
        let flags = [
            ("system_prompt", listed("systemPrompt").map(|parts| parts.join("\n\n").into())),
            ("append_system_prompt", request["appendSystemPrompt"].as_str().map(Into::into)),
            ("permissions.deny", listed("disallowedTools").map(Into::into)),
            ("add_dirs", listed("additionalDirectories").map(Into::into)),
        ];
        overrides.flags.extend(flags.into_iter().filter_map(|(key, value)| Some((SOURCE, key, value?))));
        overrides.settings.extend(match &request["settings"] {
            Value::Null => None,
            Value::String(written) => Some(written.clone()),
            other => Some(other.to_string()),
        });
    }

    pub fn plugin_dirs(&self) -> impl Iterator<Item = String> {
        self.0["plugins"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|plugin| Some(plugin["path"].as_str()?.to_owned()))
    }

    pub fn add_to(&self, config: &mut Config) -> Result<()> {
        let Some(request) = self.0.as_object() else { return Ok(()) };
        let is_given = |value: &Value| !value.is_null() && *value != false;
        for (field, _) in
            request.iter().filter(|(field, value)| is_given(value) && !KNOWN.split(' ').any(|it| it == *field))
        {
            ensure!(field != "managedSettings", "{SOURCE}: `{field}` is not supported; pass those rules in `settings`");
            config.warnings.push(format!("{SOURCE}: `{field}` is not supported, and was ignored."));
        }
        for field in ["agents", "hooks", "mcpServers"] {
            ensure!(self.0[field].is_null() || self.0[field].is_object(), "{SOURCE}: `{field}` must be an object");
        }
        for field in ["additionalDirectories", "disallowedTools", "sdkMcpServers"] {
            let count = self.0[field].as_array().map_or(usize::from(!self.0[field].is_null()), Vec::len);
            ensure!(strings(&self.0[field]).len() == count, "{SOURCE}: `{field}` must be a list of texts");
        }
        config.agents.extend(self.0["agents"].as_object().cloned().unwrap_or_default());
        config.output_schema =
            request.get("jsonSchema").filter(|it| is_given(it)).cloned().or(config.output_schema.take());
        let mut servers: Map<_, _> = strings(&self.0["sdkMcpServers"])
            .into_iter()
            .map(|name| (name.clone(), json!({ "type": "sdk", "name": name })))
            .collect();
        servers.extend(self.0["mcpServers"].as_object().cloned().unwrap_or_default());
        config.mcp_configs.push(json!({ "mcpServers": servers }).to_string());

        let mut guards = Guards { file: "the program".to_owned(), ..Guards::default() };
        for (event, groups) in self.0["hooks"].as_object().into_iter().flatten() {
            if !HOOK_EVENTS.contains(&event.as_str()) {
                let meant = nearest(event, GUARD_EVENTS).filter(|(_, edits)| *edits <= 2);
                meant.map_or(Ok(()), |(meant, _)| {
                    Err(anyhow!("{SOURCE}: there is no event {event}. Did you mean {meant}?"))
                })?;
                config.warnings.push(format!("{SOURCE}: there is no event {event} here, so its hooks never run."));
                continue;
            }
            for written in groups.as_array().with_context(|| format!("{SOURCE}: hooks.{event} must be a list"))? {
                guards.hooks.push((event.clone(), group(written).with_context(|| format!("{SOURCE}: hooks.{event}"))?));
            }
        }
        config.more_hooks.push(guards);
        Ok(())
    }
}

fn group(written: &Value) -> Result<HookGroup> {
    let ids: Vec<String> = serde_json::from_value(written["hookCallbackIds"].clone()).context("hookCallbackIds")?;
    let on_failure = serde_json::from_value(written["onFailure"].clone()).context("onFailure")?;
    let timeout = written["timeout"].as_f64();
    let hook =
        |command| HookCommand { kind: HookKind::Callback, command, timeout, on_failure, ..HookCommand::default() };
    let matcher = written["matcher"].as_str().unwrap_or_default().to_owned();
    Ok(HookGroup { matcher, hooks: ids.into_iter().map(hook).collect() })
}

/// A lone one counts as a list.
fn strings(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(|item| item.as_str().map(str::to_owned)).collect()
}
