//! What a device may do that was given one session and no more: nothing that runs a command of its own choice, leaves
//! the sandbox, or widens what later calls may do unasked. A request that is not named here is refused.

use anyhow::{Result, bail};

use super::mentions;
use super::session::Session;
use crate::protocol::{
    Answer, AskId, Confinement, Grant, Mode, Preview, Question, REVIEW, ReportKind, Request, RowAction, Source,
    ToolKind,
};
use crate::sys::paths::{real_spelling, resolve};

const OUTSIDE_WORKSPACE: &str = "reach files outside the workspace";

pub fn check(session: &Session, request: &Request) -> Result<()> {
    let is_bypassing = session.lead.status().mode == Mode::BypassPermissions;
    let refused = match request {
        Request::Changes(_) | Request::Commands | Request::Files | Request::Interrupt { .. } | Request::Models => {
            return Ok(());
        }
        Request::SetMode(Mode::BypassPermissions) => "bypass permissions",
        Request::SetMode(_) => return Ok(()),
        _ if is_bypassing => "steer a session that bypasses permissions",
        Request::Submit { input, .. } if mentions_outside(session, &input.text) => OUTSIDE_WORKSPACE,
        Request::RowAction { text: Some(text), .. } if mentions_outside(session, text) => OUTSIDE_WORKSPACE,
        Request::Submit { input, .. } if input.source != Source::User => "speak for anybody but the user",
        Request::Shell { .. } | Request::SetGoal(Some(_)) | Request::Type { .. } => "run commands",
        Request::Answer { ask, answer } => match refused_answer(session, *ask, answer) {
            Some(refused) => refused,
            None => return Ok(()),
        },
        Request::Report(ReportKind::Config | ReportKind::Doctor | ReportKind::Memory) => "look beyond its session",
        Request::RowAction {
            act:
                RowAction::EditSummary
                | RowAction::Merge { .. }
                | RowAction::MessageAgent { .. }
                | RowAction::StopAgent { .. }
                | RowAction::StopJob { .. }
                | RowAction::Unpin { .. },
            ..
        } => return Ok(()),
        Request::Background
        | Request::Compact { .. }
        | Request::Compare(_)
        | Request::Goal
        | Request::Merge { .. }
        | Request::Picture { .. }
        | Request::Pin { .. }
        | Request::PlanRestore(_)
        | Request::Rename(_)
        | Request::Report(_)
        | Request::Restore { .. }
        | Request::Rewind { .. }
        | Request::SetEffort(_)
        | Request::SetGoal(None)
        | Request::SetModel(_)
        | Request::SideQuestion(_)
        | Request::Submit { .. }
        | Request::Withdraw { .. } => return Ok(()),
        _ => "do that",
    };
    bail!("This device may not {refused}. Do it in the terminal, or pair again with /remote full.")
}

fn refused_answer(session: &Session, ask: AskId, answer: &Answer) -> Option<&'static str> {
    // Unchecked, it would reach a question that opens in this very moment.
    let Some((_, ask)) = session.bus.ask(ask) else { return Some("answer a question that is not open") };
    match (&ask.question, answer) {
        (_, Answer::Plan { mode: Mode::BypassPermissions, .. }) => Some("bypass permissions"),
        (_, Answer::Allow(consent)) if !consent.rules.is_empty() => Some("save rules"),
        (_, Answer::Grant { always: true }) => Some("save grants"),
        (_, Answer::Unconfined | Answer::Rewrite { .. }) => Some("run commands outside the sandbox"),
        (Question::Blocked { grant: Some(Grant::Write(_) | Grant::Port(_)), .. }, Answer::Grant { .. }) => {
            Some("open this machine to commands")
        }
        (Question::Approval(approval), Answer::Allow(_)) => {
            let is_confined = session.lead.status().confinement != Confinement::None;
            let is_routine = approval.reasons.iter().all(|reason| reason.is_routine);
            match &approval.preview {
                _ if approval.risk.is_some() => Some("confirm a high risk"),
                Preview::Command { .. } if !is_confined => Some("run commands outside a sandbox"),
                Preview::Command { .. } if !is_routine => Some("approve a command that needs more than the sandbox"),
                Preview::Changes { files, .. } if files.iter().any(|file| is_outside(session, &file.path)) => {
                    Some(OUTSIDE_WORKSPACE)
                }
                // What a command has changed is there already.
                Preview::Changes { .. } if !is_routine && approval.tool != REVIEW => {
                    Some("approve a change that needs more than the usual")
                }
                Preview::Text { .. }
                    if !is_routine && session.project.config.tools.traits(&approval.tool).kind != ToolKind::Fetch =>
                {
                    Some("approve a call that reaches outside the sandbox")
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn mentions_outside(session: &Session, prompt: &str) -> bool {
    mentions::files_in(prompt, &session.project.config.paths).iter().any(|file| is_outside(session, file))
}

fn is_outside(session: &Session, written: &str) -> bool {
    let paths = &session.project.config.paths;
    let path = resolve(&real_spelling(&paths.absolute(written)));
    !paths.workspace().any(|folder| path.starts_with(folder))
}
