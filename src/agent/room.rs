//! Making room in the window, as `context::compaction` decides.

use std::sync::Arc;

use super::blobs::keep;
use super::progress::Progress;
use super::streaming::Purpose;
use super::worker::{Halt, Worker};
use crate::context::compaction;
use crate::context::{self, Summary};
use crate::hooks::Moment;
use crate::protocol::{Activity, Live, Message, Notice, Record, Request, Seq, TurnEnd, Usage};
use crate::session::{History, Part, estimate_tokens};

/// No service has a smaller window, so a smaller limit in an error is not one.
const SMALLEST_WINDOW: u64 = 1_000;

#[derive(Clone, Copy)]
enum Urge<'a> {
    /// Recent steps stay as they are.
    Routine,
    /// Everything that has had a reply is summarised.
    Desperate,
    Requested {
        focus: Option<&'a str>,
    },
}

impl Worker {
    pub async fn make_room(&self, progress: &mut Progress) -> Result<(), Halt> {
        let (window, used) = (self.window(), || self.agent.status().context_used);
        if window.is_filling(used()) {
            self.prune(move |history| compaction::prune_point(history, window)).await?;
        }
        if self.services.config.settings.context.summarize && window.is_full(used()) {
            progress.begin_compaction()?;
            self.summarize(Urge::Routine).await?;
        }
        Ok(())
    }

    /// Learns the real window from the service's refusal. Returns whether any room could be made.
    pub async fn recover_from_overflow(&self, stated: Option<u64>, again: bool) -> Result<bool, Halt> {
        let status = self.agent.status();
        let limit =
            stated.unwrap_or(status.context_used).clamp(SMALLEST_WINDOW, status.context_window.max(SMALLEST_WINDOW));
        // Without a stated limit, one oversized message says little about the window.
        let has_history =
            self.visit(|ledger| ledger.state().history.items.iter().any(|item| !matches!(item.part, Part::Input(_))));
        if has_history.await? || stated.is_some() {
            self.visit(move |ledger| ledger.limit_window(limit)).await?;
        }
        let summarize = self.services.config.settings.context.summarize;
        if summarize && self.summarize(if again { Urge::Desperate } else { Urge::Routine }).await? {
            return Ok(true);
        }
        self.prune(|history| history.items.iter().rfind(|item| item.prunable_tokens() > 0).map(|item| item.seq + 1))
            .await
    }

    pub async fn compact_on_request(&self, focus: Option<&str>) -> Result<(), Halt> {
        if !self.services.config.settings.context.manual_compact {
            return Err(Halt::failed("/compact is switched off by the context.manual_compact setting."));
        }
        let compacting = async {
            self.check_budget()?;
            self.summarize(Urge::Requested { focus }).await
        };
        // There is no turn whose end would tell the user.
        let notice = match compacting.await {
            Ok(true) => return Ok(()),
            Ok(false) => Notice::info("There is nothing to compact yet."),
            Err(Halt(TurnEnd::Interrupted)) => Notice::warning("Compacting was interrupted."),
            Err(Halt(TurnEnd::MaxBudget)) => Notice::warning("Nothing was compacted: the budget is used up."),
            Err(halt) => return Err(halt),
        };
        self.live(Live::Notice(notice));
        Ok(())
    }

    /// Replaces long results before `point` by pointers, once their copies are on disk.
    async fn prune(&self, point: impl FnOnce(&History) -> Option<Seq> + Send + 'static) -> Result<bool, Halt> {
        if !self.services.config.settings.context.prune {
            return Ok(false);
        }
        let blob_of = self.blob_namer();
        let planned = self.visit(move |ledger| {
            let history = &ledger.state().history;
            let before = point(history)?;
            let leaving = history.items.iter().filter(|item| item.seq < before && item.prunable_tokens() > 0);
            let copies = leaving.filter_map(|item| match &item.part {
                Part::Result { text: Some(text), blob: None, .. } => Some((blob_of(item.seq), text.clone())),
                _ => None,
            });
            Some((before, copies.collect()))
        });
        let Some((before, copies)) = planned.await? else { return Ok(false) };
        keep(copies).await?;
        self.commit(Record::Pruned { before }).await.map(|_| true)
    }

    async fn summarize(&self, urge: Urge<'_>) -> Result<bool, Halt> {
        let (window, blob_of, keep_recent) = (self.window(), self.blob_namer(), matches!(urge, Urge::Routine));
        let (jobs, archive) = (self.services.jobs.running(), self.services.folder.blobs());
        let planned = self.visit(move |ledger| {
            let state = ledger.state();
            let (old, keep_from) = compaction::cut(&state.history, window, keep_recent, state.last_seq + 1)?;
            let progress = context::progress_note(state, keep_from, window, &jobs, &archive);
            let earlier = state.history.opening.as_ref().map(|(_, summary)| summary.clone()).unwrap_or_default();
            Some((context::transcript(old, &blob_of), keep_from, progress, earlier))
        });
        let Some((paragraphs, keep_from, progress, earlier)) = planned.await? else { return Ok(false) };

        self.activity(Activity::Compacting);
        let focus = if let Urge::Requested { focus } = urge { focus } else { None };
        let manual = matches!(urge, Urge::Requested { .. });
        self.hear(Moment::PreCompact { manual, focus: focus.unwrap_or_default() }).await?;
        let summary = self.write_summary(Summary::new(window, focus, &earlier, &paragraphs)).await?;
        let archive = self.blob_called(&format!("steps-before-{keep_from}"));
        keep(vec![(archive, paragraphs.join("\n\n").into())]).await?;
        self.commit(Record::Compacted { keep_from, progress: progress.into(), summary }).await?;
        if self.profile.child.is_none() {
            self.greet("compact").await?;
        }
        if !manual {
            self.gather_context(true).await?;
            self.check_budget()?;
        }
        Ok(true)
    }

    async fn write_summary(&self, mut summary: Summary<'_>) -> Result<Arc<str>, Halt> {
        let model = self.visit(|ledger| ledger.choice().model.clone()).await?;
        while let Some(mut request) = summary.next_request() {
            if self.check_budget().is_err() {
                summary.give_up("the budget allows no more");
                break;
            }
            request.effort = self.services.models.light_effort(&model);
            let answer = self.complete(&model, &request, Purpose::Summary, expected_usage(&request)).await?;
            let spent =
                answer.as_ref().map_or_else(|_| self.take_unfinished(), |it| Some(Record::Aside(it.meter.clone())));
            if let Some(spent) = spent {
                self.commit(spent).await?;
            }
            summary.take(answer);
        }
        let (text, failure) = summary.finish();
        if let Some(failure) = failure {
            self.notice(Notice::warning(format!("Earlier steps are only outlined, not summarised: {failure}"))).await?;
        }
        Ok(text.into())
    }
}

fn expected_usage(request: &Request) -> Usage {
    let bytes = |message: &Message| if let Message::User { text, .. } = message { text.len() } else { 0 };
    Usage { input: estimate_tokens(request.messages.iter().map(bytes).sum()), ..Usage::default() }
}
