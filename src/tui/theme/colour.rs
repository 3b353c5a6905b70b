//! Colours as people write them, and as a given terminal can show them.

use ratatui::style::Color;

use crate::sys::env::Env;

/// How many colours the terminal has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    None,
    Sixteen,
    Indexed,
    Full,
}

impl Depth {
    pub fn of(env: &Env) -> Self {
        let term = env.get("TERM").unwrap_or_default();
        let known = ["direct", "kitty", "ghostty", "alacritty", "wezterm", "foot"].iter().any(|it| term.contains(it));
        if env.get("NO_COLOR").is_some() || term == "dumb" || term.starts_with("vt") {
            Self::None
        } else if known || matches!(env.get("COLORTERM"), Some("truecolor" | "24bit")) {
            Self::Full
        } else if term.contains("256") {
            Self::Indexed
        } else {
            Self::Sixteen
        }
    }

    /// The first of `choices` that the terminal has, or else the nearest to the first. With 16 colours there is
    /// nothing near a grey or a tinted background.
    pub(super) fn pick(self, choices: &[Color], is_background: bool) -> Option<Color> {
        let needs = |colour: &Color| match colour {
            Color::Rgb(..) => Self::Full,
            Color::Indexed(_) => Self::Indexed,
            _ => Self::Sixteen,
        };
        choices.iter().copied().find(|colour| needs(colour) <= self).or_else(|| match self {
            Self::Indexed => nearest_indexed(rgb(*choices.first()?)?),
            Self::Sixteen if !is_background => nearest_hue(rgb(*choices.first()?)?),
            _ => None,
        })
    }
}

const ANSI: [(&str, Color, Color); 8] = [
    ("black", Color::Black, Color::DarkGray),
    ("red", Color::Red, Color::LightRed),
    ("green", Color::Green, Color::LightGreen),
    ("yellow", Color::Yellow, Color::LightYellow),
    ("blue", Color::Blue, Color::LightBlue),
    ("magenta", Color::Magenta, Color::LightMagenta),
    ("cyan", Color::Cyan, Color::LightCyan),
    ("white", Color::Gray, Color::White),
];

/// `#rrggbb`, a number up to 255, or one of the terminal's own, such as `ansi-red` or `ansi-bright-red`.
pub fn parse(word: &str) -> Option<Color> {
    if let Some(name) = word.strip_prefix("ansi-") {
        let bright = name.strip_prefix("bright-");
        let (_, plain, light) = ANSI.iter().find(|(known, ..)| *known == bright.unwrap_or(name))?;
        return Some(if bright.is_some() { *light } else { *plain });
    }
    match word.parse().ok()? {
        Color::Indexed(index @ 0..8) => Some(ANSI[usize::from(index)].1),
        Color::Indexed(index @ 8..16) => Some(ANSI[usize::from(index - 8)].2),
        colour @ (Color::Rgb(..) | Color::Indexed(_)) => Some(colour),
        _ => None,
    }
}

pub fn rgb(colour: Color) -> Option<[u8; 3]> {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    match colour {
        Color::Rgb(red, green, blue) => Some([red, green, blue]),
        Color::Indexed(index @ 16..232) => Some([(index - 16) / 36, (index - 16) / 6 % 6, (index - 16) % 6].map(level)),
        Color::Indexed(index @ 232..) => Some([8 + 10 * (index - 232); 3]),
        _ => None,
    }
}

fn nearest_indexed(wanted: [u8; 3]) -> Option<Color> {
    let [red, green, blue] = wanted.map(|level| if level < 48 { 0 } else { (level.max(75) - 35) / 40 });
    let mean = wanted.iter().map(|level| level / 3).sum::<u8>();
    let candidates = [16 + 36 * red + 6 * green + blue, 232 + (mean.saturating_sub(3) / 10).min(23)];
    let distance = |have: [u8; 3]| have.iter().zip(wanted).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>();
    candidates.map(Color::Indexed).into_iter().min_by_key(|colour| rgb(*colour).map(distance))
}

/// The terminal's colour of the same hue: each channel is on if it is nearer the strongest than the weakest.
fn nearest_hue(wanted: [u8; 3]) -> Option<Color> {
    let low = *wanted.iter().min()?;
    let high = *wanted.iter().max()?;
    let [red, green, blue] = wanted.map(|level| usize::from(level - low > (high - low) / 2));
    (high - low > 40).then(|| ANSI[red + 2 * green + 4 * blue].1)
}
