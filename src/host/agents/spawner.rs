//! Starting an agent's actor: its limits, name, model, checkout and tools.

use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::Crew;
use super::mail::Mail;
use super::member::Member;
use super::members::Members;
use super::merger::Merger;
use crate::agent::{self, Agent, Child, Chore, Seat, Services};
use crate::config::AgentRunner;
use crate::host::hub::Hub;
use crate::host::outfit::Outfit;
use crate::host::project::Project;
use crate::protocol::{AgentId, Enlisted, Input, Matter, Mode, OfferedTo, When};
use crate::session::{Choice, Journal};
use crate::sys::lock;
use crate::team::{AgentKind, AgentKinds};
use crate::tools::{self, Admits, Assignment};

const SUB_AGENT: &str = include_str!("../../../assets/prompts/sub-agent.md");
const TEAMMATE: &str = include_str!("../../../assets/prompts/teammate.md");
const PLAN_FIRST: &str =
    "You can change nothing until lead approves your plan. Send it with SendMessage, type plan_approval_request.";
const MAX_NAME_CHARS: usize = 32;

pub struct Spawner {
    /// The new agent's tools reach its team through it.
    pub supervisor: Weak<Crew>,
    pub project: Arc<Project>,
    pub services: Arc<Services>,
    pub hub: Arc<Hub>,
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    pub kinds: OnceLock<AgentKinds>,
}

impl Spawner {
    pub fn kinds(&self) -> &AgentKinds {
        self.kinds.get_or_init(|| {
            let kinds = self.project.agent_kinds();
            kinds.problems.iter().for_each(|problem| self.hub.warn(problem.clone()));
            kinds
        })
    }

    /// Checks an assignment against the limits, and reserves a name for it.
    pub fn enlist(&self, parent: &AgentId, assignment: Assignment) -> Result<Enlisted> {
        let limits = &self.project.config.settings.agents;
        let above = self.members.member(parent).ok();
        ensure!(
            above.as_ref().map_or(1, |member| member.lineage.len()) <= limits.max_depth,
            "Agents can be nested {} deep, and you are at that depth limit. Do this task yourself.",
            limits.max_depth
        );
        ensure!(assignment.name.is_none() || parent.is_lead(), "Only the lead can start a teammate. Leave out `name`.");
        ensure!(
            assignment.name.is_some() || !assignment.needs_plan,
            "Only a teammate can have its plan approved. Give it a `name`, or leave out `mode`."
        );
        if assignment.isolated {
            ensure!(
                self.members.agent(parent)?.mode() != Mode::Plan,
                "A worktree cannot be made in plan mode. Leave out `isolation`."
            );
            let is_home = above.is_none_or(|member| member.seat.get().places.root == self.merger.home.places.root);
            ensure!(is_home, "You are in a worktree yourself, and your sub-agents share it. Leave out `isolation`.");
        }
        let name = match &assignment.name {
            Some(name) => teammate_name(name)?,
            None => self.hub.admit_new(&slug(&assignment.agent_type)),
        };
        ensure!(
            self.hub.agents().len() <= limits.max_total + 1,
            "This session has started {} agents, which is the limit. Do this task yourself.",
            limits.max_total
        );
        let worktree = assignment.isolated.then(|| self.worktree_name(&name));
        let Assignment { prompt, agent_type, role, needs_plan, name: teammate, .. } = assignment;
        Ok(Enlisted {
            name,
            parent: parent.clone(),
            agent_type,
            role,
            prompt,
            since: Timestamp::now(),
            teammate: teammate.is_some(),
            needs_plan,
            worktree,
        })
    }

    pub fn worktree_name(&self, agent: &AgentId) -> String {
        format!("{agent}-{:.8}", self.services.folder.id)
    }

    /// Starts the actor. It has no input yet.
    pub async fn start(&self, enlisted: Enlisted) -> Result<Arc<Member>> {
        let (settings, name) = (&self.project.config.settings, &enlisted.name);
        let kind = self.kinds().find(&enlisted.agent_type)?.clone();
        let (parent, above) = (self.members.agent(&enlisted.parent)?, self.members.member(&enlisted.parent).ok());
        let choice = self.choice_for(&enlisted, &kind, &parent).await?;
        let guards = parent.guards.for_child(&kind.guards, &self.project.policy)?;
        let container =
            (settings.agents.runner == AgentRunner::Docker).then(|| self.project.container()).transpose()?;
        let worktree = match &enlisted.worktree {
            Some(worktree) => Some(self.merger.isolate(worktree).await?),
            None => None,
        };
        let inherited = above.as_ref().map_or_else(|| self.merger.home.clone(), |member| member.seat.get());
        let seat = Seat::new(worktree.as_ref().map_or(inherited, |worktree| self.merger.site_in(worktree)));

        let mut members = lock(&self.members.running);
        ensure!(!self.members.closing.is_cancelled(), "The session is closing.");
        ensure!(
            !members.keys().any(|other| other.as_str().eq_ignore_ascii_case(name.as_str())),
            "A teammate called {name} is running already. Write to it with SendMessage, or choose another name."
        );
        let limit = settings.agents.max_running;
        ensure!(
            members.len() < limit,
            "{limit} agents are running, which is the limit. Wait for one to finish, or do this task yourself."
        );
        let (journal, _) = Journal::open(
            &self.services.folder,
            name,
            &seat.get().places.cwd,
            self.project.clock.clone(),
            tools::catalog(),
        )?;
        self.hub.admit(name, journal.state());
        let admits = admits(
            &enlisted,
            &kind,
            above.as_ref().map_or_else(|| self.project.enabled_tools(), |member| member.admits.clone()),
        );
        let child = Child {
            guards,
            parent,
            agent_type: kind.name.clone(),
            briefing: briefing(&enlisted, &kind),
            max_spend_usd: settings.agents.max_budget_usd,
        };
        let profile = self.project.outfit(
            &self.supervisor.upgrade().context("The session is closing.")?,
            &self.services,
            Outfit {
                id: name.clone(),
                seat: seat.clone(),
                runner: container.clone().unwrap_or_else(|| self.project.runner.clone()),
                admits: admits.clone(),
                max_turns: kind.max_turns.unwrap_or(settings.agents.max_turns),
                child: Some(child),
            },
        );
        let mut lineage = above.map_or_else(|| vec![AgentId::lead()], |member| member.lineage.clone());
        lineage.push(name.clone());
        let member = Arc::new(Member {
            agent: Agent::spawn(self.services.clone(), profile, journal, choice),
            worktree: worktree.into(),
            dismissal: self.members.closing.child_token(),
            cue: Default::default(),
            enlisted: enlisted.clone(),
            is_read_only: kind.read_only,
            lineage,
            admits,
            seat,
            container,
        });
        members.insert(name.clone(), member.clone());
        Ok(member)
    }

