//! Theme files: ours, which are built in, and the user's. `docs/themes.md` describes the format.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use super::{Depth, Theme, colour};
use crate::sys::files::read_text_file;

const FORMAT_VERSION: u32 = 1;
const MAX_BASES: usize = 8;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../themes/", $name, ".toml")))),*] };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "dark",
    "light",
    "high-contrast",
    "high-contrast-light",
    "colour-blind",
    "colour-blind-light",
    "ember",
    "paper",
    "terminal"
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThemeFile {
    version: Option<u32>,
    base: Option<String>,
    #[serde(default)]
    palette: BTreeMap<String, String>,
    #[serde(default)]
    styles: BTreeMap<String, String>,
}

impl ThemeFile {
    /// The file of that name, laid over its bases.
    pub fn read(name: &str, folder: &Path) -> Result<Self> {
        Self::read_within(name, folder, &[])
    }

    /// `derived` are the user's files that build on this one. Their names mean the built-in themes here, so that a
    /// user's `dark` can adjust ours.
    fn read_within(name: &str, folder: &Path, derived: &[&str]) -> Result<Self> {
        ensure!(derived.len() <= MAX_BASES, "themes build on each other more than {MAX_BASES} deep");
        let path = folder.join(format!("{name}.toml"));
        let in_file = || format!("in the theme {}", path.display());
        let own = if derived.contains(&name) || name.contains('/') {
            None
        } else {
            read_text_file(&path).with_context(in_file)?
        };
        let Some(text) = own else { return Self::built_in(name).map_err(|_| unknown_theme(name, folder)) };
        let checked = Self::parse(&text).and_then(|file| {
            let base = Self::read_within(file.base.as_deref().unwrap_or("dark"), folder, &[derived, &[name]].concat())?;
            let whole = file.over(base);
            whole.resolve(name, Depth::Full)?;
            Ok(whole)
        });
        // One message, since some callers show only the outermost.
        checked.map_err(|error| anyhow!("{}: {error:#}", in_file()))
    }

    fn built_in(name: &str) -> Result<Self> {
        let file = Self::parse(BUILT_IN.iter().find(|(known, _)| *known == name).context("no such theme")?.1)?;
        Ok(match file.base.clone() {
            Some(base) => file.over(Self::built_in(&base)?),
            None => file,
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let file: Self = toml::from_str(text)?;
        ensure!(file.version.unwrap_or(1) <= FORMAT_VERSION, "it is for a newer longrein; update, or choose another");
        if let Some(role) = file.styles.keys().find(|role| !Theme::ROLES.contains(&role.as_str())) {
            let nearest = Theme::ROLES.iter().min_by_key(|known| strsim::levenshtein(known, role));
            bail!("there is no style `{role}`; did you mean `{}`?", nearest.unwrap_or(&""));
        }
        Ok(file)
    }

    fn over(self, mut base: Self) -> Self {
        base.palette.extend(self.palette);
        base.styles.extend(self.styles);
        base
    }

    pub fn resolve(&self, name: &str, depth: Depth) -> Result<Theme> {
        Theme::build(name, |role, plain| {
            let written = self.styles.get(role).map_or("", String::as_str);
            self.style(written, depth, plain).with_context(|| format!("{role} = {written:?}"))
        })
    }

    /// Reads words such as `blue on wash bold`. If a colour cannot be shown, all give way to the `plain` attributes.
    fn style(&self, written: &str, depth: Depth, plain: Modifier) -> Result<Style> {
        let mut style = Style::new();
        let mut lacking = false;
        let mut words = written.split_whitespace();
        while let Some(word) = words.next() {
            match word {
                "bold" => style.add_modifier |= Modifier::BOLD,
                "dim" => style.add_modifier |= Modifier::DIM,
                "italic" => style.add_modifier |= Modifier::ITALIC,
                "underline" => style.add_modifier |= Modifier::UNDERLINED,
                "reverse" => style.add_modifier |= Modifier::REVERSED,
                "on" => {
                    style.bg = depth.pick(&self.colours(words.next().context("a colour must follow `on`")?)?, true);
                    lacking |= style.bg.is_none();
                }
                _ => {
                    style.fg = depth.pick(&self.colours(word)?, false);
                    lacking |= style.fg.is_none();
                }
            }
        }
        Ok(if lacking { Style::new().add_modifier(style.add_modifier | plain) } else { style })
    }

    /// A colour, or a name from the palette, which may list simpler colours for simpler terminals.
    fn colours(&self, word: &str) -> Result<Vec<Color>> {
        let choices = self.palette.get(word).map_or(word, String::as_str).split_whitespace();
        let parse = |choice| {
            colour::parse(choice).with_context(|| {
                format!("`{choice}` is not a colour; write #rrggbb, 0 to 255, a name such as ansi-red, or one from [palette]")
            })
        };
        choices.map(parse).collect()
    }
}

pub fn exists(name: &str, folder: &Path) -> bool {
    BUILT_IN.iter().any(|(known, _)| *known == name) || folder.join(format!("{name}.toml")).is_file()
}

pub fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> = BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).collect();
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let stems = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned()));
    let mut own: Vec<String> = stems.filter(|name| !names.contains(name)).collect();
    own.sort();
    names.append(&mut own);
    names
}

fn unknown_theme(name: &str, folder: &Path) -> anyhow::Error {
    anyhow!("there is no theme {name:?}; choose one of {}, or add it to {}", names(folder).join(", "), folder.display())
}
