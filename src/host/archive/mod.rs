//! Read access to what is stored for all projects: sessions, what they add up to, task boards and teams.
//! All that can be done here besides is to change memory, and to start a session.
//!
//! Names that a caller gives are looked up among those on disk, and never made into paths. Whatever reads files blocks.

mod index;
mod search;
mod start;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;

use super::Project;
use crate::protocol::{
    AgentId, AgentSpend, ArchiveRequest, ArchivedSession, LogPage, Overview, ProjectFolder, Response, Seq, SessionId,
    SessionPage, SettingRow, SettingsPage, TaskBoard, TeamRecord, WorkStatus,
};
use crate::session::{SessionDir, Sessions};
use crate::sys::{self, lock};
use crate::tasks::Board;
use crate::team::{self, Roster};
use index::{Index, IndexedSession};
use search::Search;

const SESSIONS_PER_PAGE: usize = 50;
const LOG_BYTES_PER_PAGE: usize = 8 << 20;

pub struct Archive {
    project: Arc<Project>,
    index: Mutex<Index>,
}

/// A project's folder in the data folder.
pub struct StoredProject {
    info: ProjectFolder,
    path: PathBuf,
}

impl Archive {
    /// Reads nothing yet.
    pub fn new(project: Arc<Project>) -> Self {
        Self { project, index: Mutex::default() }
    }

    pub async fn answer(self: Arc<Self>, request: ArchiveRequest) -> Result<Response> {
        match request {
            ArchiveRequest::Memory => Ok(self.project.memory.whole_report().await.into()),
            ArchiveRequest::AmendMemory { act, text } => Ok(self.project.memory.act(act, text).await?.into()),
            ArchiveRequest::Settings => Ok(self.settings().into()),
            ArchiveRequest::Projects => self.read(|it| Ok(it.project_folders())).await,
            ArchiveRequest::Sessions { project, search, skip } => {
                self.read(move |it| it.sessions(project.as_deref(), &search, skip)).await
            }
            ArchiveRequest::Session { project, id } => {
                self.read(move |it| it.session(&project, &id).map(Box::new)).await
            }
            ArchiveRequest::Log { project, id, agent, after } => {
                self.read(move |it| it.log(&project, &id, &agent, after)).await
            }
            ArchiveRequest::Team { project, id } => self.read(move |it| it.team(&project, &id)).await,
            ArchiveRequest::Tasks { project } => self.read(move |it| it.tasks(&project)).await,
            ArchiveRequest::Overview { project, since, until } => {
                self.read(move |it| Ok(Box::new(it.overview(project.as_deref(), since, until)))).await
            }
            ArchiveRequest::Start { project, target } => {
                let command = sys::blocking(move || {
                    let project = self.project_named(&project)?;
                    let config = &self.project.config;
                    let usual = project.info.current.then_some(&*config.paths.cwd);
                    start::command(&Sessions::of(&project.path), &target, usual, &config.process_env)
                });
                Ok(start::run(command.await?).await?.into())
            }
        }
    }