    /// Its own mode only says whether it is held to reading. Otherwise that of its parent applies.
    async fn choice_for(&self, enlisted: &Enlisted, kind: &AgentKind, parent: &Agent) -> Result<Choice> {
        let mut choice = parent.choice().await.ok_or_else(|| anyhow::anyhow!("The agent that asked has stopped."))?;
        if let Some(written) = &kind.model {
            match self.project.models.resolve(written) {
                Ok(model) => choice.model = model,
                Err(error) => self
                    .hub
                    .warn(format!("The agent {} runs on {}, not on {written}: {error:#}", kind.name, choice.model)),
            }
        }
        let approved =
            || self.mail.post.has_approved(Matter::Plan, Some(&enlisted.parent), Some(&enlisted.name), enlisted.since);
        choice.mode = if kind.read_only || (enlisted.needs_plan && !approved()) { Mode::Plan } else { Mode::Default };
        Ok(choice)
    }

    /// Gives a new agent its prompt.
    pub fn brief(&self, member: &Member) {
        member.agent.schedule(Chore::StartHooks { source: "startup" });
        member.agent.submit(Input::user(member.enlisted.prompt.as_str()), When::AfterTurn);
    }

    /// Makes the logs of agents that are not running known, with their cost, and closes any turn left open in them.
    pub fn admit_logs(&self) {
        let folder = &self.services.folder;
        for name in folder.agents().into_iter().filter(|name| !name.is_lead()) {
            let opened = Journal::open(
                folder,
                &name,
                &self.merger.home.places.cwd,
                self.project.clock.clone(),
                tools::catalog(),
            );
            match opened.and_then(|(mut journal, _)| agent::close_abandoned(&mut journal).map(|()| journal)) {
                Ok(journal) => {
                    self.hub.admit(&name, journal.state());
                    self.services.budget.add_earlier(journal.state().spend);
                }
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
    }
}

fn teammate_name(written: &str) -> Result<AgentId> {
    let name = written.trim().trim_start_matches('@');
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && name.len() <= MAX_NAME_CHARS,
        "A name starts with a letter, and has up to {MAX_NAME_CHARS} ASCII letters, digits, - and _."
    );
    ensure!(
        !["lead", "all", "user"].iter().any(|taken| name.eq_ignore_ascii_case(taken)),
        "The name {name} is reserved. Choose another."
    );
    Ok(AgentId::new(name))
}

/// The stem of a sub-agent's name, which is also that of a file and a branch.
fn slug(agent_type: &str) -> String {
    let word: String = agent_type.chars().take_while(char::is_ascii_alphanumeric).take(MAX_NAME_CHARS / 2).collect();
    if word.is_empty() || word == "general" { "agent".to_owned() } else { word.to_ascii_lowercase() }
}

/// Never a tool that its parent lacks.
fn admits(enlisted: &Enlisted, kind: &AgentKind, parents: Admits) -> Admits {
    let (kind, teammate) = (kind.clone(), enlisted.teammate);
    Arc::new(move |tool| {
        let is_its_own = match tools::catalog().traits(tool).offered_to {
            OfferedTo::Allowed => kind.admits(tool),
            OfferedTo::AllowedAndTeammates => kind.admits(tool) || (teammate && !kind.read_only),
            OfferedTo::Teammates => teammate,
            OfferedTo::Lead => false,
        };
        is_its_own && parents(tool)
    })
}

fn briefing(enlisted: &Enlisted, kind: &AgentKind) -> String {
    let parts = [
        if enlisted.teammate { format!("Your name is {}. {TEAMMATE}", enlisted.name) } else { SUB_AGENT.to_owned() },
        enlisted.role.as_ref().map(|role| format!("Your role: {role}")).unwrap_or_default(),
        if enlisted.needs_plan { PLAN_FIRST.to_owned() } else { String::new() },
        kind.prompt.clone(),
    ];
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
