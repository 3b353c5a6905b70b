//! Sending letters, delivering each exactly once, and acting on the answers to requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::Crew;
use crate::protocol::{AgentId, Input, Mode, When};
use crate::sys::text;
use crate::team::{Kind, Letter, Matter};
use crate::tools::Outgoing;

/// A longer report is cut, so that it fits in a letter. The whole of it is in the agent's log.
const MAX_REPORT_BYTES: usize = 30_000;

impl Crew {
    /// Returns what to tell the sender.
    pub(super) async fn send(self: &Arc<Self>, from: &AgentId, message: Outgoing) -> Result<String> {
        let from = from.clone();
        let letters = self.on_disk(move |crew| crew.write(&from, message)).await?;
        letters.iter().for_each(|letter| self.deliver(letter));
        Ok(match letters.as_slice() {
            [Letter { kind: Kind::Request { .. }, id, to, .. }] => {
                format!(
                    "Sent to {to} with request_id {id}, now pending. The answer comes by mail: end your reply rather than wait."
                )
            }
            [Letter { kind: Kind::Response { request_id, approve, .. }, .. }] => {
                format!("Request {request_id} is {}.", if *approve { "approved" } else { "rejected" })
            }
            letters => {
                format!("Sent to {}.", letters.iter().map(|letter| letter.to.as_str()).collect::<Vec<_>>().join(", "))
            }
        })
    }

    fn write(&self, from: &AgentId, message: Outgoing) -> Result<Vec<Letter>> {
        Ok(match message {
            Outgoing::Message { to, text } => {
                vec![self.post.send(from, &self.reader(from, &to)?, Kind::Message, &text)?]
            }
            Outgoing::Broadcast { text } => {
                let readers = self.readers(from);
                ensure!(!readers.is_empty(), "There are no teammates. Start one with Agent and a `name`.");
                self.post.broadcast(from, &readers, &text)?
            }
            Outgoing::Request { to, matter, text } => {
                let to = self.reader(from, &to)?;
                ensure!(matter != Matter::Shutdown || from.is_lead(), "Only the lead can ask for a shutdown.");
                ensure!(
                    matter != Matter::Plan || to.is_lead(),
                    "Only the lead can approve a plan. Send it to \"lead\"."
                );
                let patience = Duration::from_secs(self.project.config.settings.agents.request_timeout_seconds);
                let deadline = Timestamp::now().checked_add(patience).unwrap_or(Timestamp::MAX);
                vec![self.post.send(from, &to, Kind::Request { matter, deadline }, &text)?]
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
    pub(super) async fn report(self: &Arc<Self>, from: &AgentId, to: &AgentId, kind: Kind, report: &str) {
        let (from, to, report) = (from.clone(), to.clone(), text::head(report, MAX_REPORT_BYTES).to_owned());
        match self.on_disk(move |crew| crew.post.send(&from, &to, kind, &report)).await {
            Ok(letter) => self.deliver(&letter),
            Err(error) => self.warn(format!("{error:#}")),
        }
    }

    pub(super) fn has_written(&self, from: &AgentId, to: &AgentId, since: Timestamp) -> bool {
        self.post.inbox(to).iter().any(|letter| letter.from == *from && letter.at >= since)
    }

    /// What the user writes to an agent is their own word, and no letter.
    pub fn submit(&self, to: &AgentId, input: Input, when: When) -> Result<()> {
        self.agent(to)?.submit(input, when);
        if let Ok(member) = self.member(to) {
            member.release();
            if member.enlisted.teammate {
                member.rouse(&self.workload);
            }
        }
        Ok(())
    }

    /// The reader passes over a letter that its log shows it has taken, so delivering twice does no harm.
    fn deliver(self: &Arc<Self>, letter: &Letter) {
        match &letter.kind {
            Kind::Request { matter, deadline } => {
                self.chronicle.note(
                    "request.pending",
                    json!({ "request_id": letter.id, "matter": matter, "from": letter.from, "to": letter.to }),
                );
                self.expire(letter, *deadline);
            }
            Kind::Response { matter, request_id, approve } => {
                self.chronicle.note(
                    if *approve { "request.approved" } else { "request.rejected" },
                    json!({ "request_id": request_id, "matter": matter }),
                );
                if let (Matter::Plan, true, Ok(member)) = (matter, approve, self.member(&letter.to))
                    && self.kinds().find(&member.enlisted.agent_type).is_ok_and(|kind| !kind.read_only)
                {
                    member.agent.choose(|choice| choice.mode = Mode::Default);
                }
            }
            Kind::Message | Kind::Broadcast => {}
        }
        // A reader that is not running finds it in its inbox when it is.
        let _ = self.submit(&letter.to, letter.input(), When::Steer);
    }

    pub(super) async fn deliver_what_is_due(self: &Arc<Self>) {
        for reader in [AgentId::lead()].into_iter().chain(self.members().iter().map(|member| member.name().clone())) {
            let (Ok(agent), mut inbox) = (self.agent(&reader), self.post.inbox(&reader)) else { continue };
            let due = agent.inspect(move |state| {
                inbox.retain(|letter| !state.mail_taken.contains(&letter.id));
                inbox
            });
            for letter in due.await.unwrap_or_default() {
                let _ = self.submit(&reader, letter.input(), When::Steer);
            }
        }
        for request in self.post.pending() {
            if let Kind::Request { deadline, .. } = request.kind {
                self.expire(&request, deadline);
            }
        }
    }

    fn expire(self: &Arc<Self>, request: &Letter, deadline: Timestamp) {
        let (crew, request) = (self.clone(), request.clone());
        let left = Duration::try_from(Timestamp::now().duration_until(deadline)).unwrap_or_default();
        self.minders.spawn(async move {
            if crew.closing.run_until_cancelled(tokio::time::sleep(left)).await.is_some() {
                crew.refuse(request, "It timed out without an answer.").await;
            }
        });
    }

    pub(super) async fn refuse_requests_to(self: &Arc<Self>, gone: &AgentId) {
        for request in self.post.pending().into_iter().filter(|request| request.to == *gone) {
            self.refuse(request, "The teammate retired without answering.").await;
        }
    }

    /// Does nothing if the request has had its answer.
    async fn refuse(self: &Arc<Self>, request: Letter, reason: &'static str) {
        if let Ok(refusal) = self.on_disk(move |crew| crew.post.respond(&request.to, &request.id, false, reason)).await
        {
            self.deliver(&refusal);
        }
    }
}
