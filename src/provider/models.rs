//! Names, limits and completion of models, for every agent of a session.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::local::{self, ProbeResult};
use super::remote::Remote;
use super::retry::{Candidate, Retrier, RetryPolicy};
use super::service::Service;
use super::table::{Price, ProviderEntry, Reasoning, Table, undated};
use super::{CompletionError, CompletionErrorKind, Listener, Model, Provider, doctor};
use crate::config::{AidSettings, Config, Dialect, ModelSettings, nearest};
use crate::protocol::{
    Effort, ModelChoice, ModelName, ModelProfile, ModelRequest, Notice, ProviderChoice, Reply, Row, ToolUse, Usage,
};
use crate::sys::http::Http;
use crate::sys::lock;
use crate::sys::text::one_line;

const DEMO: &str = "demo/scripted";
/// The context window assumed until a local server reports the real one.
const LOCAL_WINDOW: u64 = 32_768;
const MIN_WINDOW: u64 = 1_000;

/// The start of the ids of models that only their makers run, whatever gateway is in between.
const CLOSED_FAMILIES: [&str; 3] = ["claude-", "gemini-", "gpt-"];

pub struct Models {
    table: Table,
    pub(super) remotes: Vec<Remote>,
    demo: Option<Arc<dyn Provider>>,
    pub(super) fallbacks: Vec<ModelName>,
    overrides: BTreeMap<String, ModelSettings>,
    context_window: Option<u64>,
    aids: AidSettings,
    probed: Mutex<HashMap<ModelName, ProbeResult>>,
    retrier: Retrier,
}

impl Models {
    /// Touches neither the network nor the disk.
    pub fn new(config: &Config) -> Result<Self> {
        let settings = &config.settings;
        ensure!(settings.stream_idle_seconds > 0, "stream_idle_seconds must be at least 1");
        check_window(settings.context_window)?;
        let table = Table::built_in()?;
        let http = Arc::new(Http::new(config.env.clone()));
        let idle = Duration::from_secs(settings.stream_idle_seconds);
        let services = Service::all(&table, config)?;
        let has_fallbacks = !settings.fallback_models.is_empty();
        let remotes =
            services.into_iter().map(|service| Remote::new(service, http.clone(), idle, has_fallbacks)).collect();
        let mut models =
            Self { table, remotes, context_window: settings.context_window, aids: settings.aids, ..Self::empty() };
        for (written, model) in &settings.models {
            let name = models.name(written).and_then(|name| check_override(model, &models.table).map(|()| name));
            let name = name.map_err(|error| anyhow!("[models.\"{written}\"]: {error}"))?;
            models.overrides.insert(name.to_string(), model.clone());
        }
        for written in &settings.fallback_models {
            let name = models.name(written).map_err(|error| anyhow!("fallback_models: {error}"))?;
            if !models.fallbacks.contains(&name) {
                models.fallbacks.push(name);
            }
        }
        Ok(models)
    }

    /// Has only the model `demo/scripted`, which `provider` plays.
    pub fn demo(provider: Arc<dyn Provider>) -> Self {
        Self { demo: Some(provider), ..Self::empty() }
    }

    fn empty() -> Self {
        Self {
            table: Table::default(),
            remotes: Vec::new(),
            demo: None,
            fallbacks: Vec::new(),
            overrides: BTreeMap::new(),
            context_window: None,
            aids: AidSettings::default(),
            probed: Mutex::default(),
            retrier: Retrier::new(RetryPolicy::default()),
        }
    }

    /// The default model of the first provider that has a key.
    pub fn default_model(&self) -> Option<ModelName> {
        let has_key =
            |listed: &&ProviderEntry| self.remote(&listed.name).is_some_and(|remote| remote.service.key.is_some());
        let hosted = || self.table.providers.iter().filter(has_key).find_map(default_of);
        self.demo.as_ref().map(|_| ModelName::new(DEMO)).or_else(hosted)
    }

