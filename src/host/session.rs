//! Opening and closing one session.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::agent_spec::AgentSpec;
use super::agents::AgentSupervisor;
use super::bus::EventBus;
use super::goal;
use super::memory::{MemoryArchiver, Recall};
use super::project::{Audience, Project};
use super::subscription::Subscription;
use crate::agent::{Agent, Budget, CurrentCheckout, IdleTask, OpenQuestions, Publisher, Services};
use crate::client::Events;
use crate::config::Config;
use crate::hooks::{Caller, HookEvent};
use crate::protocol::{
    AgentId, Cursor, ErrorCode, Live, Mode, Notice, RequestError, SessionId, SessionInfo, SessionTarget,
};
use crate::session::{ClaudeSessions, Journal, SessionDir, SessionOptions};
use crate::sys::blocking;
use crate::tools::{Checkout, Jobs};
use crate::workspace::Checkpoints;

/// Quitting waits no longer than this for `SessionEnd` hooks.
const END_HOOK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Session {
    pub project: Arc<Project>,
    pub services: Arc<Services>,
    pub bus: Arc<EventBus>,
    pub checkpoints: Arc<Checkpoints>,
    pub supervisor: Arc<AgentSupervisor>,
    pub lead: Agent,
    pub memory: Arc<MemoryArchiver>,
    stopped: OnceCell<()>,
    end_hooks: OnceCell<()>,
}

impl Session {
    /// `inherited_options` is what the user had chosen in the session that this one follows.
    pub fn open(
        project: Arc<Project>,
        target: &SessionTarget,
        inherited_options: Option<SessionOptions>,
    ) -> Result<Arc<Self>> {
        let config = &project.config;
        let lead = AgentId::lead();
        let new_id = config.session_id.as_ref().filter(|_| inherited_options.is_none());
        let (folder, damage) = folder_for(&project, target, new_id)?;
        let (journal, mut notices) =
            Journal::open(&folder, &lead, &config.paths.cwd, project.clock.clone(), config.tools)?;
        notices.extend(damage);
        let source = match (target, &inherited_options) {
            (SessionTarget::New, None) => "startup",
            (SessionTarget::New, Some(_)) => "clear",
            _ => "resume",
        };
        if inherited_options.is_none() {
            notices.extend(project.warnings());
        }
        // A script has no other way to take back the goal of an earlier run.
        let sets_goal = inherited_options.is_none()
            && (config.goal.is_some() || project.audience == Audience::Script)
            && config.goal != journal.state().goal;
        let options = match (inherited_options, &journal.state().options) {
            (Some(inherited_options), None) => inherited_options,
            (_, logged) => options_for(&project, logged.as_ref(), &mut notices)?,
        };
        tracing::info!(session = %folder.id, model = %options.model, source, "session opened");

        let bus = Arc::new(EventBus::new(notices));
        project.extensions.open(&bus);
        bus.register(&lead, journal.state());
        let checkpoints = Checkpoints::open(config, &config.paths.root, &folder.id);
        checkpoints.warm_up();
        let services = Arc::new(Services {
            config: config.clone(),
            clock: project.clock.clone(),
            folder,
            models: project.models.clone(),
            redactor: Arc::new(project.redactor()),
            policy: project.policy.clone(),
            hooks: project.hooks.clone(),
            jobs: Jobs::new(),
            language_servers: project.language_servers.clone(),
            lead_turn: Arc::new(journal.state().turns.last().copied().unwrap_or(0).into()),
            asks: Arc::new(OpenQuestions::new(
                project.audience != Audience::Script,
                project.audience == Audience::Program,
                bus.clone(),
            )),
            budget: Arc::new(Budget::new(config.settings.max_budget_usd, journal.state().spend)),
            publisher: bus.clone(),
        });
        let main_checkout =
            Checkout { paths: Arc::new(config.paths.clone()), checkpoints: checkpoints.clone(), is_isolated: false };
        let supervisor = AgentSupervisor::new(project.clone(), services.clone(), bus.clone(), main_checkout.clone())?;
        supervisor.spawner.register_logs();
        publish_jobs(&services.jobs, bus.clone());
        let spec = AgentSpec {
            id: lead,
            current_checkout: CurrentCheckout::new(main_checkout),
            runner: project.runner.clone(),
            tool_filter: project.enabled_tools(),
            max_turns: config.settings.max_turns,
            is_teammate: false,
            child: None,
        };
        let mut profile = project.profile_for(&supervisor, &services, spec);
        profile.sources.push(Recall::new(project.memory.clone(), services.folder.clone(), source == "clear"));
        let lead = Agent::spawn(services.clone(), profile, journal, options);
        if sets_goal {
            goal::set(&lead, config.goal.as_deref())?;
        }
        lead.schedule(IdleTask::StartHooks { source });
        supervisor.start(lead.clone());
        let memory = MemoryArchiver::new(project.memory.clone(), services.clone(), lead.clone());
        if project.audience != Audience::Script {
            memory.start(Subscription::new(bus.clone(), services.folder.clone(), Cursor::Now));
        }
        let session = Self {
            project,
            services,
            bus,
            checkpoints,
            supervisor,
            lead,
            memory,
            stopped: OnceCell::new(),
            end_hooks: OnceCell::new(),
        };
        session.project.observe(session.id(), || session.subscribe(Cursor::Now));
        Ok(Arc::new(session))
    }

