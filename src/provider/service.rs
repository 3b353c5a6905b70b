//! One provider's address and credentials, from the table, the settings and the environment.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Url};

use super::cloud::{Cloud, CloudKind};
use super::credentials::{Key, KeyCommand};
use super::quirks::Quirks;
use super::table::{LocalServer, ProviderEntry, Table};
use crate::config::{Config, Dialect, ProviderSettings};
use crate::protocol::{ErrorCode, RequestError};
use crate::sys::env::Env;
use crate::sys::http::{Http, is_loopback};
use crate::sys::keys::{FetchedKeys, Redactor, is_secret_name};

pub const ANTHROPIC: &str = "anthropic";
/// Lines of `Name: value`, for Anthropic and for the clouds that serve in its place.
pub const HEADERS_VARIABLE: &str = "ANTHROPIC_CUSTOM_HEADERS";
/// Every gateway and local server that speaks Messages knows this version.
const MESSAGES_VERSION: &str = "2023-06-01";
const OLLAMA_PORT: u16 = 11434;

/// It holds a key, so it has no `Debug`.
pub struct Service {
    pub name: String,
    dialect: Dialect,
    pub quirks: Quirks,
    pub local: Option<LocalServer>,
    pub cloud: Option<Cloud>,
    /// The user defined it.
    pub custom: bool,
    pub key_variables: Vec<String>,
    pub key: Option<Key>,
    /// Only if there is no key.
    pub key_command: Option<KeyCommand>,
    /// The variable or setting that changes the address.
    pub address_source: String,
    /// Faults in these two only matter once the provider is used.
    address: Result<Option<Url>, String>,
    headers: Result<HeaderMap, String>,
    /// The values of all its key variables and its saved key, in use or not.
    pub secrets: Redactor,
}

/// What every service is built from.
pub struct ServiceInputs<'a> {
    pub table: &'a Table,
    pub config: &'a Config,
    pub env: &'a Env,
    pub http: &'a Arc<Http>,
    pub fetched: &'a FetchedKeys,
}

impl Service {
    /// The built-in providers, then the user's own.
    pub fn all(from: &ServiceInputs) -> Result<Vec<Self>> {
        let own = &from.config.settings.providers;
        // A whole definition under a cloud's name stays the user's own.
        let is_replaced = |listed: &ProviderEntry| {
            listed.cloud.is_some()
                && own.get(&listed.name).is_some_and(|it| it.dialect.is_some() && it.base_url.is_some())
        };
        let listed =
            from.table.providers.iter().map(|it| Self::new(&it.name, Some(it).filter(|it| !is_replaced(it)), from));
        let custom = own.keys().filter(|name| from.table.provider(name).is_none());
        listed.chain(custom.map(|name| Self::new(name, None, from))).collect()
    }

    fn new(name: &str, listed: Option<&ProviderEntry>, from: &ServiceInputs) -> Result<Self> {
        let ServiceInputs { table, config, env, http, fetched } = *from;
        ensure!(!name.is_empty() && !name.contains('/'), "[providers.\"{name}\"]: choose a name without a slash");
        let own = config.settings.providers.get(name).cloned().unwrap_or_default();
        let dialect = own.dialect.or(listed.map(|listed| listed.dialect)).with_context(|| {
            format!("[providers.{name}] needs a dialect: \"chat\", \"messages\", \"responses\" or \"gemini\"")
        })?;
        if let Some(variable) = &own.api_key_env {
            // Not quoted, since the likely mistake is the key itself.
            let is_name = !variable.is_empty() && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_name, "providers.{name}.api_key_env must be the name of an environment variable, not a key");
        }
        let (address, address_source) = address_of(name, listed, &own, dialect, env)?;
        let url = address.as_ref().ok().and_then(Option::as_ref);
        let host = url.and_then(Url::host_str).unwrap_or_default();
        let is_at = |known: &String| known == host || (known.starts_with('.') && host.ends_with(known));
        let at_host = table.providers.iter().find(|it| it.hosts.iter().any(is_at));
        let mut quirks = at_host.or(listed).map(|it| it.quirks.clone()).unwrap_or_default();
        quirks.key_header = listed.and_then(|listed| listed.quirks.key_header.clone());