    /// The model that the user means, if it can be used.
    pub fn resolve(&self, written: &str) -> Result<ModelName> {
        if self.demo.is_some() {
            ensure!(written == DEMO, "the tour has only its scripted model; start longrein without --demo for others");
            return Ok(ModelName::new(DEMO));
        }
        let name = self.name(written)?;
        self.provider(&name)?;
        Ok(name)
    }

    /// In tokens.
    pub fn context_window(&self, model: &ModelName) -> u64 {
        self.model(model).context_window
    }

    pub fn profile(&self, name: &ModelName) -> ModelProfile {
        let model = self.model(name);
        let is_local = self.is_local(name);
        let chosen = self.overrides.get(name.as_str()).and_then(|own| own.profile.as_ref());
        let mut profiles = self.table.profiles.iter();
        let found = profiles.find(|it| chosen.map_or_else(|| it.fits(&model, is_local), |chosen| *chosen == it.name));
        found.map(|entry| entry.given).unwrap_or_default()
    }

    /// Whether it runs on this machine.
    pub fn is_local(&self, model: &ModelName) -> bool {
        self.remote(model.provider()).is_some_and(|remote| remote.service.is_local())
    }

    /// Whether its service runs web searches for it.
    pub fn can_search(&self, model: &ModelName) -> bool {
        let dialect = self.remote(model.provider()).map(|remote| remote.service.dialect);
        self.table.providers.iter().any(|it| it.name == model.provider() && it.search && Some(it.dialect) == dialect)
    }

    pub fn cost_usd(&self, model: &ModelName, usage: Usage) -> Option<f64> {
        self.model(model).cost_usd(usage)
    }

    /// The effort for a simple job. `None` if a model that may answer could refuse to be given any.
    pub fn light_effort(&self, model: &ModelName) -> Option<Effort> {
        self.with_fallbacks(model).all(|name| self.model(name).reasoning != Reasoning::Unknown).then_some(Effort::Low)
    }

    /// Asks a local server what the model's window really is, and says what the user should know before using it.
    /// It returns at once when the server has answered before, or no local server is involved.
    pub async fn probe(&self, model: &ModelName) -> Vec<Notice> {
        let mut notices = Vec::new();
        for name in self.with_fallbacks(model) {
            if lock(&self.probed).contains_key(name) {
                continue;
            }
            let probed = match (self.remote(name.provider()), self.provider(name)) {
                (_, Err(error)) if name != model => {
                    notices.push(Notice::warning(format!("The fallback {name} cannot be used: {error}.")));
                    Some(ProbeResult::default())
                }
                (Some(remote), _) if remote.service.is_local() => local::probe(remote, name, name == model).await,
                _ => None,
            };
            if let Some(probed) = probed {
                notices.extend(probed.warning.clone().map(Notice::warning));
                lock(&self.probed).insert(name.clone(), probed);
            }
        }
        notices
    }

    /// The models of the table and the settings, and local ones that were used. Those that are ready come first.
    pub fn choices(&self) -> Vec<ModelChoice> {
        let mut names: Vec<_> = self.table.entries().map(|(provider, id, _)| full_name(provider, id)).collect();
        let mut others: Vec<_> = lock(&self.probed).keys().chain(&self.fallbacks).cloned().collect();
        others.extend(self.overrides.keys().map(|name| ModelName::new(name.as_str())).chain(self.default_model()));
        others.sort();
        others.dedup();
        others.retain(|name| !names.contains(name));
        names.extend(others);
        let choice = |name| ModelChoice { note: self.model(&name).note(), ready: self.provider(&name).is_ok(), name };
        let mut choices: Vec<_> = names.into_iter().map(choice).collect();
        choices.sort_by_key(|choice| !choice.ready);
        choices
    }

