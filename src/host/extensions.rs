//! What the user and the project bring to a session: instructions, skills and MCP servers.
//!
//! All of it is read after the session has opened. A turn that starts sooner waits for the reading, not the screen.

use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::bus::EventBus;
use crate::agent::ActiveGuards;
use crate::config::{Config, Paths};
use crate::context::{ContextQuery, ContextSource, Expansion, Instructions, UserCall};
use crate::mcp::{Servers, SignIn};
use crate::policy::Policy;
use crate::protocol::{CustomCommand, Input, Notice, Record, Report, Row, SkillOverrides, Tone};
use crate::skills::Skills;
use crate::sys::{self, browser, lock, text};
use crate::tools::names::SKILL;
use crate::tools::{self, Team, Tool, ToolSource};

const INIT_PROMPT: &str = include_str!("../../assets/prompts/init.md");

pub struct Extensions {
    pub instructions: Arc<Instructions>,
    pub servers: Arc<Servers>,
    config: Arc<Config>,
    policy: Arc<Policy>,
    /// Read anew for each session.
    skills: Mutex<Arc<OnceCell<Arc<Skills>>>>,
    pub notice_sender: NoticeSender,
}

/// Takes notices to the session that is open. Servers outlive sessions.
#[derive(Clone, Default)]
pub struct NoticeSender(Arc<Mutex<Weak<EventBus>>>);

impl NoticeSender {
    pub fn send(&self, notice: Notice) {
        if let Some(bus) = lock(&self.0).upgrade() {
            bus.publish_sticky(notice);
        }
    }
}

impl Extensions {
    pub fn new(config: &Arc<Config>, policy: &Arc<Policy>, key_variables: Vec<String>) -> Arc<Self> {
        let notice_sender = NoticeSender::default();
        let for_servers = notice_sender.clone();
        Arc::new(Self {
            instructions: Arc::new(Instructions::new(config.clone(), policy.clone())),
            servers: Arc::new(Servers::new(config.clone(), key_variables, move |notice| for_servers.send(notice))),
            config: config.clone(),
            policy: policy.clone(),
            skills: Mutex::default(),
            notice_sender,
        })
    }

    /// Starts reading and connecting in the background, for a session that has just opened.
    pub fn open(self: &Arc<Self>, bus: &Arc<EventBus>) {
        *lock(&self.notice_sender.0) = Arc::downgrade(bus);
        *lock(&self.skills) = Arc::default();
        let extensions = self.clone();
        tokio::spawn(async move { extensions.skills().await });
    }

    pub async fn skills(&self) -> Arc<Skills> {
        let cell = lock(&self.skills).clone();
        cell.get_or_init(|| self.scan()).await.clone()
    }

    /// Loads instructions, skills and servers, and sends a one-line notice of what was found.
    async fn scan(&self) -> Arc<Skills> {
        let config = self.config.clone();
        let policy = self.policy.clone();
        let instructions = self.instructions.clone();
        let reading = sys::blocking(move || (load_skills(&config, &policy), instructions.scan()));
        let (servers, (skills, (mut loaded, warnings))) = tokio::join!(self.servers.all(), reading);
        if loaded.len() > 5 {
            let more = loaded.split_off(4).len();
            loaded.push(format!("{more} more instruction files"));
        }
        let started = servers.iter().filter(|server| !server.definition.is_untrusted).count();
        let (rules, hooks) = self.config.rules_and_hooks_from_files();
        let counts = [
            (rules, "rule"),
            (hooks, "hook"),
            (skills.count(), "skill"),
            (started, "MCP server"),
            (self.config.paths.plugins.len(), "plugin"),
        ];
        loaded
            .extend(counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::counted(count, noun)));
        let skipped = self.config.skipped.len() + self.policy.skipped().len();
        let sentences = [
            (!loaded.is_empty()).then(|| format!("Loaded {}.", loaded.join(", "))),
            (skipped > 0)
                .then(|| format!("Skipped {}; `longrein doctor` says which.", text::counted(skipped, "setting"))),
        ];
        let line =
            sentences.into_iter().flatten().reduce(|first, second| format!("{first} {second}")).map(Notice::info);
        let notices = line.into_iter().chain(warnings).chain(skills.problems.iter().map(Notice::warning));
        notices.for_each(|notice| self.notice_sender.send(notice));
        Arc::new(skills)
    }

    /// Those that are known by now.
    pub fn commands(&self) -> Vec<CustomCommand> {
        let skills = lock(&self.skills).get().cloned().unwrap_or_default();
        skills.commands().chain(self.servers.known().iter().flat_map(|server| server.commands())).collect()
    }

    /// Instructions and skills that cannot be used.
    pub async fn doctor(&self) -> Vec<Row> {
        let config = self.config.clone();
        let policy = self.policy.clone();
        sys::blocking(move || {
            let (_, warnings) = Instructions::new(config.clone(), policy.clone()).scan();
            let skills = load_skills(&config, &policy);
            let warning = |label, text: &String| Row::new("Settings", label, text).with_tone(Tone::Warning);
            let instructions = warnings.iter().map(|it| warning("Instructions", &it.text));
            let skipped = skills.skipped().map(|line| Row::new("Settings", "Skipped", line));
            instructions.chain(skills.problems.iter().map(|it| warning("Skills", it))).chain(skipped).collect()
        })
        .await
    }

    pub async fn skills_report(&self) -> Report {
        self.skills().await.report(&self.config.paths)
    }

    pub async fn reconnect(&self, name: &str) -> Result<String> {
        self.servers.named(name).await?.reconnect();
        Ok(format!("Connecting to {name} again."))
    }

    /// Returns once the browser has been sent off. A notice tells how it ends.
    pub async fn sign_in(&self, name: &str) -> Result<String> {
        let server = self.servers.named(name).await?.clone();
        let notice_sender = self.notice_sender.clone();
        let sign_in = SignIn::begin(&server.definition, &self.config).await?;
        notice_sender.send(Notice::info(format!("If no browser opens, sign in to {name} at {}", sign_in.page())));
        browser::open(sign_in.page(), &self.config.env);
        tokio::spawn(async move {
            notice_sender.send(match sign_in.finish().await.inspect(|()| server.reconnect()) {
                Ok(()) => Notice::info(format!("Signed in to {}.", server.name())),
                Err(error) => Notice::error(format!("Cannot sign in to {}: {error:#}", server.name())),
            });
        });
        Ok("Sign in with your browser.".to_owned())
    }

    async fn prompt_of_server(&self, name: &str, arguments: &str) -> Option<Result<tools::CheckedContent>> {
        let of_server = name.strip_prefix("mcp__")?;
        for server in self.servers.all().await.iter().filter(|server| of_server.starts_with(server.name())) {
            let catalog = server.wait_for_startup().await.catalog;
            if let Some((_, prompt)) = catalog.prompts.iter().find(|(command, _)| command == name) {
                return Some(async { Ok(tools::checked_content(server.prompt(prompt, arguments).await?).await) }.await);
            }
        }
        Some(Err(anyhow::anyhow!("No connected server has this prompt. /mcp shows how each one is.")))
    }
}

