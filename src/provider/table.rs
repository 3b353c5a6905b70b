//! The built-in table of providers and models, and what is known of one model once the settings are applied.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::cloud::CloudKind;
use super::quirks::Quirks;
use crate::config::{Dialect, ModelSettings};
use crate::protocol::{Effort, ModelName, ModelProfile, Usage};
use crate::sys::text::compact_number;

pub const MIN_WINDOW: u64 = 1_000;
const DEFAULT_WINDOW: u64 = 128_000;
/// Services count the output that is asked for against the window and the rate limit, used or not.
const MAX_ASKED_OUTPUT: u64 = 64_000;
const DEFAULT_OUTPUT: u64 = 16_384;

/// One model's limits, abilities and prices.
#[derive(Clone, Debug)]
pub struct Model {
    pub name: ModelName,
    pub context_window: u64,
    /// `None` when it is unknown, and so left to the service.
    pub max_output: Option<u64>,
    pub images: bool,
    /// Its server is one of the built-in local ones.
    pub is_local: bool,
    /// Its server takes tools. Otherwise they are described in the system prompt.
    pub native_tools: bool,
    /// A call that it prints as text counts as a call.
    pub may_print_calls: bool,
    pub reasoning: Reasoning,
    pub efforts: Vec<Effort>,
    pub price: Option<Price>,
    pub long_price: Option<(u64, Price)>,
}

/// How a model is told how hard to think.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reasoning {
    #[default]
    Effort,
    Budget,
    No,
    /// Nothing is sent unless the user chose an effort.
    Unknown,
}

/// US dollars for a million tokens of input, output, cache reads and cache writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price(pub f64, pub f64, pub f64, pub f64);

impl Price {
    /// From the four prices of one token. Those of the cache default to that of input.
    pub fn of_one_token(prices: [Option<f64>; 4]) -> Option<Self> {
        let of_million = |price: f64| (price.is_finite() && price >= 0.0).then(|| (price * 1e12).round() / 1e6);
        let [input, output, read, write] = prices.map(|price| of_million(price?));
        Some(Self(input?, output?, read.or(input)?, write.filter(|price| *price > 0.0).or(input)?))
    }
}

/// What a service's own list or the public catalogue says of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub context_window: Option<u64>,
    pub max_output: Option<u64>,
    pub price: Option<Price>,
    pub long_price: Option<(u64, Price)>,
}

impl Model {
    /// With limits that most models meet.
    pub fn unknown(name: ModelName) -> Self {
        Self {
            name,
            context_window: DEFAULT_WINDOW,
            max_output: None,
            images: true,
            is_local: false,
            native_tools: true,
            may_print_calls: false,
            reasoning: Reasoning::Unknown,
            efforts: vec![Effort::Low, Effort::Medium, Effort::High],
            price: None,
            long_price: None,
        }
    }

    pub fn update(&mut self, published: &Published) {
        self.context_window = published.context_window.filter(|it| *it >= MIN_WINDOW).unwrap_or(self.context_window);
        self.max_output = published.max_output.filter(|it| *it > 0).or(self.max_output);
        if published.price.is_some() {
            (self.price, self.long_price) = (published.price, published.long_price);
        }
    }

    /// `window` is the setting for whichever model is in use.
    pub fn apply(&mut self, settings: Option<&ModelSettings>, window: Option<u64>) {
        let own = settings.cloned().unwrap_or_default();
        self.context_window = window.or(own.context_window).unwrap_or(self.context_window);
        self.max_output =
            own.max_output.or(self.max_output.map(|limit| limit.min(MAX_ASKED_OUTPUT).min(self.quarter())));
        self.images = own.images.unwrap_or(self.images);
        self.native_tools = own.native_tools.unwrap_or(self.native_tools);
        let written = [own.input_price, own.output_price, own.cache_read_price, own.cache_write_price];
        if written.iter().any(Option::is_some) {
            let known = self.price.map(|Price(input, output, read, write)| [input, output, read, write]);
            let [input, output, read, write] = std::array::from_fn(|n| written[n].or(known.map(|known| known[n])));
            let price = |(input, output)| Price(input, output, read.unwrap_or(input), write.unwrap_or(input));
            (self.price, self.long_price) = (input.zip(output).map(price), None);
        }
    }

    /// The tokens to keep free for a reply.
    pub fn output_reserve(&self) -> u64 {
        self.max_output.unwrap_or_else(|| DEFAULT_OUTPUT.min(self.quarter()))
    }

    fn quarter(&self) -> u64 {
        self.context_window.div_ceil(4)
    }

    /// The least that the model offers at or above `wanted`, or else its highest.
    pub fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        match self.reasoning {
            Reasoning::No => None,
            Reasoning::Budget => Some(wanted),
            Reasoning::Effort | Reasoning::Unknown => {
                self.efforts.iter().find(|effort| **effort >= wanted).or(self.efforts.last()).copied()
            }
        }
    }

    /// `None` without a price, and also when the service reported no usage.
    pub fn cost_usd(&self, usage: Usage) -> Option<f64> {
        let long = self.long_price.filter(|(above, _)| usage.prompt() > *above).map(|(_, price)| price);
        let price @ Price(input, output, read, write) = long.or(self.price)?;
        let counts =
            [(usage.input, input), (usage.output, output), (usage.cache_read, read), (usage.cache_write, write)];
        let total: f64 = counts.iter().map(|(tokens, price)| *tokens as f64 * price).sum();
        (usage != Usage::default() || price == Price::default()).then_some(total / 1e6)
    }

    /// The window and the prices, in a few words.
    pub fn note(&self) -> String {
        let price = match self.price {
            None => "price unknown".into(),
            Some(price) if price == Price::default() => "free".into(),
            Some(Price(input, output, ..)) => format!("${input} in, ${output} out per 1M"),
        };
        format!("{} context, {price}", compact_number(self.context_window))
    }
}

