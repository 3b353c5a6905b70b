//! Read access to what is stored for all projects: sessions, what they add up to, task boards and teams.
//! Memory is the one thing that can be changed here.
//!
//! Names that a caller gives are looked up among those on disk, and never made into paths. Whatever reads files blocks.

mod index;
mod search;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::{Handle, Project};
use crate::config::Config;
use crate::protocol::{
    Act, AgentId, Counts, ModelName, Report, Seq, SessionId, SessionSummary, Spend, Statistics, Task, WorkStatus,
};
use crate::session::{Folder, Sessions};
use crate::sys::lock;
use crate::tasks::Board;
use crate::team::{self, Enlisted, Letter, Roster};
use index::{Index, Indexed};
use search::Search;

const SESSIONS_A_PAGE: usize = 50;
const LOG_BYTES_A_PAGE: usize = 8 << 20;

pub struct Archive {
    project: Arc<Project>,
    index: Mutex<Index>,
}

#[derive(Serialize)]
pub struct ProjectFolder {
    id: String,
    name: String,
    /// It is the one that longrein was started in.
    current: bool,
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Serialize)]
pub struct SessionPage {
    sessions: Vec<Listed>,
    total: usize,
}

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    summary: SessionSummary,
    project: Arc<ProjectFolder>,
    /// What each agent spent. That of a fork counts from the fork on.
    agents: Vec<Spender>,
    excerpt: Option<String>,
}

#[derive(Serialize)]
struct Spender {
    name: AgentId,
    spend: Spend,
}

#[derive(Serialize)]
pub struct LogPage {
    entries: Vec<Box<RawValue>>,
    more: bool,
}

#[derive(Default, Serialize)]
pub struct Overview {
    pub sessions: u64,
    pub damaged: u64,
    pub totals: Statistics,
    /// By status.
    pub tasks: Counts,
    days: BTreeMap<Date, BTreeMap<ModelName, Spend>>,
    projects: BTreeMap<String, Spend>,
}

#[derive(Serialize)]
pub struct TaskBoard {
    tasks: Vec<Task>,
    damaged: Vec<String>,
    /// The last sessions in which more than one agent worked.
    teams: Vec<Listed>,
}

#[derive(Serialize)]
pub struct Team {
    roster: Vec<Enlisted>,
    letters: Vec<Letter>,
}

impl Handle {
    pub fn archive(&self) -> Archive {
        Archive::new(self.0.project.clone())
    }
}

