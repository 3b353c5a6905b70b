//! What front ends ask of a session. A command that cannot be carried out is answered with a notice.

use super::{AgentId, Answer, AskId, Effort, Input, Mode, Seq, When};

#[derive(Clone, Debug)]
pub enum Command {
    /// Starts a turn, or queues the input if the agent is busy.
    Submit {
        agent: AgentId,
        input: Input,
        when: When,
    },
    /// Takes back input that is still queued.
    Withdraw {
        agent: AgentId,
        queued: Seq,
    },
    Answer {
        ask: AskId,
        answer: Answer,
    },
    /// Ends the agent's turn and those of its children, keeping the work so far.
    Interrupt {
        agent: AgentId,
    },
    Configure(Choose),
    Compact {
        focus: Option<String>,
    },
    /// Keeps a note word for word through every compaction.
    Pin {
        text: String,
    },
    /// Returns the conversation, todos included, to just before this turn. Files stay as they are.
    Rewind {
        turn: Seq,
    },
    /// Runs a command that the user typed. The model sees it and its output with the next prompt.
    Shell {
        command: String,
    },
    /// Brings back the work of a worktree that was left behind, or else of the session's own, through the review.
    Merge {
        worktree: Option<String>,
    },
    /// Moves the running command to the background.
    Background,
    /// Lets the session spend its budget once more.
    RenewBudget,
}

#[derive(Clone, Debug)]
pub enum Choose {
    /// As the user wrote it: `[provider/]id`.
    Model(String),
    /// `None` leaves it to the model.
    Effort(Option<Effort>),
    Mode(Mode),
}
