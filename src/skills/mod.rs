//! Skills and command files: instructions that stay out of the prompt until the model or the user asks for them.

mod arguments;
mod skill;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

pub use skill::Skill;

use crate::config::{Config, ExtensionDir, Paths};
use crate::protocol::{CustomCommand, Guards, Report, Row, Tone};
use crate::sys::text;

/// What the list in the prompt may take. Past it descriptions get shorter, and at last only names are left.
const MAX_LISTING_BYTES: usize = 16_000;
const DESCRIPTION_CHARS: [usize; 5] = [1_024, 400, 160, 60, 0];

#[derive(Default)]
pub struct Skills {
    /// Sorted by name.
    all: Vec<Arc<Skill>>,
    /// Each file or hook that was skipped, and why.
    pub problems: Vec<String>,
}

impl Skills {
    /// Puts what the project's skills would allow or run on the trust prompt. It comes before the first frame, so of a
    /// skill that does neither it looks only at the header.
    pub fn declare(config: &mut Config) {
        if config.admits_all() {
            return;
        }
        for dir in extension_dirs(&config.paths).filter(|dir| dir.in_project) {
            for path in dir.documents(Some(skill::MAIN_FILE)).iter().filter(|path| skill::needs_trust(path)) {
                if let Ok(Some(mut skill)) = Skill::read(path, &dir, &config.paths, &|_| true) {
                    skill.drop_untrusted_grants(config);
                }
            }
        }
    }

    /// It blocks. A skill whose guards fail `check` is skipped; what `check` returns otherwise are warnings.
    pub fn load(
        config: &Config,
        may_read: &dyn Fn(&Path) -> bool,
        check: &dyn Fn(&Guards) -> Result<Vec<String>>,
    ) -> Self {
        let mut skills = Self::default();
        let mut names = HashSet::new();
        let mut config = config.clone();
        for dir in extension_dirs(&config.paths) {
            for path in dir.documents(Some(skill::MAIN_FILE)) {
                let checked = |mut skill: Skill| -> Result<Skill> {
                    skill.warnings.extend(check(&skill.guards)?);
                    Ok(skill)
                };
                match Skill::read(&path, &dir, &config.paths, may_read).and_then(|it| it.map(checked).transpose()) {
                    Ok(Some(mut skill)) if names.insert(skill.name.clone()) => {
                        skill.drop_untrusted_grants(&mut config);
                        skills.problems.append(&mut skill.warnings);
                        skills.all.push(Arc::new(skill));
                    }
                    Ok(_) => {}
                    Err(error) => {
                        let cause = error.to_string();
                        let file = config.paths.shown(&path);
                        skills.problems.push(format!("{file} was skipped: {}.", cause.trim_end_matches('.')));
                    }
                }
            }
        }
        skills.all.sort_by(|a, b| a.name.cmp(&b.name));
        skills
    }

    /// By its name, or else by that of its file or folder.
    pub fn find(&self, name: &str) -> Option<&Arc<Skill>> {
        let by_file = || self.all.iter().find(|skill| skill.file_name == name);
        self.all.iter().find(|skill| skill.name == name).or_else(by_file)
    }

    /// What their headers hold and longrein does not use.
    pub fn skipped(&self) -> impl Iterator<Item = &String> {
        self.all.iter().flat_map(|skill| &skill.skipped)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn for_model(&self) -> impl Iterator<Item = &Skill> {
        self.all.iter().map(Arc::as_ref).filter(|skill| skill.for_model)
    }

    /// A line for each skill that the model may load.
    pub fn listing(&self) -> String {
        let list = |chars: usize| {
            let line = |skill: &Skill| match chars {
                0 => format!("- {}\n", skill.name),
                _ => format!("- {}: {}\n", skill.name, text::one_line(&skill.description, chars)),
            };
            self.for_model().map(line).collect::<String>()
        };
        let fitting = DESCRIPTION_CHARS.into_iter().map(list).find(|listing| listing.len() <= MAX_LISTING_BYTES);
        fitting.unwrap_or_else(|| format!("{}…\n", text::head(&list(0), MAX_LISTING_BYTES)))
    }

    pub fn commands(&self) -> impl Iterator<Item = CustomCommand> {
        self.all.iter().filter(|skill| skill.for_user).map(|skill| CustomCommand {
            name: skill.name.clone(),
            description: text::one_line(&skill.description, 200),
            argument_hint: skill.argument_hint.clone(),
        })
    }

    pub fn report(&self, paths: &Paths) -> Report {
        let of = |in_project| self.all.iter().filter(move |skill| skill.in_project == in_project);
        let skills = of(true).chain(of(false)).map(|skill| skill.row(paths));
        let skipped = self.problems.iter().map(|it| Row::new("Skipped", "", it).with_tone(Tone::Warning));
        let empty =
            "No skills yet. Write one as .longrein/skills/NAME/SKILL.md; those in .claude and .agents work too.";
        Report { title: "Skills".into(), rows: skills.chain(skipped).collect(), empty: empty.into() }
    }
}

/// The folders to load, by priority: the project's before the user's, and skills before commands.
fn extension_dirs(paths: &Paths) -> impl Iterator<Item = ExtensionDir> + use<> {
    let mut extension_dirs = [paths.extension_dirs("skills"), paths.extension_dirs("commands")].concat();
    extension_dirs.sort_by_key(|dir| !dir.in_project);
    extension_dirs.into_iter()
}
