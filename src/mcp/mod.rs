//! The client side of the Model Context Protocol.
//!
//! A session has one [`Servers`], which all its agents share. Nothing here is on the way to the first frame: the files
//! are read, and each server is kept, by a task of its own, and whoever needs a server waits for that one alone.

mod catalog;
mod connection;
mod content;
mod definitions;
mod editing;
mod launch;
mod names;
mod oauth;
mod report;
mod schema;
mod server;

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
pub use oauth::{SignIn, sign_out};
pub use server::{Phase, Server};

use crate::config::Config;
use crate::protocol::Notice;
use crate::sys;
use crate::sys::http::Http;

/// How long after the start a request may still wait for servers.
const HEAD_START: Duration = Duration::from_secs(3);

pub struct Servers {
    around: Arc<Surroundings>,
    /// The servers, and why any file was skipped.
    all: OnceCell<(Vec<Arc<Server>>, Vec<String>)>,
    tasks: TaskTracker,
    created: Instant,
}

/// What every server is kept with.
struct Surroundings {
    config: Arc<Config>,
    http: Http,
    /// Variables that hold our own keys. A server gets one only if its definition asks for it.
    key_variables: Vec<String>,
    tell: Box<dyn Fn(Notice) + Send + Sync>,
    stop: CancellationToken,
}

impl Surroundings {
    fn withholds(&self, variable: &str) -> bool {
        variable.starts_with("LONGREIN_") || self.key_variables.iter().any(|name| name == variable)
    }
}

impl Servers {
    /// Nothing starts until [`all`](Self::all) is first called.
    pub fn new(config: Arc<Config>, key_variables: Vec<String>, tell: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        let (http, stop) = (Http::new(config.env.clone()), CancellationToken::new());
        let around = Arc::new(Surroundings { config, http, key_variables, tell: Box::new(tell), stop });
        Self { around, all: OnceCell::new(), tasks: TaskTracker::new(), created: Instant::now() }
    }

    /// Sorted by name, and perhaps still connecting.
    pub async fn all(&self) -> &[Arc<Server>] {
        &self.all.get_or_init(|| self.start()).await.0
    }

    /// The same without waiting, so empty at the very start.
    pub fn known(&self) -> &[Arc<Server>] {
        self.all.get().map_or(&[], |(servers, _)| servers)
    }

    pub fn problems(&self) -> &[String] {
        self.all.get().map_or(&[], |(_, problems)| problems)
    }

    /// The same, once they have all answered or their head start is over.
    pub async fn ready(&self) -> &[Arc<Server>] {
        let all = self.all().await;
        drop(tokio::time::timeout_at(self.created + HEAD_START, join_all(all.iter().map(|it| it.settled()))).await);
        all
    }

    pub async fn named(&self, name: &str) -> Result<&Arc<Server>> {
        let found = self.all().await.iter().find(|server| server.name() == name);
        found.with_context(|| format!("there is no MCP server {name}"))
    }

    /// Returns once every process has ended.
    pub async fn shut_down(&self) {
        self.around.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    async fn start(&self) -> (Vec<Arc<Server>>, Vec<String>) {
        let config = self.around.config.clone();
        let found = sys::blocking(move || Definitions::load(&config)).await;
        found.problems.iter().map(Notice::warning).for_each(&self.around.tell);
        let all: Vec<_> = found.servers.into_values().map(|definition| Arc::new(Server::new(definition))).collect();
        for server in all.iter().filter(|server| !server.definition.withheld) {
            let (server, around) = (server.clone(), self.around.clone());
            self.tasks.spawn(async move { server.keep(&around).await });
        }
        (all, found.problems)
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.around.stop.cancel();
    }
}
