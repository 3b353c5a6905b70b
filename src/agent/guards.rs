//! What the headers of an agent's kind, and of the skills that it has used, hold it to.
//!
//! They only ever restrict, and a child starts with those of its parent. So delegating is no way around them.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use crate::hooks::{Hook, HookSet};
use crate::policy::{DenyRules, Policy};
use crate::protocol::{Guards, Mode};
use crate::sys::lock;

#[derive(Default)]
pub struct ActiveGuards {
    is_child: bool,
    /// They stay until the agent stops.
    hooks: Mutex<Vec<Arc<Hook>>>,
    lasting: Limits,
    /// From skills.
    this_turn: Mutex<Limits>,
}

#[derive(Clone, Default)]
struct Limits {
    denied: DenyRules,
    modes: Vec<Mode>,
}

impl ActiveGuards {
    /// An error if one of them could not hold. Otherwise warnings, of what has no meaning here.
    pub fn check(guards: &Guards, policy: &Policy) -> Result<Vec<String>> {
        policy.deny_rules(&guards.denied, &guards.file)?;
        Ok(HookSet::of_header(guards, false, policy)?.skipped)
    }

    pub fn for_child(&self, its_own: &Guards, policy: &Policy) -> Result<Arc<Self>> {
        let mut hooks = self.hooks();
        hooks.retain(|hook| hook.is_about_calls());
        hooks.extend(HookSet::of_header(its_own, true, policy)?.hooks);
        let mut lasting = self.limits();
        lasting.add(its_own, policy)?;
        Ok(Arc::new(Self { is_child: true, hooks: Mutex::new(hooks), lasting, this_turn: Mutex::default() }))
    }

    pub(super) fn add_skill(&self, guards: &Guards, policy: &Policy) -> Result<()> {
        let added = HookSet::of_header(guards, self.is_child, policy)?.hooks;
        let mut hooks = lock(&self.hooks);
        hooks.retain(|hook| hook.source() != guards.file);
        hooks.extend(added);
        lock(&self.this_turn).add(guards, policy)
    }

    pub(super) fn end_turn(&self) {
        *lock(&self.this_turn) = Limits::default();
    }

    /// For when the user has approved a plan, and chosen the mode to go on in.
    pub(super) fn lift_modes_of_skills(&self) {
        lock(&self.this_turn).modes.clear();
    }

    pub(super) fn hooks(&self) -> Vec<Arc<Hook>> {
        lock(&self.hooks).clone()
    }

    pub(super) fn limit_mode(&self, mode: Mode) -> Mode {
        self.lasting.modes.iter().chain(&lock(&self.this_turn).modes).copied().fold(mode, stricter)
    }

    pub(super) fn denied(&self) -> DenyRules {
        self.limits().denied
    }

    fn limits(&self) -> Limits {
        let mut all = self.lasting.clone();
        let this_turn = lock(&self.this_turn).clone();
        all.denied.extend(this_turn.denied);
        all.modes.extend(this_turn.modes);
        all
    }
}

impl Limits {
    fn add(&mut self, guards: &Guards, policy: &Policy) -> Result<()> {
        self.denied.extend(policy.deny_rules(&guards.denied, &guards.file)?);
        self.modes.extend(guards.mode);
        Ok(())
    }
}

/// A mode that allows nothing that `current` does not, and is as strict as `limit` where that is stricter.
fn stricter(current: Mode, limit: Mode) -> Mode {
    let looseness = |mode| match mode {
        Mode::Plan => 0,
        Mode::DontAsk => 1,
        Mode::Default => 2,
        Mode::Review => 3,
        Mode::AcceptEdits => 4,
        Mode::Sandboxed | Mode::Auto => 5,
        Mode::BypassPermissions => 6,
    };
    match (current, limit) {
        // Each lets through something that the other asks about.
        (Mode::AcceptEdits, Mode::Review) => Mode::Default,
        (Mode::BypassPermissions, Mode::Auto) => Mode::Sandboxed,
        _ => std::cmp::min_by_key(current, limit, |mode| looseness(*mode)),
    }
}
