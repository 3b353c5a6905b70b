//! Setting the command that must pass before the lead's turn ends.

use anyhow::{Result, ensure};

use crate::agent::Agent;
use crate::protocol::Record;

/// The model is told the command in every window.
const MAX_GOAL_BYTES: usize = 4_000;

/// A blank command takes the goal back. Returns a line that says what is in force.
pub fn set(lead: &Agent, command: Option<&str>) -> Result<String> {
    let command = command.map(str::trim).filter(|command| !command.is_empty()).map(str::to_owned);
    ensure!(
        command.as_ref().is_none_or(|command| command.len() <= MAX_GOAL_BYTES),
        "A goal holds {MAX_GOAL_BYTES} bytes. Put it in a script, and name that."
    );
    let line = describe(command.as_deref());
    lead.record(Record::Goal { command });
    Ok(line)
}

pub async fn show(lead: &Agent) -> String {
    describe(lead.inspect(|state| state.goal.clone()).await.flatten().as_deref())
}

fn describe(goal: Option<&str>) -> String {
    match goal {
        Some(command) => {
            format!("The agent works on each prompt until `{command}` passes in the shell. /goal off ends that.")
        }
        None => "No goal is set. Name a command that must pass, as in: /goal cargo test".to_owned(),
    }
}
