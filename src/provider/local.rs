//! Servers on the user's own machine: finding them, and learning the window that they really run a model with.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::error::ErrorCause;
use super::names::full_name;
use super::remote::Remote;
use super::table::{LocalServer, Published};
use super::{Models, ProviderError};
use crate::config::Config;
use crate::protocol::{ModelChoice, ModelName};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const LOAD_TIMEOUT: Duration = Duration::from_mins(2);
/// Below this, the instructions and tools leave little room for work.
const MIN_USEFUL_WINDOW: u64 = 16_000;
const MAX_LISTED: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeResult {
    pub context_window: Option<u64>,
    pub images: Option<bool>,
    pub reasons: Option<bool>,
    /// False if the model's chat template has no place for tools.
    pub native_tools: Option<bool>,
    pub warning: Option<String>,
    /// From a hosted service's list.
    pub published: Published,
}

/// The models of Ollama, llama.cpp and LM Studio, for those of them that are running.
pub async fn discover_local(config: &Config) -> Vec<ModelChoice> {
    let Ok(models) = Models::new(config) else { return Vec::new() };
    let servers = models.remotes.iter().filter(|remote| remote.service.local.is_some());
    join_all(servers.map(served)).await.concat()
}

async fn served(remote: &Remote) -> Vec<ModelChoice> {
    let service = &remote.service;
    let listing = remote.fetch(service.api_url(&["models"]), None, REQUEST_TIMEOUT).await.unwrap_or_default();
    let ids = items(&listing["data"]).filter_map(|model| model["id"].as_str());
    let usable = ids.filter(|id| !id.is_empty() && !id.contains("embed") && !id.contains(char::is_control));
    let note = format!("running at {}", service.shown_address());
    let choice = |id| ModelChoice { name: full_name(&service.name, id), note: note.clone(), ready: true };
    usable.take(MAX_LISTED).map(choice).collect()
}

/// `None` if the server cannot say yet, so that it is asked again. Only a model `in_use` is loaded to find out.
pub async fn probe(remote: &Remote, model: &ModelName, in_use: bool) -> Option<ProbeResult> {
    let probed = match remote.service.local {
        Some(LocalServer::Ollama) => ollama(remote, model, in_use).await,
        Some(LocalServer::LmStudio) => lm_studio(remote, model.id()).await,
        _ => llama_cpp_or_vllm(remote, model.id()).await.map(Some),
    };
    match probed {
        Ok(probed) => {
            probed.map(|probed| ProbeResult { context_window: probed.context_window.filter(|n| *n > 0), ..probed })
        }
        Err(error) => (error.cause == ErrorCause::Misdirected).then(ProbeResult::default),
    }
}

async fn ask(remote: &Remote, path: &[&str], body: Option<Value>) -> Result<Value, ProviderError> {
    remote.fetch(remote.service.native_url(path), body, REQUEST_TIMEOUT).await
}

/// Ollama chooses the window when it loads a model, and never reports an overflow.
async fn ollama(remote: &Remote, model: &ModelName, in_use: bool) -> Result<Option<ProbeResult>, ProviderError> {
    let id = model.id();
    let named = json!({ "model": model.id() });
    let loaded_window = async || {
        let loaded = ask(remote, &["api", "ps"], None).await?;
        let is_it = |name: &str| name == id || name.strip_suffix(":latest") == Some(id);
        let found = items(&loaded["models"]).find(|model| model["name"].as_str().is_some_and(is_it));
        Ok::<_, ProviderError>(found.and_then(|model| model["context_length"].as_u64()))
    };
    let mut context_window = loaded_window().await?;
    if context_window.is_none() {
        if !in_use {
            return Ok(None);
        }
        // A request without a prompt loads the model, which the first real one would have to wait for anyway.
        remote.fetch(remote.service.native_url(&["api", "generate"]), Some(named.clone()), LOAD_TIMEOUT).await?;
        context_window = loaded_window().await?;
    }
    let shown = ask(remote, &["api", "show"], Some(named)).await?;
    let can = |ability: &str| shown["capabilities"].as_array().map(|all| all.iter().any(|listed| listed == ability));
    let warning = context_window.filter(|window| *window < MIN_USEFUL_WINDOW).map(|window| {
        format!(
            "Ollama runs {id} with a window of {window} tokens, and silently drops what does not fit. \
             Restart it with OLLAMA_CONTEXT_LENGTH=32768 or more."
        )
    });
    Ok(Some(ProbeResult {
        context_window,
        images: can("vision"),
        reasons: can("thinking"),
        native_tools: can("tools"),
        warning,
        ..ProbeResult::default()
    }))
}

/// LM Studio loads a model at its first request, and knows the window only from then on.
async fn lm_studio(remote: &Remote, id: &str) -> Result<Option<ProbeResult>, ProviderError> {
    let listing = ask(remote, &["api", "v0", "models"], None).await?;
    let probed = items(&listing["data"]).find(|model| model["id"] == id).and_then(|model| {
        let context_window = Some(model["loaded_context_length"].as_u64()?);
        Some(ProbeResult { context_window, images: Some(model["type"] == "vlm"), ..ProbeResult::default() })
    });
    Ok(probed)
}

async fn llama_cpp_or_vllm(remote: &Remote, id: &str) -> Result<ProbeResult, ProviderError> {
    match ask(remote, &["props"], None).await {
        Ok(props) => Ok(ProbeResult {
            context_window: props["default_generation_settings"]["n_ctx"].as_u64(),
            images: props["modalities"]["vision"].as_bool(),
            native_tools: props["chat_template_caps"]["supports_tool_calls"].as_bool(),
            ..ProbeResult::default()
        }),
        Err(error) if error.cause == ErrorCause::Misdirected => {
            let listing = remote.fetch(remote.service.api_url(&["models"]), None, REQUEST_TIMEOUT).await?;
            let found = items(&listing["data"]).find(|model| model["id"] == id);
            Ok(ProbeResult {
                context_window: found.and_then(|model| model["max_model_len"].as_u64()),
                ..ProbeResult::default()
            })
        }
        Err(error) => Err(error),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
