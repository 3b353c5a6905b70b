//! The one way in which a turn ends, whether it finished, was interrupted, panicked, or was cut off by a crash.

use super::ledger::Ledger;
use super::results::call_result;
use crate::protocol::{Outcome, Record, Reply, TurnEnd};
use crate::tools::Output;

/// Keeps what had streamed, answers every open call, and commits one `TurnEnded`. With nothing open, does nothing.
pub fn close(ledger: &mut Ledger, partial: Option<Reply>, end: TurnEnd) -> anyhow::Result<()> {
    if let Some(reply) = partial {
        ledger.commit(Record::Reply(reply))?;
    }
    for call in ledger.state().open_calls.clone() {
        let text = if call.started {
            "Interrupted, outcome unknown: it may have done all, part or none of its work. Check before you repeat it."
        } else {
            "Interrupted before it started. It did not run."
        };
        ledger.commit(Record::Result(call_result(call.id, call.tool, Output::plain(Outcome::Interrupted, text))))?;
    }
    if ledger.state().turn.is_some() {
        ledger.commit(Record::TurnEnded { end })?;
    }
    Ok(())
}
