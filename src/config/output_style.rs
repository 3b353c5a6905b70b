//! Output styles: text for the system prompt, chosen by name.

use super::Config;
use crate::sys::header::Header;
use crate::sys::{files, text};

const BUILT_IN: [(&str, &str); 3] = [
    ("default", ""),
    ("Explanatory", "As you work, explain why you chose each approach and how the code around it fits together."),
    (
        "Learning",
        "The user wants to learn. Explain your choices, and where a small part holds a real design decision, \
         leave it to them: mark the place with TODO(human), say what it must do, and wait for their version.",
    ),
];

impl Config {
    /// Finds the text of the chosen style, or warns that there is none.
    pub fn load_output_style(&mut self) {
        let Some(wanted) = &self.settings.output_style else { return };
        let mut styles = Vec::new();
        for dir in self.paths.extension_dirs("output-styles") {
            // A project must not pass off just any file of the user's as a style.
            let is_own = |path: &_| !dir.in_project || crate::sys::paths::resolve(path).starts_with(&self.paths.root);
            for path in dir.documents(None).iter().filter(|path| is_own(path)) {
                let content = files::read_text_file(path).ok().flatten().unwrap_or_default();
                let Ok((header, body)) = Header::split(&content) else { continue };
                let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let names = [header.word("name").unwrap_or(stem.clone()), stem];
                styles.extend(names.map(|name| (dir.qualified(&name), text::sanitize(body).into_owned())));
            }
        }
        styles.extend(BUILT_IN.map(|(name, text)| (name.to_owned(), text.to_owned())));
        styles.dedup();
        match styles.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
            Some((_, text)) => self.output_style = Some(text.clone()).filter(|text| !text.is_empty()),
            None => {
                let names = text::listed(styles.into_iter().map(|(name, _)| name), 20);
                self.warnings.push(format!(
                    "There is no readable output style `{}`. There are: {names}.",
                    text::one_line(wanted, 80)
                ));
            }
        }
    }
}
