//! The services that outlive a session: `/clear` and `/resume` keep them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use tokio_util::task::TaskTracker;

use super::extensions::Extensions;
use super::language_servers;
use super::memory::MemoryHandle;
use crate::agent::ActiveGuards;
use crate::client::Events;
use crate::config::{Config, RunnerKind};
use crate::hooks::Hooks;
use crate::lsp::LanguageServers;
use crate::memory::{SECRET_VARIABLES, secrets_in};
use crate::policy::Policy;
use crate::protocol::{Confinement, SessionId};
use crate::provider::Models;
use crate::sandbox::{self, Runner, SandboxLimits};
use crate::session::Sessions;
use crate::sys::clock::Clock;
use crate::sys::keys::{Redactor, is_secret_name};
use crate::sys::{self, temp};
use crate::team::AgentKinds;
use crate::worktree::{Worktree, Worktrees};

/// They usually hold a key.
const COLLECTOR_HEADERS: [&str; 2] = ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];
/// The default of `max_turns` where a person, a budget or a goal bounds the work.
const LONG_RUN_MAX_TURNS: u32 = 500;
/// Quitting waits no longer than this for the observer.
const OBSERVER_TIMEOUT: Duration = Duration::from_millis(300);

/// Follows each session that the project opens, whichever front end drives it, until that is closed.
pub type Observer = Box<dyn Fn(SessionId, Events) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Project {
    pub config: Arc<Config>,
    pub(super) audience: Audience,
    pub(super) clock: Clock,
    pub(super) sessions: Sessions,
    pub(super) models: Arc<Models>,
    pub(super) policy: Arc<Policy>,
    pub(super) hooks: Arc<Hooks>,
    pub(super) runner: Arc<dyn Runner>,
    pub(super) extensions: Arc<Extensions>,
    pub(super) language_servers: Arc<LanguageServers>,
    pub(super) memory: Arc<MemoryHandle>,
    pub(super) worktrees: Arc<Worktrees>,
    /// The one that the whole project is run in, if any.
    pub(super) worktree: Option<Worktree>,
    limits: SandboxLimits,
    observer: Option<Observer>,
    observing: TaskTracker,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Somebody at the terminal.
    Person,
    /// Somebody who answers questions in an editor.
    Editor,
    /// A program that approves each call, over standard input.
    Program,
    Script,
}

impl Project {
    /// On the path to the first frame: whatever is slow must start later, or in the background.
    pub fn new(
        mut config: Config,
        models: Models,
        audience: Audience,
        worktree: Option<Worktree>,
        observer: Option<Observer>,
    ) -> Result<Arc<Self>> {
        config.warnings.extend(sandbox::take_notices(&config.paths.project));
        let is_bounded =
            audience != Audience::Script || config.settings.max_budget_usd.is_some() || config.goal.is_some();
        if is_bounded && !config.is_set("max_turns") {
            config.settings.max_turns = LONG_RUN_MAX_TURNS;
        }
        let config = Arc::new(config);
        let policy = Arc::new(Policy::new(&config)?.attended(audience != Audience::Script));
        let hides = {
            let policy = policy.clone();
            Arc::new(move |path: &Path| policy.hides(path))
        };
        let denies = {
            let policy = policy.clone();
            Arc::new(move |path: &Path| policy.denies(path))
        };
        let mut key_variables = models.key_variables();
        key_variables.extend(SECRET_VARIABLES.into_iter().chain(COLLECTOR_HEADERS).map(str::to_owned));
        key_variables.extend(config.settings.search.key_variable().map(str::to_owned));
        let limits =
            SandboxLimits { hidden: policy.hidden_paths(), hides, denies, key_variables: key_variables.clone() };
        let clock = Clock::default();
        let extensions = Extensions::new(&config, &policy, key_variables);
        let runner = sandbox::runner(&config, limits.clone())?;
        let is_confined = runner.confinement() != Confinement::None;
        ensure!(
            is_confined || !config.managed.needs_sandbox,
            "the managed settings require a sandbox, and none works here"
        );
        let granting = Arc::downgrade(&runner);
        policy.follow_granted_ports(move || granting.upgrade().map(|it| it.granted_ports()).unwrap_or_default());
        Ok(Arc::new(Self {
            audience,
            language_servers: Arc::new(language_servers::new(
                &config,
                runner.clone(),
                policy.clone(),
                extensions.notice_sender.clone(),
            )?),
            memory: MemoryHandle::new(&config, &models, clock.clone(), extensions.notice_sender.clone()),
            clock,
            sessions: Sessions::of(&config.paths.project),
            extensions,
            models: Arc::new(models),
            worktrees: Worktrees::new(&config, limits.hides.clone()),
            worktree,
            hooks: Arc::new(Hooks::new(&config, &*policy)?),
            policy,
            runner,
            limits,
            observer,
            observing: TaskTracker::new(),
            config,
        }))
    }

    pub(super) fn redactor(&self) -> Redactor {
        let Config { settings, env, .. } = &*self.config;
        let search_key = settings.search.key_variable().and_then(|name| env.get(name));
        let in_settings = settings.env.iter().filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value.as_str());
        let others = search_key.into_iter().chain(in_settings).map(str::to_owned);
        let keys = self.models.secrets().into_iter().chain(secrets_in(env)).chain(others);
        Redactor::new(keys).with_fetched(self.models.fetched_keys())
    }

    pub(super) fn agent_kinds(&self) -> AgentKinds {
        AgentKinds::load(&self.config, &|guards| ActiveGuards::check(guards, &self.policy))
    }

    /// A runner with a container of its own, for one sub-agent.
    pub(super) fn container(&self) -> Result<Arc<dyn Runner>> {
        let mut config = (*self.config).clone();
        config.settings.sandbox.runner = RunnerKind::Docker;
        sandbox::runner(&config, self.limits.clone())
    }

    /// Removes the project's own worktree if it holds no work, or else says where that work is.
    pub async fn leave_worktree(&self) -> Option<String> {
        let worktree = self.worktree.as_ref()?;
        (!worktree.remove_if_merged().await.unwrap_or(false)).then(|| {
            let location = worktree.location();
            let name = &worktree.name;
            format!("The work is kept in {location}. Go on with `longrein -c -w {name}`; /merge there brings it back.")
        })
    }

    /// Where agents left work unmerged, for a person, whose screen is gone by now. A script was told at the time.
    pub fn unmerged_work_notices(&self) -> Vec<String> {
        let kept = self.worktrees.kept().into_iter().filter(|_| self.audience != Audience::Script);
        kept.map(|location| format!("Work that is not merged is kept in {location}. /agents can merge it.")).collect()
    }

    /// What the sandbox took back after the last call had returned.
    pub fn sandbox_notices(&self) -> Vec<String> {
        sandbox::take_notices(&self.config.paths.project)
    }

    /// `events` is asked only if there is an observer.
    pub(super) fn observe(&self, session: &SessionId, events: impl FnOnce() -> Events) {
        if let Some(observer) = &self.observer {
            self.observing.spawn(observer(session.clone(), events()));
        }
    }

    pub async fn shut_down(&self) {
        self.observing.close();
        self.language_servers.shut_down();
        let observed = tokio::time::timeout(OBSERVER_TIMEOUT, self.observing.wait());
        let _ = tokio::join!(observed, self.runner.shut_down(), self.extensions.servers.shut_down());
        if let Some(folder) = self.config.paths.temp.folder().map(ToOwned::to_owned) {
            sys::blocking(move || temp::remove(&folder)).await;
        }
    }
}