        let usual: Vec<_> = listed.into_iter().flat_map(ProviderEntry::all_key_variables).cloned().collect();
        let key_variables = own.api_key_env.clone().map_or_else(|| usual.clone(), |variable| vec![variable]);
        let is_shared = |variable: &String| listed.is_some_and(|it| it.shared_key_variables.contains(variable));
        let in_variable =
            |variable: &String| Some(Key { value: env.get(variable)?.to_owned(), source: variable.clone() });
        let file = || config.paths.config.join("credentials.toml").display().to_string();
        let saved = config.credentials.get(name).map(|key| Key { value: key.trim().to_owned(), source: file() });
        let key = (key_variables.iter().filter(|it| !is_shared(it)).find_map(in_variable))
            .or(saved.clone())
            .or_else(|| key_variables.iter().find_map(in_variable));
        let command = (own.api_key_command.clone().map(|script| (script, format!("providers.{name}.api_key_command"))))
            .or_else(|| Some((listed?.key_command.clone()?, "the cloud's command-line tool".to_owned())));
        let key_command = command
            .filter(|_| key.is_none())
            .map(|(script, source)| KeyCommand::new(script, source, config.env.clone(), fetched.clone()));

        let serves_claude = listed.is_some_and(|it| it.name == ANTHROPIC || it.switch.is_some());
        let headers = extra_headers(name, &own, env, serves_claude).map_err(|error| format!("{error:#}"));
        let in_headers = headers.iter().flatten().filter(|(name, _)| is_secret_name(name.as_str()));
        let in_headers = in_headers.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        let set = usual.iter().chain(&key_variables).flat_map(|it| [env.get(it), config.env.get(it)]).flatten();
        let secrets = set.chain(in_headers).chain(url.and_then(Url::password)).map(str::to_owned);
        let secrets = Redactor::including_short(secrets.chain(saved.map(|key| key.value)));
        let cloud = |kind| Cloud::new(kind, env.clone(), config.paths.home.clone(), http.clone(), fetched.clone());
        Ok(Self {
            name: name.to_owned(),
            dialect,
            quirks,
            local: listed.and_then(|listed| listed.local),
            cloud: listed.and_then(|listed| listed.cloud).map(cloud),
            custom: listed.is_none(),
            key_variables,
            key,
            key_command,
            address_source,
            address,
            headers,
            secrets: secrets.with_fetched(fetched.clone()),
        })
    }

    /// Whether a request can be made, and if not, what to do.
    pub fn check(&self) -> Result<()> {
        self.base()?;
        let needs_key = self.local.is_none() && self.cloud.is_none() && self.key_command.is_none();
        if let (None, Some(variable), true) = (&self.key, self.key_variables.first(), needs_key) {
            bail!(RequestError::new(ErrorCode::NoModel, format!("there is no key for {}; set {variable}", self.name)));
        }
        self.headers.as_ref().map_err(|fault| anyhow::anyhow!("{fault}"))?;
        self.key.iter().try_for_each(|key| key.header("").map(drop))
    }

    fn base(&self) -> Result<Url> {
        let address = self.address.clone().map_err(anyhow::Error::msg)?;
        match &self.cloud {
            Some(cloud) => cloud.base(address.as_ref()),
            None => address.with_context(|| needs_address(&self.address_source)),
        }
    }

    /// Whether it can be asked about its real window.
    pub fn is_local(&self) -> bool {
        self.local.is_some() || (self.custom && self.base().is_ok_and(|base| is_loopback(&base)))
    }

    /// The address without a password or a query, which may hold a key.
    pub fn shown_address(&self) -> String {
        let shown = |url: Url| format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        self.base().map(shown).unwrap_or_default()
    }

    fn is_vertex(&self) -> bool {
        self.cloud.as_ref().is_some_and(|cloud| cloud.kind == CloudKind::Google)
    }

    /// Vertex serves each maker's models in that maker's dialect.
    pub fn dialect_of(&self, model_id: &str) -> Dialect {
        if self.is_vertex() && model_id.starts_with("gemini") { Dialect::Gemini } else { self.dialect }
    }

    pub fn stream_url(&self, model_id: &str) -> Result<Url> {
        let on_vertex = |maker, action: &str| Ok(below(self.base()?, [maker, "models", action].iter()));
        match self.dialect_of(model_id) {
            Dialect::Messages if self.is_vertex() => on_vertex("anthropic", &format!("{model_id}:streamRawPredict")),
            Dialect::Messages => self.api_url(&["messages"]),
            Dialect::Chat => self.api_url(&["chat", "completions"]),
            Dialect::Responses => self.api_url(&["responses"]),
            Dialect::Gemini => {
                let action = format!("{}:streamGenerateContent", model_id.strip_prefix("models/").unwrap_or(model_id));
                let mut url =
                    if self.is_vertex() { on_vertex("google", &action) } else { self.api_url(&["models", &action]) }?;
                url.query_pairs_mut().append_pair("alt", "sse");
                Ok(url)
            }
        }
    }

    /// Its whole list of models, on one page.
    pub fn listing_url(&self) -> Result<Url> {
        let mut url = self.api_url(&["models"])?;
        match self.dialect {
            Dialect::Messages => url.query_pairs_mut().append_pair("limit", "1000").finish(),
            Dialect::Gemini => url.query_pairs_mut().append_pair("pageSize", "1000").finish(),
            Dialect::Chat | Dialect::Responses => &mut url,
        };
        Ok(url)
    }

    /// An address in the dialect's API. The version is added where the dialect's base leaves it out.
    pub fn api_url(&self, path: &[&str]) -> Result<Url> {
        let base = self.base()?;
        let version = match self.dialect {
            _ if matches!(base.path().trim_end_matches('/').rsplit('/').next(), Some("v1" | "v1beta")) => None,
            Dialect::Messages => Some("v1"),
            Dialect::Gemini => Some("v1beta"),
            Dialect::Chat | Dialect::Responses => None,
        };
        Ok(below(base, version.iter().chain(path)))
    }

    /// An address in a local server's own API, which lies beside `/v1`.
    pub fn native_url(&self, path: &[&str]) -> Result<Url> {
        let base = self.base()?;
        let mut url = base.clone();
        url.set_path(base.path().trim_end_matches('/').trim_end_matches("/v1"));
        Ok(below(url, path.iter()))
    }

    /// All but those of the content. The user's own replace ours.
    pub async fn headers(&self, method: &Method, url: &Url, body: &[u8]) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if self.dialect == Dialect::Messages && self.quirks.version_in_body.is_none() {
            headers.insert("anthropic-version", HeaderValue::from_static(MESSAGES_VERSION));
        }
        let usual = match self.dialect {
            Dialect::Messages => "x-api-key",
            Dialect::Gemini => "x-goog-api-key",
            Dialect::Chat | Dialect::Responses => "authorization",
        };
        let mut put = |name: &str, key: &Key| {
            let name = HeaderName::try_from(name)?;
            let value = key.header(if name == AUTHORIZATION { "Bearer " } else { "" })?;
            headers.insert(name, value);
            anyhow::Ok(())
        };
        match (&self.key, &self.key_command, &self.cloud) {
            (Some(key), ..) if key.is_bearer_token() => put("authorization", key)?,
            (Some(key), ..) => put(self.quirks.key_header.as_deref().unwrap_or(usual), key)?,
            (None, Some(command), _) => {
                let key = command.key().await?;
                // It may be a gateway's token or the service's key.
                if self.dialect == Dialect::Messages {
                    put("authorization", &key)?;
                }
                put(usual, &key)?;
            }
            (None, None, Some(cloud)) if cloud.signs() => headers.extend(cloud.sign(method, url, body).await?),
            (None, None, _) => {}
        }
        headers.extend(self.headers.clone().map_err(anyhow::Error::msg)?);
        Ok(headers)
    }
}

