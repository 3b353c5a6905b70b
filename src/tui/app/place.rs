//! Where the session works, and what runs there: the folder, the branch and the jobs.
//!
//! No timer looks for a new branch. It is read again when a call ends, and when the user comes back.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::{App, Damage, Origin, Task};
use crate::protocol::RunningJob;
use crate::sys::text::{counted, one_line};
use crate::tui::effect::{Effect, Query};
use crate::tui::modals::Confirm;
use crate::tui::text::{clip, clip_start};

/// After this long without a key, the user may have been in another terminal.
pub const ABSENCE: Duration = Duration::from_secs(2);
const NAME_CHARS: usize = 200;
const MOST_PORTS: usize = 3;
const MOST_JOBS_NAMED: usize = 8;

#[derive(Default)]
pub struct Place {
    pub branch: Option<String>,
    pub jobs: Vec<RunningJob>,
    /// The branch was asked for, and the answer is out.
    is_asking: bool,
    /// It may have changed since it was asked for.
    is_stale: bool,
}

impl App {
    pub(super) fn look_for_branch(&mut self) {
        self.place.is_stale = std::mem::replace(&mut self.place.is_asking, true);
        if !self.place.is_stale {
            self.tasks.push(Task::Fetch(Origin::App, Query::Branch));
        }
    }

    pub(super) fn found_branch(&mut self, branch: Option<String>) {
        self.place.is_asking = false;
        if self.place.branch != branch {
            self.place.branch = branch;
            self.pace.damage(Damage::All);
        }
        if self.place.is_stale {
            self.look_for_branch();
        }
    }

    /// "shop/api · main · localhost:3000". The jobs stay whole, and the names share what is left of `columns`.
    pub(super) fn place_line(&self, columns: usize) -> Line<'static> {
        let (paths, theme) = (&self.look.config.paths, &self.look.theme);
        let folder = paths.root.parent().and_then(|above| paths.cwd.strip_prefix(above).ok()).unwrap_or(&paths.cwd);
        let folder = one_line(&folder.to_string_lossy(), NAME_CHARS);
        let jobs = Line::from_iter(
            jobs_in_short(&self.place.jobs).map(|jobs| Span::styled(format!(" · {jobs}"), theme.accent)),
        );
        let room = columns.saturating_sub(jobs.width());
        let branch = self.place.branch.as_ref().map(|branch| format!(" · {}", one_line(branch, NAME_CHARS)));
        let branch = clip(branch.as_deref().unwrap_or_default(), room.saturating_sub(folder.len()).max(room * 2 / 3));
        let folder = clip_start(&folder, room.saturating_sub(Span::raw(&*branch).width()));
        [Span::styled(format!("{folder}{branch}"), theme.muted)].into_iter().chain(jobs).collect()
    }

    /// Starts a task that ends the session's jobs, after a warning if any are running.
    pub(super) fn leave(&mut self, task: Task) {
        let jobs = &self.place.jobs;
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
        let listed: String = jobs.iter().take(MOST_JOBS_NAMED).map(line).collect();
        let text = format!("This stops {}:{listed}", counted(jobs.len(), "job"));
        self.open(Box::new(Confirm::new(title, text, [yes, "stay"], vec![Effect::Start(task)])));
    }
}

fn jobs_in_short(jobs: &[RunningJob]) -> Option<String> {
    let ports: Vec<_> = jobs.iter().flat_map(|job| &job.ports).map(u16::to_string).collect();
    let more = if ports.len() > MOST_PORTS { ",…" } else { "" };
    let servers =
        (!ports.is_empty()).then(|| format!("localhost:{}{more}", ports[..ports.len().min(MOST_PORTS)].join(",")));
    let others = jobs.iter().filter(|job| job.ports.is_empty()).count();
    servers
        .into_iter()
        .chain((others > 0).then(|| counted(others, "job")))
        .reduce(|servers, jobs| format!("{servers} · {jobs}"))
}
