//! What to try leaving out, when a service refuses a request and does not say why.

use crate::protocol::{Input, Source};
use crate::session::{History, Item, Part, RUN_BY_USER};

/// The sets to try in turn, from what has come since the last reply: all text that is neither the user's own nor
/// standing instructions, then also the prompts before the last, then also the results that bind the model, such as
/// a denial with its reason. None is empty.
pub fn suspects(history: &History) -> Vec<Vec<Item>> {
    let new = history.items.rsplit(Item::is_reply).next().unwrap_or_default();
    let last_prompt = new.iter().rfind(|item| item.is_prompt()).map(|item| item.seq);
    let is_earlier_prompt = |item: &Item| item.is_prompt() && Some(item.seq) != last_prompt;
    let binds = |item: &Item| matches!(item.part, Part::Result { binding: true, .. });
    let mut sets: Vec<Vec<_>> = vec![
        new.iter().filter(|item| is_output(item) && !binds(item)).cloned().collect(),
        new.iter().filter(|item| is_output(item) && !binds(item) || is_earlier_prompt(item)).cloned().collect(),
        new.iter().filter(|item| is_output(item) || is_earlier_prompt(item)).cloned().collect(),
    ];
    sets.retain(|set| !set.is_empty());
    sets.dedup();
    sets
}

fn is_output(item: &Item) -> bool {
    match &item.part {
        Part::Result { text, .. } => text.is_some(),
        Part::Input(Input { source: Source::Context { label }, .. }) => [RUN_BY_USER, "attachment"].contains(&&**label),
        Part::Input(input) => input.source != Source::User,
        Part::Reply { .. } => false,
    }
}
