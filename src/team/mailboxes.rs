//! Append-only inboxes.
//!
//! A message is written to disk before it is delivered, and the recipient's log records the delivery. So after a crash,
//! the undelivered messages are those in an inbox and not in the log. A broadcast is first saved as one record, so that
//! a crash cannot leave it with only some of its recipients.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::protocol::AgentId;
use crate::protocol::{ApprovalSubject, MailKind, MailMessage};
use crate::sys::files::append_line;
use crate::sys::lock;

const FORMAT_VERSION: u32 = 1;
const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// The limit for one session. It stops two models from messaging each other forever.
const MAX_MESSAGES: usize = 20_000;
const BROADCASTS: &str = "broadcasts.jsonl";

pub struct Mailboxes {
    folder: PathBuf,
    messages: Mutex<Vec<MailMessage>>,
    /// Held during a write, so that readers of `messages` do not wait for the disk.
    writing: Mutex<()>,
}

impl Mailboxes {
    /// Loads the inboxes, and completes any broadcast that a crash interrupted.
    pub fn open(folder: &Path) -> Result<Self> {
        let mailboxes =
            Self { folder: folder.to_owned(), messages: read_messages(folder)?.into(), writing: Mutex::default() };
        for copy in read_lines::<Vec<MailMessage>>(&folder.join(BROADCASTS))?.into_iter().flatten() {
            if !lock(&mailboxes.messages).iter().any(|message| message.id == copy.id) {
                mailboxes.deliver(copy)?;
            }
        }
        Ok(mailboxes)
    }

    pub fn send(&self, from: &AgentId, to: &AgentId, kind: MailKind, text: &str) -> Result<MailMessage> {
        let _writing = lock(&self.writing);
        let message = compose(&lock(&self.messages), from, to, kind, text)?;
        self.deliver(message)
    }

    pub fn broadcast(&self, from: &AgentId, recipients: &[AgentId], text: &str) -> Result<Vec<MailMessage>> {
        let _writing = lock(&self.writing);
        let copies = recipients
            .iter()
            .map(|to| compose(&lock(&self.messages), from, to, MailKind::Broadcast, text))
            .collect::<Result<Vec<_>>>()?;
        append(&self.folder.join(BROADCASTS), &copies)?;
        copies.into_iter().map(|copy| self.deliver(copy)).collect()
    }

    /// Only the one who was asked can answer, and only once.
    pub fn respond(&self, from: &AgentId, request_id: &str, approve: bool, text: &str) -> Result<MailMessage> {
        let _writing = lock(&self.writing);
        let messages = lock(&self.messages);
        let request = messages.iter().find(|message| message.id == request_id && message.to == *from);
        let Some(MailMessage { from: asker, kind: MailKind::Request { matter, .. }, .. }) = request else {
            bail!(
                "You have no request with the request_id {request_id:?}. Use the id from the request that you were sent."
            );
        };
        if let Some(approved) = verdict(&messages, request_id) {
            bail!("Request {request_id} is {} already.", if approved { "approved" } else { "rejected" });
        }
        let kind = MailKind::Response { matter: *matter, request_id: request_id.to_owned(), approve };
        let message = compose(&messages, from, asker, kind, text)?;
        drop(messages);
        self.deliver(message)
    }

    /// Oldest first.
    pub fn inbox(&self, recipient: &AgentId) -> Vec<MailMessage> {
        lock(&self.messages).iter().filter(|message| message.to == *recipient).cloned().collect()
    }

    /// The requests that have no response yet.
    pub fn pending(&self) -> Vec<MailMessage> {
        let messages = lock(&self.messages);
        let is_pending = |message: &&MailMessage| {
            matches!(message.kind, MailKind::Request { .. }) && verdict(&messages, &message.id).is_none()
        };
        messages.iter().filter(is_pending).cloned().collect()
    }

    /// Whether `from` has approved a request of `to`'s on this subject, at or after `since`.
    pub fn has_approved(
        &self,
        about: ApprovalSubject,
        from: Option<&AgentId>,
        to: Option<&AgentId>,
        since: Timestamp,
    ) -> bool {
        lock(&self.messages).iter().any(|message| {
            matches!(message.kind, MailKind::Response { matter, approve: true, .. } if matter == about)
                && message.at >= since
                && from.is_none_or(|from| message.from == *from)
                && to.is_none_or(|to| message.to == *to)
        })
    }

