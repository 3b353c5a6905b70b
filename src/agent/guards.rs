//! The hooks, deny rules and mode limits from the front matter of an agent's definition and of its skills.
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
    permanent: Restrictions,
    /// From skills.
    this_turn: Mutex<Restrictions>,
}

#[derive(Clone, Default)]
struct Restrictions {
    denied: DenyRules,
    modes: Vec<Mode>,
}

impl ActiveGuards {
    /// Fails if a guard cannot be enforced. Otherwise returns warnings about the parts that are ignored.
    pub fn check(guards: &Guards, policy: &Policy) -> Result<Vec<String>> {
        policy.deny_rules(&guards.denied, &guards.file)?;
        Ok(HookSet::of_header(guards, false, policy)?.skipped)
    }

    pub fn for_child(&self, child_guards: &Guards, policy: &Policy) -> Result<Arc<Self>> {
        let mut hooks = self.hooks();
        hooks.retain(|hook| hook.is_tool_hook());
        hooks.extend(HookSet::of_header(child_guards, true, policy)?.hooks);
        let mut permanent = self.restrictions();
        permanent.add(child_guards, policy)?;
        Ok(Arc::new(Self { is_child: true, hooks: Mutex::new(hooks), permanent, this_turn: Mutex::default() }))
    }

    pub(super) fn add_skill(&self, guards: &Guards, policy: &Policy) -> Result<()> {
        let added = HookSet::of_header(guards, self.is_child, policy)?.hooks;
        let mut hooks = lock(&self.hooks);
        hooks.retain(|hook| hook.source() != guards.file);
        hooks.extend(added);
        lock(&self.this_turn).add(guards, policy)
    }

    pub(super) fn end_turn(&self) {
        *lock(&self.this_turn) = Restrictions::default();
    }

    /// For when the user has approved a plan, and chosen the mode to go on in.
    pub(super) fn clear_skill_modes(&self) {
        lock(&self.this_turn).modes.clear();
    }

    pub(super) fn hooks(&self) -> Vec<Arc<Hook>> {
        lock(&self.hooks).clone()
    }

    pub(super) fn limit_mode(&self, mode: Mode) -> Mode {
        self.permanent.modes.iter().chain(&lock(&self.this_turn).modes).copied().fold(mode, stricter)
    }

    pub(super) fn denied(&self) -> DenyRules {
        self.restrictions().denied
    }

    fn restrictions(&self) -> Restrictions {
        let mut all = self.permanent.clone();
        let this_turn = lock(&self.this_turn).clone();
        all.denied.extend(this_turn.denied);
        all.modes.extend(this_turn.modes);
        all
    }
}

impl Restrictions {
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
