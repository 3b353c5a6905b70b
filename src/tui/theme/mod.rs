//! The styles of the screen, by meaning. A theme never paints the background or ordinary text: those stay the
//! terminal's own. Styles that must be seen fall back to attributes where there are too few colours.

mod colour;
mod file;

use anyhow::Result;
use ratatui::style::{Modifier, Style};

pub use self::colour::Depth;
use self::file::ThemeFile;
use crate::config::Config;
use crate::protocol::Tone;
use crate::sys::env::Env;
use crate::view::highlight::Token;

macro_rules! theme {
    ($($(#[$doc:meta])* $role:ident $(or $($plain:ident)|+)?,)*) => {
        /// The default has no styles, and serves to measure text.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Theme {
            pub name: String,
            $($(#[$doc])* pub $role: Style,)*
        }

        impl Theme {
    pub fn has_colours(&self) -> bool {
        self.accent.fg.is_some_and(|colour| colour != ratatui::style::Color::Reset)
    }

            /// The keys of a theme file's `[styles]` table.
            const ROLES: &[&str] = &[$(stringify!($role)),*];

            /// `style` is given each role, and the attributes that stand in for colours that cannot be shown.
            fn build(name: &str, style: impl Fn(&str, Modifier) -> Result<Style>) -> Result<Self> {
                Ok(Self {
                    name: name.to_owned(),
                    $($role: style(stringify!($role), Modifier::empty() $($(| Modifier::$plain)+)?)?,)*
                })
            }
        }
    };
}

theme! {
    /// Hints, durations, line numbers and whatever else is secondary.
    muted or DIM,
    /// What the eye should find first: markers, the chosen item, matched letters.
    accent or BOLD,
    /// A key within a hint.
    key or BOLD,
    border or DIM,
    /// The border of the focused pane, and of dialogs.
    border_focused or BOLD,
    title,
    title_focused or BOLD,
    good,
    warning or BOLD,
    error or BOLD,
    /// A label that stands out as a block, such as the active tab.
    badge or REVERSED,
    /// Selected text, and the current row of a list. Patch it over the row.
    selection or REVERSED,
    /// Each match of a search.
    found or UNDERLINED | BOLD,
    found_current or REVERSED | BOLD,
    /// The user's own words.
    prompt or BOLD,
    thinking or DIM,
    heading or BOLD,
    link or UNDERLINED,
    /// Code within a sentence.
    code or BOLD,
    quote,
    /// The `+` of an added line, and counts of them.
    added,
    removed,
    /// Only a background, to lay under the syntax colours of the whole row. Empty with 16 colours or none.
    added_line,
    removed_line,
    /// Patched over the words that changed.
    added_word or BOLD | UNDERLINED,
    removed_word or BOLD | UNDERLINED,
    /// A hunk's header.
    hunk or BOLD,
    comment or DIM,
    keyword,
    string,
    constant,
    function,
    type_name,
    property,
    operator,
}

/// Which of the default themes suits the terminal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Background {
    #[default]
    Dark,
    Light,
}

impl Theme {
    /// The theme of that name, the user's before ours, in the colours that the terminal has. Without a name it is
    /// `dark` or `light`. A theme `NAME-light` stands in for `NAME` on a light background.
    pub fn load(name: Option<&str>, config: &Config, background: Background) -> Result<Self> {
        let folder = config.paths.config.join("themes");
        let name = name.unwrap_or(if background == Background::Light { "light" } else { "dark" });
        let variant = format!("{name}-light");
        let file = if background == Background::Light && file::exists(&variant, &folder) { &variant } else { name };
        ThemeFile::read(file, &folder)?.resolve(name, Depth::of(&config.env))
    }

    /// The names that [`Theme::load`] takes: ours, then the user's.
    pub fn names(config: &Config) -> Vec<String> {
        file::names(&config.paths.config.join("themes"))
    }

    pub fn tone(&self, tone: Tone) -> Style {
        match tone {
            Tone::Plain => Style::new(),
            Tone::Good => self.good,
            Tone::Warning => self.warning,
            Tone::Error => self.error,
        }
    }

    pub fn syntax(&self, token: Token) -> Style {
        match token {
            Token::Comment => self.comment,
            Token::Keyword => self.keyword,
            Token::String => self.string,
            Token::Constant => self.constant,
            Token::Function => self.function,
            Token::Type => self.type_name,
            Token::Property => self.property,
            Token::Operator => self.operator,
            Token::Added => self.added,
            Token::Removed => self.removed,
        }
    }

    /// The dark theme in full colour.
    #[cfg(test)]
    pub fn for_test() -> Self {
        ThemeFile::read("dark", "/nonexistent".as_ref()).unwrap().resolve("dark", Depth::Full).unwrap()
    }
}

impl Background {
    /// From the terminal's answer to OSC 11, such as `rgb:ffff/ffff/ffff`.
    pub fn from_report(report: &str) -> Option<Self> {
        let mut channels = report.split_once(':')?.1.split('/').map(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok());
        let [red, green, blue] = [channels.next()??, channels.next()??, channels.next()??].map(u32::from);
        Some(if red * 299 + green * 587 + blue * 114 > 128_000 { Self::Light } else { Self::Dark })
    }

    /// From `COLORFGBG`, which some terminals set.
    pub fn from_env(env: &Env) -> Option<Self> {
        let index: u8 = env.get("COLORFGBG")?.rsplit(';').next()?.parse().ok()?;
        Some(if matches!(index, 7 | 9..=15) { Self::Light } else { Self::Dark })
    }
}

#[cfg(test)]
mod tests;
