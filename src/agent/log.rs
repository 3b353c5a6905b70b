//! An agent's log as the actor holds it. State changes one way: append, apply, publish.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Profile, Services};
use crate::protocol::Effort;
use crate::protocol::{AgentId, Body, Event, Live, ModelName, Notice, Record, Reply, Seq, Spend, Status};
use crate::sandbox::Runner;
use crate::session::{Journal, SessionOptions, State, Syncer};

pub struct AgentLog {
    services: Arc<Services>,
    runner: Arc<dyn Runner>,
    id: AgentId,
    journal: Journal,
    /// Logged with the next turn, so that merely opening a session writes nothing.
    options: SessionOptions,
    /// A skill's model, until the turn ends.
    skill_model: Option<ModelName>,
    skill_effort: Option<Effort>,
    /// The fallback that is answering in place of the chosen model.
    fallback_model: Option<ModelName>,
    /// Windows that turned out smaller than the model table says.
    learned_windows: HashMap<ModelName, u64>,
    status: watch::Sender<Arc<Status>>,
}

impl AgentLog {
    pub fn new(services: Arc<Services>, profile: &Profile, journal: Journal, options: SessionOptions) -> Self {
        let first = Arc::new(Status {
            model: options.model.clone(),
            effort: options.effort,
            mode: options.mode,
            confinement: profile.runner.confinement(),
            context_used: 0,
            context_window: 0,
            spend: Spend::default(),
            colour: profile.child.as_ref().and_then(|child| child.colour.clone()),
        });
        let id = profile.id.clone();
        let status = watch::Sender::new(first);
        let mut log = Self {
            services,
            runner: profile.runner.clone(),
            id,
            journal,
            options,
            skill_model: None,
            skill_effort: None,
            fallback_model: None,
            learned_windows: HashMap::new(),
            status,
        };
        log.refresh_status();
        log
    }

    pub fn state(&self) -> &State {
        self.journal.state()
    }

    pub fn options(&self) -> &SessionOptions {
        &self.options
    }

    /// The model to ask.
    pub fn model(&self) -> &ModelName {
        self.skill_model.as_ref().unwrap_or(&self.options.model)
    }

    pub fn effort(&self) -> Option<Effort> {
        self.skill_effort.or(self.options.effort)
    }

    pub fn use_skill_effort(&mut self, effort: Effort) {
        self.skill_effort = Some(effort);
        self.refresh_status();
    }

    pub fn use_skill_model(&mut self, model: ModelName) {
        self.fallback_model = Some(model.clone());
        self.skill_model = Some(model);
        self.refresh_status();
    }

    /// All that is stored, or sent to a model, passes here. So this is where secrets are redacted.
    pub fn commit(&mut self, record: Record) -> anyhow::Result<Seq> {
        // Money that was spent counts against the budget even if the log cannot take it.
        if let Record::Reply(Reply { metrics, .. }) | Record::Aside(metrics) = &record {
            self.services.budget.add(metrics);
        }
        if matches!(record, Record::TurnEnded { .. }) {
            self.skill_effort = None;
            if self.skill_model.take().is_some() {
                self.fallback_model = None;
            }
        }
        let entry = self.journal.append(self.services.redactor.redact_fields(record))?;
        let seq = entry.seq;
        let answering = match &entry.record {
            Record::Reply(reply) => Some(&reply.metrics.model),
            Record::Retried { fallback, .. } => fallback.as_ref(),
            _ => None,
        };
        if let Some(model) = answering {
            self.fallback_model = (*model != self.options.model).then(|| model.clone());
        }
        self.services.publisher.publish(Event { agent: self.id.clone(), body: Body::Committed(entry) });
        self.refresh_status();
        Ok(seq)
    }

    /// For an entry that nothing waits for.
    pub fn commit_or_warn(&mut self, record: Record) {
        if let Err(error) = self.commit(record) {
            self.warn_unsaved(&error);
        }
    }

    pub fn warn_unsaved(&self, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.live(Live::Notice(Notice::error(format!("{error:#}. Mend that, then send the prompt again."))));
    }

    pub fn live(&self, live: Live) {
        self.services.publisher.live(&self.id, live);
    }

    pub fn syncer(&self) -> Syncer {
        self.journal.syncer()
    }

    pub fn set_options(&mut self, change: impl FnOnce(&mut SessionOptions)) {
        let model = self.options.model.clone();
        change(&mut self.options);
        if self.options.model != model {
            (self.skill_model, self.fallback_model) = (None, None);
            self.learned_windows.clear();
        }
        if self.state().options.is_some()
            && let Err(error) = self.commit_options()
        {
            self.warn_unsaved(&error);
        }
        self.refresh_status();
    }

    pub fn commit_options(&mut self) -> anyhow::Result<()> {
        if self.state().options.as_ref() != Some(&self.options) {
            let SessionOptions { model, effort, mode, review_by_default } = self.options.clone();
            self.commit(Record::Configured { model, effort, mode, review_by_default })?;
        }
        Ok(())
    }

    pub fn limit_window(&mut self, tokens: u64) {
        let model = self.status.borrow().model.clone();
        self.learned_windows.insert(model, tokens);
        self.refresh_status();
    }

    pub fn watch_status(&self) -> watch::Receiver<Arc<Status>> {
        self.status.subscribe()
    }

    pub fn refresh_status(&mut self) {
        let last = self.status.borrow().clone();
        let model = self.fallback_model.as_ref().unwrap_or(self.model());
        let learned_window = self.learned_windows.get(model).copied().unwrap_or(u64::MAX);
        let status = Status {
            model: model.clone(),
            effort: self.effort(),
            colour: last.colour.clone(),
            mode: self.options.mode,
            confinement: self.runner.confinement(),
            context_used: self.state().context_tokens(),
            context_window: self.services.models.context_window(model).min(learned_window),
            spend: self.services.budget.total(),
        };
        if *last != status {
            let status = Arc::new(status);
            self.status.send_replace(status.clone());
            self.live(Live::Status(status));
        }
    }
}
