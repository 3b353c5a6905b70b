//! The model's part of `doctor`.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;

use super::cloud::CloudKind;
use super::error::ErrorCause;
use super::remote::Remote;
use super::table::{LocalServer, undated};
use super::{Models, listing};
use crate::config::nearest;
use crate::protocol::{ModelName, Row, Tone};

const SECTION: &str = "Models";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(6);

pub async fn diagnose(models: &Models, model: Option<&ModelName>) -> Vec<Row> {
    let mut rows = Vec::new();
    match model.cloned().or_else(|| models.default_model()) {
        Some(model) => {
            let notices = models.probe(&model).await;
            let role = |name| if name == &model { "Model" } else { "Fallback" };
            rows.extend(
                join_all(models.with_fallbacks(&model).map(|name| check(models, role(name), name))).await.concat(),
            );
            rows.extend(notices.into_iter().map(|notice| row("Note", notice.text, notice.tone)));
        }
        None => {
            let advice = "none; set a key such as ANTHROPIC_API_KEY, or name a local model with --model ollama/NAME";
            rows.push(row("Model", advice.into(), Tone::Error));
        }
    }
    for service in models.remotes.iter().map(|remote| &remote.service) {
        let command = service.key_command.as_ref().filter(|_| service.cloud.is_none()).map(|it| &it.source);
        let found = service.key.as_ref().map(|key| &key.source).or(command).map(|source| format!("from {source}"));
        rows.extend(found.map(|found| row(&format!("Key for {}", service.name), found, Tone::Plain)));
    }
    rows.extend(models.unused_account.clone().map(|note| row("Note", note, Tone::Warning)));
    rows
}

async fn check(models: &Models, role: &str, name: &ModelName) -> Vec<Row> {
    if let Err(error) = models.provider(name) {
        return vec![row(role, format!("{name}: {error}"), Tone::Error)];
    }
    let mut rows = vec![row(role, format!("{name}: {}", models.model(name).note()), Tone::Good)];
    if let Some(remote) = models.remote(name.provider()) {
        rows.push(check_service(remote, name.id()).await);
    }
    rows
}

/// Listing the models is free, and proves the address, the key and the model's name.
async fn check_service(remote: &Remote, id: &str) -> Row {
    let label = format!("Service {}", remote.service.name);
    let address = remote.service.shown_address();
    if let Some(cloud) = remote.service.cloud.as_ref().filter(|cloud| cloud.kind != CloudKind::Azure) {
        let signing = async { remote.service.headers(&Method::POST, &remote.service.stream_url(id)?, &[]).await };
        return match signing.await {
            Ok(_) => row(&label, format!("there are credentials for {address}, which lists no models"), Tone::Good),
            Err(error) => row(&label, format!("{error:#}. {}", cloud.how_to_sign_in()), Tone::Error),
        };
    }
    // A deployment's name is not in Azure's list, and llama.cpp takes any name for its one model.
    let lists_all = remote.service.cloud.is_none() && remote.service.local != Some(LocalServer::LlamaCpp);
    // A router takes variants such as `:free`, and Ollama lists a plain name as `:latest`.
    let is_it = |listed: &String| {
        [id, id.split(':').next().unwrap_or(id)].contains(&undated(listed).trim_end_matches(":latest")) || listed == id
    };
    match listing::fetch(remote, REQUEST_TIMEOUT).await {
        Ok(listed) if lists_all && !listed.is_empty() && !listed.keys().any(is_it) => {
            let (meant, _) = nearest(id, listed.keys().map(String::as_str)).unwrap_or_default();
            row(&label, format!("{address} answers, but does not list {id}. The nearest name is {meant}"), Tone::Error)
        }
        Ok(_) => row(&label, format!("{address} answers"), Tone::Good),
        // Not every gateway has a listing.
        Err(error) if error.cause == ErrorCause::Misdirected => {
            row(&label, format!("{address} lists no models: {}", error.detail), Tone::Warning)
        }
        Err(error) => row(&label, format!("{}. {}", error.detail, error.fix), Tone::Error),
    }
}

fn row(label: &str, value: String, tone: Tone) -> Row {
    Row { tone, ..Row::new(SECTION, label, value) }
}
