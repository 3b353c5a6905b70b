//! Which variables choose the service and the key.
//!
//! Those of the `env` setting, which mostly comes from Claude Code's files, only fill in what the process lacks. If they
//! bring an account of their own while longrein already has one, none of them count: a key must not go to the address
//! that was meant for another.

use super::table::Table;
use crate::config::Config;
use crate::sys::env::Env;

/// Also returns a line for `doctor` if the setting was passed over.
pub fn variables(table: &Table, config: &Config) -> (Env, Option<String>) {
    let Config { settings, process_env, env, .. } = config;
    if settings.env.is_empty() {
        return (env.clone(), None);
    }
    let has_account = |env: &Env| {
        table.providers.iter().any(|listed| {
            listed.key_variables.iter().any(|name| env.get(name).is_some())
                || listed.switch.as_ref().is_some_and(|name| env.is_on(name))
        })
    };
    let from_settings: Env = settings.env.iter().collect();
    let process_variables = process_env.iter().filter(|(_, value)| !value.trim().is_empty());
    let has_own_account = has_account(process_env) || !config.credentials.is_empty();
    if !(has_own_account && has_account(&from_settings)) {
        return (from_settings.with(process_variables), None);
    }
    let is_of_account = |name: &str| {
        name.starts_with("ANTHROPIC_")
            || table.providers.iter().any(|listed| {
                listed.all_key_variables().chain(&listed.switch).chain([&listed.url_variable]).any(|it| it == name)
            })
    };
    let others = from_settings.iter().filter(|(name, _)| !is_of_account(name));
    let note = "the account in the `env` setting is not used, since a key or a cloud is set for longrein already";
    (others.chain(process_variables).collect(), Some(note.to_owned()))
}
