//! Reads and checks the values of flags.

use crate::config::{SettingSource, nearest};
use crate::policy::split_rules;
use crate::protocol::SessionId;
use crate::sys::{files, json};

pub type JsonObject = serde_json::Map<String, serde_json::Value>;
/// Named, so that clap takes it for one value.
pub type SettingSources = Vec<SettingSource>;

/// A name that is far from all of ours may be that of a tool which only Claude Code has.
pub fn tool_names(written: &str) -> Result<String, String> {
    let catalog = crate::tools::catalog();
    for name in split_rules(written).iter().filter(|name| !catalog.has(name) && *name != "Task") {
        let tool = name.split('(').next().unwrap_or_default();
        if let Some((meant, ..=1)) = nearest(tool, catalog.names()) {
            return Err(format!("there is no tool {name}. Did you mean {meant}? Rules go in --allowedTools"));
        }
    }
    Ok(written.to_owned())
}

pub fn json_object(written: &str) -> Result<JsonObject, String> {
    json::object(written).map_err(|error| error.to_string())
}

pub fn session_id(written: &str) -> Result<SessionId, &'static str> {
    let id = uuid::Uuid::try_parse(written.trim()).map_err(|_| "give a UUID, such as `uuidgen` prints")?;
    Ok(SessionId::new(id.to_string()))
}

pub fn sources(written: &str) -> Result<SettingSources, &'static str> {
    let source = |name: &str| match name {
        "user" => Ok(SettingSource::User),
        "project" => Ok(SettingSource::Project),
        "local" => Ok(SettingSource::Local),
        _ => Err("give any of user, project and local, with commas between them"),
    };
    written.split(',').map(str::trim).filter(|name| !name.is_empty()).map(source).collect()
}

pub fn text_of_file(path: &str) -> Result<String, String> {
    files::read_text_file(path.as_ref()).map_err(|error| error.to_string())?.ok_or("there is no such file".to_owned())
}

pub fn goal(written: &str) -> Result<String, &'static str> {
    Some(written.trim().to_owned()).filter(|command| !command.is_empty()).ok_or("name a command, such as 'cargo test'")
}

pub fn dollars(written: &str) -> Result<f64, &'static str> {
    let amount = written.trim_start_matches('$').parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount > 0.0).ok_or("give an amount above zero, such as 2.50")
}