/// `assets/models.toml`, which explains the fields.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub profiles: Vec<ProfileEntry>,
    pub providers: Vec<ProviderEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProfileEntry {
    pub name: String,
    #[serde(default)]
    ids: Vec<String>,
    #[serde(default)]
    except: Vec<String>,
    local_window: Option<u64>,
    pub given: ModelProfile,
}

impl ProfileEntry {
    pub fn fits(&self, model: &Model, is_local: bool) -> bool {
        let id = model.name.id().to_lowercase();
        let holds = |parts: &[String]| parts.iter().any(|part| id.contains(part));
        (self.ids.is_empty() || holds(&self.ids))
            && !holds(&self.except)
            && self.local_window.is_none_or(|most| is_local && model.context_window <= most)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderEntry {
    pub name: String,
    pub dialect: Dialect,
    #[serde(default)]
    pub quirks: Quirks,
    #[serde(default)]
    pub hosts: Vec<String>,
    pub local: Option<LocalServer>,
    pub cloud: Option<CloudKind>,
    pub base_url: Option<String>,
    pub url_variable: String,
    pub key_variables: Vec<String>,
    #[serde(default)]
    pub shared_key_variables: Vec<String>,
    pub key_command: Option<String>,
    pub switch: Option<String>,
    #[serde(default)]
    pub id_prefix: String,
    #[serde(default)]
    pub catalog_names: Vec<String>,
    pub default_model: Option<String>,
    #[serde(default)]
    pub search: bool,
    #[serde(default)]
    pub models: BTreeMap<String, Entry>,
}

impl ProviderEntry {
    pub fn all_key_variables(&self) -> impl Iterator<Item = &String> {
        self.key_variables.iter().chain(&self.shared_key_variables)
    }
}

/// Each has its own way to tell the window that it runs a model with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LocalServer {
    Ollama,
    LlamaCpp,
    LmStudio,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub alias: Option<String>,
    limits: (u64, u64),
    images: Option<bool>,
    #[serde(default)]
    reasoning: Reasoning,
    #[serde(default)]
    efforts: Vec<Effort>,
    price: Price,
    long_price: Option<(u64, Price)>,
}

impl Table {
    pub fn built_in() -> anyhow::Result<Self> {
        toml::from_str(include_str!("../../assets/models.toml")).context("the built-in model table is damaged")
    }

    pub fn provider(&self, name: &str) -> Option<&ProviderEntry> {
        self.providers.iter().find(|listed| listed.name == name)
    }

    /// Every model, as its provider's name, its id and its entry.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, &Entry)> {
        self.providers.iter().flat_map(|p| p.models.iter().map(|(id, entry)| (p.name.as_str(), id.as_str(), entry)))
    }

    /// Its entry, or else that of the same model at its maker.
    pub fn entry(&self, name: &ModelName) -> Option<(&str, &Entry)> {
        let id = undated(name.id());
        let own = self.entries().find(|(provider, listed, _)| *provider == name.provider() && *listed == id);
        let makers = makers_id(name.id());
        let dashed = makers.replace('.', "-");
        let found = own.or_else(|| self.entries().find(|(_, listed, _)| *listed == makers || *listed == dashed));
        found.map(|(provider, _, entry)| (provider, entry))
    }

    /// A model that a router or gateway serves under its maker's id has the maker's limits, but not the price.
    /// A cloud is taken to charge what the maker does.
    pub fn model(&self, name: &ModelName) -> Model {
        let Some((provider, entry)) = self.entry(name) else { return Model::unknown(name.clone()) };
        let is_cloud = self.provider(name.provider()).is_some_and(|listed| listed.cloud.is_some());
        let has_price = provider == name.provider() || is_cloud;
        Model {
            context_window: entry.limits.0,
            max_output: Some(entry.limits.1),
            images: entry.images.unwrap_or(true),
            reasoning: entry.reasoning,
            efforts: entry.efforts.clone(),
            price: has_price.then_some(entry.price),
            long_price: entry.long_price.filter(|_| has_price),
            ..Model::unknown(name.clone())
        }
    }
}

/// `id` without what a router or a cloud adds to it, as in `us.anthropic.ID-20251001-v1:0` or `ID@20251001`.
pub fn makers_id(id: &str) -> &str {
    let id = id.rsplit('/').next().unwrap_or(id);
    let id = id.rsplit_once("anthropic.").map_or(id, |(_, id)| id.split("-v1").next().unwrap_or(id));
    undated(id.split('@').next().unwrap_or(id))
}

/// `id` without the date of a snapshot: `-20250929` or `-2025-09-29`.
pub fn undated(id: &str) -> &str {
    let is_date = |rest: &str| {
        rest.bytes().filter(u8::is_ascii_digit).count() == 6 && rest.bytes().all(|b| b.is_ascii_digit() || b == b'-')
    };
    id.split_once("-20").filter(|(_, rest)| is_date(rest)).map_or(id, |(stem, _)| stem)
}