    pub fn id(&self) -> &SessionId {
        &self.services.folder.id
    }

    pub fn if_running(&self) -> Result<&Self, RequestError> {
        let ended = || RequestError::new(ErrorCode::NotAttached, "That session has ended. Nothing was sent.");
        (!self.bus.ended.is_cancelled()).then_some(self).ok_or_else(ended)
    }

    pub fn info(&self) -> SessionInfo {
        let Config { settings, paths, tools, .. } = &*self.project.config;
        SessionInfo {
            id: self.id().clone(),
            is_demo: self.lead.status().model.provider() == "demo",
            modes: self.project.offered_modes(),
            default_mode: self.project.interface_mode(),
            cwd: paths.cwd.clone(),
            root: paths.root.clone(),
            home: paths.home.clone(),
            max_turns: settings.max_turns,
            max_budget_usd: settings.max_budget_usd,
            tools: tools.kinds(),
        }
    }

    pub fn subscribe(&self, cursor: Cursor) -> Events {
        Box::new(Subscription::new(self.bus.clone(), self.services.folder.clone(), cursor))
    }

    /// Ends turns and jobs, and saves and unlocks the logs. A second call waits for the first.
    pub async fn stop(&self) {
        self.stopped.get_or_init(|| self.stop_once()).await;
    }

    /// Runs the `SessionEnd` hooks, once.
    pub async fn run_end_hooks(&self, reason: &str) {
        self.end_hooks.get_or_init(|| self.run_end_hooks_once(reason)).await;
    }

    async fn stop_once(&self) {
        tokio::join!(self.supervisor.close(), self.lead.stop());
        if !self.services.asks.attended {
            self.revert_unreviewed().await;
        }
        self.bus.ended.cancel();
        self.services.jobs.stop_all().await;
        self.memory.close().await;
    }

    async fn run_end_hooks_once(&self, reason: &str) {
        let folder = &self.services.folder;
        let agent = AgentId::lead();
        let caller = Caller {
            session: folder.id.clone(),
            transcript: folder.log(&agent),
            agent,
            cwd: self.project.config.paths.cwd.clone(),
            mode: self.lead.status().mode,
        };
        let end_hooks = self.services.hooks.run(&caller, HookEvent::SessionEnd { reason });
        if tokio::time::timeout(END_HOOK_TIMEOUT, end_hooks).await.is_err() {
            tracing::warn!("SessionEnd hooks were stopped after {END_HOOK_TIMEOUT:?}");
        }
    }

