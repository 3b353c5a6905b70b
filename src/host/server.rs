//! From a request to its response: one match, in which each arm calls whoever does the work.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};

use super::archive::Archive;
use super::project::Project;
use super::session::Session;
use super::sessions::{ClientId, SessionRegistry};
use super::{add_folder, comments, device_access, files, goal, overview, reports, restore, revision, status_line};
use crate::agent::{IdleTask, Publisher};
use crate::client::RemoteControl;
use crate::config::Paths;
use crate::context::UserCall;
use crate::protocol::{
    AgentId, ClientRole, ErrorCode, Input, Live, PairingRequest, ProjectSpec, Record, Request, RequestError, Response,
    SessionId, SessionTarget,
};
use crate::sys::env::Env;
use crate::sys::{self, lock};
use crate::tools;

pub struct Server {
    pub(super) sessions: SessionRegistry,
    /// The one that the program was started in.
    project: Option<Arc<Project>>,
    load: Arc<ProjectLoader>,
    /// Says where sessions are stored.
    env: Env,
    /// The projects that replaced the first, each with one more folder.
    reopened_projects: Mutex<Vec<Arc<Project>>>,
    archive: OnceLock<Arc<Archive>>,
    /// Set once other processes can attach.
    pub(super) remote: OnceLock<Box<dyn RemoteControl>>,
}

/// Reads the settings, which is the command line's job. It may block.
type ProjectLoader = dyn Fn(ProjectSource) -> Result<Arc<Project>> + Send + Sync;

pub enum ProjectSource {
    Client(ProjectSpec),
    /// The server's own project again, with these folders.
    Own(Box<Paths>),
}

impl Server {
    pub fn new(
        project: Option<Arc<Project>>,
        load: impl Fn(ProjectSource) -> Result<Arc<Project>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let sessions = SessionRegistry::default();
        Arc::new(Self {
            sessions,
            project,
            load: Arc::new(load),
            env: Env::of_process(),
            reopened_projects: Mutex::default(),
            archive: OnceLock::new(),
            remote: OnceLock::new(),
        })
    }

    /// The projects that `/add-dir` has made.
    pub fn reopened_projects(&self) -> Vec<Arc<Project>> {
        lock(&self.reopened_projects).clone()
    }

