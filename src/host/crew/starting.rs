//! Starting an agent, afresh or after a resume, and ending it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::Crew;
use super::member::Member;
use crate::agent::{self, Agent, Child, Chore, Seat};
use crate::config::AgentRunner;
use crate::host::outfit::Outfit;
use crate::protocol::{AgentId, Input, Mode, Notice, Record, TurnEnd, When};
use crate::session::{Choice, Journal};
use crate::sys::lock;
use crate::team::{AgentKind, Enlisted, Matter};
use crate::tools::{Admits, Assignment};

const SUB_AGENT: &str = include_str!("../../../assets/prompts/sub-agent.md");
const TEAMMATE: &str = include_str!("../../../assets/prompts/teammate.md");
const PLAN_FIRST: &str =
    "You can change nothing until lead approves your plan. Send it with SendMessage, type plan_approval_request.";
const MAX_NAME_CHARS: usize = 32;
/// These speak to the user, or for the user's mode, which is the lead's part.
const LEAD_ONLY: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

impl Crew {
    /// Checks an assignment against the limits, and reserves a name for it.
    pub(super) fn enlist(&self, parent: &AgentId, assignment: Assignment) -> Result<Enlisted> {
        let limits = &self.project.config.settings.agents;
        let above = self.member(parent).ok();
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
                self.agent(parent)?.mode() != Mode::Plan,
                "A worktree cannot be made in plan mode. Leave out `isolation`."
            );
            let is_home = above.is_none_or(|member| member.seat.get().places.root == self.home.places.root);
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

    fn worktree_name(&self, agent: &AgentId) -> String {
        format!("{agent}-{:.8}", self.services.folder.id)
    }

    /// Tells the user and the lead of the worktrees whose agents do not come back, as after a kill.
    pub(super) fn report_abandoned_worktrees(&self, lead: &Agent) {
        let (worktrees, enlisted) = (&self.project.worktrees, self.roster.agents());
        for agent in self.hub.agents().into_keys().filter(|agent| !enlisted.iter().any(|it| it.name == *agent)) {
            let name = self.worktree_name(&agent);
            if worktrees.path(&name).exists() {
                let text = super::merging::unmerged(&agent, &worktrees.whereabouts(&name));
                self.mention(&AgentId::lead(), &agent, &text);
                lead.record(Record::Notice(Notice::warning(text)));
            }
        }
    }

