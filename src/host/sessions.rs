//! The open sessions of a server, and the clients that are attached to each.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use super::project::{Audience, Project};
use super::session::Session;
use crate::protocol::{ClientRole, ErrorCode, RequestError, SessionId, SessionTarget};
use crate::session::SessionOptions;
use crate::sys::{self, lock};

/// Names one connection to the server.
pub type ClientId = u64;

#[derive(Default)]
pub struct SessionRegistry {
    open: Mutex<HashMap<SessionId, OpenSession>>,
    /// The `SessionEnd` hooks of sessions that a client has switched away from.
    end_hooks: TaskTracker,
    /// A session or a client has come or gone.
    pub changed: Notify,
}

struct OpenSession {
    session: Arc<Session>,
    clients: HashMap<ClientId, ClientRole>,
    /// It goes on without a holder.
    is_kept: bool,
}

impl OpenSession {
    fn is_held(&self) -> bool {
        self.clients.values().any(|role| *role == ClientRole::Holder)
    }
}

impl SessionRegistry {
    pub fn get(&self, client: ClientId, id: Option<&SessionId>) -> Result<Arc<Session>, RequestError> {
        let open = lock(&self.open);
        let found = id.and_then(|id| open.get(id)).filter(|open| open.clients.contains_key(&client));
        let not_attached = || RequestError::new(ErrorCode::NotAttached, "That session is no longer open here.");
        found.map(|open| open.session.clone()).ok_or_else(not_attached)
    }

    /// Attaches to the session that `target` resumes, if that is open already.
    pub fn attach(&self, client: ClientId, target: &SessionTarget, role: ClientRole) -> Option<Arc<Session>> {
        let SessionTarget::Resume(id) = target else { return None };
        let mut open = lock(&self.open);
        let open = open.get_mut(id).filter(|open| !open.session.bus.ended.is_cancelled())?;
        open.clients.insert(client, role);
        self.changed.notify_one();
        Some(open.session.clone())
    }

    /// Those that have ended too.
    pub fn all(&self) -> Vec<Arc<Session>> {
        lock(&self.open).values().map(|open| open.session.clone()).collect()
    }

    pub fn running(&self) -> Vec<Arc<Session>> {
        self.all().into_iter().filter(|session| session.if_running().is_ok()).collect()
    }

    pub fn is_held(&self, id: &SessionId) -> bool {
        lock(&self.open).get(id).is_some_and(OpenSession::is_held)
    }

    pub fn keep(&self, id: &SessionId) {
        lock(&self.open).get_mut(id).into_iter().for_each(|open| open.is_kept = true);
    }

    /// `inherited_options` is what the user had chosen in the session that this one follows.
    pub async fn open(
        &self,
        client: ClientId,
        project: Arc<Project>,
        target: SessionTarget,
        inherited_options: Option<SessionOptions>,
    ) -> Result<Arc<Session>> {
        let open = move || Session::open(project, &target, inherited_options);
        // The first session has no other to hold up. Opening it here keeps the first frame ahead of its background work.
        let is_first = lock(&self.open).is_empty();
        let session = if is_first { open()? } else { sys::blocking(open).await? };
        self.insert(client, session.clone());
        Ok(session)
    }

    /// A session that has been opened anew keeps its clients.
    pub fn insert(&self, client: ClientId, session: Arc<Session>) {
        let mut open = lock(&self.open);
        let (mut clients, was_kept) =
            open.remove(session.id()).map(|old| (old.clients, old.is_kept)).unwrap_or_default();
        clients.insert(client, ClientRole::Holder);
        let project = &session.project;
        let is_kept =
            was_kept || (project.audience == Audience::Person && project.config.settings.sessions.keep_running);
        open.insert(session.id().clone(), OpenSession { session, clients, is_kept });
        self.changed.notify_one();
    }

    /// Does not wait for the hooks of the session that it leaves.
    pub async fn switch(&self, client: ClientId, from: Arc<Session>, target: SessionTarget) -> Result<Arc<Session>> {
        if target == SessionTarget::Fork(from.id().clone()) {
            // The copy should hold a closed turn, not one that looks like a crash.
            from.lead.interrupt_and_wait().await;
        }
        let reason = if target == SessionTarget::New { "clear" } else { "resume" };
        let next = match self.attach(client, &target, ClientRole::Holder) {
            Some(next) => next,
            None => self.open(client, from.project.clone(), target, from.lead.options().await).await?,
        };
        // The next session takes this one's place, and this one stays kept only for another holder.
        let hand_over = |open: &mut OpenSession| {
            let has_other = open.clients.iter().any(|(other, role)| *other != client && *role == ClientRole::Holder);
            let was_kept = open.is_kept;
            open.is_kept &= has_other;
            was_kept
        };
        if lock(&self.open).get_mut(from.id()).is_some_and(hand_over) {
            self.keep(next.id());
        }
        if next.id() != from.id() && self.detach(client, from.id()) {
            // Makes a concurrent `end` wait for the hooks that are about to start.
            let _stopping = self.end_hooks.token();
            from.stop().await;
            self.end_hooks.spawn(async move { from.run_end_hooks(reason).await });
        }
        Ok(next)
    }

    pub async fn leave(&self, client: ClientId, session: &Session) {
        if self.detach(client, session.id()) {
            self.end(session).await;
        }
    }

    /// For a connection that has closed.
    pub async fn leave_all(&self, client: ClientId) {
        for session in self.all() {
            self.leave(client, &session).await;
        }
    }

    /// Also shuts the session's project down, unless another session is running in it.
    pub async fn end(&self, session: &Session) {
        session.stop().await;
        self.end_hooks.close();
        tokio::join!(session.run_end_hooks("other"), self.end_hooks.wait());
        let shares_project = |open: &OpenSession| {
            Arc::ptr_eq(&open.session.project, &session.project) && !open.session.bus.ended.is_cancelled()
        };
        if !lock(&self.open).values().any(shares_project) {
            session.project.shut_down().await;
        }
    }

    /// Returns whether the session is to end, for lack of a holder.
    fn detach(&self, client: ClientId, id: &SessionId) -> bool {
        let mut open = lock(&self.open);
        let was_last = open
            .get_mut(id)
            .is_some_and(|open| open.clients.remove(&client).is_some() && !open.is_held() && !open.is_kept);
        self.changed.notify_one();
        was_last && open.remove(id).is_some()
    }
}
