//! The OTLP/HTTP client, configured by the standard `OTEL_` variables.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::attributes;
use crate::sys::env::Env;
use crate::sys::http::{self, Http};

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 64 << 10;

pub struct Collector {
    /// The user has asked for prompts, replies, arguments and results as well.
    pub captures_content: bool,
    url: Url,
    headers: HeaderMap,
    resource: Resource,
    http: Http,
}

impl Collector {
    /// Errors name the variable but never its value, which may hold a key.
    pub fn from_env(env: &Env) -> Result<Option<Self>> {
        let is = |name: &str, word: &str| env.get(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let setting = |what: &str| {
            let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{what}"), format!("OTEL_EXPORTER_OTLP_{what}")];
            names.into_iter().find_map(|name| env.get(&name).map(|value| (name, value)))
        };
        let switched_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some((name, address)) = setting("ENDPOINT").filter(|_| !switched_off) else { return Ok(None) };
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.with_context(|| format!("{name} is not an address; write it as http://host:4318"))?;
        if !name.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        if let Some((name, protocol)) = setting("PROTOCOL") {
            ensure!(protocol == "http/protobuf", "{name} must be http/protobuf, which collectors take on port 4318");
        }
        let mut headers = match setting("HEADERS") {
            Some((name, list)) => headers(list).with_context(|| format!("write {name} as name=value,name=value"))?,
            None => HeaderMap::new(),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        let captures_content = is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
        Ok(Some(Self { captures_content, url, headers, resource: resource(env)?, http: Http::new(env.clone()) }))
    }

    pub async fn send(&self, spans: Vec<Span>) -> Result<()> {
        let scope = InstrumentationScope { name: NAME.into(), version: VERSION.into(), ..Default::default() };
        let scope_spans = vec![ScopeSpans { scope: Some(scope), spans, ..Default::default() }];
        let spans = ResourceSpans { resource: Some(self.resource.clone()), scope_spans, ..Default::default() };
        let body = ExportTraceServiceRequest { resource_spans: vec![spans] }.encode_to_vec();
        let request = self.http.client(&self.url).await?.post(self.url.clone()).headers(self.headers.clone());
        let response = request.timeout(REQUEST_TIMEOUT).body(body).send().await;
        let mut response = response.and_then(|it| it.error_for_status()).map_err(reqwest::Error::without_url)?;
        // Only a response that was read leaves its connection free for the next request.
        let _ = http::read_up_to(&mut response, MAX_RESPONSE_BYTES).await;
        Ok(())
    }
}

fn headers(list: &str) -> Option<HeaderMap> {
    let header =
        |(name, value): (String, String)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?));
    pairs(list)?.into_iter().map(header).collect()
}

fn resource(env: &Env) -> Result<Resource> {
    let mut values = BTreeMap::from([("service.name".into(), NAME.into()), ("service.version".into(), VERSION.into())]);
    let given = pairs(env.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default());
    values.extend(given.context("write OTEL_RESOURCE_ATTRIBUTES as name=value,name=value")?);
    values.extend(env.get("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name.to_owned())));
    let attributes = values.iter().map(|(key, value): (&String, &String)| attributes::text(key, value)).collect();
    Ok(Resource { attributes, ..Default::default() })
}

fn pairs(list: &str) -> Option<Vec<(String, String)>> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let items = list.split(',').filter(|item| !item.trim().is_empty());
    items.map(|item| item.split_once('=').map(|(name, value)| (decoded(name), decoded(value)))).collect()
}