    /// The value of every key, to be removed from tool output.
    pub fn secrets(&self) -> Vec<String> {
        self.remotes.iter().flat_map(|remote| remote.service.secrets.values()).cloned().collect()
    }

    /// The name of every variable that may hold a key, to be kept from commands.
    pub fn key_variables(&self) -> Vec<String> {
        let usual = self.table.providers.iter().flat_map(|listed| &listed.key_variables);
        let in_use = self.remotes.iter().flat_map(|remote| &remote.service.key_variables);
        let mut variables: Vec<_> = usual.chain(in_use).cloned().collect();
        variables.sort();
        variables.dedup();
        variables
    }

    /// Retries and fails over as needed. The reply's metrics name the model that answered. Dropping the future cancels
    /// it.
    pub async fn complete(
        &self,
        model: &ModelName,
        request: &ModelRequest,
        on: &mut Listener<'_>,
    ) -> Result<Reply, CompletionError> {
        let unusable =
            |cause: String| CompletionError { kind: CompletionErrorKind::Final, message: cause.clone(), cause };
        self.provider(model).map_err(|error| unusable(error.to_string()))?;
        let candidates = self
            .with_fallbacks(model)
            .filter(|name| request.tool_use != ToolUse::WebSearch || self.can_search(name))
            .filter_map(|name| Some(Candidate::new(self.model(name), self.provider(name).ok()?)));
        self.retrier.complete(candidates.collect(), request, on).await
    }

    /// Checks the model and its fallbacks against their services, without spending tokens.
    pub async fn doctor(&self, model: Option<&ModelName>) -> Vec<Row> {
        doctor::diagnose(self, model).await
    }

    /// `model`, then its fallbacks.
    pub(super) fn with_fallbacks<'a>(&'a self, model: &'a ModelName) -> impl Iterator<Item = &'a ModelName> {
        std::iter::once(model).chain(self.fallbacks.iter().filter(move |fallback| *fallback != model))
    }

    pub(super) fn remote(&self, provider: &str) -> Option<&Remote> {
        self.remotes.iter().find(|remote| remote.service.name == provider)
    }

    pub(super) fn provider(&self, model: &ModelName) -> Result<&dyn Provider> {
        if let Some(demo) = &self.demo {
            return Ok(demo.as_ref());
        }
        let remote = self.remote(model.provider()).with_context(|| self.unknown(model.as_str()))?;
        remote.service.check()?;
        Ok(remote)
    }

    /// The table, then what a local server said, then the settings.
    pub(super) fn model(&self, name: &ModelName) -> Model {
        let local = self.remote(name.provider()).is_some_and(|remote| remote.service.vendor.is_local());
        // Ollama also passes requests on to a paid service.
        let mut model = if (local && !name.id().ends_with("cloud")) || self.demo.is_some() {
            let unknown = Model::unknown(name.clone());
            let context_window = if local { LOCAL_WINDOW } else { unknown.context_window };
            let efforts = [&[Effort::None], unknown.efforts.as_slice()].concat();
            Model { context_window, efforts, price: Some(Price::default()), ..unknown }
        } else {
            self.table.model(name)
        };
        if let Some(probed) = lock(&self.probed).get(name) {
            model.context_window = probed.context_window.unwrap_or(model.context_window);
            model.images = probed.images.unwrap_or(model.images);
            model.native_tools = probed.native_tools != Some(false) || !self.aids.text_calls;
            model.reasoning = if probed.reasons == Some(false) { Reasoning::No } else { model.reasoning };
        }
        model.apply(self.overrides.get(name.as_str()), self.context_window);
        // Only a server of open models can fail to parse a call. From any other model, such text is an example.
        let id = name.id().rsplit('/').next().unwrap_or_default();
        let is_closed = CLOSED_FAMILIES.iter().any(|family| id.starts_with(family)) && !id.contains("oss");
        let serves_open_models =
            |it: &Remote| it.service.is_local() || (it.service.dialect == Dialect::Chat && !is_closed);
        let is_open = self.remote(name.provider()).is_some_and(serves_open_models);
        model.may_print_calls = !model.native_tools || (self.aids.text_calls && is_open);
        model
    }

