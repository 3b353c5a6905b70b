//! The rules in force, which the user can add to and take from during a session.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::Policy;
use super::rule::{Rule, RuleError};
use crate::config::{self, PermissionLevel, PermissionSettings};
use crate::protocol::{Report, Row, RowAction, RowOption, Tone};
use crate::sys::{self, text};

const ONLY_MANAGED: &str = "The managed settings permit no allow rules but their own.";

const ADDED: &str = "added in this session";

/// Each list by its name in `permissions`, with its heading.
const LISTS: [(PermissionLevel, &str, &str); 3] = [
    (PermissionLevel::Deny, "deny", "Deny"),
    (PermissionLevel::Ask, "ask", "Ask"),
    (PermissionLevel::Allow, "allow", "Allow"),
];

/// Cheap to clone, so that each call is evaluated against one snapshot.
#[derive(Clone)]
pub struct RuleLists {
    pub deny: Arc<Vec<Rule>>,
    pub ask: Arc<Vec<Rule>>,
    pub allow: Arc<Vec<Rule>>,
}

impl RuleLists {
    /// The deny and ask rules.
    pub fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(self.ask.iter())
    }

    fn list(&mut self, level: PermissionLevel) -> &mut Arc<Vec<Rule>> {
        match level {
            PermissionLevel::Deny => &mut self.deny,
            PermissionLevel::Ask => &mut self.ask,
            PermissionLevel::Allow => &mut self.allow,
        }
    }
}

impl Policy {
    pub(super) fn rules(&self) -> RuleLists {
        sys::lock(&self.rules).clone()
    }

    /// Adds all of the rules for this process, or none of them.
    pub fn allow(&self, rules: &[String]) -> Result<()> {
        ensure!(!self.only_managed_rules, ONLY_MANAGED);
        let added =
            rules.iter().map(|written| self.parse(written, PermissionLevel::Allow)).collect::<Result<Vec<_>>>()?;
        Arc::make_mut(&mut sys::lock(&self.rules).allow).extend(added);
        Ok(())
    }

    /// Saves a rule in the project's local settings and puts it in force. Returns what to tell the user. It blocks.
    pub fn add_rule(&self, list: &str, written: &str) -> Result<String> {
        let level = level_of(list)?;
        ensure!(level != PermissionLevel::Allow || !self.only_managed_rules, ONLY_MANAGED);
        ensure!(!written.trim().contains('\n'), "Give one rule at a time.");
        let rule = self.parse(written, level)?;
        let is_known = self.rules().list(level).iter().any(|it| it.written == rule.written && self.is_local(it));
        ensure!(!is_known, "{} is in permissions.{list} already.", rule.written);
        config::save_local_item(&self.paths, &format!("permissions.{list}"), rule.written.as_str().into())?;
        let caveat = rule.caveat.map(|caveat| format!(" Note that {caveat}.")).unwrap_or_default();
        let done = format!("Added {} to permissions.{list}.{caveat}{}", rule.written, sandbox_note(&rule, level));
        Arc::make_mut(sys::lock(&self.rules).list(level)).push(rule);
        Ok(done)
    }

    /// The reverse of [`Self::add_rule`].
    pub fn remove_rule(&self, list: &str, written: &str) -> Result<String> {
        let level = level_of(list)?;
        let is_meant = |rule: &Rule| rule.written == written && self.is_local(rule);
        let Some(rule) = self.rules().list(level).iter().find(|rule| is_meant(rule)).cloned() else {
            bail!("{} is not in this project's local settings.", text::one_line(written, 120));
        };
        config::remove_local_item(&self.paths, &format!("permissions.{list}"), &written.into())?;
        let mut rules = sys::lock(&self.rules);
        let rules = Arc::make_mut(rules.list(level));
        rules.retain(|rule| !is_meant(rule));
        Ok(match rules.iter().find(|rule| rule.written == written) {
            Some(other) => format!("Removed {written} here, but it still holds by {}.", other.source),
            None => format!("Removed {written}.{}", sandbox_note(&rule, level)),
        })
    }

    fn parse(&self, written: &str, level: PermissionLevel) -> Result<Rule> {
        Rule::parse(written, level, ADDED.to_owned(), &self.paths, self.tools).map_err(|flaw| {
            let (RuleError::Malformed(why) | RuleError::Unsupported(why)) = flaw;
            anyhow!("cannot use the rule `{}`: {why}", text::one_line(written, 120))
        })
    }

    fn is_local(&self, rule: &Rule) -> bool {
        let file = self.paths.shown(&self.paths.checkout.join(config::LOCAL_FILE));
        rule.source == ADDED || rule.source.rsplit_once(':').is_some_and(|(name, _)| name == file)
    }

    pub fn report(&self) -> Report {
        let adding = |key: char, list: &str| RowOption {
            key,
            label: format!("add to {list}"),
            draft: Some(String::new()),
            act: RowAction::AddRule { list: list.to_owned() },
        };
        let additions = [adding('a', "allow"), adding('s', "ask"), adding('d', "deny")];
        let mut rules = self.rules();
        let mut rows = Vec::new();
        for (level, list, heading) in LISTS {
            for rule in rules.list(level).iter() {
                let act = RowAction::RemoveRule { list: list.to_owned(), rule: rule.written.clone() };
                let removal =
                    self.is_local(rule).then(|| RowOption { key: 'x', label: "remove".to_owned(), draft: None, act });
                let row = Row::new(heading, text::reveal(&rule.written), &rule.source);
                rows.push(Row { offers: removal.into_iter().collect(), ..row });
            }
        }
        let PermissionSettings { read, write, exec, secret_exceptions, .. } = &self.settings;
        for (class, level) in [("read", read), ("write", write), ("exec", exec)] {
            rows.push(Row::new("Without a rule", class, format!("{level:?}").to_lowercase()));
        }
        rows.extend(self.paths.workspace().map(|folder| Row::new("Workspace", folder.to_string_lossy(), "")));
        rows.extend(secret_exceptions.iter().map(|path| Row::new("Not secret", path, "")));
        let warning = |section: &str, line: &String| Row { tone: Tone::Warning, ..Row::new(section, line, "") };
        rows.extend(self.untrusted.iter().map(|line| warning("Ignored until the folder is trusted", line)));
        rows.extend(self.skipped.iter().map(|line| warning("Not understood", line)));
        rows.iter_mut().for_each(|row| row.offers.extend_from_slice(&additions));
        Report { title: "Permissions".to_owned(), rows, empty: String::new() }
    }
}

fn level_of(list: &str) -> Result<PermissionLevel> {
    let found = LISTS.iter().find(|(_, name, _)| *name == list).map(|(level, ..)| *level);
    found.ok_or_else(|| anyhow!("Rules go in allow, ask or deny, and not in {:?}.", text::one_line(list, 40)))
}

/// The sandbox finds the files to hide once.
fn sandbox_note(rule: &Rule, level: PermissionLevel) -> &'static str {
    match level == PermissionLevel::Deny && rule.path_pattern("Read").is_some() {
        true => " What the sandbox hides from programs changes at the next start.",
        false => "",
    }
}