    async fn read<T: Into<Response>>(
        self: Arc<Self>,
        read: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<Response> {
        sys::blocking(move || read(&self).map(Into::into)).await
    }

    fn settings(&self) -> SettingsPage {
        let config = &self.project.config;
        let rows =
            config.listing().into_iter().map(|it| SettingRow { key: it.key, value: it.value, source: it.source });
        SettingsPage { settings: rows.collect(), untrusted: config.untrusted.len() }
    }

    /// By name. The current one is among them even if nothing of it is stored yet.
    fn projects(&self) -> Vec<Arc<StoredProject>> {
        let paths = &self.project.config.paths;
        let mut folders: Vec<_> = paths.stored_projects().filter(|path| path.is_dir()).collect();
        folders.push(paths.project.clone());
        folders.sort();
        folders.dedup();
        let folder = |path: PathBuf| {
            let id = path.file_name()?.to_str()?.to_owned();
            let name = id.rsplit_once('-').map_or(&*id, |(name, _hash)| name).to_owned();
            Some(Arc::new(StoredProject { info: ProjectFolder { id, name, current: path == paths.project }, path }))
        };
        folders.into_iter().filter_map(folder).collect()
    }

    /// Projects of one name are told apart by their folders.
    fn project_folders(&self) -> Vec<ProjectFolder> {
        let all = self.projects();
        let named = |project: &Arc<StoredProject>| {
            let has_twin = all.iter().filter(|other| other.info.name == project.info.name).count() > 1;
            let last = has_twin.then(|| Sessions::of(&project.path).folders().iter().find_map(SessionDir::summary));
            let place = last.flatten().map(|last| format!(" ({})", last.cwd.display())).unwrap_or_default();
            ProjectFolder { name: format!("{}{place}", project.info.name), ..project.info.clone() }
        };
        all.iter().map(named).collect()
    }

    /// Those of one project, or of all, that have every word of `query`. The last written come first.
    fn sessions(&self, project: Option<&str>, query: &str, skip: usize) -> Result<SessionPage> {
        let search = Search::new(query)?;
        let mut found = self.indexed(project);
        found.retain(|session| search.matches(session));
        let page = found.iter().skip(skip).take(SESSIONS_PER_PAGE);
        let sessions =
            page.map(|session| ArchivedSession { excerpt: search.excerpt(session), ..to_archived(session) }).collect();
        Ok(SessionPage { sessions, total: found.len() })
    }

    fn session(&self, project: &str, id: &SessionId) -> Result<ArchivedSession> {
        let found = self.indexed(Some(project)).iter().find(|session| session.summary.id == *id).map(to_archived);
        found.with_context(|| format!("There is no session {id}."))
    }

    fn log(&self, project: &str, id: &SessionId, agent: &AgentId, after: Seq) -> Result<LogPage> {
        let folder = self.folder(project, id)?;
        ensure!(folder.agents().contains(agent), "This session has no agent {agent}.");
        let mut entries = Vec::new();
        let mut bytes = 0;
        for entry in folder.entries(agent)? {
            let entry = entry?;
            if bytes > LOG_BYTES_PER_PAGE {
                return Ok(LogPage { entries, more: true });
            } else if entry.seq > after {
                bytes += serde_json::to_vec(&entry)?.len();
                entries.push(entry);
            }
        }
        Ok(LogPage { entries, more: false })
    }

    fn team(&self, project: &str, id: &SessionId) -> Result<TeamRecord> {
        let folder = self.folder(project, id)?.team();
        let mut letters = team::read_messages(&folder)?;
        letters.sort_by_key(|letter| letter.at);
        Ok(TeamRecord { roster: Roster::open(&folder)?.agents(), letters })
    }

    fn tasks(&self, project: &str) -> Result<TaskBoard> {
        let listing = self.project_named(project)?.board().list();
        let sessions = self.indexed(Some(project));
        let teams = sessions.iter().filter(|session| session.logs.len() > 1).take(SESSIONS_PER_PAGE).map(to_archived);
        Ok(TaskBoard { tasks: listing.tasks, damaged: listing.damaged, teams: teams.collect() })
    }

    /// Of one project or all, between two days or for all time. Task counts are always the current ones.
    fn overview(&self, project: Option<&str>, since: Option<Date>, until: Option<Date>) -> Overview {
        let mut overview = Overview::default();
        for session in self.indexed(project) {
            let days = session.logs.iter().flat_map(|log| log.days.range(since.unwrap_or(Date::MIN)..));
            let days = days.filter(|(day, _)| until.is_none_or(|until| **day <= until));
            overview.sessions += u64::from(since.or(until).is_none() || days.clone().next().is_some());
            overview.damaged += u64::from(session.summary.damage.is_some());
            for (day, statistics) in days {
                overview.totals.merge(statistics);
                *overview.projects.entry(session.project.info.id.clone()).or_default() += statistics.spend();
                for (name, model) in &statistics.models {
                    *overview.days.entry(*day).or_default().entry(name.clone()).or_default() += model.spend;
                }
            }
        }
        let projects = self.projects().into_iter().filter(|each| each.matches(project));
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

    fn indexed(&self, project: Option<&str>) -> Vec<IndexedSession> {
        let mut sessions = lock(&self.index).refresh(&self.projects());
        sessions.retain(|session| session.project.matches(project));
        sessions
    }

    fn project_named(&self, id: &str) -> Result<Arc<StoredProject>> {
        self.projects()
            .into_iter()
            .find(|each| each.info.id == id)
            .with_context(|| format!("There is no project {id}."))
    }

    fn folder(&self, project: &str, id: &SessionId) -> Result<SessionDir> {
        Sessions::of(&self.project_named(project)?.path).find(id)
    }
}

impl StoredProject {
    fn matches(&self, wanted: Option<&str>) -> bool {
        wanted.is_none_or(|id| self.info.id == id)
    }

    fn board(&self) -> Board {
        // It claims nothing, so it needs no session of its own.
        Board::new(&self.path, SessionId::new("archive"))
    }
}

fn to_archived(session: &IndexedSession) -> ArchivedSession {
    let agents = session.logs.iter().map(|log| AgentSpend { name: log.agent.clone(), spend: log.spend() }).collect();
    ArchivedSession {
        summary: session.summary.clone(),
        project: session.project.info.clone(),
        agents,
        excerpt: None,
        is_fork: session.logs.first().is_some_and(|lead| lead.is_copy),
    }
}
