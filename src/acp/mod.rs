//! The Agent Client Protocol, version 1, on standard input and output, so that an editor can drive sessions.
//!
//! The server takes the editor's messages in order and passes each to its session. A session is a task of its own,
//! so one that works or waits for an answer holds up no other.

mod calls;
mod models;
mod modes;
mod prompt;
mod questions;
mod session;
mod sign_in;
mod transport;
mod updates;

use std::collections::HashMap;
use std::path::Path;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, ClientRequest, Implementation, InitializeResponse, ListSessionsRequest,
    ListSessionsResponse, McpCapabilities, McpServer, PromptCapabilities, SessionCapabilities,
    SessionCloseCapabilities, SessionId, SessionInfo, SessionListCapabilities, SessionNotification, SessionUpdate,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error, on_receive_notification, on_receive_request};
use anyhow::{Context, ensure};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use crate::client::Connection;
use crate::protocol::{self, Cursor, ErrorCode, ProjectSpec, RequestError, SessionTarget};
use crate::sys::signals::StopSignals;
use session::{EditorMessage, Session};

const SESSIONS_PER_PAGE: usize = 100;

/// Serves until the input ends or a signal comes, closes every session, and returns the exit code.
pub async fn serve(connection: Connection) -> anyhow::Result<u8> {
    let mut signals = StopSignals::listen()?;
    let (requests, mut inbox) = mpsc::unbounded_channel();
    let cancels = requests.clone();
    let mut server = Server { connection, sessions: HashMap::new() };
    let served = Agent
        .v1()
        .on_receive_request(
            async move |request: ClientRequest, responder: Responder, _| {
                requests.send(Incoming::Request(Box::new((request, responder)))).map_err(Error::into_internal_error)
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancels.send(Incoming::Cancel(cancel.session_id)).map_err(Error::into_internal_error)
            },
            on_receive_notification!(),
        )
        .connect_with(transport::stdio(), async |client: ConnectionTo<Client>| {
            let code = loop {
                tokio::select! {
                    // What came before the end of the input is still answered.
                    biased;
                    Some(incoming) = inbox.recv() => server.handle(incoming, &client).await,
                    () = client.incoming_closed() => break 0,
                    code = signals.next() => break code,
                }
            };
            server.close_all().await;
            Ok(code)
        })
        .await;
    // A broken connection drops the loop above before it has closed the sessions.
    server.close_all().await;
    served.context("the connection to the editor broke")
}

enum Incoming {
    Request(Box<(ClientRequest, Responder)>),
    Cancel(SessionId),
}

struct Server {
    connection: Connection,
    sessions: HashMap<SessionId, Session>,
}

impl Server {
    async fn handle(&mut self, incoming: Incoming, client: &ConnectionTo<Client>) {
        let (request, responder) = match incoming {
            Incoming::Request(request) => *request,
            Incoming::Cancel(id) => {
                return self.sessions.get(&id).into_iter().for_each(|it| it.send(EditorMessage::Cancel));
            }
        };
        match request {
            ClientRequest::InitializeRequest(request) => {
                respond(
                    responder,
                    Ok(initialize_response().auth_methods(sign_in::methods(&request.client_capabilities))),
                );
            }
            ClientRequest::AuthenticateRequest(request) => {
                respond(responder, sign_in::authenticate(&request.method_id))
            }
            ClientRequest::ListSessionsRequest(request) => respond(responder, self.list(request).await),
            ClientRequest::SetSessionConfigOptionRequest(request) => match request.value.as_value_id() {
                Some(model) if &*request.config_id.0 == models::OPTION => {
                    self.forward(&request.session_id, responder, |responder| {
                        EditorMessage::SetModel(model.to_string(), responder)
                    });
                }
                _ => respond_with_error(responder, invalid("The only option is `model`, which takes a value's id.")),
            },
            ClientRequest::NewSessionRequest(new) => {
                self.open(&new.cwd, &new.mcp_servers, None, responder, client).await
            }
            ClientRequest::LoadSessionRequest(load) => {
                self.close(&load.session_id).await;
                self.open(&load.cwd, &load.mcp_servers, Some(load.session_id), responder, client).await;
            }
            ClientRequest::PromptRequest(request) => {
                self.forward(&request.session_id, responder, |responder| {
                    EditorMessage::Prompt(request.prompt, responder)
                });
            }
            ClientRequest::SetSessionModeRequest(request) => {
                self.forward(&request.session_id, responder, |responder| {
                    EditorMessage::SetMode(request.mode_id, responder)
                });
            }
            ClientRequest::CloseSessionRequest(request) => {
                self.close(&request.session_id).await;
                respond(responder, Ok(json!({})));
            }
            _ => respond_with_error(responder, Error::method_not_found()),
        }
    }