/// The address, and the variable or setting that changes it.
fn address_of(
    name: &str,
    listed: Option<&ProviderEntry>,
    own: &ProviderSettings,
    dialect: Dialect,
    env: &Env,
) -> Result<(Result<Option<Url>, String>, String)> {
    let setting = format!("providers.{name}.base_url");
    ensure!(own.base_url.as_deref().map_or(listed.is_some(), |url| address(url).is_some()), needs_address(&setting));
    let local = listed.and_then(|listed| listed.local);
    let variable = listed.map_or("", |listed| &listed.url_variable);
    let host = env.get("OLLAMA_HOST").filter(|_| local == Some(LocalServer::Ollama));
    let (mut url, source) = match (env.get(variable), host, &own.base_url, listed.and_then(|it| it.base_url.as_ref())) {
        (Some(url), ..) => (address(url), variable.to_owned()),
        (_, Some(host), ..) => (ollama_address(host), "OLLAMA_HOST".to_owned()),
        (_, _, Some(url), _) => (address(url), setting),
        (.., Some(url)) => (address(url), variable.to_owned()),
        (.., None) => return Ok((Ok(None), variable.to_owned())),
    };
    if let Some(url) = url.as_mut().filter(|url| local.is_some() && url.path() == "/" && dialect != Dialect::Messages) {
        url.set_path("/v1");
    }
    Ok((url.map(Some).ok_or_else(|| needs_address(&source)), source))
}

