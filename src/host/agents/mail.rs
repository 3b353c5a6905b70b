//! Sending letters, delivering each exactly once, and acting on the answers to requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::members::Members;
use super::on_disk;
use crate::host::bus::EventBus;
use crate::protocol::{AgentId, ApprovalSubject, MailKind, MailMessage, Mode, When};
use crate::sys::event_log::ProjectEventLog;
use crate::sys::text;
use crate::team::{Mailboxes, Roster};
use crate::tools::Outgoing;

/// A longer report is cut, so that it fits in a letter. The whole of it is in the agent's log.
const MAX_REPORT_BYTES: usize = 30_000;

pub struct Mail {
    pub members: Arc<Members>,
    pub bus: Arc<EventBus>,
    pub post: Mailboxes,
    pub roster: Roster,
    pub event_log: ProjectEventLog,
    /// How long a request waits for its answer.
    pub request_timeout: Duration,
}

impl Mail {
    /// Returns what to tell the sender.
    pub async fn send(self: &Arc<Self>, from: &AgentId, message: Outgoing) -> Result<String> {
        let from = from.clone();
        let letters = on_disk(self, move |this| this.write(&from, message)).await?;
        letters.iter().for_each(|letter| self.deliver(letter));
        Ok(match letters.as_slice() {
            [MailMessage { kind: MailKind::Request { .. }, id, to, .. }] => {
                format!(
                    "Sent to {to} with request_id {id}, now pending. The answer comes by mail: end your reply rather than wait."
                )
            }
            [MailMessage { kind: MailKind::Response { request_id, approve, .. }, .. }] => {
                format!("Request {request_id} is {}.", if *approve { "approved" } else { "rejected" })
            }
            letters => {
                format!("Sent to {}.", letters.iter().map(|letter| letter.to.as_str()).collect::<Vec<_>>().join(", "))
            }
        })
    }

    fn write(&self, from: &AgentId, message: Outgoing) -> Result<Vec<MailMessage>> {
        Ok(match message {
            Outgoing::Message { to, text } => {
                vec![self.post.send(from, &self.reader(from, &to)?, MailKind::Message, &text)?]
            }
            Outgoing::Broadcast { text } => {
                let readers = self.readers(from);
                ensure!(!readers.is_empty(), "There are no teammates. Start one with Agent and a `name`.");
                self.post.broadcast(from, &readers, &text)?
            }
            Outgoing::Request { to, matter, text } => {
                let to = self.reader(from, &to)?;
                ensure!(matter != ApprovalSubject::Shutdown || from.is_lead(), "Only the lead can ask for a shutdown.");
                ensure!(
                    matter != ApprovalSubject::Plan || to.is_lead(),
                    "Only the lead can approve a plan. Send it to \"lead\"."
                );
                let deadline = Timestamp::now().checked_add(self.request_timeout).unwrap_or(Timestamp::MAX);
                vec![self.post.send(from, &to, MailKind::Request { matter, deadline }, &text)?]
            }
            Outgoing::Response { request_id, approve, text } => {
                vec![self.post.respond(from, request_id.trim(), approve, &text)?]
            }
        })
    }

    /// Everyone with an inbox but the writer. The roster also has those who are just being brought back.
    fn readers(&self, writer: &AgentId) -> Vec<AgentId> {
        let teammates = self.roster.agents().into_iter().filter(|agent| agent.teammate).map(|agent| agent.name);
        [AgentId::lead()].into_iter().chain(teammates).filter(|name| name != writer).collect()
    }

