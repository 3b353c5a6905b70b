//! A session's background jobs. Each has a task that supervises it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, watch};

use super::execution::Execution;
use super::job::{JobEntry, JobObservers};
use crate::protocol::{AgentId, Report, RunningJob, TerminalKey, TerminalScreen};
use crate::sandbox::Process;
use crate::sys::{lock, text};

const MAX_RUNNING: usize = 32;
/// Of the jobs that have ended, the newest are remembered.
const MAX_ENDED: usize = 32;

#[derive(Default)]
pub struct Jobs {
    all: Mutex<Vec<Arc<JobEntry>>>,
    last_id: AtomicU64,
    /// Commands that have ended and left only daemons, which live as long as the agent that ran them.
    daemons: Mutex<Vec<(AgentId, Box<dyn Process>)>>,
    move_asked: Notify,
    listed: watch::Sender<Vec<RunningJob>>,
}

impl Jobs {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn report(&self) -> Report {
        let rows = lock(&self.all).iter().rev().map(|job| job.row()).collect();
        let empty = "No command has run in the background.".to_owned();
        Report { title: "Jobs".to_owned(), rows, empty }
    }

    /// A line for each job that runs.
    pub fn running(&self) -> Vec<String> {
        lock(&self.all).iter().filter(|job| job.is_running()).map(|job| job.line()).collect()
    }

    pub fn watch_running(&self) -> watch::Receiver<Vec<RunningJob>> {
        self.listed.subscribe()
    }

    pub async fn stop(&self, id: &str) -> Result<String> {
        let job = self.find(id)?;
        if !job.is_running() {
            return Ok(format!("Job {} was not running: {}.", job.id, job.status()));
        }
        job.stop.cancel();
        job.over.cancelled().await;
        Ok(format!("Stopped job {}.", job.id))
    }

    /// The screen once it is newer than the version `after`. Without an id, of the latest job that has a terminal.
    pub async fn terminal(&self, id: Option<&str>, after: u64) -> Result<TerminalScreen> {
        let latest = || {
            let found = lock(&self.all).iter().rfind(|job| job.request.has_terminal && job.is_running()).cloned();
            found.context("No job with a terminal is running. The agent starts one for a program that needs it.")
        };
        id.map_or_else(latest, |id| self.find(id))?.screen(after).await
    }

    pub fn type_key(&self, id: &str, key: TerminalKey) -> Result<()> {
        self.find(id)?.type_key(key)
    }

    pub async fn stop_all(&self) {
        self.stop_where(|_| true).await;
    }

    /// Stops the jobs of an agent that has ended.
    pub async fn stop_for_agent(&self, agent: &AgentId) {
        self.stop_where(|owner| owner == agent).await;
    }

    async fn stop_where(&self, is_meant: impl Fn(&AgentId) -> bool) {
        let meant: Vec<_> = lock(&self.all).iter().filter(|job| is_meant(&job.request.agent)).cloned().collect();
        meant.iter().for_each(|job| job.stop.cancel());
        for job in meant {
            job.over.cancelled().await;
        }
        lock(&self.daemons).retain(|(owner, _)| !is_meant(owner));
    }

    /// Moves every command that a call is waiting for.
    pub fn move_to_background(&self) {
        self.move_asked.notify_waiters();
    }

    pub(super) fn moved_to_background(&self) -> Notified<'_> {
        self.move_asked.notified()
    }

    pub(super) fn has_capacity(&self) -> bool {
        lock(&self.all).iter().filter(|job| job.is_running()).count() < MAX_RUNNING
    }

    pub(super) fn lines(&self) -> Vec<String> {
        lock(&self.all).iter().map(|job| job.line()).collect()
    }

    pub(super) fn find(&self, id: &str) -> Result<Arc<JobEntry>> {
        let id = id.trim().trim_start_matches("job").trim_start();
        let found = lock(&self.all).iter().find(|job| job.id == id).cloned();
        found.with_context(|| format!("There is no job {:?}. List the jobs to see their ids.", text::one_line(id, 40)))
    }

    /// Returns the new job's id. The model is taken to have seen the output so far.
    pub(super) fn add(self: &Arc<Self>, mut execution: Execution, observers: JobObservers) -> String {
        let id = (self.last_id.fetch_add(1, Ordering::Relaxed) + 1).to_string();
        let job = Arc::new(JobEntry::new(id, &mut execution, self.listed.clone()));
        let mut all = lock(&self.all);
        if all.iter().filter(|job| !job.is_running()).count() >= MAX_ENDED
            && let Some(oldest) = all.iter().position(|job| !job.is_running())
        {
            all.remove(oldest);
        }
        all.push(job.clone());
        self.listed
            .send_modify(|jobs| jobs.push(RunningJob { id: job.id.clone(), title: job.title(), ports: Vec::new() }));
        let id = job.id.clone();
        let jobs = Arc::downgrade(self);
        tokio::spawn(async move {
            let _over = job.over.clone().drop_guard();
            job.supervise(&mut execution, observers).await;
            job.listed.send_modify(|jobs| jobs.retain(|listed| listed.id != job.id));
            if let Some(jobs) = jobs.upgrade() {
                jobs.keep_daemons(execution);
            }
        });
        id
    }

    pub(super) fn keep_daemons(&self, mut execution: Execution) {
        if execution.process.has_running_children() {
            let mut daemons = lock(&self.daemons);
            daemons.retain_mut(|(_, earlier)| earlier.has_running_children());
            daemons.push((execution.request.agent.clone(), execution.process));
        }
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        lock(&self.all).iter().for_each(|job| job.stop.cancel());
    }
}
