//! Which variables choose the service and the key.
//!
//! Claude Code's files may bring an account: a key, a command for one or a cloud, with an address, headers and a model.
//! It is used whole or not at all, so that no key goes to the address that was meant for another.

use std::borrow::Cow;

use super::service::ANTHROPIC;
use super::table::Table;
use crate::config::{Config, Owner};
use crate::sys::env::Env;

const MODEL_VARIABLE: &str = "ANTHROPIC_MODEL";

pub struct Account<'a> {
    /// Without what belongs to an account that is not used.
    pub config: Cow<'a, Config>,
    pub env: Env,
    /// For `doctor`, if one is not used.
    pub note: Option<String>,
}

pub fn choose<'a>(table: &Table, config: &'a Config) -> Account<'a> {
    let set_by = |owner| -> Env {
        config.settings.env.iter().filter(|(name, _)| config.owner(&["env", name]) == Some(owner)).collect()
    };
    let is_theirs = |provider: &str, key: &str| config.owner(&["providers", provider, key]) == Some(Owner::ClaudeCode);
    let is_ours = |provider: &str, key: &str| config.owner(&["providers", provider, key]) == Some(Owner::Longrein);
    let theirs = set_by(Owner::ClaudeCode);
    let ours: Env =
        set_by(Owner::Longrein).iter().chain(config.process_env.iter().filter(|it| !it.1.trim().is_empty())).collect();

    let has_our_key = has_key(table, &ours)
        || !config.credentials.is_empty()
        || (config.settings.providers.keys())
            .any(|name| ["api_key_env", "api_key_command", "base_url"].iter().any(|key| is_ours(name, key)));
    let has_their_key = has_key(table, &theirs) || is_theirs(ANTHROPIC, "api_key_command");
    let mut addresses = table.providers.iter().filter_map(|it| Some((it, theirs.get(&it.url_variable)?)));
    let is_elsewhere = addresses.clone().next().is_some() || has_cloud(table, &theirs);
    let is_unused = match has_their_key {
        true => has_our_key,
        false => addresses.any(|(listed, address)| {
            ours.get(&listed.url_variable).map_or(is_ours(&listed.name, "base_url"), |own| own != address)
        }),
    };

    let is_of_account = |name: &str| {
        name.starts_with("ANTHROPIC_")
            || (table.providers.iter())
                .any(|it| it.all_key_variables().chain(&it.switch).chain([&it.url_variable]).any(|it| it == name))
    };
    let (account, others): (Vec<_>, Vec<_>) = theirs
        .iter()
        .filter(|(name, _)| *name != MODEL_VARIABLE || !is_ours(ANTHROPIC, "default_model"))
        .partition(|(name, _)| is_of_account(name));
    let (below, above) = match (is_unused, has_their_key) {
        (true, _) => (Vec::new(), Vec::new()),
        (false, true) => (Vec::new(), account),
        (false, false) => (account, Vec::new()),
    };
    let imposed = set_by(Owner::Imposed);
    let env = others.into_iter().chain(below).chain(ours.iter()).chain(above).chain(imposed.iter()).collect();
    if !is_unused {
        return Account { config: Cow::Borrowed(config), env, note: None };
    }
    let mut config = config.clone();
    if let Some(anthropic) = config.settings.providers.get_mut(ANTHROPIC) {
        anthropic.api_key_command.take_if(|_| is_theirs(ANTHROPIC, "api_key_command"));
        anthropic.default_model.take_if(|_| is_elsewhere && is_theirs(ANTHROPIC, "default_model"));
    }
    let note = "the account in Claude Code's settings is not used, since longrein has a key or an address already";
    Account { config: Cow::Owned(config), env, note: Some(note.to_owned()) }
}

fn has_key(table: &Table, env: &Env) -> bool {
    let mut variables = table.providers.iter().flat_map(|listed| &listed.key_variables);
    variables.any(|name| env.get(name).is_some()) || has_cloud(table, env)
}

fn has_cloud(table: &Table, env: &Env) -> bool {
    table.providers.iter().flat_map(|listed| &listed.switch).any(|name| env.is_on(name))
}