    fn reader(&self, writer: &AgentId, written: &str) -> Result<AgentId> {
        let (readers, wanted) = (self.readers(writer), written.trim().trim_start_matches('@'));
        match readers.iter().find(|name| name.as_str().eq_ignore_ascii_case(wanted)) {
            Some(reader) => Ok(reader.clone()),
            None if readers.is_empty() => {
                bail!("There is no teammate called {wanted:?}, nor any other. Start one with Agent and a `name`.")
            }
            None => bail!(
                "There is no teammate called {wanted:?}. Write to one of: {}.",
                readers.iter().map(AgentId::as_str).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// A letter that longrein writes in an agent's name.
    pub async fn report(self: &Arc<Self>, from: &AgentId, to: &AgentId, kind: MailKind, report: &str) {
        let (from, to, report) = (from.clone(), to.clone(), text::head(report, MAX_REPORT_BYTES).to_owned());
        match on_disk(self, move |this| this.post.send(&from, &to, kind, &report)).await {
            Ok(letter) => self.deliver(&letter),
            Err(error) => self.bus.warn(format!("{error:#}")),
        }
    }

    pub fn has_written(&self, from: &AgentId, to: &AgentId, since: Timestamp) -> bool {
        self.post.inbox(to).iter().any(|letter| letter.from == *from && letter.at >= since)
    }

    /// The reader passes over a letter that its log shows it has taken, so delivering twice does no harm.
    fn deliver(self: &Arc<Self>, letter: &MailMessage) {
        match &letter.kind {
            MailKind::Request { matter, deadline } => {
                self.event_log.note(
                    "request.pending",
                    json!({ "request_id": letter.id, "matter": matter, "from": letter.from, "to": letter.to }),
                );
                self.expire(letter, *deadline);
            }
            MailKind::Response { matter, request_id, approve } => {
                self.event_log.note(
                    if *approve { "request.approved" } else { "request.rejected" },
                    json!({ "request_id": request_id, "matter": matter }),
                );
                if let (ApprovalSubject::Plan, true, Ok(member)) = (matter, approve, self.members.member(&letter.to))
                    && !member.is_read_only
                {
                    member.agent.set_options(|options| options.mode = Mode::Default);
                }
            }
            MailKind::Message | MailKind::Broadcast => {}
        }
        // A reader that is not running finds it in its inbox when it is.
        let _ = self.members.submit(&letter.to, letter.input(), When::Steer);
    }

    pub async fn deliver_what_is_due(self: &Arc<Self>) {
        for reader in
            [AgentId::lead()].into_iter().chain(self.members.members().iter().map(|member| member.name().clone()))
        {
            let (Ok(agent), mut inbox) = (self.members.agent(&reader), self.post.inbox(&reader)) else { continue };
            let due = agent.inspect(move |state| {
                inbox.retain(|letter| !state.mail_taken.contains(&letter.id));
                inbox
            });
            for letter in due.await.unwrap_or_default() {
                let _ = self.members.submit(&reader, letter.input(), When::Steer);
            }
        }
        for request in self.post.pending() {
            if let MailKind::Request { deadline, .. } = request.kind {
                self.expire(&request, deadline);
            }
        }
    }

    fn expire(self: &Arc<Self>, request: &MailMessage, deadline: Timestamp) {
        let (this, request) = (self.clone(), request.clone());
        let left = Duration::try_from(Timestamp::now().duration_until(deadline)).unwrap_or_default();
        self.members.tasks.spawn(async move {
            if this.members.closing.run_until_cancelled(tokio::time::sleep(left)).await.is_some() {
                this.refuse(request, "It timed out without an answer.").await;
            }
        });
    }

    pub async fn refuse_requests_to(self: &Arc<Self>, gone: &AgentId) {
        for request in self.post.pending().into_iter().filter(|request| request.to == *gone) {
            self.refuse(request, "The teammate retired without answering.").await;
        }
    }

    /// Does nothing if the request has had its answer.
    async fn refuse(self: &Arc<Self>, request: MailMessage, reason: &'static str) {
        if let Ok(refusal) = on_disk(self, move |this| this.post.respond(&request.to, &request.id, false, reason)).await
        {
            self.deliver(&refusal);
        }
    }

    pub async fn discharge(self: &Arc<Self>, name: &AgentId) {
        let name = name.clone();
        if let Err(error) = on_disk(self, move |this| this.roster.discharge(&name)).await {
            self.bus.warn(format!("{error:#}"));
        }
    }
}
