//! The live sessions that one browser may reach, and the one way in which its requests get to them.

use axum::http::StatusCode;
use tokio::sync::watch;

use super::HttpError;
use crate::client::{Client, live};
use crate::config::Paths;
use crate::protocol::{Answer, ClientRole, DeviceAccess, ErrorCode, LiveSession, Request, Response, SessionId};
use crate::sys;

pub struct SessionFinder {
    pub access: DeviceAccess,
    paths: Paths,
    /// The session on screen, which changes with `/clear` and `/resume`.
    terminal: Option<watch::Receiver<Client>>,
    /// The one that a device was paired with.
    paired: Option<SessionId>,
}

impl SessionFinder {
    pub fn on_this_machine(paths: &Paths, terminal: Option<watch::Receiver<Client>>) -> Self {
        Self { access: DeviceAccess::Full, paths: paths.clone(), terminal, paired: None }
    }

    pub fn for_device(paths: &Paths, session: SessionId, access: DeviceAccess) -> Self {
        Self { access, paths: paths.clone(), terminal: None, paired: Some(session) }
    }

    /// The session that a page shows unless it names another.
    pub fn own(&self) -> Option<SessionId> {
        self.paired.clone().or_else(|| Some(self.terminal.as_ref()?.borrow().session().id.clone()))
    }

    /// Changes when the terminal turns to another session, and closes when the terminal has left.
    pub fn terminal(&self) -> Option<watch::Receiver<Client>> {
        let mut terminal = self.terminal.clone().filter(|terminal| terminal.has_changed().is_ok())?;
        terminal.mark_unchanged();
        Some(terminal)
    }

    pub async fn running(&self) -> Vec<LiveSession> {
        self.listed().await.into_iter().map(|it| it.session).collect()
    }

    pub async fn client(&self, id: &SessionId) -> Result<Client, HttpError> {
        if let Some(client) = self.terminal().map(|it| it.borrow().clone()).filter(|it| it.session().id == *id) {
            return Ok(client);
        }
        let ended = || HttpError::new(StatusCode::CONFLICT, "That session is not running. Nothing was sent.");
        let listed = self.listed().await.into_iter().find(|it| it.session.id == *id).ok_or_else(ended)?;
        listed.join(ClientRole::Visitor).await.map_err(|error| HttpError::new(StatusCode::CONFLICT, error))
    }

    pub async fn send(&self, id: &SessionId, request: Request) -> Result<Response, HttpError> {
        let client = self.client(id).await?;
        let refuse = |cause: &str| Err(HttpError::new(StatusCode::BAD_REQUEST, cause));
        match &request {
            Request::Submit { input, .. } if input.text.trim().is_empty() && input.images.is_empty() => {
                return refuse("The prompt is empty.");
            }
            Request::SetMode(mode) | Request::Answer { answer: Answer::Plan { mode, .. }, .. }
                if !client.session().modes.contains(mode) =>
            {
                return refuse(&format!("This session has no mode {}.", mode.name()));
            }
            // These are about a connection, which may be the terminal's, or need a yes in the terminal.
            Request::Open { .. }
            | Request::Join { .. }
            | Request::Switch(_)
            | Request::Leave
            | Request::Pairing(_)
            | Request::Limited(_) => {
                return refuse("Only a terminal can do that.");
            }
            _ => {}
        }
        let request = if self.access == DeviceAccess::Full { request } else { Request::Limited(Box::new(request)) };
        client.request(request).await.map_err(|error| {
            let status =
                if error.code == ErrorCode::NotAttached { StatusCode::CONFLICT } else { StatusCode::BAD_REQUEST };
            HttpError::new(status, error)
        })
    }

    async fn listed(&self) -> Vec<live::Listed> {
        let paths = self.paths.clone();
        let mut all = sys::blocking(move || live::list(&paths)).await;
        all.retain(|it| self.access == DeviceAccess::Full || Some(&it.session.id) == self.paired.as_ref());
        all
    }
}
