//! Names, limits and completion of models, for every agent of a session.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::account::Account;
use super::catalog::Catalog;
use super::local::{self, ProbeResult};
use super::names::{Names, full_name};
use super::remote::Remote;
use super::retry::{Candidate, Retrier, RetryPolicy};
use super::service::{HEADERS_VARIABLE, Service, ServiceInputs};
use super::table::{MIN_WINDOW, Price, ProviderEntry, Reasoning, Table};
use super::{CompletionError, CompletionErrorKind, Listener, Model, Provider, account, doctor, listing};
use crate::config::{AidSettings, Config, Dialect, ModelSettings, ProviderSettings};
use crate::protocol::{
    Effort, ModelChoice, ModelName, ModelProfile, ModelRequest, Notice, ProviderChoice, Reply, Row, ToolUse, Usage,
};
use crate::sys::env::Env;
use crate::sys::http::Http;
use crate::sys::keys::FetchedKeys;
use crate::sys::lock;

const DEMO: &str = "demo/scripted";
/// The context window assumed until a local server reports the real one.
const LOCAL_WINDOW: u64 = 32_768;
/// The first request waits this long for a service to describe a model that the table lacks.
const LISTING_TIMEOUT: Duration = Duration::from_secs(2);

/// The start of the ids of models that only their makers run, whatever gateway is in between.
const CLOSED_FAMILIES: [&str; 3] = ["claude-", "gemini-", "gpt-"];

pub struct Models {
    table: Table,
    pub(super) remotes: Vec<Remote>,
    demo: Option<Arc<dyn Provider>>,
    pub(super) fallbacks: Vec<ModelName>,
    overrides: BTreeMap<String, ModelSettings>,
    providers: BTreeMap<String, ProviderSettings>,
    env: Env,
    /// Why the account in the `env` setting is not used, if it is not.
    pub(super) unused_account: Option<String>,
    fetched_keys: FetchedKeys,
    catalog_path: Option<PathBuf>,
    catalog: OnceLock<Catalog>,
    context_window: Option<u64>,
    aids: AidSettings,
    probed: Mutex<HashMap<ModelName, ProbeResult>>,
    retrier: Retrier,
}

impl Models {
    /// Touches neither the network nor the disk.
    pub fn new(config: &Config) -> Result<Self> {
        let table = Table::built_in()?;
        let Account { config, env, note: unused_account } = account::choose(&table, config);
        let config = &*config;
        let settings = &config.settings;
        ensure!(settings.stream_idle_seconds > 0, "stream_idle_seconds must be at least 1");
        check_window(settings.context_window)?;
        let fetched_keys = FetchedKeys::default();
        let http = Arc::new(Http::new(env.clone()));
        let idle = Duration::from_secs(settings.stream_idle_seconds);
        let services =
            Service::all(&ServiceInputs { table: &table, config, env: &env, http: &http, fetched: &fetched_keys })?;
        let has_fallbacks = !settings.fallback_models.is_empty();
        let remotes =
            services.into_iter().map(|service| Remote::new(service, http.clone(), idle, has_fallbacks)).collect();
        let mut models = Self {
            table,
            remotes,
            providers: settings.providers.clone(),
            env,
            unused_account,
            fetched_keys,
            catalog_path: Some(Catalog::path(config)),
            context_window: settings.context_window,
            aids: settings.aids,
            ..Self::empty()
        };
        for (written, model) in &settings.models {
            let name =
                models.names().resolve(written).and_then(|name| check_override(model, &models.table).map(|()| name));
            let name = name.map_err(|error| anyhow!("[models.\"{written}\"]: {error}"))?;
            models.overrides.insert(name.to_string(), model.clone());
        }
        for written in &settings.fallback_models {
            let name = models.names().resolve(written).map_err(|error| anyhow!("fallback_models: {error}"))?;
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
            providers: BTreeMap::new(),
            env: Env::default(),
            unused_account: None,
            fetched_keys: FetchedKeys::default(),
            catalog_path: None,
            catalog: OnceLock::new(),
            context_window: None,
            aids: AidSettings::default(),
            probed: Mutex::default(),
            retrier: Retrier::new(RetryPolicy::default()),
        }
    }

    pub fn default_model(&self) -> Option<ModelName> {
        self.demo.as_ref().map(|_| ModelName::new(DEMO)).or_else(|| self.names().default_model())
    }

    /// The model that the user means, if it can be used.
    pub fn resolve(&self, written: &str) -> Result<ModelName> {
        if self.demo.is_some() {
            ensure!(written == DEMO, "the tour has only its scripted model; start longrein without --demo for others");
            return Ok(ModelName::new(DEMO));
        }
        let name = self.names().resolve(written)?;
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
        let dialect = self.remote(model.provider()).map(|remote| remote.service.dialect_of(model.id()));
        self.table.providers.iter().any(|it| it.name == model.provider() && it.search && Some(it.dialect) == dialect)
    }

    pub fn cost_usd(&self, model: &ModelName, usage: Usage) -> Option<f64> {
        self.model(model).cost_usd(usage)
    }

    /// The effort for a simple job. `None` if a model that may answer could refuse to be given any.
    pub fn light_effort(&self, model: &ModelName) -> Option<Effort> {
        self.with_fallbacks(model).all(|name| self.model(name).reasoning != Reasoning::Unknown).then_some(Effort::Low)
    }

