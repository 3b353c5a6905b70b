//! `/help`, made from the tables that drive the keys and the commands.

use crate::protocol::{Report, Row};
use crate::tui::composer::Suggestion;
use crate::tui::keymap::{Keymap, TABLE};

/// What the text field does by itself.
const TYPING: [(&str, &str); 7] = [
    ("@", "Mention a file or an image"),
    ("!", "Run a shell command yourself; the model sees its output"),
    ("/", "Run a command or a skill"),
    ("Ctrl+A, Ctrl+E", "Start and end of the line"),
    ("Alt+B, Alt+F", "A word back and forward"),
    ("Ctrl+W, Ctrl+U, Ctrl+K", "Cut a word, to the start, to the end"),
    ("Ctrl+Y, Ctrl+_", "Put back what was cut; undo"),
];

pub fn report<'a>(keys: &Keymap, commands: impl Iterator<Item = &'a Suggestion>) -> Report {
    let bound = TABLE.iter().map(|row| {
        let labels: Vec<_> = keys.labels(row.action).take(2).collect();
        Row::new(row.group, if labels.is_empty() { "no key".to_owned() } else { labels.join(", ") }, row.help)
    });
    let (everyday, others): (Vec<_>, Vec<_>) =
        bound.partition(|row| matches!(row.section.as_str(), "Prompt" | "Anywhere"));
    let commands =
        commands.map(|command| Row::new("Commands", format!("{} {}", command.word, command.arguments), &command.note));
    let typing = TYPING.map(|(keys, help)| Row::new("Typing", keys, help));
    Report {
        title: "Help".into(),
        rows: everyday.into_iter().chain(commands).chain(typing).chain(others).collect(),
        ..Report::default()
    }
}
