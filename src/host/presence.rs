//! Makes a server's sessions known to the user's other processes, lets those attach, and ends a session that has been
//! left with nothing to do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture, join_all, select_all};
use tokio::net::UnixListener;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::TaskTracker;

use super::Server;
use super::session::Session;
use crate::client::RemoteControl;
use crate::client::live::{self, Listed, LiveFolder};
use crate::config::Paths;
use crate::protocol::{LiveSession, Notice, SessionId, SessionState};
use crate::sys::{self, desktop, lock, text, unix_socket};

/// The least time between two updates of the list.
const UPDATE_INTERVAL: Duration = Duration::from_millis(100);
/// How long clients have to read the end of the last session.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CLIENTS: usize = 128;

pub struct Presence {
    server: Arc<Server>,
    folder: LiveFolder,
    published: Mutex<HashMap<SessionId, Published>>,
    /// Held by the thread that writes the files. No task takes it.
    writing: Mutex<()>,
    clients: TaskTracker,
}

struct Published {
    listed: LiveSession,
    /// Set while it has no holder and nothing to do.
    ends_at: Option<Instant>,
}

impl Presence {
    /// Only with `remote` can other processes attach.
    pub fn start(server: &Arc<Server>, paths: &Paths, remote: Option<Box<dyn RemoteControl>>) -> Result<Arc<Self>> {
        let folder =
            LiveFolder::create(paths).with_context(|| format!("cannot write to {}", paths.private().display()))?;
        let listener = remote.as_ref().map(|_| folder.listen()).transpose().context("cannot make a socket")?;
        let presence = Arc::new(Self {
            server: server.clone(),
            folder,
            published: Mutex::default(),
            writing: Mutex::default(),
            clients: TaskTracker::new(),
        });
        if let Some((remote, listener)) = remote.zip(listener) {
            server.remote.get_or_init(|| remote);
            tokio::spawn(presence.clone().accept(listener));
        }
        tokio::spawn(presence.clone().follow());
        Ok(presence)
    }

    pub fn has_sessions(&self) -> bool {
        !self.server.sessions.running().is_empty()
    }

    /// Brings the list up to date.
    pub async fn publish(self: &Arc<Self>) {
        let presence = self.clone();
        for (session, text) in sys::blocking(move || presence.write()).await {
            tokio::spawn(alert(session, text));
        }
    }

    /// Returns once every session has ended, by itself or at a client's request.
    pub async fn until_ended(&self) {
        self.clients.close();
        while self.has_sessions() {
            join_all(self.server.sessions.running().iter().map(|session| session.bus.ended.cancelled())).await;
            // A client's request may be about to open the next one.
            let _ = timeout(DRAIN_TIMEOUT, self.clients.wait()).await;
        }
    }

    pub async fn end_all(&self) {
        for session in self.server.sessions.all() {
            self.server.sessions.end(&session).await;
        }
    }

