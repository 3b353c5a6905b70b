//! Logs what the user has left out, and their comments, as notices, since front ends do not show the model's result.

use super::session::Session;
use crate::protocol::{Answer, Approval, AskId, Notice, Preview, Question, Record, Rejection};

const MAX_UNEXPLAINED: usize = 5;

/// Call it before the question is settled. An answer that comes too late leaves nothing.
pub fn log_comments(session: &Session, id: AskId, answer: &Answer) {
    let Some((agent, ask)) = session.bus.ask(id) else { return };
    let Ok(agent) = session.supervisor.members.agent(&agent) else { return };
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
                let why = comment.as_ref().map_or(".".to_owned(), |comment| format!(": {comment}"));
                let part =
                    hunk.filter(|_| file.hunks.len() > 1).map(|hunk| format!("hunk {} of ", hunk.saturating_add(1)));
                Some(format!("You left out {}{}{why}", part.unwrap_or_default(), file.path))
            };
            let (explained, others): (Vec<_>, Vec<_>) = consent.rejected.iter().partition(|it| it.comment.is_some());
            let more = others.len().saturating_sub(MAX_UNEXPLAINED);
            let rest = (more > 0).then(|| format!("You left out {more} more."));
            explained.into_iter().chain(others.into_iter().take(MAX_UNEXPLAINED)).filter_map(line).chain(rest).collect()
        }
        _ => Vec::new(),
    }
}
