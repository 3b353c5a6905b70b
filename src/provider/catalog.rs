//! Limits and prices that are newer than the built-in table: fetched by `longrein models --refresh`, and kept in a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::table::{Price, Published, Table};
use crate::config::Config;
use crate::sys::files;
use crate::sys::http::{Http, read_up_to};

const FORMAT_VERSION: u32 = 1;
const DEFAULT_URL: &str = "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
const MAX_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
const PRICE_FIELDS: [&str; 4] =
    ["input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost"];

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    version: u32,
    /// By `provider/id`.
    pub models: BTreeMap<String, Published>,
}

impl Catalog {
    pub fn path(config: &Config) -> PathBuf {
        config.paths.data.join("models.json")
    }

    /// One that is missing, damaged or newer counts as empty, since it can be fetched again.
    pub fn load(path: &Path) -> Self {
        let stored = std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        stored.filter(|stored| stored.version <= FORMAT_VERSION).unwrap_or_default()
    }
}

/// Returns the number of models. After an error the stored ones are as they were.
pub async fn refresh_catalog(config: &Config) -> Result<usize> {
    let url = config.settings.catalog_url.as_deref().unwrap_or(DEFAULT_URL);
    let url: Url = url.parse().context("catalog_url must be an address")?;
    let fetching = async {
        let client = Http::new(config.env.clone()).client(&url).await?;
        let mut response = client.get(url.clone()).timeout(TIMEOUT).send().await?.error_for_status()?;
        anyhow::Ok(serde_json::from_slice::<Map<_, _>>(&read_up_to(&mut response, MAX_BYTES).await?)?)
    };
    let fetched = fetching.await.context("cannot read the catalogue; check your network, or set catalog_url")?;
    let table = Table::built_in()?;
    let models: BTreeMap<_, _> = fetched.iter().filter_map(|(key, model)| entry(&table, key, model)).collect();
    ensure!(!models.is_empty(), "the catalogue lists no models in LiteLLM's format; check catalog_url");
    let count = models.len();
    let path = Catalog::path(config);
    let bytes = serde_json::to_vec(&Catalog { version: FORMAT_VERSION, models })?;
    files::save(&path, &bytes).with_context(|| format!("cannot save {}", path.display()))?;
    Ok(count)
}

fn entry(table: &Table, key: &str, model: &Value) -> Option<(String, Published)> {
    let theirs =
        model["litellm_provider"].as_str().filter(|_| model["mode"] == "chat" || model["mode"] == "responses")?;
    let mut hosted = table.providers.iter().filter(|listed| listed.local.is_none());
    let provider = hosted.find(|listed| listed.name == theirs || listed.catalog_names.iter().any(|it| it == theirs))?;
    let id = key.split_once('/').filter(|(lead, _)| theirs.starts_with(lead)).map_or(key, |(_, id)| id);
    let price =
        |suffix: &str| Price::of_one_token(PRICE_FIELDS.map(|field| model[format!("{field}{suffix}")].as_f64()));
    let long_price = model.as_object()?.keys().find_map(|field| {
        let suffix = field.strip_prefix(PRICE_FIELDS[0])?;
        let thousands: u64 = suffix.strip_prefix("_above_")?.strip_suffix("k_tokens")?.parse().ok()?;
        Some((thousands.checked_mul(1_000)?, price(suffix)?))
    });
    let published = Published {
        context_window: model["max_input_tokens"].as_u64(),
        max_output: model["max_output_tokens"].as_u64(),
        price: price(""),
        long_price,
    };
    (!id.contains(char::is_control)).then(|| (format!("{}/{id}", provider.name), published))
}
