//! The one way in which a turn ends, whether it finished, was interrupted, panicked, or was cut off by a crash.

use super::calls::call_result;
use super::log::AgentLog;
use crate::protocol::{Outcome, Record, TurnEnd};
use crate::session::{Journal, State};
use crate::tools::Output;

/// Keeps what had streamed, answers every open call, and commits one `TurnEnded`. With nothing open, does nothing.
pub fn close(log: &mut AgentLog, unfinished: Option<Record>, end: TurnEnd) -> anyhow::Result<()> {
    if let Some(record) = unfinished {
        log.commit(record)?;
    }
    closing_records(log.state(), end).into_iter().try_for_each(|record| log.commit(record).map(drop))
}

/// The same for the log of an agent that is not running.
pub fn close_abandoned(journal: &mut Journal) -> anyhow::Result<()> {
    closing_records(journal.state(), TurnEnd::Interrupted)
        .into_iter()
        .try_for_each(|record| journal.append(record).map(drop))
}

fn closing_records(state: &State, end: TurnEnd) -> Vec<Record> {
    let results = state.open_calls.iter().map(|call| {
        let text = if call.started {
            "Interrupted, outcome unknown: it may have done all, part or none of its work. Check before you repeat it."
        } else {
            "Interrupted before it started. It did not run."
        };
        Record::Result(call_result(call.id.clone(), call.tool.clone(), Output::plain(Outcome::Interrupted, text)))
    });
    results.chain(state.turn.map(|_| Record::TurnEnded { end })).collect()
}
