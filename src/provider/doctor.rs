//! The model's part of `doctor`.

use std::time::Duration;

use futures_util::future::join_all;

use super::Models;
use super::error::ErrorCause;
use super::remote::Remote;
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
        let found = service.key.as_ref().map(|key| format!("from {}", key.source));
        rows.extend(found.map(|found| row(&format!("Key for {}", service.name), found, Tone::Plain)));
    }
    rows
}

async fn check(models: &Models, role: &str, name: &ModelName) -> Vec<Row> {
    if let Err(error) = models.provider(name) {
        return vec![row(role, format!("{name}: {error}"), Tone::Error)];
    }
    let mut rows = vec![row(role, format!("{name}: {}", models.model(name).note()), Tone::Good)];
    if let Some(remote) = models.remote(name.provider()) {
        rows.push(check_service(remote).await);
    }
    rows
}

/// Listing the models is free, and proves both the address and the key.
async fn check_service(remote: &Remote) -> Row {
    let label = format!("Service {}", remote.service.name);
    let address = remote.service.shown_address();
    match remote.fetch(remote.service.api_url(&["models"]), None, REQUEST_TIMEOUT).await {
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
