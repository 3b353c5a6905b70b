//! The search services that the settings can name.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, StatusCode, Url};
use serde_json::{Value, json};

use super::Hit;
use crate::config::{Config, SearchService, SearchSettings};
use crate::sys::http::{Http, read_up_to};
use crate::sys::text;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 5 << 20;

pub struct Service {
    settings: SearchSettings,
    key: Option<String>,
    http: Http,
}

impl Service {
    /// `None` if the settings name none.
    pub fn of(config: &Config) -> Option<Self> {
        let settings = &config.settings.search;
        (settings.url.is_some() || settings.service != SearchService::Searxng).then(|| Self {
            key: settings.key_variable().and_then(|name| config.env.get(name)).map(str::to_owned),
            settings: settings.clone(),
            http: Http::new(config.env.clone()),
        })
    }

    pub async fn search(&self, query: &str) -> Result<Vec<Hit>> {
        let unreachable = |error: reqwest::Error| {
            let cause = anyhow!(error.without_url()).root_cause().to_string();
            anyhow!("The search service cannot be reached: {cause}. Tell the user to check [search] in the settings.")
        };
        let request = self.request(query).await?.header(ACCEPT, "application/json").timeout(TIMEOUT);
        let mut response = request.send().await.map_err(unreachable)?;
        let body = read_up_to(&mut response, MAX_BODY_BYTES).await.map_err(unreachable)?;
        match (response.status(), self.settings.service) {
            (status, _) if status.is_success() => {}
            (StatusCode::FORBIDDEN, SearchService::Searxng) => {
                bail!("SearXNG answered 403. Tell the user to add json to search.formats in its settings.yml.")
            }
            (status, _) => {
                bail!("The search service answered {status}: {}", text::one_line(&String::from_utf8_lossy(&body), 300))
            }
        }
        let body: Value = serde_json::from_slice(&body)
            .context("The search service did not answer with JSON. Tell the user to check search.url")?;
        let (results, snippet) = match self.settings.service {
            SearchService::Searxng | SearchService::Tavily => (&body["results"], "content"),
            SearchService::Brave => (&body["web"]["results"], "description"),
        };
        let hit = |result: &Value| {
            let field = |name: &str| result[name].as_str().unwrap_or_default().to_owned();
            Hit { url: field("url"), title: field("title"), snippet: field(snippet) }
        };
        let hits: Vec<_> = results.as_array().into_iter().flatten().map(hit).collect();
        let failed = body["unresponsive_engines"].as_array().filter(|engines| !engines.is_empty());
        ensure!(!hits.is_empty() || failed.is_none(), "SearXNG's engines failed: {}", body["unresponsive_engines"]);
        Ok(hits)
    }

    async fn request(&self, query: &str) -> Result<RequestBuilder> {
        let SearchSettings { service, url, .. } = &self.settings;
        let usual = match service {
            SearchService::Searxng => "",
            SearchService::Brave => "https://api.search.brave.com/res/v1/web/search",
            SearchService::Tavily => "https://api.tavily.com/search",
        };
        let url =
            Url::parse(url.as_deref().unwrap_or(usual).trim()).ok().filter(|url| url.scheme().starts_with("http"));
        let mut url = url.context("Tell the user that search.url must start with http:// or https://.")?;
        if !url.path().ends_with("/search") {
            url.set_path(&format!("{}/search", url.path().trim_end_matches('/')));
        }
        if let (None, Some(variable)) = (&self.key, self.settings.key_variable()) {
            bail!("The search service has no key. Tell the user to set {variable}.");
        }
        let client = self.http.client(&url).await?;
        let key = self.key.as_deref().unwrap_or_default();
        Ok(match service {
            SearchService::Searxng => {
                url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
                self.key.iter().fold(client.get(url), RequestBuilder::bearer_auth)
            }
            SearchService::Brave => {
                url.query_pairs_mut().append_pair("q", query);
                client.get(url).header("x-subscription-token", key)
            }
            SearchService::Tavily => {
                client.post(url).bearer_auth(key).json(&json!({ "query": query, "max_results": 10 }))
            }
        })
    }
}
