//! The client of an OpenAI-compatible `/embeddings` service.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::Deserialize;

use super::secrets::EMBEDDINGS_KEY_VARIABLE;
use crate::config::Config;
use crate::sys::http::{self, Http};
use crate::sys::text;

/// Small models read no further anyway.
const MAX_TEXT_BYTES: usize = 1_500;
const MAX_REPLY_BYTES: usize = 32 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Embedder {
    http: Http,
    address: String,
    model: String,
    key: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    pub fn new(config: &Config) -> Option<Self> {
        let settings = &config.settings.memory;
        let base = settings.embeddings_url.as_ref()?.trim_end_matches('/').trim_end_matches("/embeddings");
        Some(Self {
            http: Http::new(config.env.clone()),
            address: format!("{base}/embeddings"),
            model: settings.embeddings_model.clone(),
            key: config.env.get(EMBEDDINGS_KEY_VARIABLE).map(str::to_owned),
        })
    }

    /// What a text's vector is stored under. It changes with the text and with the model.
    pub fn key_of(&self, text: &str) -> String {
        let hash = blake3::hash(format!("{}\n{}\n{text}", self.address, self.model).as_bytes());
        format!("{:.24}", hash.to_hex().as_str())
    }

    /// One unit vector for each text, in order.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let url = Url::parse(&self.address).ok().filter(Url::has_host);
        let url = url.context("memory.embeddings_url is no address such as http://localhost:11434/v1")?;
        let service = format!("the embeddings service at {}", url.origin().ascii_serialization());
        self.ask(url, texts).await.context(service)
    }

    async fn ask(&self, url: Url, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let input: Vec<_> = texts.iter().map(|text| text::head(text, MAX_TEXT_BYTES)).collect();
        let mut request = self.http.client(&url).await?.post(url).timeout(REQUEST_TIMEOUT);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let sent = request.json(&serde_json::json!({ "model": self.model, "input": input })).send().await;
        let mut response = sent.map_err(reqwest::Error::without_url)?;
        let body = http::read_up_to(&mut response, MAX_REPLY_BYTES).await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        ensure!(status.is_success(), "it answered {status}: {}", text::one_line(&String::from_utf8_lossy(&body), 200));
        let Reply { mut data } = serde_json::from_slice(&body).context("its answer holds no embeddings")?;
        ensure!(data.len() == texts.len(), "it sent {} embeddings for {} texts", data.len(), texts.len());
        data.sort_by_key(|each| each.index);
        let normalised = data.into_iter().map(|Embedding { embedding, .. }| {
            let length = embedding.iter().map(|part| part * part).sum::<f32>().sqrt();
            ensure!(length.is_normal(), "it sent an empty embedding");
            Ok(embedding.into_iter().map(|part| part / length).collect())
        });
        normalised.collect()
    }
}
