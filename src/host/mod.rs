//! Builds the services, supervises the agents and fans out their events. Front ends get a [`Handle`], and no more.

mod archive;
mod commands;
mod cost;
mod crew;
mod doctor;
mod files;
mod grants;
mod hub;
mod knowledge;
mod memory;
mod modes;
mod outfit;
mod permissions;
mod project;
mod reports;
mod restore;
mod session;
mod subscription;

use std::sync::Arc;

use anyhow::Result;

pub use crate::session::InUse;
pub use archive::Archive;
pub use memory::Scribe;
pub use project::{Audience, Observer, Project};
use session::Session;
pub use subscription::Subscription;

use crate::config::Config;
use crate::protocol::{CustomCommand, Mode, ModelChoice, Opening, SessionId, SessionSummary};
use crate::sys;

/// One open session.
#[derive(Clone)]
pub struct Handle(Arc<Session>);

impl Handle {
    /// Opens a project's first session. Must be called inside the runtime.
    pub fn start(project: Arc<Project>, opening: &Opening) -> Result<Self> {
        Session::open(project, opening, None).map(Self::observed)
    }

    fn observed(session: Arc<Session>) -> Self {
        let handle = Self(session);
        handle.0.project.observe(&handle);
        handle
    }

    /// Opens another session of the project, and closes this one if that worked.
    pub async fn open(&self, opening: Opening) -> Result<Self> {
        if opening == Opening::Resume(self.session_id().clone()) {
            return Ok(self.clone());
        }
        if opening == Opening::Fork(self.session_id().clone()) {
            // The copy should hold a closed turn, not one that looks like a crash.
            self.0.lead.settle().await;
        }
        let (project, choice) = (self.0.project.clone(), self.0.lead.choice().await);
        let reason = if opening == Opening::New { "clear" } else { "resume" };
        let next = sys::blocking(move || Session::open(project, &opening, choice)).await?;
        self.0.close(reason).await;
        Ok(Self::observed(next))
    }

    /// Ends turns, jobs and servers, and saves the session.
    pub async fn close(&self) {
        self.0.close("other").await;
        self.0.project.shut_down().await;
    }

    /// Returns once the session is closed, and has told all that it will.
    pub async fn closed(&self) {
        self.0.ended.cancelled().await;
    }

    /// Returns once no agent is working or about to, or the lead's turn has ended badly.
    pub async fn until_quiet(&self) {
        self.0.crew.until_quiet().await;
    }

    /// Every stored entry, then the live state, then `CaughtUp`, then whatever happens.
    pub fn subscribe(&self) -> Subscription {
        Subscription::new(self.0.hub.clone(), self.0.services.folder.clone())
    }

    /// The same without the entries that are stored by now.
    pub fn subscribe_to_news(&self) -> Subscription {
        self.subscribe().without_history()
    }

    pub fn session_id(&self) -> &SessionId {
        &self.0.services.folder.id
    }

    pub fn config(&self) -> &Config {
        &self.0.project.config
    }

    pub fn is_demo(&self) -> bool {
        self.0.lead.status().model.provider() == "demo"
    }

    /// The modes that the user can step through. One that asks nothing is among them only if it was set.
    pub fn modes(&self) -> Vec<Mode> {
        let offered = |mode: &Mode| match mode {
            Mode::Default | Mode::AcceptEdits | Mode::Plan => true,
            Mode::Review | Mode::Sandboxed => self.0.project.usable_mode(*mode).is_ok(),
            Mode::Auto => false,
            Mode::DontAsk | Mode::BypassPermissions => self.config().settings.permissions.mode == Some(*mode),
        };
        Mode::ALL.into_iter().filter(offered).collect()
    }

    pub fn models(&self) -> Vec<ModelChoice> {
        self.0.project.models.choices()
    }

    pub fn commands(&self) -> Vec<CustomCommand> {
        self.0.project.knowledge.commands()
    }

    /// The project's sessions, the last written first.
    pub async fn sessions(&self) -> Vec<SessionSummary> {
        let sessions = self.0.project.sessions.clone();
        sys::blocking(move || sessions.list().collect()).await
    }
}
