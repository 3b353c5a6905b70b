//! What one running server has been told of the files, and the errors that it finds in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::catalog::{language_of, options_for};
use super::connection::{Connection, Declined, LOADING, Reports};
use super::problems::{Diagnostic, Problem};
use super::{ServerProcess, uri_of};

pub const MAX_DOCUMENT_BYTES: u64 = 2 << 20;
/// How long a server may work on what it has announced, such as loading a project.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);
/// Some servers publish nothing for a file that stays clean, so silence cannot be waited out.
const FIRST_PUBLISH_TIMEOUT: Duration = Duration::from_secs(20);
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(3);
/// Many publish in two rounds, syntax first.
const QUIET_DELAY: Duration = Duration::from_millis(100);
const FIRST_QUIET_DELAY: Duration = Duration::from_millis(400);

/// A file's text before and after a change. `None` where there is no file.
#[derive(Clone)]
pub struct Revision {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub struct Documents {
    pub connection: Connection,
    /// It gives diagnostics on request, and need not publish them.
    is_pulled: bool,
    open: BTreeMap<PathBuf, Document>,
    last_version: i64,
    /// It left the last change unanswered.
    pub was_silent: bool,
}

struct Document {
    text: String,
    version: i64,
    is_new: bool,
    /// While its latest version awaits diagnostics: the count of publications when it was sent.
    sent_at: Option<u64>,
    pulled: Vec<Diagnostic>,
}

impl Documents {
    pub async fn initialize(process: ServerProcess, command: &[String], root: &Path) -> Result<Self> {
        let connection = Connection::open(process);
        let capabilities = json!({
            "textDocument": {
                "synchronization": { "didSave": true },
                "publishDiagnostics": { "versionSupport": true },
                "diagnostic": {},
                "documentSymbol": { "hierarchicalDocumentSymbolSupport": true },
                "hover": { "contentFormat": ["plaintext", "markdown"] },
                "definition": {}, "references": {}, "implementation": {}, "callHierarchy": {}, "rename": {},
            },
            "workspace": { "symbol": {}, "workspaceEdit": { "documentChanges": true, "resourceOperations": ["rename"] } },
            "window": { "workDoneProgress": true },
            "experimental": { "serverStatusNotification": true },
        });
        let parameters = json!({
            // Ours is not visible in the sandbox, and a server exits when it cannot find this process.
            "processId": null,
            "clientInfo": { "name": "longrein" },
            "rootUri": uri_of(root),
            "workspaceFolders": [{ "uri": uri_of(root), "name": root.file_name().unwrap_or_default().to_string_lossy() }],
            "initializationOptions": options_for(command),
            "capabilities": capabilities,
        });
        let initialized = connection.request("initialize", parameters).await?;
        if initialized["serverInfo"]["name"] == "rust-analyzer" {
            connection.reports().send_modify(|reports| reports.busy.extend([LOADING.to_owned()]));
        }
        connection.notify("initialized", json!({}));
        let is_pulled = initialized["capabilities"]["diagnosticProvider"].is_object();
        Ok(Self { connection, is_pulled, open: BTreeMap::new(), last_version: 0, was_silent: false })
    }

    pub fn open_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.open.keys()
    }

    /// `None` closes the document.
    pub fn set(&mut self, path: &Path, text: Option<&str>) {
        let uri = uri_of(path);
        let Some(text) = text else {
            if self.open.remove(path).is_some() {
                self.connection.notify("textDocument/didClose", json!({ "textDocument": { "uri": uri } }));
                self.connection.reports().send_modify(|reports| drop(reports.published.remove(path)));
            }
            return;
        };
        let known = self.open.get(path);
        if known.is_some_and(|document| document.text == text) {
            return;
        }
        self.last_version += 1;
        let version = self.last_version;
        let is_new = known.is_none();
        if is_new {
            let document = json!({ "uri": uri, "languageId": language_of(path), "version": version, "text": text });
            self.connection.notify("textDocument/didOpen", json!({ "textDocument": document }));
        } else {
            let change =
                json!({ "textDocument": { "uri": uri, "version": version }, "contentChanges": [{ "text": text }] });
            self.connection.notify("textDocument/didChange", change);
        }
        let sent_at = Some(self.connection.reports().borrow().count);
        self.open
            .insert(path.to_owned(), Document { text: text.to_owned(), version, is_new, sent_at, pulled: Vec::new() });
    }