    /// An arm that waits for nothing is done when the future is first polled.
    #[expect(
        clippy::unit_arg,
        reason = "an arm without data converts its unit to `Done`, as the others convert theirs"
    )]
    pub(super) async fn respond(&self, client: ClientId, id: Option<SessionId>, request: Request) -> Result<Response> {
        let attached = self.sessions.get(client, id.as_ref());
        let session = || attached.as_deref().map_err(Clone::clone);
        // What is sent to a session that has ended would be dropped.
        let running = || session().and_then(Session::if_running);
        let lead = || running().map(|session| &session.lead);
        let members = || running().map(|session| &session.supervisor.members);
        let request = match request {
            Request::Limited(request) => device_access::check(running()?, &request).map(|()| *request)?,
            request => request,
        };
        Ok(match request {
            Request::Limited(_) => bail!("A request is limited only once."),
            Request::Join { id, role } => info(&*self.join(client, id, role)?),
            Request::Info => info(running()?),
            Request::Keep => self.remote().and_then(|_| Ok(self.sessions.keep(running()?.id())))?.into(),
            Request::Alert(text) => self.alert(&text).into(),
            Request::Pairing(request) => self.pair(running()?, request).await?,
            Request::Open { opening: target, project } => info(&*self.open(client, target, project).await?),
            Request::SessionsIn(folder) => overview::sessions_in(self.env.clone(), folder).await?.into(),
            Request::Archive(request) => self.archive()?.answer(request).await?,
            Request::Switch(target) => info(&*self.sessions.switch(client, attached.clone()?, target).await?),
            Request::AddFolder(folder) => info(&*self.add_folder(client, session()?, &folder).await?),
            Request::Leave => self.sessions.leave(client, session()?).await.into(),
            Request::End => self.sessions.end(session()?).await.into(),

            Request::Submit { agent, input, when } => {
                session()?.project.runner.warm_up();
                members()?.submit(&agent, input, when)?.into()
            }
            Request::Attach(text) => {
                lead()?.record(Record::Input { input: Input::context("attachment", text), queued: None }).into()
            }
            Request::Withdraw { agent, queued } => members()?.agent(&agent)?.withdraw(queued).into(),
            Request::Answer { ask, answer } => {
                comments::log_comments(session()?, ask, &answer);
                session()?.services.asks.answer(ask, answer).into()
            }
            Request::Interrupt { agent } => members()?.interrupt(&agent).into(),
            Request::WaitUntilIdle => members()?.until_idle().await.into(),
            Request::SetModel(written) => {
                let model = session()?.services.models.resolve(&written)?;
                lead()?.set_options(|options| options.model = model).into()
            }
            Request::SetEffort(effort) => lead()?.set_options(move |options| options.effort = effort).into(),
            Request::SetMode(mode) => {
                let mode = session()?.project.usable_mode(mode)?;
                lead()?.set_options(move |options| options.mode = mode).into()
            }
            Request::Compact { focus } => lead()?.schedule(IdleTask::Compact { focus }).into(),
            Request::Pin { text } => lead()?.pin(text)?.into(),
            Request::Rewind { turn } => {
                members()?.interrupt(&AgentId::lead());
                lead()?.schedule(IdleTask::Rewind { turn }).into()
            }
            Request::Shell { command } => {
                let call = UserCall { call: tools::shell_call(&command), subject: command, if_it_fails: None };
                lead()?.schedule(IdleTask::Call(call)).into()
            }
            Request::Merge { worktree } => reports::merge(session()?, worktree).into(),
            Request::Background => session()?.services.jobs.move_to_background().into(),
            Request::SetGoal(command) => goal::set(lead()?, command.as_deref())?.into(),
            Request::Goal => goal::show(lead()?).await.into(),
            Request::Terminal { job, after } => session()?.services.jobs.terminal(job.as_deref(), after).await?.into(),
            Request::Type { job, key } => session()?.services.jobs.type_key(&job, key)?.into(),
            Request::RenewBudget => session()?.services.budget.renew().into(),
            Request::Rename(title) => overview::rename(session()?, &title).await?.into(),
            Request::SaveSetting { key, value } => overview::save_setting(session()?, key, &value).await?.into(),
            Request::SideQuestion(question) => lead()?.ask_side_question(&question).await?.into(),

            Request::Changes(extent) => restore::changes(session()?, extent).await?.into(),
            Request::Compare(revision) => revision::compare(session()?, &revision).await?.into(),
            Request::PlanRestore(wanted) => restore::plan_restore(session()?, wanted).await?.into(),
            Request::Restore { restore, leave_out } => restore::restore(session()?, restore, leave_out).await?.into(),

            Request::Report(kind) => reports::report(session()?, kind).await.into(),
            Request::RowAction { act, text } => reports::act(session()?, act, text).await?.into(),
            Request::Branch => revision::branch(session()?).await.into(),
            Request::StatusLine => status_line::run(session()?).await?.into(),
            Request::Inventory => overview::inventory(session()?).await.into(),
            Request::Sessions => overview::sessions(session()?).await.into(),
            Request::RecentSessions => overview::recent_sessions(session()?).await.into(),
            Request::Files => files::files(session()?).await.into(),
            Request::Models => session()?.project.models.choices().into(),
            Request::Commands => session()?.project.extensions.commands().into(),
            Request::Picture { base64 } => files::picture(base64).await?.into(),
        })
    }

    async fn open(&self, client: ClientId, target: SessionTarget, spec: Option<ProjectSpec>) -> Result<Arc<Session>> {
        if let Some(session) = self.sessions.attach(client, &target, ClientRole::Holder) {
            return Ok(session);
        }
        let project = match spec {
            Some(spec) => self.load(ProjectSource::Client(spec)).await?,
            None => self.own_project()?,
        };
        self.sessions.open(client, project, target, None).await
    }

    fn join(&self, client: ClientId, id: SessionId, role: ClientRole) -> Result<Arc<Session>, RequestError> {
        let ended = || RequestError::new(ErrorCode::NotAttached, "That session has ended.");
        self.sessions.attach(client, &SessionTarget::Resume(id), role).ok_or_else(ended)
    }

    /// A session with a device is kept, as one that was detached is.
    async fn pair(&self, session: &Session, request: PairingRequest) -> Result<Response> {
        let admits = request == PairingRequest::Decide(true);
        let response = self.remote()?.respond(session.id(), request).await?;
        if admits {
            self.sessions.keep(session.id());
        }
        Ok(response)
    }

    fn alert(&self, text: &str) {
        self.sessions.running().iter().for_each(|it| it.bus.live(&AgentId::lead(), Live::Alert(text.to_owned())));
    }

    fn remote(&self) -> Result<&dyn RemoteControl> {
        let missing = "Nothing could attach to this session: it is the tour, or its socket could not be made.";
        self.remote.get().map(Box::as_ref).context(missing)
    }

    async fn add_folder(&self, client: ClientId, session: &Session, written: &str) -> Result<Arc<Session>> {
        let folder = add_folder::folder_to_add(session, written)?;
        let mut paths = session.project.config.paths.clone();
        paths.extra.push(folder.clone());
        let project = self.load(ProjectSource::Own(Box::new(paths))).await?;
        lock(&self.reopened_projects).push(project.clone());
        let session = add_folder::reopen(session, project, &folder).await?;
        self.sessions.insert(client, session.clone());
        Ok(session)
    }

    async fn load(&self, source: ProjectSource) -> Result<Arc<Project>> {
        let load = self.load.clone();
        sys::blocking(move || load(source)).await
    }

    fn own_project(&self) -> Result<Arc<Project>> {
        self.project.clone().context("This server was started in no project. Name a folder.")
    }

    fn archive(&self) -> Result<Arc<Archive>> {
        let project = self.own_project()?;
        Ok(self.archive.get_or_init(|| Arc::new(Archive::new(project))).clone())
    }
}

fn info(session: &Session) -> Response {
    Box::new(session.info()).into()
}