    /// Starts the actor. It has no input yet.
    pub(super) async fn start(self: &Arc<Self>, enlisted: Enlisted) -> Result<Arc<Member>> {
        let (settings, name) = (&self.project.config.settings, &enlisted.name);
        let kind = self.kinds().find(&enlisted.agent_type)?.clone();
        let (parent, above) = (self.agent(&enlisted.parent)?, self.member(&enlisted.parent).ok());
        let choice = self.choice_for(&enlisted, &kind, &parent).await?;
        let guards = parent.guards.for_child(&kind.guards, &self.project.policy)?;
        let container =
            (settings.agents.runner == AgentRunner::Docker).then(|| self.project.container()).transpose()?;
        let worktree = match &enlisted.worktree {
            Some(worktree) => Some(self.isolate(worktree).await?),
            None => None,
        };
        let inherited = above.as_ref().map_or_else(|| self.home.clone(), |member| member.seat.get());
        let seat = Seat::new(worktree.as_ref().map_or(inherited, |worktree| self.site_in(worktree)));

        let mut members = lock(&self.members);
        ensure!(!self.closing.is_cancelled(), "The session is closing.");
        ensure!(
            !members.keys().any(|other| other.as_str().eq_ignore_ascii_case(name.as_str())),
            "A teammate called {name} is running already. Write to it with SendMessage, or choose another name."
        );
        let limit = settings.agents.max_running;
        ensure!(
            members.len() < limit,
            "{limit} agents are running, which is the limit. Wait for one to finish, or do this task yourself."
        );
        let (journal, _) =
            Journal::open(&self.services.folder, name, &seat.get().places.cwd, self.project.clock.clone())?;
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
            self,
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
            dismissal: self.closing.child_token(),
            cue: Default::default(),
            enlisted: enlisted.clone(),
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
                Err(error) => {
                    self.warn(format!("The agent {} runs on {}, not on {written}: {error:#}", kind.name, choice.model))
                }
            }
        }
        let approved =
            || self.post.has_approved(Matter::Plan, Some(&enlisted.parent), Some(&enlisted.name), enlisted.since);
        choice.mode = if kind.read_only || (enlisted.needs_plan && !approved()) { Mode::Plan } else { Mode::Default };
        Ok(choice)
    }

    /// Gives a new agent its prompt.
    pub(super) fn brief(&self, member: &Member) {
        member.agent.schedule(Chore::Greet { source: "startup" });
        member.agent.submit(Input::user(member.enlisted.prompt.as_str()), When::AfterTurn);
    }

    /// Stops the actor and those below it. Its worktree and its place on the roster are the caller's business.
    pub(super) async fn stop(self: &Arc<Self>, member: &Member) {
        self.members()
            .iter()
            .filter(|other| other.lineage.contains(member.name()))
            .for_each(|other| other.dismissal.cancel());
        member.agent.stop().await;
        self.services.jobs.stop_those_of(member.name()).await;
        if let Some(container) = &member.container {
            container.shut_down().await;
        }
        lock(&self.members).remove(member.name());
    }

    /// Closes the turns that a crash left open, restarts those on the roster, and delivers what mail is still due.
    pub(super) async fn bring_back(self: &Arc<Self>) {
        let enlisted = self.roster.agents();
        let mut back = Vec::new();
        for agent in enlisted {
            let name = agent.name.clone();
            match self.start(agent).await {
                Ok(member) => back.push(member),
                Err(error) => self.warn(format!("{name} could not be brought back: {error:#}")),
            }
        }
        for member in &back {
            self.pick_up(member).await;
        }
        self.deliver_what_is_due().await;
        for member in back {
            if member.enlisted.teammate {
                self.chronicle
                    .note("teammate.resumed", json!({ "teammate": member.name(), "session": self.services.folder.id }));
                self.mind_teammate(member);
            } else {
                self.mind_in_background(member);
            }
        }
    }

    /// Has an agent go on from where the session ended.
    async fn pick_up(self: &Arc<Self>, member: &Arc<Member>) {
        let end = member.agent.idle().await;
        let since = member.enlisted.since;
        let prompt = member.enlisted.prompt.clone();
        let found = member.agent.inspect(move |state| {
            let was_briefed = state
                .requests
                .iter()
                .map(|(_, text)| text)
                .chain(state.queue.iter().map(|queued| &queued.input.text))
                .any(|text| **text == *prompt);
            (was_briefed || state.last_reply_at.is_some_and(|at| at >= since), state.queue.is_empty())
        });
        let found = found.await;
        let has_task = member.enlisted.teammate && self.return_to_task(member).await;
        match found {
            Some((false, _)) => self.brief(member),
            Some((true, nothing_queued)) if !has_task && (!nothing_queued || end == Some(TurnEnd::Interrupted)) => {
                member.agent.submit(
                    Input::context("resumed", "The session was interrupted, and is back. Go on with your work."),
                    When::Steer,
                );
            }
            _ => {}
        }
    }

    /// Makes the logs of agents that are not running known, with their cost, and closes any turn left open in them.
    pub fn admit_logs(&self) {
        let folder = &self.services.folder;
        for name in folder.agents().into_iter().filter(|name| !name.is_lead()) {
            let opened = Journal::open(folder, &name, &self.home.places.cwd, self.project.clock.clone());
            match opened.and_then(|(mut journal, _)| agent::close_abandoned(&mut journal).map(|()| journal)) {
                Ok(journal) => {
                    self.hub.admit(&name, journal.state());
                    lock(&self.services.purse).total += journal.state().spend;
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
        let is_its_own = match tool {
            "SendMessage" => teammate,
            _ => kind.admits(tool) || (teammate && !kind.read_only && tool.starts_with("Task")),
        };
        is_its_own && parents(tool) && !LEAD_ONLY.contains(&tool)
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