    /// Asks a local server what the model's window really is, or a service about a model that the table lacks, and says
    /// what the user should know before using it. Each is asked only until it has answered.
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
                (Some(remote), Ok(_)) if name == model => self.ask_service(remote, name).await,
                _ => None,
            };
            if let Some(probed) = probed {
                notices.extend(probed.warning.clone().map(Notice::warning));
                lock(&self.probed).insert(name.clone(), probed);
            }
        }
        notices
    }

    /// The models of the table, the settings and the catalogue, and local ones that were used. Those that are ready come first.
    pub fn choices(&self) -> Vec<ModelChoice> {
        let mut names: Vec<_> = self.names().all_listed().collect();
        let mut others: Vec<_> = lock(&self.probed).keys().chain(&self.fallbacks).cloned().collect();
        others.extend(self.overrides.keys().map(|name| ModelName::new(name.as_str())).chain(self.default_model()));
        let fetched = self.catalog().models.keys().map(|name| ModelName::new(name.as_str()));
        others.extend(fetched.filter(|name| self.provider(name).is_ok() && self.names().has_account(name)));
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

    pub fn fetched_keys(&self) -> FetchedKeys {
        self.fetched_keys.clone()
    }

    /// The name of every variable that may hold a key, to be kept from commands.
    pub fn key_variables(&self) -> Vec<String> {
        let usual = self.table.providers.iter().flat_map(ProviderEntry::all_key_variables);
        let in_use = self.remotes.iter().flat_map(|remote| &remote.service.key_variables);
        let mut variables: Vec<_> = usual.chain(in_use).cloned().chain([HEADERS_VARIABLE.to_owned()]).collect();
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
        let remote = self.remote(model.provider()).with_context(|| self.names().unknown(model.as_str()))?;
        remote.service.check()?;
        Ok(remote)
    }

    /// The table, the catalogue, what the server said, the settings, and last what refusals have taught.
    pub(super) fn model(&self, name: &ModelName) -> Model {
        let local = self.remote(name.provider()).is_some_and(|remote| remote.service.local.is_some());
        // Ollama also passes requests on to a paid service.
        let mut model = if (local && !name.id().ends_with("cloud")) || self.demo.is_some() {
            let unknown = Model::unknown(name.clone());
            let context_window = if local { LOCAL_WINDOW } else { unknown.context_window };
            let efforts = [&[Effort::None], unknown.efforts.as_slice()].concat();
            Model { context_window, efforts, price: Some(Price::default()), ..unknown }
        } else {
            self.table.model(name)
        };
        model.is_local = local;
        if let Some(published) = self.catalog().models.get(name.as_str()) {
            model.update(published);
        }
        if let Some(probed) = lock(&self.probed).get(name) {
            model.update(&probed.published);
            model.context_window = probed.context_window.unwrap_or(model.context_window);
            model.images = probed.images.unwrap_or(model.images);
            model.native_tools = probed.native_tools != Some(false) || !self.aids.text_calls;
            model.reasoning = if probed.reasons == Some(false) { Reasoning::No } else { model.reasoning };
        }
        model.apply(self.overrides.get(name.as_str()), self.context_window);
        self.remote(name.provider()).iter().for_each(|remote| remote.apply_learned(&mut model));
        // Only a server of open models can fail to parse a call. From any other model, such text is an example.
        let id = name.id().rsplit('/').next().unwrap_or_default();
        let is_closed = CLOSED_FAMILIES.iter().any(|family| id.starts_with(family)) && !id.contains("oss");
        let serves_open_models =
            |it: &Remote| it.service.is_local() || (it.service.dialect_of(name.id()) == Dialect::Chat && !is_closed);
        let is_open = self.remote(name.provider()).is_some_and(serves_open_models);
        model.may_print_calls = !model.native_tools || (self.aids.text_calls && is_open);
        model
    }

    fn names(&self) -> Names<'_> {
        let services = self.remotes.iter().map(|remote| &remote.service).collect();
        Names { table: &self.table, services, providers: &self.providers, overrides: &self.overrides, env: &self.env }
    }

    fn catalog(&self) -> &Catalog {
        self.catalog.get_or_init(|| self.catalog_path.as_deref().map(Catalog::load).unwrap_or_default())
    }

    /// For a model that nothing else describes. A service that cannot say is not asked again.
    async fn ask_service(&self, remote: &Remote, name: &ModelName) -> Option<ProbeResult> {
        let is_described = self.table.entry(name).is_some_and(|(provider, _)| provider == name.provider())
            || self.catalog().models.contains_key(name.as_str())
            || remote.service.cloud.is_some();
        if is_described {
            return None;
        }
        let published = listing::fetch(remote, LISTING_TIMEOUT).await.ok().and_then(|mut all| all.remove(name.id()));
        Some(ProbeResult { published: published.unwrap_or_default(), ..ProbeResult::default() })
    }
}

/// The hosted providers, for the set-up screen.
pub fn provider_choices() -> Vec<ProviderChoice> {
    let choice = |listed: ProviderEntry| {
        let default_model = full_name(&listed.name, listed.default_model.as_ref()?);
        let key_variable = listed.key_variables.into_iter().next()?;
        Some(ProviderChoice { name: listed.name, key_variable, default_model })
    };
    Table::built_in().unwrap_or_default().providers.into_iter().filter_map(choice).collect()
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
