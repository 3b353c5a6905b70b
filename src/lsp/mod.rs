//! Language servers: the errors that a change brings, and questions about the code.
//!
//! A server starts on first need, through a [`Launcher`] that confines it. To find what is new, it is given the files
//! as they were and then as they are, and its two lists of errors are compared. Both versions go to it as open
//! documents, so a proposal can be checked before it is written, and a server that starts late still has a baseline.
//! One that hangs, crashes or floods is dropped for good, with one notice.

mod catalog;
mod connection;
mod documents;
mod position;
mod problems;
mod server;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::Value;
use tokio::net::unix::pipe;

use self::catalog::Catalog;
pub use self::documents::{MAX_DOCUMENT_BYTES, Revision};
pub use self::position::{Position, apply_edits, path_of, uri_of};
pub use self::problems::{Findings, Problem, attach};
use self::server::Server;
use crate::config::{Config, Paths};
use crate::protocol::Notice;
use crate::sys::{blocking, lock};

/// How many files are opened for one request.
const MAX_REQUEST_FILES: usize = 1_000;

/// What the servers need from the layers above.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Starts a program in the root of `paths`, where it can read the workspace but not change it.
    async fn launch(&self, command: &[String], paths: &Arc<Paths>) -> Result<ServerProcess>;

    /// `None` unless it is a text file of at most [`MAX_DOCUMENT_BYTES`] that the model may read. It blocks.
    fn read(&self, path: &Path) -> Option<String>;

    fn notify(&self, notice: Notice);
}

pub struct ServerProcess {
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// Dropping it kills the server.
    pub handle: Box<dyn Send + Sync>,
}

pub struct LanguageServers {
    catalog: Arc<Catalog>,
    launcher: Arc<dyn Launcher>,
    /// By the root of their checkout, and their name.
    servers: Mutex<HashMap<(PathBuf, String), Arc<Server>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Proposed,
    /// The files are as they should be compared, whatever a revision says of them.
    Written,
}

impl LanguageServers {
    /// Touches no file. With `finds_installed`, the well-known servers are looked for besides those of the settings.
    pub fn new(config: &Config, finds_installed: bool, launcher: Arc<dyn Launcher>) -> Result<Self> {
        Ok(Self { catalog: Arc::new(Catalog::new(config, finds_installed)?), launcher, servers: Mutex::default() })
    }

    /// By the name alone: the server need not be installed.
    pub fn may_cover(&self, path: &Path) -> bool {
        self.catalog.entry_for(path).is_some()
    }

    /// Each server that is installed or set, with its command. The first call blocks.
    pub fn available(&self) -> Vec<(&str, &[String])> {
        self.catalog
            .entries()
            .iter()
            .filter_map(|entry| Some((entry.name.as_str(), self.catalog.command(entry)?)))
            .collect()
    }

    /// Starts to look for the errors that the revisions bring, in their files and in those of `related`. Returns
    /// whether the answer is likely to come soon.
    pub async fn check(
        &self,
        paths: &Arc<Paths>,
        revisions: Vec<Revision>,
        related: &[PathBuf],
        stage: Stage,
        findings: &Arc<Findings>,
    ) -> bool {
        let mut by_server: Vec<(Arc<Server>, Vec<Revision>)> = Vec::new();
        for revision in revisions {
            let Some(server) = self.server_for(paths, &revision.path).await else { continue };
            match by_server.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &server)) {
                Some((_, its)) => its.push(revision),
                None => by_server.push((server, vec![revision])),
            }
        }
        let is_prompt = by_server.iter().any(|(server, _)| server.is_prompt());
        for (server, revisions) in by_server {
            let is_its = |path: &&PathBuf| self.catalog.entry_for(path).is_some_and(|entry| entry.name == server.name);
            let related = related.iter().filter(|path| path.starts_with(&paths.root)).filter(is_its).cloned().collect();
            server.check(revisions, related, stage, findings.clone());
        }
        is_prompt
    }

    /// Sends a request to the server of the first file, once it knows those of `files` that it is for as they are.
    pub async fn request(
        &self,
        paths: &Arc<Paths>,
        files: &[PathBuf],
        method: &str,
        parameters: Value,
    ) -> Result<Value> {
        let missing = "No language server is installed for this kind of file. Use Grep, or the compiler.";
        let server = self.server_for(paths, files.first().context(missing)?).await.context(missing)?;
        let is_its = |path: &&PathBuf| self.catalog.entry_for(path).is_some_and(|entry| entry.name == server.name);
        server
            .request(
                files.iter().filter(is_its).take(MAX_REQUEST_FILES).cloned().collect(),
                method.to_owned(),
                parameters,
            )
            .await
    }

    /// The errors that written changes have brought, and that are still there. It blocks.
    pub fn introduced(&self) -> Vec<Problem> {
        let all = lock(&self.servers).values().flat_map(|server| server.introduced()).collect();
        self.still_there(all)
    }

    /// Leaves out those whose line has changed since, or whose file the model may not read. It blocks.
    pub fn still_there(&self, mut problems: Vec<Problem>) -> Vec<Problem> {
        let mut texts = HashMap::new();
        problems.retain(|problem| {
            let text = texts.entry(problem.path.clone()).or_insert_with(|| self.launcher.read(&problem.path));
            text.as_ref().is_some_and(|text| problem.code.is_empty() || text.contains(&problem.code))
        });
        problems
    }

    pub fn shut_down(&self) {
        lock(&self.servers).drain().for_each(|(_, server)| server.stop());
    }

    async fn server_for(&self, paths: &Arc<Paths>, path: &Path) -> Option<Arc<Server>> {
        let name =
            self.catalog.entry_for(path).filter(|_| paths.workspace().any(|it| path.starts_with(it)))?.name.clone();
        let catalog = self.catalog.clone();
        let path = path.to_owned();
        let command = blocking(move || Some(catalog.command(catalog.entry_for(&path)?)?.to_vec())).await?;
        let mut servers = lock(&self.servers);
        let new = || Server::new(name.clone(), command, paths.clone(), self.launcher.clone());
        Some(servers.entry((paths.root.clone(), name.clone())).or_insert_with(new).clone())
    }
}
