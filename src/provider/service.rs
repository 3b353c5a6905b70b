//! One provider's address and key, from the table, the settings and the environment.

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::table::{ProviderEntry, Table, Vendor};
use crate::config::{Config, Dialect, ProviderSettings};
use crate::sys::http::is_loopback;
use crate::sys::keys::Redactor;

/// The one key that Anthropic takes as a bearer token.
const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
/// Every gateway and local server that speaks Messages knows this version.
const MESSAGES_VERSION: &str = "2023-06-01";
const OLLAMA_PORT: u16 = 11434;

/// A provider's address and credentials. It holds a key, so it has no `Debug`.
pub struct Service {
    pub name: String,
    pub dialect: Dialect,
    pub vendor: Vendor,
    /// The user defined it.
    pub custom: bool,
    pub key_variables: Vec<String>,
    pub key: Option<Key>,
    /// The variable or setting that changes the address.
    pub address_source: String,
    /// `None` if what was written is not an address. That only matters once the provider is used.
    base: Option<Url>,
    /// The values of all its key variables and its saved key, in use or not.
    pub secrets: Redactor,
}

pub struct Key {
    value: String,
    /// A variable or a file.
    pub source: String,
}

impl Service {
    /// The built-in providers, then the user's own.
    pub fn all(table: &Table, config: &Config) -> anyhow::Result<Vec<Self>> {
        let listed = table.providers.iter().map(|listed| Self::new(&listed.name, Some(listed), config));
        let names = config.settings.providers.keys();
        let custom = names.filter(|name| table.providers.iter().all(|listed| listed.name != **name));
        listed.chain(custom.map(|name| Self::new(name, None, config))).collect()
    }

    fn new(name: &str, listed: Option<&ProviderEntry>, config: &Config) -> anyhow::Result<Self> {
        ensure!(!name.is_empty() && !name.contains('/'), "[providers.\"{name}\"]: choose a name without a slash");
        let ProviderSettings { dialect, base_url, api_key_env } =
            config.settings.providers.get(name).cloned().unwrap_or_default();
        let dialect = dialect.or(listed.map(|listed| listed.dialect)).with_context(|| {
            format!("[providers.{name}] needs a dialect: \"chat\", \"messages\", \"responses\" or \"gemini\"")
        })?;
        let setting = format!("providers.{name}.base_url");
        ensure!(base_url.as_deref().map_or(listed.is_some(), |url| address(url).is_some()), needs_address(&setting));
        if let Some(variable) = &api_key_env {
            // Not quoted, since the likely mistake is the key itself.
            let is_name = !variable.is_empty() && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            ensure!(is_name, "providers.{name}.api_key_env must be the name of an environment variable, not a key");
        }

        let mut vendor = listed.map(|listed| listed.vendor).unwrap_or_default();
        let variable = listed.map_or("", |listed| &listed.url_variable);
        let host = config.env.get("OLLAMA_HOST").filter(|_| vendor == Vendor::Ollama);
        let (mut base, address_source) = match (config.env.get(variable), host, base_url) {
            (Some(url), ..) => (address(url), variable.to_owned()),
            (_, Some(host), _) => (ollama_address(host), "OLLAMA_HOST".to_owned()),
            (_, _, Some(url)) => (address(&url), setting),
            _ => (listed.and_then(|listed| address(&listed.base_url)), variable.to_owned()),
        };
        if let Some(base) = &mut base {
            if vendor.is_local() && base.path() == "/" && dialect != Dialect::Messages {
                base.set_path("/v1");
            }
            if base.host_str().is_some_and(|host| host == "api.openai.com" || host.ends_with(".openai.azure.com")) {
                vendor = Vendor::OpenAi;
            }
        }

        let usual = listed.map_or(&[][..], |listed| &listed.key_variables);
        let key_variables = api_key_env.map_or_else(|| usual.to_vec(), |variable| vec![variable]);
        let set = key_variables.iter().filter_map(|variable| Some((config.env.get(variable)?, variable.clone())));
        let file = || config.paths.config.join("credentials.toml").display().to_string();
        let keys: Vec<_> = set.chain(config.credentials.get(name).map(|key| (key.trim(), file()))).collect();
        let unused = usual.iter().filter(|name| !key_variables.contains(name)).filter_map(|name| config.env.get(name));
        let others = unused.chain(base.as_ref().and_then(Url::password));
        let secrets = Redactor::including_short(keys.iter().map(|(value, _)| *value).chain(others).map(str::to_owned));
        let key = keys.into_iter().next().map(|(value, source)| Key { value: value.to_owned(), source });
        let name = name.to_owned();
        let custom = listed.is_none();
        Ok(Self { name, dialect, vendor, custom, key_variables, key, address_source, base, secrets })
    }