    async fn open(
        &mut self,
        cwd: &Path,
        servers: &[McpServer],
        stored: Option<SessionId>,
        responder: Responder,
        client: &ConnectionTo<Client>,
    ) {
        let target =
            stored.as_ref().map_or(SessionTarget::New, |id| SessionTarget::Resume(protocol::SessionId::new(&*id.0)));
        let open = async {
            ensure!(cwd.is_absolute() && cwd.is_dir(), "cwd must be the absolute path of a folder: {}", cwd.display());
            let project = ProjectSpec { cwd: cwd.to_owned(), mcp_config: mcp_config(servers) };
            let session = self.connection.open(target, Some(project)).await?;
            Ok((session.subscribe(Cursor::START).await?, session))
        };
        match open.await {
            Ok((events, session)) => {
                let id = stored.unwrap_or_else(|| SessionId::new(session.session().id.as_str()));
                let editor = Editor { client: client.clone(), session: id.clone() };
                self.sessions.insert(id, Session::start(session, events, editor, responder));
            }
            Err(error) if error.downcast_ref().is_some_and(|it: &RequestError| it.code == ErrorCode::NoModel) => {
                respond_with_error(responder, Error::new(Error::auth_required().code, format!("{error:#}")));
            }
            Err(error) => respond_with_error(responder, invalid(format!("{error:#}"))),
        }
    }

    /// The cursor is the number of sessions listed so far.
    async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse, Error> {
        let skip =
            request.cursor.as_deref().unwrap_or("0").parse().map_err(|_| invalid("That cursor is not one of ours."))?;
        let found = self.connection.sessions_in(request.cwd).await.map_err(|error| invalid(error.message))?;
        let next = (found.len() > usize::saturating_add(skip, SESSIONS_PER_PAGE))
            .then(|| (skip + SESSIONS_PER_PAGE).to_string());
        let page = found.into_iter().skip(skip).take(SESSIONS_PER_PAGE);
        let listed = page
            .map(|it| SessionInfo::new(it.id.to_string(), it.cwd).title(it.title).updated_at(it.updated.to_string()));
        Ok(ListSessionsResponse::new(listed.collect()).next_cursor(next))
    }

    fn forward(&self, id: &SessionId, responder: Responder, message: impl FnOnce(Responder) -> EditorMessage) {
        match self.sessions.get(id) {
            Some(session) => session.send(message(responder)),
            None => respond_with_error(
                responder,
                invalid("That session is not open. Send session/new or session/load first."),
            ),
        }
    }

    async fn close(&mut self, id: &SessionId) {
        if let Some(session) = self.sessions.remove(id) {
            session.close().await;
        }
    }

    async fn close_all(&mut self) {
        join_all(self.sessions.drain().map(|(_, session)| session.close())).await;
    }
}

/// The editor's side of one session.
#[derive(Clone)]
struct Editor {
    client: ConnectionTo<Client>,
    session: SessionId,
}

impl Editor {
    /// Sending fails only once the editor is gone, and that ends the server.
    fn send_update(&self, update: SessionUpdate) {
        let _ = self.client.send_notification(SessionNotification::new(self.session.clone(), update));
    }
}

fn respond(responder: Responder, result: Result<impl Serialize, Error>) {
    let _ = responder.respond_with_result(result.and_then(|response| Ok(serde_json::to_value(response)?)));
}

fn respond_with_error(responder: Responder, error: Error) {
    let _ = responder.respond_with_error(error);
}

/// Editors show an error's message, and seldom its data.
fn invalid(message: impl Into<String>) -> Error {
    Error::new(Error::invalid_params().code, message)
}

fn initialize_response() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true))
        .session_capabilities(
            SessionCapabilities::new().list(SessionListCapabilities::new()).close(SessionCloseCapabilities::new()),
        );
    let about = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(about)
}

fn mcp_config(servers: &[McpServer]) -> String {
    let definition = |server: &McpServer| match server {
        McpServer::Stdio(it) => {
            let env: Map<_, _> = it.env.iter().map(|pair| (pair.name.clone(), json!(pair.value))).collect();
            Some((it.name.clone(), json!({ "command": it.command.to_string_lossy(), "args": it.args, "env": env })))
        }
        McpServer::Http(it) => {
            let headers: Map<_, _> = it.headers.iter().map(|pair| (pair.name.clone(), json!(pair.value))).collect();
            Some((it.name.clone(), json!({ "type": "http", "url": it.url, "headers": headers })))
        }
        McpServer::Sse(it) => {
            let headers: Map<_, _> = it.headers.iter().map(|pair| (pair.name.clone(), json!(pair.value))).collect();
            Some((it.name.clone(), json!({ "type": "sse", "url": it.url, "headers": headers })))
        }
        _ => None,
    };
    json!({ "mcpServers": servers.iter().filter_map(definition).collect::<Map<_, Value>>() }).to_string()
}
