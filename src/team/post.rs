//! Append-only inboxes.
//!
//! A letter is on disk before it is delivered, and the reader's own log records that it took it. So after a crash,
//! what is in an inbox and not in the log is exactly what is still due. A broadcast is first written down whole, so
//! that a crash cannot leave it with only some of its readers.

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
const MAX_LETTER_BYTES: usize = 64 << 10;
/// For one session. It ends an exchange that two models keep up by themselves.
const MAX_LETTERS: usize = 20_000;
const BROADCASTS: &str = "broadcasts.jsonl";

pub struct Mailboxes {
    folder: PathBuf,
    letters: Mutex<Vec<MailMessage>>,
    /// Held during a write, so that readers of `letters` do not wait for the disk.
    writing: Mutex<()>,
}

impl Mailboxes {
    /// Reads what there is, and finishes a broadcast that was cut short.
    pub fn open(folder: &Path) -> Result<Self> {
        let post = Self { folder: folder.to_owned(), letters: read_letters(folder)?.into(), writing: Mutex::default() };
        for copy in read_lines::<Vec<MailMessage>>(&folder.join(BROADCASTS))?.into_iter().flatten() {
            if !lock(&post.letters).iter().any(|letter| letter.id == copy.id) {
                post.file(copy)?;
            }
        }
        Ok(post)
    }

    pub fn send(&self, from: &AgentId, to: &AgentId, kind: MailKind, text: &str) -> Result<MailMessage> {
        let _writing = lock(&self.writing);
        let letter = compose(&lock(&self.letters), from, to, kind, text)?;
        self.file(letter)
    }

    pub fn broadcast(&self, from: &AgentId, readers: &[AgentId], text: &str) -> Result<Vec<MailMessage>> {
        let _writing = lock(&self.writing);
        let copies = readers
            .iter()
            .map(|to| compose(&lock(&self.letters), from, to, MailKind::Broadcast, text))
            .collect::<Result<Vec<_>>>()?;
        append(&self.folder.join(BROADCASTS), &copies)?;
        copies.into_iter().map(|copy| self.file(copy)).collect()
    }

    /// Only the one who was asked can answer, and only once.
    pub fn respond(&self, from: &AgentId, request_id: &str, approve: bool, text: &str) -> Result<MailMessage> {
        let _writing = lock(&self.writing);
        let letters = lock(&self.letters);
        let request = letters.iter().find(|letter| letter.id == request_id && letter.to == *from);
        let Some(MailMessage { from: asker, kind: MailKind::Request { matter, .. }, .. }) = request else {
            bail!(
                "You have no request with the request_id {request_id:?}. Use the id from the request that you were sent."
            );
        };
        if let Some(approved) = verdict(&letters, request_id) {
            bail!("Request {request_id} is {} already.", if approved { "approved" } else { "rejected" });
        }
        let kind = MailKind::Response { matter: *matter, request_id: request_id.to_owned(), approve };
        let letter = compose(&letters, from, asker, kind, text)?;
        drop(letters);
        self.file(letter)
    }

    /// Oldest first.
    pub fn inbox(&self, reader: &AgentId) -> Vec<MailMessage> {
        lock(&self.letters).iter().filter(|letter| letter.to == *reader).cloned().collect()
    }

    /// The requests that have no response yet.
    pub fn pending(&self) -> Vec<MailMessage> {
        let letters = lock(&self.letters);
        let is_pending = |letter: &&MailMessage| {
            matches!(letter.kind, MailKind::Request { .. }) && verdict(&letters, &letter.id).is_none()
        };
        letters.iter().filter(is_pending).cloned().collect()
    }

    /// Whether `from` has said yes to `to` in such a matter, at or after `since`.
    pub fn has_approved(
        &self,
        about: ApprovalSubject,
        from: Option<&AgentId>,
        to: Option<&AgentId>,
        since: Timestamp,
    ) -> bool {
        lock(&self.letters).iter().any(|letter| {
            matches!(letter.kind, MailKind::Response { matter, approve: true, .. } if matter == about)
                && letter.at >= since
                && from.is_none_or(|from| letter.from == *from)
                && to.is_none_or(|to| letter.to == *to)
        })
    }

    fn file(&self, letter: MailMessage) -> Result<MailMessage> {
        append(&self.folder.join("inbox").join(format!("{}.jsonl", letter.to)), &letter)?;
        lock(&self.letters).push(letter.clone());
        Ok(letter)
    }
}

/// Every inbox, without writing: the session may be open in another process.
pub fn read_letters(folder: &Path) -> Result<Vec<MailMessage>> {
    let mut letters: Vec<MailMessage> = Vec::new();
    for inbox in fs::read_dir(folder.join("inbox")).into_iter().flatten().flatten() {
        letters.extend(read_lines(&inbox.path())?);
    }
    if let Some(newer) = letters.iter().find(|letter| letter.version > FORMAT_VERSION) {
        bail!("the inbox of {} has format {}; upgrade longrein to open it", newer.to, newer.version);
    }
    Ok(letters)
}

fn compose(letters: &[MailMessage], from: &AgentId, to: &AgentId, kind: MailKind, text: &str) -> Result<MailMessage> {
    ensure!(
        text.len() <= MAX_LETTER_BYTES,
        "The message is over {} KiB. Put it in a file, and send the path.",
        MAX_LETTER_BYTES >> 10
    );
    ensure!(letters.len() < MAX_LETTERS, "This session's team has sent {MAX_LETTERS} messages, which is the limit.");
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

fn verdict(letters: &[MailMessage], wanted: &str) -> Option<bool> {
    letters.iter().find_map(|letter| match &letter.kind {
        MailKind::Response { request_id, approve, .. } if request_id == wanted => Some(*approve),
        _ => None,
    })
}

fn append(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    let written = append_line(path, &serde_json::to_string(value)?).and_then(|file| file.sync_data());
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// A line that does not parse was torn by a crash before its sender was told that it had been sent.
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
        let readers = ["ada", "bo", "cy"].map(AgentId::new);
        Mailboxes::open(folder.path()).unwrap().broadcast(&AgentId::lead(), &readers, "Lunch").unwrap();
        fs::write(folder.path().join("inbox/bo.jsonl"), "{\"version\":1,\"id\":\"ms").unwrap();
        fs::remove_file(folder.path().join("inbox/cy.jsonl")).unwrap();
        for _ in 0..2 {
            let post = Mailboxes::open(folder.path()).unwrap();
            assert_eq!(readers.each_ref().map(|reader| post.inbox(reader).len()), [1, 1, 1]);
        }
    }

    #[test]
    fn format_1_opens_and_a_request_takes_one_answer_from_the_one_who_was_asked() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("inbox")).unwrap();
        fs::write(folder.path().join("inbox/lead.jsonl"), include_str!("../../tests/fixtures/inbox-1.jsonl")).unwrap();
        let (post, lead, ada) = (Mailboxes::open(folder.path()).unwrap(), AgentId::lead(), AgentId::new("ada"));
        assert_eq!((post.inbox(&lead).len(), post.pending().len()), (4, 1));
        assert!(post.respond(&ada, "req-3", true, "").is_err());
        assert_eq!(post.respond(&lead, "req-3", false, "Too broad.").unwrap().to, ada);
        assert!(post.respond(&lead, "req-3", true, "").unwrap_err().to_string().contains("rejected already"));
        assert!(
            post.pending().is_empty() && !post.has_approved(ApprovalSubject::Plan, None, Some(&ada), Timestamp::MIN)
        );
    }
}
