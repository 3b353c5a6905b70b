//! The session's folder, git branch and running jobs, as shown in the composer's border.
//!
//! The branch is not polled. It is read again when a call ends, and when the user comes back.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::{App, Damage, Origin, Task};
use crate::protocol::RunningJob;
use crate::sys::text::{counted, one_line};
use crate::tui::effect::{Effect, Query};
use crate::tui::modals::Confirm;
use crate::tui::text::{clip, clip_start};

/// After this long without a key, the user may have been in another terminal.
pub const BRANCH_STALE_TIMEOUT: Duration = Duration::from_secs(2);
const NAME_CHARS: usize = 200;
const MAX_PORTS: usize = 3;
const MAX_JOBS_LISTED: usize = 8;

#[derive(Default)]
pub struct WorkspaceStatus {
    pub branch: Option<String>,
    pub jobs: Vec<RunningJob>,
    /// A request for the branch is in flight.
    is_fetching: bool,
    /// The branch may have changed since that request was sent.
    is_stale: bool,
}

impl App {
    pub(super) fn refresh_branch(&mut self) {
        self.workspace.is_stale = std::mem::replace(&mut self.workspace.is_fetching, true);
        if !self.workspace.is_stale {
            self.tasks.push(Task::Fetch(Origin::App, Query::Branch));
        }
    }

    pub(super) fn set_branch(&mut self, branch: Option<String>) {
        self.workspace.is_fetching = false;
        if self.workspace.branch != branch {
            self.workspace.branch = branch;
            self.frames.damage(Damage::All);
        }
        if self.workspace.is_stale {
            self.refresh_branch();
        }
    }

    /// "shop/api · main · localhost:3000". The jobs stay whole, and the names share what is left of `columns`.
    pub(super) fn workspace_line(&self, columns: usize) -> Line<'static> {
        let paths = &self.ui.config.paths;
        let theme = &self.ui.theme;
        let folder = paths.root.parent().and_then(|above| paths.cwd.strip_prefix(above).ok()).unwrap_or(&paths.cwd);
        let folder = one_line(&folder.to_string_lossy(), NAME_CHARS);
        let jobs = Line::from_iter(
            jobs_summary(&self.workspace.jobs).map(|jobs| Span::styled(format!(" · {jobs}"), theme.accent)),
        );
        let available = columns.saturating_sub(jobs.width());
        let branch = self.workspace.branch.as_ref().map(|branch| format!(" · {}", one_line(branch, NAME_CHARS)));
        let branch =
            clip(branch.as_deref().unwrap_or_default(), available.saturating_sub(folder.len()).max(available * 2 / 3));
        let folder = clip_start(&folder, available.saturating_sub(Span::raw(&*branch).width()));
        [Span::styled(format!("{folder}{branch}"), theme.muted)].into_iter().chain(jobs).collect()
    }

    /// Starts a task that ends the session's jobs, after a warning if any are running.
    pub(super) fn confirm_stopping_jobs(&mut self, task: Task) {
        let jobs = &self.workspace.jobs;
        if jobs.is_empty() {
            return self.tasks.push(task);
        }
        let (title, yes) = match task {
            Task::Quit(_) => ("Quit, and stop what is running?", "quit"),
            _ => ("Go on, and stop what is running?", "go on"),
        };
        let line = |job: &RunningJob| {
            let ports: String = job.ports.iter().map(|port| format!(", localhost:{port}")).collect();
            format!("\n• {}{ports}", job.title)
        };
        let listed: String = jobs.iter().take(MAX_JOBS_LISTED).map(line).collect();
        let text = format!("This stops {}:{listed}", counted(jobs.len(), "job"));
        self.open(Box::new(Confirm::new(title, text, [yes, "stay"], vec![Effect::Start(task)])));
    }
}

fn jobs_summary(jobs: &[RunningJob]) -> Option<String> {
    let ports: Vec<_> = jobs.iter().flat_map(|job| &job.ports).map(u16::to_string).collect();
    let more = if ports.len() > MAX_PORTS { ",…" } else { "" };
    let servers =
        (!ports.is_empty()).then(|| format!("localhost:{}{more}", ports[..ports.len().min(MAX_PORTS)].join(",")));
    let others = jobs.iter().filter(|job| job.ports.is_empty()).count();
    servers
        .into_iter()
        .chain((others > 0).then(|| counted(others, "job")))
        .reduce(|servers, jobs| format!("{servers} · {jobs}"))
}