    fn deliver(&self, message: MailMessage) -> Result<MailMessage> {
        append(&self.folder.join("inbox").join(format!("{}.jsonl", message.to)), &message)?;
        lock(&self.messages).push(message.clone());
        Ok(message)
    }
}

/// Every inbox, without writing: the session may be open in another process.
pub fn read_messages(folder: &Path) -> Result<Vec<MailMessage>> {
    let mut messages: Vec<MailMessage> = Vec::new();
    for inbox in fs::read_dir(folder.join("inbox")).into_iter().flatten().flatten() {
        messages.extend(read_lines(&inbox.path())?);
    }
    if let Some(newer) = messages.iter().find(|message| message.version > FORMAT_VERSION) {
        bail!("the inbox of {} has format {}; upgrade longrein to open it", newer.to, newer.version);
    }
    Ok(messages)
}

fn compose(messages: &[MailMessage], from: &AgentId, to: &AgentId, kind: MailKind, text: &str) -> Result<MailMessage> {
    ensure!(
        text.len() <= MAX_MESSAGE_BYTES,
        "The message is over {} KiB. Put it in a file, and send the path.",
        MAX_MESSAGE_BYTES >> 10
    );
    ensure!(messages.len() < MAX_MESSAGES, "This session's team has sent {MAX_MESSAGES} messages, which is the limit.");
    let prefix = if matches!(kind, MailKind::Request { .. }) { "req" } else { "msg" };
    let id = format!("{prefix}-{:.12}", uuid::Uuid::new_v4().simple().to_string());
    Ok(MailMessage {
        version: FORMAT_VERSION,
        id,
        at: Timestamp::now(),
        from: from.clone(),
        to: to.clone(),
        kind,
        text: text.to_owned(),
    })
}

fn verdict(messages: &[MailMessage], wanted: &str) -> Option<bool> {
    messages.iter().find_map(|message| match &message.kind {
        MailKind::Response { request_id, approve, .. } if request_id == wanted => Some(*approve),
        _ => None,
    })
}

fn append(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let written = append_line(path, &serde_json::to_string(value)?).and_then(|file| crate::sys::open_file::sync(&file));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Skips lines that do not parse. They are partial writes from a crash, never confirmed to the sender.
fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    match fs::read(path) {
        Ok(bytes) => {
            Ok(bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
        }
        Err(error) if matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broadcast_that_was_cut_short_reaches_everyone_once() {
        let folder = tempfile::tempdir().unwrap();
        let recipients = ["ada", "bo", "cy"].map(AgentId::new);
        Mailboxes::open(folder.path()).unwrap().broadcast(&AgentId::lead(), &recipients, "Lunch").unwrap();
        fs::write(folder.path().join("inbox/bo.jsonl"), "{\"version\":1,\"id\":\"ms").unwrap();
        fs::remove_file(folder.path().join("inbox/cy.jsonl")).unwrap();
        for _ in 0..2 {
            let mailboxes = Mailboxes::open(folder.path()).unwrap();
            assert_eq!(recipients.each_ref().map(|recipient| mailboxes.inbox(recipient).len()), [1, 1, 1]);
        }
    }

    #[test]
    fn format_1_opens_and_a_request_takes_one_answer_from_the_one_who_was_asked() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("inbox")).unwrap();
        fs::write(folder.path().join("inbox/lead.jsonl"), include_str!("../../tests/fixtures/inbox-1.jsonl")).unwrap();
        let mailboxes = Mailboxes::open(folder.path()).unwrap();
        let lead = AgentId::lead();
        let ada = AgentId::new("ada");
        assert_eq!((mailboxes.inbox(&lead).len(), mailboxes.pending().len()), (4, 1));
        assert!(mailboxes.respond(&ada, "req-3", true, "").is_err());
        assert_eq!(mailboxes.respond(&lead, "req-3", false, "Too broad.").unwrap().to, ada);
        assert!(mailboxes.respond(&lead, "req-3", true, "").unwrap_err().to_string().contains("rejected already"));
        assert!(
            mailboxes.pending().is_empty()
                && !mailboxes.has_approved(ApprovalSubject::Plan, None, Some(&ada), Timestamp::MIN)
        );
    }
}
