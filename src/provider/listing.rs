//! A hosted service's own list of models.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::ProviderError;
use super::remote::Remote;
use super::table::{Price, Published};

/// Where each service puts a limit.
const WINDOW_FIELDS: [&str; 6] = [
    "/max_input_tokens",
    "/inputTokenLimit",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_model_len",
];
const OUTPUT_FIELDS: [&str; 5] = [
    "/max_output_tokens",
    "/outputTokenLimit",
    "/max_completion_tokens",
    "/top_provider/max_completion_tokens",
    "/max_tokens",
];

/// By id and by alias.
pub async fn fetch(remote: &Remote, limit: Duration) -> Result<BTreeMap<String, Published>, ProviderError> {
    let listing = remote.fetch(remote.service.listing_url(), None, limit).await?;
    let models = [&listing["data"], &listing["models"], &listing].into_iter().find_map(Value::as_array);
    let mut found = BTreeMap::new();
    for model in models.into_iter().flatten() {
        let id = model["id"].as_str().or(model["name"].as_str()).map(|id| id.trim_start_matches("models/"));
        let aliases = model["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let ids = id.into_iter().chain(aliases).filter(|id| !id.contains(char::is_control));
        found.extend(ids.map(|id| (id.to_owned(), published(model))));
    }
    Ok(found)
}

fn published(model: &Value) -> Published {
    let first = |fields: &[&str]| fields.iter().find_map(|field| model.pointer(field)?.as_u64());
    let per_token = |field: &str| model["pricing"][field].as_str()?.parse().ok();
    let prices = ["prompt", "completion", "input_cache_read", "input_cache_write"].map(per_token);
    Published {
        context_window: first(&WINDOW_FIELDS),
        max_output: first(&OUTPUT_FIELDS),
        price: Price::of_one_token(prices),
        long_price: None,
    }
}
