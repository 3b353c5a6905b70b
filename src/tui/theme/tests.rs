use ratatui::style::Color;

use super::*;

fn load(name: &str, own: &[(&str, &str)], env: &[(&str, &str)], background: Background) -> Result<Theme> {
    let root = tempfile::tempdir().unwrap();
    let mut config = Config::for_test(root.path());
    config.env = env.iter().copied().collect();
    let folder = config.paths.config.join("themes");
    for (name, text) in own {
        crate::sys::files::save(&folder.join(format!("{name}.toml")), text.as_bytes()).unwrap();
    }
    Theme::load(Some(name).filter(|name| !name.is_empty()), &config, background)
}

fn built_in(env: &[(&str, &str)]) -> Vec<Theme> {
    file::names("/nonexistent".as_ref()).iter().map(|name| load(name, &[], env, Background::Dark).unwrap()).collect()
}

const FULL: &[(&str, &str)] = &[("COLORTERM", "truecolor")];

/// The contrast ratio as WCAG defines it.
fn contrast(one: [u8; 3], other: [u8; 3]) -> f64 {
    let luminance = |colour: [u8; 3]| {
        let [red, green, blue] = colour.map(|level| ((f64::from(level) / 255.0 + 0.055) / 1.055).powf(2.4));
        0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
    };
    luminance(one).max(luminance(other)) / luminance(one).min(luminance(other))
}

#[test]
fn text_is_readable_on_the_background_that_its_theme_is_for() {
    for theme in built_in(FULL).iter().filter(|theme| theme.name != "terminal") {
        let ground = if theme.name.ends_with("light") || theme.name == "paper" { [255; 3] } else { [30; 3] };
        let least = if theme.name.starts_with("high-contrast") { 7.0 } else { 4.5 };
        let Theme { muted, accent, good, warning, error, link, code, comment, keyword, string, constant, .. } = *theme;
        let syntax = [comment, keyword, string, constant, theme.function, theme.type_name, theme.property];
        for style in [muted, accent, good, warning, error, link, code, theme.badge, theme.found].iter().chain(&syntax) {
            let ratio =
                contrast(colour::rgb(style.fg.unwrap()).unwrap(), style.bg.and_then(colour::rgb).unwrap_or(ground));
            assert!(ratio >= least, "{}: {style:?} has {ratio:.1}", theme.name);
        }
    }
}

#[test]
fn simple_terminals_get_only_what_they_have_and_still_show_what_matters() {
    let cases: [(_, &[&str]); 3] = [
        (("TERM", "xterm-256color"), &["Rgb", "rgb"]),
        (("TERM", "xterm"), &["Rgb", "rgb", "Indexed"]),
        (("NO_COLOR", "1"), &["fg(", "bg(", "red()", "blue()"]),
    ];
    for (variable, beyond) in cases {
        for theme in built_in(&[variable]) {
            assert!(!beyond.iter().any(|word| format!("{theme:?}").contains(word)), "{variable:?}: {theme:?}");
            for style in [theme.selection, theme.found, theme.found_current, theme.added_word, theme.badge] {
                assert!(style.bg.is_some() || !style.add_modifier.is_empty(), "{variable:?}: {theme:?}");
            }
        }
    }
}

#[test]
fn the_background_chooses_between_variants() {
    assert_eq!(Background::from_report("11;rgb:ffff/fafa/f0f0"), Some(Background::Light));
    assert_eq!(Background::from_report("11;rgb:1e1e/1e1e/2e2e"), Some(Background::Dark));
    assert_eq!(Background::from_env(&[("COLORFGBG", "0;default;15")].into_iter().collect()), Some(Background::Light));
    let accent = |name, background| load(name, &[], FULL, background).unwrap().accent;
    assert_eq!(accent("", Background::Light), accent("light", Background::Dark));
    assert_eq!(accent("high-contrast", Background::Light), accent("high-contrast-light", Background::Dark));
}

#[test]
fn a_users_theme_adjusts_its_base() {
    let theme =
        load("dark", &[("dark", include_str!("../../../tests/fixtures/theme-v1.toml"))], FULL, Background::Dark);
    let theme = theme.unwrap();
    assert_eq!(theme.accent.fg, Some(Color::Rgb(0xff, 0x88, 0)));
    assert_eq!(theme.comment, Style::new().fg(Color::Green).bg(Color::Indexed(236)).italic());
    assert_eq!(theme.error, Theme::for_test().error);
}

#[test]
fn a_broken_theme_names_the_file_and_the_fix() {
    let cases = [
        ("[styles]\nacent = 'red'", "did you mean `accent`"),
        ("[styles]\naccent = 'rde bold'", "accent = \"rde bold\": `rde` is not a colour"),
        ("[palette]\nblue = '#12'", "`#12` is not a colour"),
        ("[styles]\naccent = 'red on'", "must follow `on`"),
        ("\n[style]", "line 2"),
        ("version = 2", "newer longrein"),
        ("base = 'mine'", "there is no theme \"mine\"; choose one of dark, light"),
    ];
    for (text, expected) in cases {
        let error = load("mine", &[("mine", text)], FULL, Background::Dark).unwrap_err().to_string();
        assert!(error.contains("mine.toml") && error.contains(expected), "{error}");
    }
}