    async fn accept(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((peer, _)) if unix_socket::is_from_user(&peer) && self.clients.len() < MAX_CLIENTS => {
                    self.clients.spawn(self.server.clone().serve(peer));
                }
                Ok(_) => tracing::warn!("a client was refused: a command, another user, or one over {MAX_CLIENTS}"),
                Err(error) => {
                    tracing::warn!("cannot take a client: {error}");
                    sleep(UPDATE_INTERVAL).await;
                }
            }
        }
    }

    async fn follow(self: Arc<Self>) {
        let registry = &self.server.sessions;
        loop {
            let sessions = registry.running();
            let next_end = lock(&self.published).values().filter_map(|it| it.ends_at).min();
            let mut changes: Vec<BoxFuture<()>> = vec![registry.changed.notified().boxed()];
            for bus in sessions.iter().map(|session| &session.bus) {
                changes.extend([bus.changed.notified().boxed(), bus.ended.cancelled().boxed()]);
            }
            let is_stale = lock(&self.published).len() != sessions.len();
            tokio::select! {
                _ = select_all(changes) => {}
                Some(()) = OptionFuture::from(next_end.map(sleep_until)) => {}
                () = std::future::ready(()), if is_stale => {}
            }
            sleep(UPDATE_INTERVAL).await;
            self.publish().await;
            for session in &sessions {
                let ends_at = lock(&self.published).get(session.id()).and_then(|it| it.ends_at);
                if ends_at.is_some_and(|at| at <= Instant::now()) && !registry.is_held(session.id()) {
                    registry.end(session).await;
                }
            }
        }
    }

    /// Returns the sessions that have begun to wait with nobody attached, each with a line that says so.
    fn write(&self) -> Vec<(Arc<Session>, String)> {
        let _writing = lock(&self.writing);
        let sessions = self.server.sessions.running();
        let mut before: HashMap<_, _> =
            lock(&self.published).iter().map(|(id, it)| (id.clone(), (it.listed.clone(), it.ends_at))).collect();
        let mut after = HashMap::new();
        let mut alerts = Vec::new();
        for session in sessions {
            let listed = self.describe(&session);
            let (old, ends_at) = before.remove(&listed.id).unzip();
            if old.is_none() {
                self.resume_devices(&session);
            }
            if old.as_ref() != Some(&listed)
                && let Err(error) = self.folder.publish(&listed)
            {
                tracing::warn!("cannot list the session as live: {error}");
            }
            if listed.state == SessionState::Waiting
                && !listed.is_held
                && old.is_none_or(|old| old.state != listed.state || old.is_held)
            {
                let id = text::head(listed.id.as_str(), 8);
                alerts.push((session.clone(), format!("Session {id} waits for you: {}", listed.title)));
            }
            let is_unused = listed.state == SessionState::Idle && !listed.is_held && !session.bus.has_jobs();
            let limit = Duration::from_secs(session.project.config.settings.sessions.idle_seconds);
            let ends_at = ends_at.flatten().or(Instant::now().checked_add(limit)).filter(|_| is_unused);
            after.insert(listed.id.clone(), Published { listed, ends_at });
        }
        before.keys().for_each(|ended| drop(self.folder.withdraw(ended)));
        *lock(&self.published) = after;
        alerts
    }

    fn describe(&self, session: &Session) -> LiveSession {
        let paths = &session.project.config.paths;
        LiveSession {
            id: session.id().clone(),
            title: session.services.folder.summary().map(|summary| summary.title).unwrap_or_default(),
            cwd: paths.cwd.to_string_lossy().into_owned().into(),
            project: paths.project.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            state: session.bus.state(),
            spend: session.lead.status().spend,
            process: std::process::id(),
            takes_clients: self.server.remote.get().is_some(),
            is_held: self.server.sessions.is_held(session.id()),
        }
    }

    fn resume_devices(&self, session: &Session) {
        let Some(remote) = self.server.remote.get() else { return };
        session.bus.publish_sticky(match remote.resume(session.id()) {
            Ok(names) if names.is_empty() => return,
            Ok(names) => Notice::info(format!("Paired devices can reach this session: {}.", names.join(", "))),
            Err(error) => Notice::warning(format!("No device can reach this session: {error:#}")),
        });
    }
}

/// Tells the desktop, and every terminal that shows another session.
async fn alert(session: Arc<Session>, text: String) {
    let config = &session.project.config;
    let paths = config.paths.clone();
    let mut others = sys::blocking(move || live::list(&paths)).await;
    others.retain(|it| it.session.takes_clients && it.session.is_held);
    others.sort_by_key(|it| it.session.process);
    others.dedup_by_key(|it| it.session.process);
    let telling = others.into_iter().map(|other| tell(other, text.clone()));
    let on_desktop = config.settings.ui.notifications.then(|| desktop::notify(&text, &config.env));
    let _ = tokio::join!(timeout(DRAIN_TIMEOUT, join_all(telling)), OptionFuture::from(on_desktop));
}

async fn tell(other: Listed, text: String) -> Result<()> {
    Ok(other.connect().await?.alert(text).await?)
}
