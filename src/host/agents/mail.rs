//! Sends messages between agents, delivers each exactly once, and acts on the responses to requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::members::Members;
use super::run_blocking;
use crate::host::bus::EventBus;
use crate::protocol::{AgentId, ApprovalSubject, MailKind, MailMessage, Mode, When};
use crate::sys::event_log::ProjectEventLog;
use crate::sys::text;
use crate::team::{Mailboxes, Roster};
use crate::tools::OutgoingMessage;

/// A longer report is cut, so that it fits in a message. The whole of it is in the agent's log.
const MAX_REPORT_BYTES: usize = 30_000;

pub struct Mail {
    pub members: Arc<Members>,
    pub bus: Arc<EventBus>,
    pub mailboxes: Mailboxes,
    pub roster: Roster,
    pub event_log: ProjectEventLog,
    /// How long a request waits for its answer.
    pub request_timeout: Duration,
}

impl Mail {
    /// Returns what to tell the sender.
    pub async fn send(self: &Arc<Self>, from: &AgentId, outgoing: OutgoingMessage) -> Result<String> {
        let from = from.clone();
        let messages = run_blocking(self, move |mail| mail.write(&from, outgoing)).await?;
        messages.iter().for_each(|message| self.deliver(message));
        Ok(match messages.as_slice() {
            [MailMessage { kind: MailKind::Request { .. }, id, to, .. }] => {
                format!(
                    "Sent to {to} with request_id {id}, now pending. The answer comes by mail: end your reply rather than wait."
                )
            }
            [MailMessage { kind: MailKind::Response { request_id, approve, .. }, .. }] => {
                format!("Request {request_id} is {}.", if *approve { "approved" } else { "rejected" })
            }
            messages => {
                format!(
                    "Sent to {}.",
                    messages.iter().map(|message| message.to.as_str()).collect::<Vec<_>>().join(", ")
                )
            }
        })
    }

    fn write(&self, from: &AgentId, outgoing: OutgoingMessage) -> Result<Vec<MailMessage>> {
        Ok(match outgoing {
            OutgoingMessage::Message { to, text } => {
                vec![self.mailboxes.send(from, &self.recipient(from, &to)?, MailKind::Message, &text)?]
            }
            OutgoingMessage::Broadcast { text } => {
                let recipients = self.recipients(from);
                ensure!(!recipients.is_empty(), "There are no teammates. Start one with Agent and a `name`.");
                self.mailboxes.broadcast(from, &recipients, &text)?
            }
            OutgoingMessage::Request { to, matter, text } => {
                let to = self.recipient(from, &to)?;
                ensure!(matter != ApprovalSubject::Shutdown || from.is_lead(), "Only the lead can ask for a shutdown.");
                ensure!(
                    matter != ApprovalSubject::Plan || to.is_lead(),
                    "Only the lead can approve a plan. Send it to \"lead\"."
                );
                let deadline = Timestamp::now().checked_add(self.request_timeout).unwrap_or(Timestamp::MAX);
                vec![self.mailboxes.send(from, &to, MailKind::Request { matter, deadline }, &text)?]
            }
            OutgoingMessage::Response { request_id, approve, text } => {
                vec![self.mailboxes.respond(from, request_id.trim(), approve, &text)?]
            }
        })
    }

    /// Everyone with an inbox but the sender. The roster also has those who are just being brought back.
    fn recipients(&self, sender: &AgentId) -> Vec<AgentId> {
        let teammates = self.roster.agents().into_iter().filter(|agent| agent.teammate).map(|agent| agent.name);
        [AgentId::lead()].into_iter().chain(teammates).filter(|name| name != sender).collect()
    }