    /// With nobody to ask, what jobs and interrupted commands changed in the review mode is not kept.
    async fn revert_unreviewed(&self) {
        self.services.jobs.stop_all().await;
        let checkpoints = self.checkpoints.clone();
        let text = match blocking(move || checkpoints.revert_unreviewed()).await {
            Ok(names) if names.is_empty() => return,
            Ok(names) => format!("Nobody could review these changes, so they were taken back: {}.", names.join(", ")),
            Err(error) => format!("Changes that nobody reviewed are still in your files: {error:#}"),
        };
        self.bus.warn(text);
    }
}

fn publish_jobs(jobs: &Jobs, bus: Arc<EventBus>) {
    let mut running = jobs.watch_running();
    tokio::spawn(async move {
        while let Some(Ok(())) = bus.ended.run_until_cancelled(running.changed()).await {
            let jobs = running.borrow_and_update().clone();
            bus.live(&AgentId::lead(), Live::Jobs(jobs));
        }
    });
}

/// A new one gets `new_id`, if that is given. Also returns what a copy of Claude Code's session lacks.
fn folder_for(
    project: &Project,
    target: &SessionTarget,
    new_id: Option<&SessionId>,
) -> Result<(SessionDir, Option<Notice>)> {
    let config = &project.config;
    let (SessionTarget::Resume(id) | SessionTarget::Fork(id)) = target else {
        return Ok((project.sessions.create_as(new_id)?, None));
    };
    let original = match project.sessions.find(id) {
        Ok(original) => original,
        Err(missing) => {
            let theirs = ClaudeSessions::of(&config.paths).records(id).ok_or(missing)??;
            let copy = project.sessions.create_as(new_id)?;
            let (mut journal, _) =
                Journal::open(&copy, &AgentId::lead(), &config.paths.cwd, project.clock.clone(), config.tools)?;
            let redactor = project.redactor();
            theirs
                .records
                .into_iter()
                .try_for_each(|record| journal.append(redactor.redact_fields(record)).map(drop))?;
            return Ok((copy, theirs.damage));
        }
    };
    if matches!(target, SessionTarget::Resume(_)) {
        return Ok((original, None));
    }
    let copy = project.sessions.fork(&original, new_id)?;
    Checkpoints::fork(config, &config.paths.root, &original.id, &copy.id)?;
    Ok((copy, None))
}

/// What was given for this run beats what the session was left with, which beats the settings files.
fn options_for(
    project: &Project,
    logged: Option<&SessionOptions>,
    notices: &mut Vec<Notice>,
) -> Result<SessionOptions> {
    let config = &project.config;
    let models = &project.models;
    let kept = |key| logged.filter(|_| !config.is_overridden(key));
    let resumed = kept("model").and_then(|options| {
        let passed_over = |error: &anyhow::Error| {
            notices.push(Notice::warning(format!("Not going on with {}: {error:#}", options.model)))
        };
        models.resolve(options.model.as_str()).inspect_err(passed_over).ok()
    });
    let model = match (resumed, &config.settings.model) {
        (Some(model), _) => model,
        (None, Some(written)) => models.resolve(written)?,
        (None, None) => {
            let hint =
                "Set a key such as ANTHROPIC_API_KEY, name a local model with --model, or run `longrein` to set one up";
            let missing =
                || RequestError::new(ErrorCode::NoModel, format!("there is no API key and no chosen model. {hint}"));
            let model = models.default_model().ok_or_else(missing)?;
            models.resolve(model.as_str())?
        }
    };
    let inherited = kept("permissions.mode").filter(|options| match options.mode {
        // Bypassing permissions is never inherited: it must be chosen on each run.
        Mode::BypassPermissions => false,
        Mode::Review if options.review_by_default => false,
        mode => project.usable_mode(mode).is_ok(),
    });
    let chosen = inherited.map(|options| options.mode).or(config.settings.permissions.mode);
    let default = if project.audience == Audience::Person { project.interface_mode() } else { Mode::Default };
    Ok(SessionOptions {
        model,
        mode: project.usable_mode(chosen.unwrap_or(default))?,
        review_by_default: default == Mode::Review && chosen != Some(Mode::Review),
        effort: kept("effort").map_or(config.settings.effort, |options| options.effort),
    })
}
