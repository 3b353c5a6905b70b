//! From a model as the user wrote it to its full name, and the model to use when none is named.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::service::{ANTHROPIC, Service};
use super::table::{ProviderEntry, Table, undated};
use crate::config::{ModelSettings, ProviderSettings, nearest};
use crate::protocol::ModelName;
use crate::sys::env::Env;
use crate::sys::text::one_line;

pub struct Names<'a> {
    pub table: &'a Table,
    pub services: Vec<&'a Service>,
    pub providers: &'a BTreeMap<String, ProviderSettings>,
    pub overrides: &'a BTreeMap<String, ModelSettings>,
    pub env: &'a Env,
}

impl Names<'_> {
    /// Takes `provider/id`, an id or alias from the table or the settings, or a provider's name for its default model.
    pub fn resolve(&self, written: &str) -> Result<ModelName> {
        let written = written.trim();
        if let Some((provider, id)) = written.split_once('/')
            && self.service(provider).is_some()
        {
            ensure!(!id.is_empty(), "name a model after the slash, as in {provider}/MODEL");
            ensure!(!id.contains(char::is_control), self.unknown(written));
            return Ok(ModelName::new(written));
        }
        let listed = self.listed(written).map(|(provider, id)| match provider {
            ANTHROPIC => self.claude(self.claude_provider(), written),
            _ => full_name(provider, id),
        });
        let set = || self.overrides.keys().map(|name| ModelName::new(name.as_str())).find(|name| name.id() == written);
        let in_cloud = || self.cloud_in_use().filter(|_| written.contains("claude") || written.starts_with("arn:"));
        let in_cloud = || in_cloud().map(|cloud| self.claude(&cloud.name, written));
        match listed.or_else(set).or_else(|| self.default_of(written)).or_else(in_cloud) {
            Some(name) => Ok(name),
            None if self.service(written).is_some() => bail!("name a model of {written}, as in {written}/MODEL"),
            None => bail!(self.unknown(written)),
        }
    }

    /// That of the cloud that a variable has switched on, or else of the first provider that has a key. A key from a
    /// command, or from a variable that other programs use too, counts last.
    pub fn default_model(&self) -> Option<ModelName> {
        let is_shared = |service: &Service, source: &String| {
            self.table.provider(&service.name).is_some_and(|listed| listed.shared_key_variables.contains(source))
        };
        let hosted = || self.services.iter().filter(|service| service.local.is_none());
        let keyed = hosted().filter(|it| it.key.as_ref().is_some_and(|key| !is_shared(it, &key.source)));
        let others = hosted().filter(|it| it.key.is_some() || (it.key_command.is_some() && it.cloud.is_none()));
        let switched = self.cloud_in_use().map(|cloud| cloud.name.as_str());
        let mut providers = switched.into_iter().chain(keyed.chain(others).map(|service| service.name.as_str()));
        providers.find_map(|provider| self.default_of(provider))
    }

    pub fn unknown(&self, written: &str) -> String {
        let written = one_line(written, 100);
        let providers: Vec<_> = self.services.iter().map(|service| service.name.as_str()).collect();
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

    /// The table's models, with Anthropic's at the cloud that serves in its place.
    pub fn all_listed(&self) -> impl Iterator<Item = ModelName> {
        self.table.entries().map(|(provider, id, _)| match provider {
            ANTHROPIC => self.claude(self.claude_provider(), id),
            _ => full_name(provider, id),
        })
    }

    /// A cloud counts only if it has a key or is switched on, since its other credentials are not looked for until a request.
    pub fn has_account(&self, model: &ModelName) -> bool {
        let is_switched_on = |service: &Service| self.cloud_in_use().is_some_and(|cloud| cloud.name == service.name);
        self.service(model.provider()).is_some_and(|it| it.cloud.is_none() || it.key.is_some() || is_switched_on(it))
    }

    fn default_of(&self, provider: &str) -> Option<ModelName> {
        let own = |provider: &str| self.providers.get(provider)?.default_model.as_deref();
        let usual = |provider: &str| self.table.provider(provider)?.default_model.as_deref();
        let is_built_in = self.service(provider).is_some_and(|service| !service.custom);
        let serves_claude =
            provider == ANTHROPIC || self.table.provider(provider).is_some_and(|it| it.switch.is_some());
        if !is_built_in || !serves_claude {
            return Some(full_name(provider, own(provider).or(usual(provider))?));
        }
        let chosen =
            own(provider).filter(|_| provider != ANTHROPIC).or(self.env.get("ANTHROPIC_MODEL")).or(own(ANTHROPIC));
        // Claude Code's own spellings: a larger window, a model for planning, and none.
        let chosen = chosen.map(|written| written.trim_end_matches("[1m]").trim_end_matches("plan"));
        Some(
            self.claude(
                provider,
                chosen.filter(|written| !["default", "best"].contains(written)).or(usual(ANTHROPIC))?,
            ),
        )
    }

    /// An alias or an id of Anthropic's, as `provider` spells it. Any other id is a gateway's or a cloud's own.
    fn claude(&self, provider: &str, written: &str) -> ModelName {
        let variable = format!("ANTHROPIC_DEFAULT_{}_MODEL", written.to_uppercase());
        if let Some(id) = self.env.get(&variable) {
            return full_name(provider, id.trim_end_matches("[1m]"));
        }
        let id = self.listed(written).filter(|(maker, _)| *maker == ANTHROPIC).map_or(written, |(_, id)| id);
        let prefix = self.table.provider(provider).filter(|_| id.starts_with("claude-")).map_or("", |it| &it.id_prefix);
        full_name(provider, &format!("{prefix}{id}"))
    }

    /// The provider and the id for an alias, or for an id with or without its date.
    fn listed<'w>(&'w self, written: &'w str) -> Option<(&'w str, &'w str)> {
        self.table.entries().find_map(|(provider, id, entry)| match entry.alias.as_deref() {
            Some(alias) if alias.eq_ignore_ascii_case(written) => Some((provider, id)),
            _ => (id == undated(written)).then_some((provider, written)),
        })
    }

    fn claude_provider(&self) -> &str {
        self.cloud_in_use().map_or(ANTHROPIC, |cloud| &cloud.name)
    }

    fn cloud_in_use(&self) -> Option<&ProviderEntry> {
        let is_on = |listed: &&ProviderEntry| listed.switch.as_ref().is_some_and(|switch| self.env.is_on(switch));
        self.table.providers.iter().filter(is_on).find(|it| self.service(&it.name).is_some_and(|it| !it.custom))
    }

    fn service(&self, name: &str) -> Option<&Service> {
        self.services.iter().copied().find(|service| service.name == name)
    }
}

pub fn full_name(provider: &str, id: &str) -> ModelName {
    ModelName::new(format!("{provider}/{id}"))
}
