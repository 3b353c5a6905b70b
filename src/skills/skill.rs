//! One skill, as read from its file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::arguments;
use crate::config::{Config, ExtensionDir, Paths};
use crate::protocol::{Effort, Guards, Row, SkillOverrides, Tone};
use crate::sys::header::Header;
use crate::sys::{files, paths, text};

pub(super) const MAIN_FILE: &str = "SKILL.md";
const ALLOWED_TOOLS: &str = "allowed-tools";
const KEYS: [&str; 9] = [
    ALLOWED_TOOLS,
    "agent",
    "argument-hint",
    "context",
    "disable-model-invocation",
    "effort",
    "model",
    "user-invocable",
    "when_to_use",
];
const MAX_COMMANDS: usize = 32;
const MAX_NAME_BYTES: usize = 128;
const MAX_BODY_BYTES: usize = 256 << 10;

pub struct Skill {
    pub name: String,
    /// The name derived from its path.
    pub(super) file_name: String,
    pub(super) description: String,
    pub(super) argument_hint: Option<String>,
    /// Rules that hold for the rest of a turn that uses it.
    allowed_tools: Vec<String>,
    /// The `allowed-tools` rules that are ignored because the folder is not trusted.
    untrusted_tools: Vec<String>,
    /// The model for the rest of such a turn.
    model: Option<String>,
    effort: Option<Effort>,
    /// It runs in a sub-agent of this kind. Blank for the usual kind.
    pub fork: Option<String>,
    /// The keys of its header that are not read.
    pub(super) skipped: Option<String>,
    commands: Vec<String>,
    pub(super) guards: Guards,
    /// Warnings about hooks in its header that were left out.
    pub(super) warnings: Vec<String>,
    pub for_model: bool,
    pub for_user: bool,
    pub(super) in_project: bool,
    path: PathBuf,
    /// Kept from the same reading as the header, so that what was trusted is what runs.
    body: String,
}

