//! The client side of the Model Context Protocol.
//!
//! A session has one [`Servers`], which all its agents share. Nothing here delays the first frame: background tasks
//! read the files and supervise each server, and a caller waits only for the server that it needs.

mod catalog;
mod connection;
mod content;
mod definitions;
mod editing;
mod elicitation;
mod endpoint;
mod managed;
mod names;
mod oauth;
mod report;
mod schema;
mod server;
mod transports;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use catalog::RemoteTool;
pub use content::Content;
pub use definitions::{Definition, Definitions, Scope};
pub use editing::{add, remove};
pub use elicitation::Asker;
pub use oauth::{SignIn, sign_out};
pub use server::{Phase, Server};

use crate::config::Config;
use crate::protocol::Notice;
use crate::sys;
use crate::sys::http::Http;

/// How long after startup a model request may wait for servers to connect.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Servers {
    context: Arc<ServerContext>,
    /// The servers, and why any file was skipped.
    all: OnceCell<(Vec<Arc<Server>>, Vec<String>)>,
    tasks: TaskTracker,
    created: Instant,
}

/// What the tasks of all servers share.
struct ServerContext {
    config: Arc<Config>,
    http: Http,
    /// Variables that hold longrein's API keys. A server gets one only if its definition asks for it.
    key_variables: Vec<String>,
    notify: Box<dyn Fn(Notice) + Send + Sync>,
    stop: CancellationToken,
}

impl ServerContext {
    fn is_secret_variable(&self, variable: &str) -> bool {
        variable.starts_with("LONGREIN_") || self.key_variables.iter().any(|name| name == variable)
    }
}

impl Servers {
    /// Nothing starts until [`all`](Self::all) is first called.
    pub fn new(
        config: Arc<Config>,
        key_variables: Vec<String>,
        notify: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Self {
        let http = Http::new(config.env.clone());
        let stop = CancellationToken::new();
        let context = Arc::new(ServerContext { config, http, key_variables, notify: Box::new(notify), stop });
        Self { context, all: OnceCell::new(), tasks: TaskTracker::new(), created: Instant::now() }
    }

    /// Sorted by name, and perhaps still connecting.
    pub async fn all(&self) -> &[Arc<Server>] {
        &self.all.get_or_init(|| self.start()).await.0
    }

    /// Like [`all`](Self::all), but does not wait, so it is empty until the definitions are loaded.
    pub fn known(&self) -> &[Arc<Server>] {
        self.all.get().map_or(&[], |(servers, _)| servers)
    }

    pub fn problems(&self) -> &[String] {
        self.all.get().map_or(&[], |(_, problems)| problems)
    }

    /// Like [`all`](Self::all), but waits until every server has connected or failed, up to `STARTUP_TIMEOUT`.
    pub async fn ready(&self) -> &[Arc<Server>] {
        let all = self.all().await;
        drop(
            tokio::time::timeout_at(
                self.created + STARTUP_TIMEOUT,
                join_all(all.iter().map(|it| it.wait_for_startup())),
            )
            .await,
        );
        all
    }

    pub async fn named(&self, name: &str) -> Result<&Arc<Server>> {
        let found = self.all().await.iter().find(|server| server.name() == name);
        found.with_context(|| format!("there is no MCP server {name}"))
    }

    /// Returns once every process has ended.
    pub async fn shut_down(&self) {
        self.context.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn start(&self) -> (Vec<Arc<Server>>, Vec<String>) {
        let config = self.context.config.clone();
        let found = sys::blocking(move || Definitions::load(&config)).await;
        found.problems.iter().map(Notice::warning).for_each(&self.context.notify);
        let all: Vec<_> = found
            .servers
            .into_values()
            .map(|definition| Arc::new(Server::new(definition, &self.context.config)))
            .collect();
        for server in all.iter().filter(|server| !server.definition.is_untrusted) {
            let server = server.clone();
            let context = self.context.clone();
            self.tasks.spawn(async move { server.supervise(&context).await });
        }
        (all, found.problems)
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.context.stop.cancel();
    }
}