fn load_skills(config: &Config, policy: &Policy) -> Skills {
    Skills::load(config, &|path| policy.may_read(path), &|guards| ActiveGuards::check(guards, policy))
}

#[async_trait]
impl ContextSource for Extensions {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        if !query.fresh {
            return Vec::new();
        }
        let skills = self.skills().await;
        let has_tool =
            !self.config.settings.tools.disabled.iter().any(|tool| tool == SKILL) && !self.policy.denies_tool(SKILL);
        let listing = Some(skills.listing()).filter(|listing| has_tool && !listing.is_empty());
        let listing = listing.map(|listing| ("skills".to_owned(), format!("The Skill tool loads these:\n{listing}")));
        let advice = self.servers.known().iter().filter_map(|server| {
            let advice = server.state().catalog.instructions.clone()?;
            Some((format!("MCP server {}", server.name()), format!("The server says this of its tools:\n{advice}")))
        });
        listing.into_iter().chain(advice).filter_map(|(name, text)| query.record_if_changed(&name, &text)).collect()
    }

    async fn expand(&self, prompt: &str, _: &Paths) -> Result<Vec<Expansion>> {
        let Some(command) = prompt.trim_end().strip_prefix('/') else { return Ok(Vec::new()) };
        let (name, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        let ((text, images), overrides) = match self.skills().await.find(name).filter(|skill| skill.for_user) {
            Some(skill) if skill.fork.is_some() => {
                let call = tools::skill_call(&skill.name, arguments);
                let note = format!("The user's command /{name} has run in a sub-agent. Pass on what it reports above.");
                let running =
                    UserCall { call, subject: format!("/{name}"), if_it_fails: Some(format!("/{name} failed.")) };
                return Ok(vec![
                    Expansion::Call(running),
                    Expansion::Record(ContextQuery::record(format!("/{name}"), note)),
                ]);
            }
            Some(skill) => ((skill.instructions(arguments), Vec::new()), skill.overrides(arguments)),
            None if name == "init" => ((INIT_PROMPT.to_owned(), Vec::new()), SkillOverrides::default()),
            None => match self.prompt_of_server(name, arguments).await {
                Some(content) => (content.with_context(|| format!("/{name}"))?, SkillOverrides::default()),
                None => return Ok(Vec::new()),
            },
        };
        let text = format!("The user's command /{name} stands for this request:\n\n{text}");
        let input = Input { images, ..Input::context(format!("/{name}"), text) };
        Ok(vec![Expansion::Record(Record::Input { input, queued: None }), Expansion::Overrides(overrides)])
    }
}

/// One agent's tool for skills.
pub struct SkillTool {
    pub extensions: Arc<Extensions>,
    pub team: Arc<dyn Team>,
}

#[async_trait]
impl ToolSource for SkillTool {
    async fn offered(&self) -> Vec<Arc<dyn Tool>> {
        let has_skills = self.extensions.skills().await.for_model().next().is_some();
        self.find(SKILL).filter(|_| has_skills).into_iter().collect()
    }

    fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        let skills = lock(&self.extensions.skills).get().cloned().filter(|_| name == SKILL)?;
        Some(Arc::new(tools::Skill { skills, team: self.team.clone() }))
    }
}
