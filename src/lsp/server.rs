//! The life of one server. A task of its own takes the work in order, so that no caller has to wait for it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::connection::Declined;
use super::documents::{Documents, Revision};
use super::problems::{Findings, Problem, new_problems};
use super::{Launcher, Stage};
use crate::config::Paths;
use crate::protocol::Notice;
use crate::sys::{blocking, lock};

/// An unused server gives its memory back, and starts again on the next need.
const IDLE_TIMEOUT: Duration = Duration::from_mins(15);
/// Files that are kept open besides those that the work is about. Errors in them are found too.
const MAX_RELATED: usize = 20;
const MAX_QUEUED: usize = 64;

pub struct Server {
    pub name: String,
    work: mpsc::Sender<Work>,
    status: Arc<Status>,
    stop: CancellationToken,
}

#[derive(Default)]
struct Status {
    /// It is at work, or left the last change unanswered.
    is_slow: AtomicBool,
    /// The errors that written changes have brought, and that it still reports.
    introduced: Mutex<Vec<Problem>>,
}

enum Work {
    Check {
        revisions: Vec<Revision>,
        related: Vec<PathBuf>,
        stage: Stage,
        findings: Arc<Findings>,
        _under_way: watch::Receiver<()>,
    },
    Request {
        files: Vec<PathBuf>,
        method: String,
        parameters: Value,
        answer: oneshot::Sender<Result<Value>>,
    },
}

struct Worker {
    command: Vec<String>,
    paths: Arc<Paths>,
    launcher: Arc<dyn Launcher>,
    status: Arc<Status>,
    /// After a written change: who gets the errors that are published late, and those that are known.
    follow_up: Option<(Arc<Findings>, Vec<Problem>)>,
}

impl Server {
    /// The program starts with the first work.
    pub fn new(name: String, command: Vec<String>, paths: Arc<Paths>, launcher: Arc<dyn Launcher>) -> Arc<Self> {
        let (work, mut queue) = mpsc::channel(MAX_QUEUED);
        let server =
            Arc::new(Self { name: name.clone(), work, status: Arc::default(), stop: CancellationToken::new() });
        let mut worker = Worker { command, paths, launcher, status: server.status.clone(), follow_up: None };
        tokio::spawn(server.stop.clone().run_until_cancelled_owned(async move {
            if let Err(error) = worker.run(&mut queue).await {
                let program = worker.command[0].rsplit('/').next().unwrap_or_default();
                worker.launcher.notify(Notice::warning(format!(
                    "The language server {program} is no longer used: {error:#}. Mend it, or set another \
                     command, or none, under [lsp.{name}]."
                )));
            }
        }));
        server
    }

    pub fn is_prompt(&self) -> bool {
        !self.status.is_slow.load(Ordering::Relaxed)
    }

    pub fn check(&self, revisions: Vec<Revision>, related: Vec<PathBuf>, stage: Stage, findings: Arc<Findings>) {
        // It fails if the server was dropped, or is about to be for hanging.
        let _ = self.work.try_send(Work::Check { revisions, related, stage, _under_way: findings.begin(), findings });
    }

    pub async fn request(&self, files: Vec<PathBuf>, method: String, parameters: Value) -> Result<Value> {
        let (answer, answered) = oneshot::channel();
        let _ = self.work.try_send(Work::Request { files, method, parameters, answer });
        answered
            .await
            .ok()
            .context("The language server has failed, and the user was told. Use Grep, or the compiler.")?
    }

    pub fn introduced(&self) -> Vec<Problem> {
        lock(&self.status.introduced).clone()
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }
}

impl Worker {
    async fn run(&mut self, queue: &mut mpsc::Receiver<Work>) -> Result<()> {
        while let Some(first) = queue.recv().await {
            self.status.is_slow.store(true, Ordering::Relaxed);
            let process = self.launcher.launch(&self.command, &self.paths).await?;
            let mut documents = Documents::initialize(process, &self.command, &self.paths.root).await?;
            let mut next = Some(first);
            while let Some(work) = next {
                self.perform(work, &mut documents).await?;
                next =
                    tokio::time::timeout(IDLE_TIMEOUT, self.next_work(queue, &documents)).await.unwrap_or(Ok(None))?;
            }
        }
        Ok(())
    }