    /// Whether a request can be made, and if not, what to do.
    pub fn check(&self) -> anyhow::Result<()> {
        self.base()?;
        if let (None, Some(variable), false) = (&self.key, self.key_variables.first(), self.vendor.is_local()) {
            bail!("there is no key for {}; set {variable}", self.name);
        }
        self.headers().map(drop)
    }

    pub fn base(&self) -> anyhow::Result<&Url> {
        self.base.as_ref().with_context(|| needs_address(&self.address_source))
    }

    /// Whether it can be asked about its real window.
    pub fn is_local(&self) -> bool {
        self.vendor.is_local() || (self.custom && self.base.as_ref().is_some_and(is_loopback))
    }

    /// The address without a password or a query, which may hold a key.
    pub fn shown_address(&self) -> String {
        let shown = |url: &Url| format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        self.base.as_ref().map(shown).unwrap_or_default()
    }

    pub fn stream_url(&self, model_id: &str) -> anyhow::Result<Url> {
        match self.dialect {
            Dialect::Messages => self.api_url(&["messages"]),
            Dialect::Chat => self.api_url(&["chat", "completions"]),
            Dialect::Responses => self.api_url(&["responses"]),
            Dialect::Gemini => {
                let id = model_id.strip_prefix("models/").unwrap_or(model_id);
                let mut url = self.api_url(&["models", &format!("{id}:streamGenerateContent")])?;
                url.query_pairs_mut().append_pair("alt", "sse");
                Ok(url)
            }
        }
    }

    /// An address in the dialect's API. The version is added where the dialect's base leaves it out.
    pub fn api_url(&self, path: &[&str]) -> anyhow::Result<Url> {
        let last = self.base()?.path().trim_end_matches('/').rsplit('/').next();
        let version = match self.dialect {
            _ if matches!(last, Some("v1" | "v1beta")) => None,
            Dialect::Messages => Some("v1"),
            Dialect::Gemini => Some("v1beta"),
            Dialect::Chat | Dialect::Responses => None,
        };
        Ok(below(self.base()?.clone(), version.iter().chain(path)))
    }

    /// An address in a local server's own API, which lies beside `/v1`.
    pub fn native_url(&self, path: &[&str]) -> anyhow::Result<Url> {
        let mut url = self.base()?.clone();
        url.set_path(self.base()?.path().trim_end_matches('/').trim_end_matches("/v1"));
        Ok(below(url, path.iter()))
    }

    pub fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if self.dialect == Dialect::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static(MESSAGES_VERSION));
        }
        let Some(Key { value, source }) = &self.key else { return Ok(headers) };
        let (name, prefix) = match self.dialect {
            Dialect::Messages if source != ANTHROPIC_TOKEN => ("x-api-key", ""),
            Dialect::Gemini => ("x-goog-api-key", ""),
            _ => ("authorization", "Bearer "),
        };
        let header = HeaderValue::from_str(&format!("{prefix}{value}")).ok().filter(|_| value.is_ascii());
        let mut header = header
            .with_context(|| format!("the key in {source} holds a line break or a stray character; copy it again"))?;
        header.set_sensitive(true);
        headers.insert(HeaderName::from_static(name), header);
        Ok(headers)
    }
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
