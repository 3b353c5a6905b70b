//! Going on when a service refuses something in the history, which would otherwise fail every later request too.

use super::blobs::keep;
use super::worker::{Halt, Worker};
use crate::context;
use crate::protocol::{Notice, Record, Reply};
use crate::provider::{Failure, FailureKind};
use crate::session::Item;

impl Worker {
    /// Returns whether there were any.
    pub async fn drop_images(&self, refusal: &Failure) -> Result<bool, Halt> {
        if self.visit(|ledger| ledger.state().history.items.iter().all(|item| item.images().is_empty())).await? {
            return Ok(false);
        }
        self.commit(Record::ImagesDropped).await?;
        let text = format!("An image was refused, so the conversation goes on without its images. {}", refusal.cause);
        self.notice(Notice::warning(text)).await.map(|()| true)
    }

    /// The history changes only once the service has taken it in that form, so a refusal of something else costs nothing.
    pub async fn ask_without_suspects(&self, refusal: Failure) -> Result<Result<Reply, Failure>, Halt> {
        let sets = self.visit(|ledger| (context::suspects(&ledger.state().history), ledger.state().last_seq));
        let (sets, last_seq) = sets.await?;
        let copy = self.blob_called(&format!("refused-{last_seq}"));
        for suspects in sets {
            let note = format!(
                "[Left out: the service refused the request while it held this. Grep finds parts of it in {}.]",
                copy.display()
            );
            let withheld = Record::Withheld { entries: suspects.iter().map(|it| it.seq).collect(), note: note.into() };
            let answer = self.send_history(Some(withheld.clone())).await;
            if matches!(answer, Ok(Ok(_))) || self.has_begun() {
                let text = context::transcript(&suspects, &self.blob_namer()).join("\n\n");
                keep(vec![(copy.clone(), text.into())]).await?;
                self.commit(withheld).await?;
                let what = if suspects.iter().any(Item::is_prompt) { "an earlier prompt" } else { "the latest output" };
                let text =
                    format!("The service refused {what}, so the conversation goes on without it. {}", refusal.cause);
                self.notice(Notice::warning(text)).await?;
            }
            if !matches!(answer, Ok(Err(Failure { kind: FailureKind::Rejected, .. }))) {
                return answer;
            }
        }
        Ok(Err(refusal))
    }
}
