//! `/help`, made from the tables that drive the keys and the commands.

use crate::protocol::{Report, Row};
use crate::tui::composer::Suggestion;
use crate::tui::keymap::{Keymap, TABLE};

const SIGNS: [(&str, &str); 3] = [
    ("@", "Mention a file or an image"),
    ("!", "Run a shell command yourself; the model sees its output"),
    ("/", "Run a command or a skill"),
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
    let signs = SIGNS.map(|(sign, help)| Row::new("Prompt", sign, help));
    Report {
        title: "Help".into(),
        rows: signs.into_iter().chain(everyday).chain(commands).chain(others).collect(),
        ..Report::default()
    }
}
