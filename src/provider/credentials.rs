//! A provider's key: from a variable, the credentials file or a command.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::HeaderValue;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::sys::command;
use crate::sys::env::Env;
use crate::sys::keys::FetchedKeys;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_LIFETIME: Duration = Duration::from_mins(5);
const LIFETIME_VARIABLE: &str = "CLAUDE_CODE_API_KEY_HELPER_TTL_MS";

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub struct Key {
    pub value: String,
    /// A variable, a file or a setting.
    pub source: String,
}

impl Key {
    pub fn is_bearer_token(&self) -> bool {
        ["ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN"].contains(&self.source.as_str())
    }

    pub fn header(&self, prefix: &str) -> Result<HeaderValue> {
        let header = HeaderValue::from_str(&format!("{prefix}{}", self.value)).ok().filter(|_| self.value.is_ascii());
        let mut header = header.with_context(|| {
            format!("the key in {} holds a line break or a stray character; copy it again", self.source)
        })?;
        header.set_sensitive(true);
        Ok(header)
    }
}

pub struct KeyCommand {
    script: String,
    /// The setting that names it, or the program.
    pub source: String,
    env: Env,
    fetched: FetchedKeys,
    /// The last key, and when it was printed. Held while the command runs, so that agents share one run.
    last: Mutex<Option<(Key, Instant)>>,
}

impl KeyCommand {
    pub fn new(script: String, source: String, env: Env, fetched: FetchedKeys) -> Self {
        Self { script, source, env, fetched, last: Mutex::default() }
    }

    pub async fn key(&self) -> Result<Key> {
        let lifetime = self.env.get(LIFETIME_VARIABLE).and_then(|millis| millis.parse().ok());
        let lifetime = lifetime.map_or(DEFAULT_LIFETIME, Duration::from_millis);
        let mut last = self.last.lock().await;
        if let Some((key, _)) = last.as_ref().filter(|(_, printed)| printed.elapsed() < lifetime) {
            return Ok(key.clone());
        }
        let source = &self.source;
        let printed = command::output_text(command::in_shell(&self.script, &self.env), "", COMMAND_TIMEOUT).await;
        let printed = printed.with_context(|| format!("{source} gave no key"))?;
        let value = printed.trim();
        ensure!(!value.is_empty() && !value.contains('\n'), "{source} must print the key alone, on one line");
        self.fetched.add(value);
        let key = Key { value: value.to_owned(), source: source.clone() };
        *last = Some((key.clone(), Instant::now()));
        Ok(key)
    }

    /// For a key that the service has refused.
    pub async fn forget(&self) {
        *self.last.lock().await = None;
    }
}
