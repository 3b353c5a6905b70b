//! `/sandbox`: what is granted to commands, and changing that.

use anyhow::{Context, Result, ensure};

use super::Project;
use crate::config::RunnerKind;
use crate::protocol::{Grant, Report, Row, RowAction, RowOption};
use crate::sandbox::{Runner, SandboxGrants};
use crate::sys::{blocking, text};

/// The lists under `[sandbox]`: the shortcut key, the setting, the heading, and the label for adding.
const LISTS: [(char, &str, &str, &str); 4] = [
    ('h', "hosts", "Hosts", "add a host"),
    ('p', "ports", "Ports of this machine", "add a port"),
    ('w', "writable", "Writable", "add a path"),
    ('e', "readable", "Readable, with values masked", "add a .env file"),
];

impl Project {
    pub(super) async fn sandbox_report(&self) -> Report {
        let runner = self.runner.clone();
        let mut rows = blocking(move || runner.doctor()).await;
        rows.retain(|row| matches!(&*row.label, "Confinement" | "Network") || row.section != "Sandbox");
        let Some(grants) = self.runner.sandbox_grants() else {
            return Report { title: "Sandbox".to_owned(), rows, empty: String::new() };
        };
        let granted = grants.persistent();
        let mut additions = Vec::new();
        for (key, list, heading, label) in LISTS {
            let listed = granted.iter().filter(|it| it.grant.setting().0.strip_prefix("sandbox.") == Some(list));
            rows.extend(listed.map(|it| {
                let act = RowAction::RemoveGrant { grant: it.grant.clone() };
                let offers = vec![RowOption { key: 'x', label: "remove".to_owned(), draft: None, act }];
                Row { offers, ..Row::new(heading, text::reveal(&it.grant.subject()), &it.source) }
            }));
            let act = RowAction::AddGrant { list: list.to_owned() };
            let addition = RowOption { key, label: label.to_owned(), draft: Some(String::new()), act };
            additions.extend(self.can_grant(list).then_some(addition));
        }
        let rules = self.policy.report().rows.into_iter();
        for mut rule in rules.filter(|rule| rule.section == "Allow" && rule.label.starts_with("Outside(")) {
            rule.offers.retain(|offer| matches!(offer.act, RowAction::RemoveRule { .. }));
            rows.push(Row { section: "Runs outside the sandbox".to_owned(), ..rule });
        }
        rows.iter_mut().for_each(|row| row.offers.extend_from_slice(&additions));
        Report { title: "Sandbox".to_owned(), rows, empty: String::new() }
    }

    pub(super) async fn add_grant(&self, list: String, written: Option<String>) -> Result<String> {
        ensure!(self.can_grant(&list), "Hosts and ports cannot be granted with the docker runner.");
        let runner = self.runner.clone();
        let grant = blocking(move || grants_of(&*runner)?.add(&list, written.unwrap_or_default().trim())).await?;
        Ok(format!("Commands may now {}.", grant.words()))
    }

    pub(super) async fn remove_grant(&self, grant: Grant) -> Result<String> {
        let runner = self.runner.clone();
        let who = if matches!(grant, Grant::Host(_) | Grant::Port(_)) { "Commands" } else { "New commands" };
        let done = format!("{who} may no longer {}.", grant.words());
        Ok(match blocking(move || grants_of(&*runner)?.forget(&grant)).await? {
            Some(source) => format!("{done} It also stands in {source}, and comes back at the next start."),
            None => done,
        })
    }

    fn can_grant(&self, list: &str) -> bool {
        self.config.settings.sandbox.runner != RunnerKind::Docker || !matches!(list, "hosts" | "ports")
    }
}

fn grants_of(runner: &dyn Runner) -> Result<&SandboxGrants> {
    runner.sandbox_grants().context("There is no sandbox, so commands need no grants.")
}