    /// Meanwhile it passes on what the server publishes late.
    async fn next_work(&mut self, queue: &mut mpsc::Receiver<Work>, documents: &Documents) -> Result<Option<Work>> {
        let mut reports = documents.connection.reports().subscribe();
        loop {
            documents.connection.check()?;
            if let Some((findings, known)) = self.follow_up.take() {
                self.report(&known, documents, findings);
            }
            tokio::select! {
                work = queue.recv() => return Ok(work),
                _ = reports.changed() => {}
            }
        }
    }

    async fn perform(&mut self, work: Work, documents: &mut Documents) -> Result<()> {
        self.status.is_slow.store(true, Ordering::Relaxed);
        match work {
            Work::Check { revisions, related, stage, findings, _under_way } => {
                self.check(revisions, related, stage, findings, documents).await?;
                self.status.is_slow.store(documents.was_silent, Ordering::Relaxed);
            }
            Work::Request { files, method, parameters, answer } => {
                self.follow_up = None;
                self.refresh(files, &[], documents).await;
                documents.until_ready().await?;
                let response = match documents.connection.request(&method, parameters).await {
                    Err(error) if !error.is::<Declined>() => return Err(error),
                    response => response,
                };
                self.status.is_slow.store(documents.was_silent, Ordering::Relaxed);
                let _ = answer.send(response);
            }
        }
        Ok(())
    }

    async fn check(
        &mut self,
        mut revisions: Vec<Revision>,
        mut related: Vec<PathBuf>,
        stage: Stage,
        findings: Arc<Findings>,
        documents: &mut Documents,
    ) -> Result<()> {
        self.follow_up = None;
        related.truncate(MAX_RELATED);
        self.refresh(related, &revisions, documents).await;
        revisions.iter().for_each(|revision| documents.set(&revision.path, revision.before.as_deref()));
        documents.settle().await?;
        let mut before = documents.problems();
        // The server may have found a new file on disk already.
        before.retain(|problem| !revisions.iter().any(|it| it.path == problem.path && it.before.is_none()));
        if stage == Stage::Written {
            let texts = self.read(revisions.iter().map(|revision| revision.path.clone()).collect()).await;
            revisions.iter_mut().zip(texts).for_each(|(revision, (_, text))| revision.after = text);
        }
        revisions.iter().for_each(|revision| documents.set(&revision.path, revision.after.as_deref()));
        if stage == Stage::Written {
            documents.note_written(&revisions);
        }
        documents.settle().await?;
        match stage {
            Stage::Proposed => findings.add(&new_problems(&before, &documents.problems())),
            Stage::Written => self.report(&before, documents, findings),
        }
        Ok(())
    }

    fn report(&mut self, known: &[Problem], documents: &Documents, findings: Arc<Findings>) {
        let now = documents.problems();
        let new = new_problems(known, &now);
        findings.add(&new);
        let mut introduced = lock(&self.status.introduced);
        introduced.extend(new);
        let others = new_problems(&introduced, &now);
        *introduced = now.iter().filter(|problem| !others.contains(problem)).cloned().collect();
        // An error that a server withdraws and publishes again is not new.
        let withdrawn = new_problems(&now, known);
        self.follow_up = Some((findings, [now, withdrawn].concat()));
    }

    /// Opens `wanted`, brings the open documents other than `revisions` up to date with the disk, and closes some if
    /// there are too many.
    async fn refresh(&self, wanted: Vec<PathBuf>, revisions: &[Revision], documents: &mut Documents) {
        let is_revised = |path: &PathBuf| revisions.iter().any(|revision| revision.path == *path);
        let mut kept: BTreeSet<PathBuf> = wanted.into_iter().filter(|path| !is_revised(path)).collect();
        for path in documents.open_paths().filter(|path| !is_revised(path)).cloned().collect::<Vec<_>>() {
            if kept.len() < MAX_RELATED {
                kept.insert(path);
            } else if !kept.contains(&path) {
                documents.set(&path, None);
            }
        }
        for (path, text) in self.read(kept.into_iter().collect()).await {
            documents.set(&path, text.as_deref());
        }
    }

    async fn read(&self, paths: Vec<PathBuf>) -> Vec<(PathBuf, Option<String>)> {
        let launcher = self.launcher.clone();
        blocking(move || paths.into_iter().map(|path| (path.clone(), launcher.read(&path))).collect()).await
    }
}
