//! Which items to leave out when a service rejects a request without saying why.

use crate::protocol::{Input, Source};
use crate::session::{History, Item, Part, RUN_BY_USER};

/// The sets of items to try leaving out, in order, all from after the last reply. The first is tool output and other
/// text that is neither a prompt nor an instruction file. The second adds the prompts before the last. The third adds
/// protected results, such as a denial with its reason. No set is empty.
pub fn omission_candidates(history: &History) -> Vec<Vec<Item>> {
    let new = history.items.rsplit(Item::is_reply).next().unwrap_or_default();
    let last_prompt = new.iter().rfind(|item| item.is_prompt()).map(|item| item.seq);
    let is_earlier_prompt = |item: &Item| item.is_prompt() && Some(item.seq) != last_prompt;
    let is_protected_result = |item: &Item| matches!(item.part, Part::Result { is_protected: true, .. });
    let mut sets: Vec<Vec<_>> = vec![
        new.iter().filter(|item| is_output(item) && !is_protected_result(item)).cloned().collect(),
        new.iter()
            .filter(|item| is_output(item) && !is_protected_result(item) || is_earlier_prompt(item))
            .cloned()
            .collect(),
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
