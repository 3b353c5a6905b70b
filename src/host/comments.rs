//! Logs the user's comments on a denial as notices, since front ends do not show the model's result.

use super::session::Session;
use crate::protocol::{Answer, Approval, AskId, Notice, Preview, Question, Record, Rejection};

/// Call it before the question is settled. An answer that comes too late leaves nothing.
pub fn log_comments(session: &Session, id: AskId, answer: &Answer) {
    let agents = session.bus.agents();
    let mut asks = agents.iter().flat_map(|(agent, agent_state)| agent_state.asks.iter().map(move |ask| (agent, ask)));
    let Some((agent, ask)) = asks.find(|(_, ask)| ask.id == id) else { return };
    let Ok(agent) = session.supervisor.members.agent(agent) else { return };
    for line in comments(&ask.question, answer) {
        agent.record(Record::Notice(Notice::info(session.services.redactor.redact(&line))));
    }
}

fn comments(question: &Question, answer: &Answer) -> Vec<String> {
    match (question, answer) {
        (_, Answer::Deny { comment: Some(comment) }) => vec![format!("You said no: {comment}")],
        (Question::Approval(Approval { preview: Preview::Changes { files, .. }, .. }), Answer::Allow(consent)) => {
            let line = |Rejection { file, hunk, comment }: &Rejection| {
                let file = files.get(*file)?;
                let comment = comment.as_ref()?;
                let part =
                    hunk.filter(|_| file.hunks.len() > 1).map(|hunk| format!("hunk {} of ", hunk.saturating_add(1)));
                Some(format!("You left out {}{}: {comment}", part.unwrap_or_default(), file.path))
            };
            consent.rejected.iter().filter_map(line).collect()
        }
        _ => Vec::new(),
    }
}
