//! How to reach one server.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use crate::sys::env::Env;

#[derive(Debug, PartialEq)]
pub enum Endpoint {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        oauth: OAuth,
        is_sse: bool,
    },
    /// It runs inside the program that drives the session.
    Program {
        name: String,
    },
}

/// For a service that does not let clients register themselves.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The address of a document that describes this client, for a service that takes that as its id.
    pub client_metadata_url: Option<String>,
    pub callback_port: u16,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a command or a url")]
struct RawDefinition {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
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
        Self::read(written, |text| env.expand(text))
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
            (kind @ (None | Some("http" | "streamable-http" | "sse")), _, Some(url)) => {
                let oauth = written.oauth.unwrap_or_default();
                Ok(Self::Http {
                    url: fill(url.trim())?,
                    headers: table(written.headers)?,
                    oauth: OAuth { client_secret: oauth.client_secret.as_deref().map(&fill).transpose()?, ..oauth },
                    is_sse: kind == Some("sse"),
                })
            }
            (Some("sdk"), ..) => Ok(Self::Program { name: written.name.context("give it a \"name\"")? }),
            _ => bail!("give it a \"command\", or \"type\": \"http\" and a \"url\""),
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Stdio { command, args, .. } => [std::slice::from_ref(command), args].concat().join(" "),
            Self::Program { .. } => "in the program".to_owned(),
            // A query often carries a key.
            Self::Http { url, .. } => url.split('?').next().unwrap_or_default().to_owned(),
        }
    }
}

pub fn address(url: &str) -> Result<Url> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("its url must start with https:// or http://")
}