    /// For servers that do not watch the disk themselves, or that check only what is saved.
    pub fn note_written(&self, revisions: &[Revision]) {
        let event = |revision: &Revision| {
            let kind = match (&revision.before, &revision.after) {
                (None, _) => 1,
                (Some(_), Some(_)) => 2,
                (Some(_), None) => 3,
            };
            json!({ "uri": uri_of(&revision.path), "type": kind })
        };
        let changes: Value = revisions.iter().map(event).collect();
        self.connection.notify("workspace/didChangeWatchedFiles", json!({ "changes": changes }));
        for revision in revisions.iter().filter(|revision| revision.after.is_some()) {
            self.connection
                .notify("textDocument/didSave", json!({ "textDocument": { "uri": uri_of(&revision.path) } }));
        }
    }

    pub async fn until_ready(&self) -> Result<()> {
        if !self.wait_for(BUSY_TIMEOUT, |reports| reports.busy.is_empty()).await? {
            // It may never say that it has finished, and must not be waited for again.
            self.connection.reports().send_modify(|reports| reports.busy.clear());
        }
        Ok(())
    }

    /// Waits until the server has judged the documents as they are now.
    pub async fn settle(&mut self) -> Result<()> {
        self.until_ready().await?;
        if self.is_pulled {
            for (path, document) in &mut self.open {
                let asked = json!({ "textDocument": { "uri": uri_of(path) } });
                match self.connection.request("textDocument/diagnostic", asked).await {
                    Ok(report) => document.pulled = Diagnostic::errors_in(&report["items"]),
                    Err(error) if error.is::<Declined>() => document.pulled.clear(),
                    Err(error) => return Err(error),
                }
            }
        } else if self.open.values().any(|document| document.sent_at.is_some()) {
            self.was_silent = !self.until_published().await?;
        }
        self.open.values_mut().for_each(|document| document.sent_at = None);
        Ok(())
    }

    /// Returns whether it has, for every changed document.
    async fn until_published(&self) -> Result<bool> {
        let changed = || self.open.iter().filter_map(|(path, document)| Some((path, document, document.sent_at?)));
        let has_answered = |reports: &Reports| {
            changed().all(|(path, document, sent_at)| {
                reports.published.get(path).is_some_and(|it| {
                    it.count > sent_at && it.version.is_none_or(|version| version >= document.version)
                })
            })
        };
        let is_first = self.connection.reports().borrow().count == 0 && !self.was_silent;
        let has_answered =
            self.wait_for(if is_first { FIRST_PUBLISH_TIMEOUT } else { PUBLISH_TIMEOUT }, has_answered).await?;
        let delay = if changed().any(|(_, document, _)| document.is_new) { FIRST_QUIET_DELAY } else { QUIET_DELAY };
        let quieting = async {
            loop {
                self.until_ready().await?;
                let count = self.connection.reports().borrow().count;
                if !self.wait_for(delay, |reports| reports.count > count).await? {
                    return anyhow::Ok(());
                }
            }
        };
        timeout(FIRST_PUBLISH_TIMEOUT, quieting).await.unwrap_or(Ok(()))?;
        Ok(has_answered)
    }

    /// Returns whether the condition came true in time.
    async fn wait_for(&self, limit: Duration, holds: impl Fn(&Reports) -> bool) -> Result<bool> {
        let mut reports = self.connection.reports().subscribe();
        let is_in_time = timeout(limit, reports.wait_for(|it| it.failure.is_some() || holds(it))).await.is_ok();
        self.connection.check().map(|()| is_in_time)
    }

    /// All the errors that the server has reported, whether or not their files are open.
    pub fn problems(&self) -> Vec<Problem> {
        let reports = self.connection.reports().borrow();
        let published = reports.published.iter().map(|(path, published)| (path, &published.errors));
        let pulled = self.open.iter().map(|(path, document)| (path, &document.pulled));
        let mut problems = Vec::new();
        for (path, errors) in published.chain(pulled).filter(|(_, errors)| !errors.is_empty()) {
            let lines: Vec<&str> =
                self.open.get(path).map(|document| document.text.lines().collect()).unwrap_or_default();
            problems.extend(errors.iter().map(|Diagnostic { start, message }| Problem {
                path: path.clone(),
                line: start.line.saturating_add(1),
                message: message.clone(),
                code: lines.get(start.line).map(|line| line.trim().to_owned()).unwrap_or_default(),
            }));
        }
        problems.sort();
        problems.dedup();
        problems
    }
}
