//! Starting an agent's actor: its limits, name, model, checkout and tools.

use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::AgentSupervisor;
use super::mail::Mail;
use super::member::Member;
use super::members::Members;
use super::merger::Merger;
use crate::agent::{self, Agent, ChildProfile, CurrentCheckout, IdleTask, Services};
use crate::config::AgentRunner;
use crate::host::agent_spec::AgentSpec;
use crate::host::bus::EventBus;
use crate::host::project::Project;
use crate::protocol::{AgentId, ApprovalSubject, Input, Mode, OfferedTo, RosterEntry, SkillOverrides, When};
use crate::session::{Journal, SessionOptions};
use crate::sys::text::head;
use crate::sys::{files, lock};
use crate::team::{AgentKind, AgentKinds, name_stem};
use crate::tools::{self, DelegateRequest, ToolFilter};

const SUB_AGENT: &str = include_str!("../../../assets/prompts/sub-agent.md");
const TEAMMATE: &str = include_str!("../../../assets/prompts/teammate.md");
const PLAN_FIRST: &str =
    "You can change nothing until lead approves your plan. Send it with SendMessage, type plan_approval_request.";
const MAX_NOTES_BYTES: usize = 25_000;
const MAX_NAME_CHARS: usize = 32;

pub struct Spawner {
    /// The new agent's tools reach its team through it.
    pub supervisor: Weak<AgentSupervisor>,
    pub project: Arc<Project>,
    pub services: Arc<Services>,
    pub bus: Arc<EventBus>,
    pub members: Arc<Members>,
    pub mail: Arc<Mail>,
    pub merger: Arc<Merger>,
    pub kinds: OnceLock<AgentKinds>,
}

impl Spawner {
    pub fn kinds(&self) -> &AgentKinds {
        self.kinds.get_or_init(|| {
            let kinds = self.project.agent_kinds();
            kinds.problems.iter().for_each(|problem| self.bus.warn(problem.clone()));
            kinds
        })
    }

    /// Checks an assignment against the limits, and reserves a name for it.
    pub fn reserve_name(&self, parent: &AgentId, assignment: DelegateRequest) -> Result<RosterEntry> {
        let limits = &self.project.config.settings.agents;
        let parent_member = self.members.member(parent).ok();
        ensure!(
            parent_member.as_ref().map_or(1, |member| member.ancestors.len()) <= limits.max_depth,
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
            let is_in_main_checkout = parent_member
                .is_none_or(|member| member.current_checkout.get().paths.root == self.merger.main_checkout.paths.root);
            ensure!(
                is_in_main_checkout,
                "You are in a worktree yourself, and your sub-agents share it. Leave out `isolation`."
            );
        }
        let model = assignment.model.as_ref().map(|written| self.project.models.resolve(written)).transpose();
        let model = model.context("That model cannot be used, so leave out `model` or name another")?;
        // A name such as "haiku" must not send the work to a provider that the user did not choose.
        let own = self.members.agent(parent)?.status().model.clone();
        if let Some((model, written)) = model.as_ref().zip(assignment.model.as_ref()) {
            let is_meant =
                written.starts_with(&format!("{}/", model.provider())) && !self.project.models.is_local(&own);
            ensure!(
                model.provider() == own.provider() || is_meant,
                "{written} is not a model of this session's provider, {}. Leave out `model`.",
                own.provider()
            );
        }
        let name = match (&assignment.name, &assignment.resume) {
            (Some(_), Some(_)) => bail!("`resume` is for a sub-agent. Leave out `name`."),
            (Some(name), None) => teammate_name(name)?,
            (None, Some(name)) => self.ended_agent(name)?,
            (None, None) => self.bus.register_new(&name_stem(&assignment.agent_type)),
        };
        ensure!(
            self.bus.agents().len() <= limits.max_total + 1,
            "This session has started {} agents, which is the limit. Do this task yourself.",
            limits.max_total
        );
        let has_kept_work =
            |worktree: &String| assignment.resume.is_some() && self.project.worktrees.path(worktree).exists();
        let worktree =
            Some(self.worktree_name(&name)).filter(|worktree| assignment.isolated || has_kept_work(worktree));
        let DelegateRequest { prompt, agent_type, role, needs_plan, name: teammate, .. } = assignment;
        Ok(RosterEntry {
            name,
            parent: parent.clone(),
            agent_type,
            role,
            prompt,
            since: Timestamp::now(),
            teammate: teammate.is_some(),
            needs_plan,
            worktree,
            model: model.map(|model| model.to_string()),
        })
    }