    fn recipient(&self, sender: &AgentId, written: &str) -> Result<AgentId> {
        let recipients = self.recipients(sender);
        let wanted = written.trim().trim_start_matches('@');
        match recipients.iter().find(|name| name.as_str().eq_ignore_ascii_case(wanted)) {
            Some(recipient) => Ok(recipient.clone()),
            None if recipients.is_empty() => {
                bail!("There is no teammate called {wanted:?}, nor any other. Start one with Agent and a `name`.")
            }
            None => bail!(
                "There is no teammate called {wanted:?}. Write to one of: {}.",
                recipients.iter().map(AgentId::as_str).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// Sends a message that longrein writes on an agent's behalf.
    pub async fn report(self: &Arc<Self>, from: &AgentId, to: &AgentId, kind: MailKind, report: &str) {
        let from = from.clone();
        let to = to.clone();
        let report = text::head(report, MAX_REPORT_BYTES).to_owned();
        match run_blocking(self, move |mail| mail.mailboxes.send(&from, &to, kind, &report)).await {
            Ok(message) => self.deliver(&message),
            Err(error) => self.bus.warn(format!("{error:#}")),
        }
    }

    pub fn has_written(&self, from: &AgentId, to: &AgentId, since: Timestamp) -> bool {
        self.mailboxes.inbox(to).iter().any(|message| message.from == *from && message.at >= since)
    }

    /// Idempotent: the recipient skips a message that its log already holds.
    fn deliver(self: &Arc<Self>, message: &MailMessage) {
        match &message.kind {
            MailKind::Request { matter, deadline } => {
                self.event_log.note(
                    "request.pending",
                    json!({ "request_id": message.id, "matter": matter, "from": message.from, "to": message.to }),
                );
                self.schedule_timeout(message, *deadline);
            }
            MailKind::Response { matter, request_id, approve } => {
                self.event_log.note(
                    if *approve { "request.approved" } else { "request.rejected" },
                    json!({ "request_id": request_id, "matter": matter }),
                );
                if let (ApprovalSubject::Plan, true, Ok(member)) = (matter, approve, self.members.member(&message.to))
                    && !member.is_read_only
                {
                    member.agent.set_options(|options| options.mode = Mode::Default);
                }
            }
            MailKind::Message | MailKind::Broadcast => {}
        }
        // A recipient that is not running gets it from its inbox when it resumes.
        let _ = self.members.submit(&message.to, message.input(), When::Steer);
    }

    pub async fn deliver_pending(self: &Arc<Self>) {
        for recipient in
            [AgentId::lead()].into_iter().chain(self.members.all().iter().map(|member| member.name().clone()))
        {
            let Ok(agent) = self.members.agent(&recipient) else { continue };
            let mut inbox = self.mailboxes.inbox(&recipient);
            let due = agent.inspect(move |state| {
                inbox.retain(|message| !state.delivered_mail_ids.contains(&message.id));
                inbox
            });
            for message in due.await.unwrap_or_default() {
                let _ = self.members.submit(&recipient, message.input(), When::Steer);
            }
        }
        for request in self.mailboxes.pending() {
            if let MailKind::Request { deadline, .. } = request.kind {
                self.schedule_timeout(&request, deadline);
            }
        }
    }

    fn schedule_timeout(self: &Arc<Self>, request: &MailMessage, deadline: Timestamp) {
        let mail = self.clone();
        let request = request.clone();
        let left = Duration::try_from(Timestamp::now().duration_until(deadline)).unwrap_or_default();
        self.members.tasks.spawn(async move {
            if mail.members.closing.run_until_cancelled(tokio::time::sleep(left)).await.is_some() {
                mail.refuse(request, "It timed out without an answer.").await;
            }
        });
    }

    pub async fn refuse_requests_to(self: &Arc<Self>, gone: &AgentId) {
        for request in self.mailboxes.pending().into_iter().filter(|request| request.to == *gone) {
            self.refuse(request, "The teammate retired without answering.").await;
        }
    }

    /// Does nothing if the request has had its answer.
    async fn refuse(self: &Arc<Self>, request: MailMessage, reason: &'static str) {
        if let Ok(refusal) =
            run_blocking(self, move |mail| mail.mailboxes.respond(&request.to, &request.id, false, reason)).await
        {
            self.deliver(&refusal);
        }
    }

    pub async fn remove_agent(self: &Arc<Self>, name: &AgentId) {
        let name = name.clone();
        if let Err(error) = run_blocking(self, move |mail| mail.roster.remove_agent(&name)).await {
            self.bus.warn(format!("{error:#}"));
        }
    }
}