impl Archive {
    /// Reads nothing yet.
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, index: Mutex::default() }
    }

    pub fn config(&self) -> &Config {
        &self.project.config
    }

    /// By name. The current one is among them even if nothing of it is stored yet.
    pub fn projects(&self) -> Vec<Arc<ProjectFolder>> {
        let places = &self.config().places;
        let stored = fs::read_dir(places.data.join("projects")).into_iter().flatten().flatten();
        let mut paths: Vec<_> = stored.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        paths.push(places.project.clone());
        paths.sort();
        paths.dedup();
        let folder = |path: PathBuf| {
            let id = path.file_name()?.to_str()?.to_owned();
            let name = id.rsplit_once('-').map_or(&*id, |(name, _hash)| name).to_owned();
            Some(Arc::new(ProjectFolder { id, name, current: path == places.project, path }))
        };
        paths.into_iter().filter_map(folder).collect()
    }

    /// Those of one project, or of all, that have every word of `query`. The last written come first.
    pub fn sessions(&self, project: Option<&str>, query: &str, skip: usize) -> Result<SessionPage> {
        let search = Search::new(query)?;
        let mut found = self.indexed(project);
        found.retain(|session| search.matches(session));
        let page = found.iter().skip(skip).take(SESSIONS_A_PAGE);
        let sessions = page.map(|session| Listed { excerpt: search.excerpt(session), ..listed(session) }).collect();
        Ok(SessionPage { sessions, total: found.len() })
    }

    pub fn session(&self, project: &str, id: &SessionId) -> Result<Listed> {
        let found = self.indexed(Some(project)).iter().find(|session| session.summary.id == *id).map(listed);
        found.with_context(|| format!("There is no session {id}."))
    }

    pub fn log(&self, project: &str, id: &SessionId, agent: &AgentId, after: Seq) -> Result<LogPage> {
        let folder = self.folder(project, id)?;
        ensure!(folder.agents().contains(agent), "This session has no agent {agent}.");
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in folder.entries(agent)? {
            let entry = entry?;
            if bytes > LOG_BYTES_A_PAGE {
                return Ok(LogPage { entries, more: true });
            } else if entry.seq > after {
                let json = to_raw_value(&entry)?;
                bytes += json.get().len();
                entries.push(json);
            }
        }
        Ok(LogPage { entries, more: false })
    }

    pub fn team(&self, project: &str, id: &SessionId) -> Result<Team> {
        let folder = self.folder(project, id)?.team();
        let mut letters = team::read_letters(&folder)?;
        letters.sort_by_key(|letter| letter.at);
        Ok(Team { roster: Roster::open(&folder)?.agents(), letters })
    }

    pub fn tasks(&self, project: &str) -> Result<TaskBoard> {
        let listing = self.project_named(project)?.board().list();
        let sessions = self.indexed(Some(project));
        let teams = sessions.iter().filter(|session| session.logs.len() > 1).take(SESSIONS_A_PAGE).map(listed);
        Ok(TaskBoard { tasks: listing.tasks, damaged: listing.damaged, teams: teams.collect() })
    }

    /// Of one project or all, from a day on or for all time. Tasks are as they stand now.
    pub fn overview(&self, project: Option<&str>, since: Option<Date>) -> Overview {
        let mut overview = Overview::default();
        for session in self.indexed(project) {
            let days = session.logs.iter().flat_map(|log| log.days.range(since.unwrap_or(Date::MIN)..));
            overview.sessions += u64::from(since.is_none() || days.clone().next().is_some());
            overview.damaged += u64::from(session.summary.damage.is_some());
            for (day, statistics) in days {
                overview.totals.merge(statistics);
                *overview.projects.entry(session.project.id.clone()).or_default() += statistics.spend();
                for (name, model) in &statistics.models {
                    *overview.days.entry(*day).or_default().entry(name.clone()).or_default() += model.spend;
                }
            }
        }
        let projects = self.projects().into_iter().filter(|each| each.is_among(project));
        for task in projects.flat_map(|each| each.board().list().tasks) {
            let status = match task.status {
                WorkStatus::Completed => "completed",
                WorkStatus::InProgress => "in_progress",
                WorkStatus::Pending if task.blocked_by.is_empty() => "pending",
                WorkStatus::Pending => "blocked",
            };
            overview.tasks.add(status, 1);
        }
        overview
    }

    /// The user's, and the current project's.
    pub async fn memory(&self) -> Report {
        self.project.memory.report().await
    }

    /// Carries out what a row of [`Self::memory`] offers, as far as that needs no session.
    pub async fn amend_memory(&self, act: Act, text: Option<String>) -> Result<String> {
        self.project.memory.act(act, text).await
    }

    fn indexed(&self, project: Option<&str>) -> Vec<Indexed> {
        let mut sessions = lock(&self.index).refresh(&self.projects());
        sessions.retain(|session| session.project.is_among(project));
        sessions
    }

    fn project_named(&self, id: &str) -> Result<Arc<ProjectFolder>> {
        self.projects().into_iter().find(|each| each.id == id).with_context(|| format!("There is no project {id}."))
    }

    fn folder(&self, project: &str, id: &SessionId) -> Result<Folder> {
        Sessions::of(&self.project_named(project)?.path).find(id)
    }
}

impl ProjectFolder {
    fn is_among(&self, wanted: Option<&str>) -> bool {
        wanted.is_none_or(|id| self.id == id)
    }

    fn board(&self) -> Board {
        // It claims nothing, so it needs no session of its own.
        Board::new(&self.path, SessionId::new("archive"))
    }
}

fn listed(session: &Indexed) -> Listed {
    let agents = session.logs.iter().map(|log| Spender { name: log.agent.clone(), spend: log.spend() }).collect();
    Listed { summary: session.summary.clone(), project: session.project.clone(), agents, excerpt: None }
}