impl Skill {
    /// `None` for a README.
    pub(super) fn read(
        path: &Path,
        dir: &ExtensionDir,
        paths: &Paths,
        may_read: &dyn Fn(&Path) -> bool,
    ) -> Result<Option<Self>> {
        let file_name = name_from_path(path, dir);
        if file_name.rsplit(':').next().is_some_and(|name| name.eq_ignore_ascii_case("readme")) {
            return Ok(None);
        }
        ensure!(may_read(path), "a rule forbids reading it");
        let real = paths::resolve(path);
        // Shared skills are often links, but a project must not pass off just any file of the user's as one.
        let is_markdown = real.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"));
        ensure!(is_markdown || real.starts_with(&paths.root), "it links to a file that is not Markdown");
        let content = files::read_text_file(path)?.context("it links to nothing")?;
        ensure!(!content.contains('\0'), "it is not a text file");
        let content = text::sanitize(&content);
        let (header, body) = Header::split(&content)?;
        ensure!(body.len() <= MAX_BODY_BYTES, "it is over {} KiB; move parts to other files", MAX_BODY_BYTES >> 10);
        let first_line = || body.lines().map(|line| line.trim_matches(['#', ' '])).find(|line| !line.is_empty());
        let description = header.text("description").or_else(|| first_line().map(str::to_owned));
        let description = description.context("it is empty")?;
        let is_name = |name: &String| {
            name.len() <= MAX_NAME_BYTES && name.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c))
        };
        let description =
            header.text("when_to_use").map_or(description.clone(), |when| format!("{description} {when}"));
        let (guards, warnings) = paths.read_guards(path, &header)?;
        let fork = match header.word("context").map(|word| word.to_lowercase()).as_deref() {
            Some("fork") => Some(header.word("agent").unwrap_or_default()),
            _ => None,
        };
        let (body, commands) = arguments::without_commands(&paths::fill_in(body, &dir.variables()));
        ensure!(commands.len() <= MAX_COMMANDS, "it has over {MAX_COMMANDS} commands to run; join some");
        let folders =
            [dir.variables(), Vec::from_iter(path.parent().map(|it| ("CLAUDE_SKILL_DIR", it.to_owned())))].concat();
        let effort = header.word("effort").and_then(|word| Effort::named(&word));
        let is_understood =
            |key: &&str| (*key != "effort" || effort.is_some()) && (*key != "context" || fork.is_some());
        let known: Vec<_> = KEYS.into_iter().filter(is_understood).collect();
        Ok(Some(Self {
            name: dir.qualified(&header.word("name").filter(is_name).unwrap_or_else(|| file_name.clone())),
            file_name,
            argument_hint: header.text("argument-hint").map(|hint| text::one_line(&hint, 80)),
            allowed_tools: header.rules(ALLOWED_TOOLS),
            untrusted_tools: Vec::new(),
            model: header.word("model").filter(|model| model != "inherit"),
            effort,
            fork,
            skipped: paths.unread_keys(path, &header, &known),
            commands,
            guards: Guards { folders, ..guards },
            warnings,
            for_model: header.flag("disable-model-invocation")? != Some(true),
            for_user: header.flag("user-invocable")? != Some(false),
            in_project: dir.in_project,
            path: path.to_owned(),
            body: if body.is_empty() { description.clone() } else { body },
            description,
        }))
    }

    /// What the model is given, with the arguments filled in.
    pub fn instructions(&self, arguments: &str) -> String {
        let folder = self.folder();
        let (mut filled, are_used) = arguments::fill(&self.body, arguments, &folder);
        if !are_used && !arguments.trim().is_empty() {
            filled += &format!("\n\nArguments: {}", arguments.trim());
        }
        match self.own_folder() {
            Some(_) => format!("The files of this skill are in {folder}.\n\n{filled}"),
            None => filled,
        }
    }

    /// A skill of the user's own may also read its files, which lie outside the workspace.
    pub fn overrides(&self, arguments: &str) -> SkillOverrides {
        let files = self.own_folder().filter(|_| !self.in_project).map(paths::resolve);
        let files = files.map(|folder| format!("Read(/{}/**)", globset::escape(&folder.to_string_lossy())));
        let allow =
            self.allowed_tools.iter().map(|rule| paths::fill_in(rule, &self.guards.folders)).chain(files).collect();
        let commands =
            self.commands.iter().map(|command| arguments::fill(command, arguments, &self.folder()).0).collect();
        SkillOverrides { allow, model: self.model.clone(), effort: self.effort, guards: self.guards.clone(), commands }
    }

    fn folder(&self) -> String {
        self.path.parent().unwrap_or(&self.path).display().to_string()
    }

    /// The folder that holds it and its other files, unless it is a single file.
    fn own_folder(&self) -> Option<&Path> {
        self.path.parent().filter(|_| is_main_file(&self.path))
    }

    pub(super) fn drop_untrusted_grants(&mut self, config: &mut Config) {
        config.keep_trusted_hooks(&self.path, self.in_project, &mut self.guards);
        if self.in_project && !self.allowed_tools.is_empty() {
            let file = paths::shown(&self.path, &config.paths.root);
            if !config.admit(&format!("{file} allows {}", self.allowed_tools.join(", "))) {
                self.untrusted_tools = std::mem::take(&mut self.allowed_tools);
            }
        }
    }

    pub(super) fn row(&self, paths: &Paths) -> Row {
        let rules = |lead: &str, rules: &[String]| (!rules.is_empty()).then(|| format!("{lead} {}", rules.join(", ")));
        let facts = [
            Some(self.description.clone()),
            Some(format!("From {}", paths.shown(&self.path))),
            rules("Allows", &self.allowed_tools),
            rules("If the folder were trusted, it would allow", &self.untrusted_tools),
            rules("Denies", &self.guards.denied),
            rules("Has hooks for", &Vec::from_iter(self.guards.hooks.iter().map(|(event, _)| event.clone()))),
            self.guards.mode.map(|mode| format!("Runs in no looser mode than {}", mode.name())),
            self.model.as_ref().map(|model| format!("Runs on {model}")),
            self.fork.as_ref().map(|_| "Runs in a sub-agent".to_owned()),
            rules("Runs, if that is allowed,", &self.commands),
            (!self.for_model).then(|| "Only you can start it".to_owned()),
        ];
        let detail = text::sanitize(&facts.into_iter().flatten().collect::<Vec<_>>().join("\n")).into_owned();
        let section = if self.in_project { "This project" } else { "Yours" };
        let label = format!("{}{}", if self.for_user { "/" } else { "" }, self.name);
        let tone = if self.untrusted_tools.is_empty() { Tone::Plain } else { Tone::Warning };
        Row { tone, detail: Some(detail), ..Row::new(section, label, text::one_line(&self.description, 200)) }
    }
}

/// A cheap check of the header. A skill that it misses never reaches the trust prompt, so its grants stay disabled.
pub(super) fn needs_trust(path: &Path) -> bool {
    let content = files::read_text_file(path).ok().flatten().unwrap_or_default();
    Header::split(&content)
        .is_ok_and(|(header, _)| !header.rules(ALLOWED_TOOLS).is_empty() || header.yaml("hooks").is_some())
}

fn is_main_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE))
}

/// `bake/SKILL.md` is `bake`, and `git/sync.md` is `git:sync`.
fn name_from_path(path: &Path, dir: &ExtensionDir) -> String {
    let is_single = dir.plugin.is_some() && (path == dir.folder || path == dir.folder.join(MAIN_FILE));
    let dir = dir.folder.parent().filter(|_| is_single).unwrap_or(&dir.folder);
    let folder = path.parent().filter(|folder| is_main_file(path) && *folder != dir).and_then(Path::file_name);
    let name = folder.map_or_else(|| path.strip_prefix(dir).unwrap_or(path).with_extension(""), PathBuf::from);
    text::one_line(&name.to_string_lossy(), MAX_NAME_BYTES).replace('/', ":").replace(' ', "-")
}