/// Errors name a header, and never its value.
fn extra_headers(provider: &str, own: &ProviderSettings, env: &Env, serves_claude: bool) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str, source: &str| {
        let name = HeaderName::try_from(name.trim())
            .ok()
            .with_context(|| format!("{source} has a name that is no header's"))?;
        let value = HeaderValue::try_from(value.trim()).ok();
        let mut value = value.with_context(|| format!("in {source}, {name} holds a character that HTTP forbids"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
        anyhow::Ok(())
    };
    let lines = env.get(HEADERS_VARIABLE).filter(|_| serves_claude).unwrap_or_default().lines();
    for line in lines.filter(|line| !line.trim().is_empty()) {
        let (name, value) =
            line.split_once(':').with_context(|| format!("write each line of {HEADERS_VARIABLE} as Name: value"))?;
        add(name, value, HEADERS_VARIABLE)?;
    }
    let source = format!("providers.{provider}.headers");
    for (name, value) in &own.headers {
        add(name, &env.expand(value).with_context(|| source.clone())?, &source)?;
    }
    Ok(headers)
}

fn needs_address(source: &str) -> String {
    format!("{source} must be an address that starts with http:// or https://")
}

fn address(written: &str) -> Option<Url> {
    Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Ollama's own variable may leave out the scheme, the host or the port, and is often the address to listen on.
fn ollama_address(written: &str) -> Option<Url> {
    let written = written.replacen("0.0.0.0", "127.0.0.1", 1);
    if written.contains("://") {
        return address(&written);
    }
    let mut url = address(&format!("http://{}{written}", if written.starts_with(':') { "127.0.0.1" } else { "" }))?;
    if url.port().is_none() && !written.ends_with(":80") {
        url.set_port(Some(OLLAMA_PORT)).ok()?;
    }
    Some(url)
}

fn below<'a>(mut url: Url, path: impl Iterator<Item = &'a &'a str>) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}