    /// Takes `provider/id`, an id or alias from the table or the settings, or a provider's name for its default model.
    fn name(&self, written: &str) -> Result<ModelName> {
        let written = written.trim();
        if let Some((provider, id)) = written.split_once('/')
            && self.remote(provider).is_some()
        {
            ensure!(!id.is_empty(), "name a model after the slash, as in {provider}/MODEL");
            ensure!(!id.contains(char::is_control), self.unknown(written));
            return Ok(ModelName::new(written));
        }
        let listed = self.table.entries().find_map(|(provider, id, entry)| match entry.alias.as_deref() {
            Some(alias) if alias == written => Some(full_name(provider, id)),
            _ => (id == undated(written)).then(|| full_name(provider, written)),
        });
        let set = || self.overrides.keys().map(|name| ModelName::new(name.as_str())).find(|name| name.id() == written);
        let default = || self.table.providers.iter().find(|listed| listed.name == written).and_then(default_of);
        match listed.or_else(set).or_else(default) {
            Some(name) => Ok(name),
            None if self.remote(written).is_some() => bail!("name a model of {written}, as in {written}/MODEL"),
            None => bail!(self.unknown(written)),
        }
    }

    fn unknown(&self, written: &str) -> String {
        let written = one_line(written, 100);
        let providers: Vec<_> = self.remotes.iter().map(|remote| remote.service.name.as_str()).collect();
        let known: Vec<String> = match written.split_once('/') {
            Some((_, id)) => providers.iter().map(|provider| format!("{provider}/{id}")).collect(),
            None => self.table.entries().map(|(_, id, _)| id.to_owned()).collect(),
        };
        let nearest = nearest(&written, known.iter().map(String::as_str)).filter(|(_, edits)| *edits <= 2);
        let guess = nearest.map(|(known, _)| format!(" (did you mean {known}?)")).unwrap_or_default();
        format!(
            "unknown model \"{written}\"{guess}; write PROVIDER/ID, where PROVIDER is one of {}",
            providers.join(", ")
        )
    }
}

/// The hosted providers, for the set-up screen.
pub fn provider_choices() -> Vec<ProviderChoice> {
    let choice = |listed: ProviderEntry| {
        let default_model = default_of(&listed)?;
        let key_variable = listed.key_variables.into_iter().next()?;
        Some(ProviderChoice { name: listed.name, key_variable, default_model })
    };
    Table::built_in().unwrap_or_default().providers.into_iter().filter_map(choice).collect()
}

pub(super) fn full_name(provider: &str, id: &str) -> ModelName {
    ModelName::new(format!("{provider}/{id}"))
}

fn default_of(listed: &ProviderEntry) -> Option<ModelName> {
    listed.default_model.as_ref().map(|id| full_name(&listed.name, id))
}

fn check_override(model: &ModelSettings, table: &Table) -> Result<()> {
    let profiles: Vec<_> = table.profiles.iter().map(|entry| entry.name.as_str()).collect();
    let is_known = model.profile.as_deref().is_none_or(|name| profiles.contains(&name));
    ensure!(is_known, "the profile is one of {}", profiles.join(", "));
    let prices = [model.input_price, model.output_price, model.cache_read_price, model.cache_write_price];
    ensure!(prices.iter().flatten().all(|price| price.is_finite() && *price >= 0.0), "a price must be 0 or more");
    ensure!(model.max_output != Some(0), "max_output must be at least 1");
    check_window(model.context_window)
}

fn check_window(window: Option<u64>) -> Result<()> {
    ensure!(
        window.is_none_or(|window| window >= MIN_WINDOW),
        "context_window is in tokens, and must be at least {MIN_WINDOW}"
    );
    Ok(())
}
