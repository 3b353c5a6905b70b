//! How to reach one server.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use crate::sys::env::Env;

#[derive(Debug, PartialEq)]
pub enum Endpoint {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, headers: BTreeMap<String, String>, oauth: OAuth },
}

/// For a service that does not let clients register themselves.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    pub client_id: Option<String>,
    pub callback_port: u16,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a command or a url")]
struct RawDefinition {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<BTreeMap<String, Value>>,
    url: Option<String>,
    headers: Option<BTreeMap<String, Value>>,
    oauth: Option<OAuth>,
}

impl Endpoint {
    /// As written, for showing.
    pub fn of(written: &Value) -> Result<Self> {
        Self::read(written, |text| Ok(text.to_owned()))
    }

    /// With variables expanded, so it may hold secrets.
    pub fn expanded(written: &Value, env: &Env) -> Result<Self> {
        Self::read(written, |text| expand(text, env))
    }

    fn read(written: &Value, fill: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let written: RawDefinition = serde_path_to_error::deserialize(written).map_err(|error| anyhow!("{error}"))?;
        // People write ports and switches without quotes.
        let text = |value: Value| fill(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let table = |table: Option<BTreeMap<String, Value>>| {
            table.into_iter().flatten().map(|(name, value)| Ok((name, text(value)?))).collect::<Result<_>>()
        };
        match (written.kind.map(|kind| kind.to_lowercase()).as_deref(), written.command, written.url) {
            (None | Some("stdio"), Some(command), _) => Ok(Self::Stdio {
                command: fill(command.trim())?,
                args: written.args.into_iter().flatten().map(text).collect::<Result<_>>()?,
                env: table(written.env)?,
            }),
            (None | Some("http" | "streamable-http"), _, Some(url)) => Ok(Self::Http {
                url: fill(url.trim())?,
                headers: table(written.headers)?,
                oauth: written.oauth.unwrap_or_default(),
            }),
            (Some("sse"), ..) => bail!("the old sse transport is not supported; use its Streamable HTTP address"),
            _ => bail!("give it a \"command\", or \"type\": \"http\" and a \"url\""),
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Stdio { command, args, .. } => [std::slice::from_ref(command), args].concat().join(" "),
            // A query often carries a key.
            Self::Http { url, .. } => url.split('?').next().unwrap_or_default().to_owned(),
        }
    }
}

pub fn address(url: &str) -> Result<Url> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("its url must start with https:// or http://")
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expand(mut text: &str, env: &Env) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inner, after)) = rest.split_once('}')
    {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let blank = || env.iter().any(|(known, _)| known == name).then_some("");
        let value = env.get(name).or(default).or_else(blank);
        expanded += before;
        expanded += value.with_context(|| format!("{name} is not set; export it, or write ${{{name}:-default}}"))?;
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_once() {
        let env: Env = [("A", "${B}"), ("BLANK", "")].into_iter().collect();
        assert_eq!(expand("${A}/${B:-b}/${BLANK}/${BLANK:-c}/$A/${", &env).unwrap(), "${B}/b//c/$A/${");
        assert!(expand("${B}", &env).unwrap_err().to_string().starts_with("B is not set"));
    }
}