    fn ended_agent(&self, written: &str) -> Result<AgentId> {
        let is_ended = |name: &AgentId| !name.is_lead() && self.members.member(name).is_err();
        let ended: Vec<_> = self.bus.agents().into_keys().filter(is_ended).collect();
        ended.iter().find(|name| name.as_str() == written.trim()).cloned().with_context(|| {
            let names: Vec<_> = ended.iter().map(AgentId::as_str).collect();
            format!("No agent called {written:?} has ended. Leave out `resume`, or use one of: {}.", names.join(", "))
        })
    }

    pub fn worktree_name(&self, agent: &AgentId) -> String {
        format!("{agent}-{:.8}", self.services.folder.id)
    }

    /// Starts the actor. It has no input yet.
    pub async fn start(&self, roster_entry: RosterEntry, skill: Option<SkillOverrides>) -> Result<Arc<Member>> {
        let settings = &self.project.config.settings;
        let name = &roster_entry.name;
        let kind = self.kinds().find(&roster_entry.agent_type)?.clone();
        let parent = self.members.agent(&roster_entry.parent)?;
        let parent_member = self.members.member(&roster_entry.parent).ok();
        let mut options = self.options_for(&roster_entry, &kind, &parent).await?;
        let guards = parent.guards.for_child(&kind.guards, &self.project.policy)?;
        let (knowledge, mut skills) = self.knowledge_of(&kind).await;
        skills.extend(skill);
        let container =
            (settings.agents.runner == AgentRunner::Docker).then(|| self.project.container()).transpose()?;
        let worktree = match &roster_entry.worktree {
            Some(worktree) => Some(self.merger.open_worktree(worktree).await?),
            None => None,
        };
        let inherited = parent_member
            .as_ref()
            .map_or_else(|| self.merger.main_checkout.clone(), |member| member.current_checkout.get());
        let current_checkout =
            CurrentCheckout::new(worktree.as_ref().map_or(inherited, |worktree| self.merger.checkout_in(worktree)));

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
            &current_checkout.get().paths.cwd,
            self.project.clock.clone(),
            tools::catalog(),
        )?;
        self.bus.register(name, journal.state());
        let is_resumed = !roster_entry.teammate && roster_entry.model.is_none();
        if let Some(logged) = journal.state().options.as_ref().filter(|_| is_resumed) {
            options.model = self.project.models.resolve(logged.model.as_str()).unwrap_or(options.model);
        }
        let tool_filter = tool_filter(
            &roster_entry,
            &kind,
            parent_member.as_ref().map_or_else(|| self.project.enabled_tools(), |member| member.tool_filter.clone()),
        );
        let child = ChildProfile {
            guards,
            parent,
            agent_type: kind.name.clone(),
            instructions: instructions(&roster_entry, &kind) + &knowledge,
            skills,
            colour: kind.colour.clone(),
            max_spend_usd: settings.agents.max_budget_usd,
        };
        let profile = self.project.profile_for(
            &self.supervisor.upgrade().context("The session is closing.")?,
            &self.services,
            AgentSpec {
                id: name.clone(),
                current_checkout: current_checkout.clone(),
                runner: container.clone().unwrap_or_else(|| self.project.runner.clone()),
                tool_filter: tool_filter.clone(),
                is_teammate: roster_entry.teammate,
                max_turns: kind.max_turns.unwrap_or(settings.agents.max_turns),
                child: Some(child),
            },
        );
        let mut ancestors = parent_member.map_or_else(|| vec![AgentId::lead()], |member| member.ancestors.clone());
        ancestors.push(name.clone());
        let member = Arc::new(Member {
            agent: Agent::spawn(self.services.clone(), profile, journal, options),
            worktree: worktree.into(),
            stop_token: self.members.closing.child_token(),
            wake: Default::default(),
            roster_entry: roster_entry.clone(),
            is_read_only: kind.read_only,
            ancestors,
            tool_filter,
            current_checkout,
            container,
        });
        members.insert(name.clone(), member.clone());
        Ok(member)
    }

    /// The text of the skills and the notes that its kind starts with, and what those skills restrict and run.
    async fn knowledge_of(&self, kind: &AgentKind) -> (String, Vec<SkillOverrides>) {
        let mut text = String::new();
        let mut in_force = Vec::new();
        for name in &kind.skills {
            let Some(skill) = self.project.extensions.skills().await.find(name).cloned() else {
                self.bus
                    .warn(format!("The agent {} starts without the skill {name}, which does not exist.", kind.name));
                continue;
            };
            text += &format!("\n\n# The skill {name}\n\n{}", skill.instructions(""));
            let SkillOverrides { guards, commands, .. } = skill.overrides("");
            in_force.push(SkillOverrides { guards, commands, ..SkillOverrides::default() });
        }
        if let Some(path) = kind.notes.as_ref().filter(|path| self.project.policy.may_read(path)) {
            let notes = files::read_text_file(path).ok().flatten().unwrap_or_default();
            let notes = head(&notes, MAX_NOTES_BYTES);
            text += &format!(
                "\n\nYour notes from earlier runs are in {}. Add what a later run should know.\n\n{notes}",
                path.display()
            );
        }
        (text, in_force)
    }

    /// Its own mode only says whether it is held to reading. Otherwise that of its parent applies.
    async fn options_for(
        &self,
        roster_entry: &RosterEntry,
        kind: &AgentKind,
        parent: &Agent,
    ) -> Result<SessionOptions> {
        let mut options = parent.options().await.context("The agent that asked has stopped.")?;
        if let Some(written) = roster_entry.model.as_ref().or(kind.model.as_ref()) {
            match self.project.models.resolve(written) {
                Ok(model) => options.model = model,
                Err(error) => self
                    .bus
                    .warn(format!("The agent {} runs on {}, not on {written}: {error:#}", kind.name, options.model)),
            }
        }
        options.effort = kind.effort.or(options.effort);
        let approved = || {
            self.mail.mailboxes.has_approved(
                ApprovalSubject::Plan,
                Some(&roster_entry.parent),
                Some(&roster_entry.name),
                roster_entry.since,
            )
        };
        options.mode =
            if kind.read_only || (roster_entry.needs_plan && !approved()) { Mode::Plan } else { Mode::Default };
        Ok(options)
    }

    /// Gives a new agent its prompt.
    pub fn send_prompt(&self, member: &Member) {
        member.agent.schedule(IdleTask::StartHooks { source: "startup" });
        member.agent.submit(Input::user(member.roster_entry.prompt.as_str()), When::AfterTurn);
    }

    /// Makes the logs of agents that are not running known, with their cost, and closes any turn left open in them.
    pub fn register_logs(&self) {
        let folder = &self.services.folder;
        for name in folder.agents().into_iter().filter(|name| !name.is_lead()) {
            let opened = Journal::open(
                folder,
                &name,
                &self.merger.main_checkout.paths.cwd,
                self.project.clock.clone(),
                tools::catalog(),
            );
            match opened.and_then(|(mut journal, _)| agent::close_abandoned(&mut journal).map(|()| journal)) {
                Ok(journal) => {
                    self.bus.register(&name, journal.state());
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

/// Never a tool that its parent lacks.
fn tool_filter(roster_entry: &RosterEntry, kind: &AgentKind, parents: ToolFilter) -> ToolFilter {
    let kind = kind.clone();
    let teammate = roster_entry.teammate;
    Arc::new(move |tool| {
        let is_allowed = match tools::catalog().traits(tool).offered_to {
            OfferedTo::Allowed => kind.admits(tool),
            OfferedTo::AllowedAndTeammates => kind.admits(tool) || (teammate && !kind.read_only),
            OfferedTo::Teammates => teammate,
            OfferedTo::Lead => false,
        };
        is_allowed && parents(tool)
    })
}

fn instructions(roster_entry: &RosterEntry, kind: &AgentKind) -> String {
    let parts = [
        if roster_entry.teammate {
            format!("Your name is {}. {TEAMMATE}", roster_entry.name)
        } else {
            SUB_AGENT.to_owned()
        },
        roster_entry.role.as_ref().map(|role| format!("Your role: {role}")).unwrap_or_default(),
        if roster_entry.needs_plan { PLAN_FIRST.to_owned() } else { String::new() },
        kind.prompt.clone(),
    ];
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
