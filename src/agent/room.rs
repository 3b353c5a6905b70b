//! Making room in the window, as `context::compaction` decides.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::progress::Progress;
use super::worker::{Halt, Worker};
use crate::context::Summarizer;
use crate::context::compaction::{self, Window};
use crate::hooks::Moment;
use crate::protocol::{Activity, Live, Meter, Notice, Record, Seq};
use crate::session::{History, Part};
use crate::sys::{self, files, lock};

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
        self.check_budget()?;
        if !self.summarize(Urge::Requested { focus }).await? {
            self.live(Live::Notice(Notice::info("There is nothing to compact yet.")));
        }
        Ok(())
    }

    /// Names the file that holds an entry's text.
    pub fn blob_namer(&self) -> impl Fn(Seq) -> PathBuf + Send + use<> {
        let (services, id) = (self.services.clone(), self.profile.id.clone());
        move |seq| services.folder.blob(&id, seq)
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
            let progress = compaction::progress_note(state, keep_from, window, &jobs, &archive);
            let earlier = state.history.opening.as_ref().map(|(_, summary)| summary.clone()).unwrap_or_default();
            Some((compaction::transcript(old, &blob_of), keep_from, progress, earlier))
        });
        let Some((paragraphs, keep_from, progress, earlier)) = planned.await? else { return Ok(false) };

        self.activity(Activity::Compacting);
        let focus = if let Urge::Requested { focus } = urge { focus } else { None };
        let manual = matches!(urge, Urge::Requested { .. });
        self.hear(Moment::PreCompact { manual, focus: focus.unwrap_or_default() }).await?;
        let summary = self.write_summary(window, focus, &earlier, &paragraphs).await?;
        let archive = self.services.folder.blobs().join(format!("{}-steps-before-{keep_from}.txt", self.profile.id));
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

    async fn write_summary(
        &self,
        window: Window,
        focus: Option<&str>,
        earlier: &str,
        paragraphs: &[String],
    ) -> Result<Arc<str>, Halt> {
        let model = self.visit(|ledger| ledger.choice().model.clone()).await?;
        let budget = self.services.config.settings.max_budget_usd.unwrap_or(f64::INFINITY);
        let mut left = budget - lock(&self.services.purse).this_run.priced_usd;
        let mut spent = |meter: Meter| {
            left -= meter.cost_usd.unwrap_or(0.0);
            self.agent.record(Record::Aside(meter));
            left > 0.0
        };
        let summarizer = Summarizer { models: &self.services.models, model: &model, window, focus };
        let summary = self.unless_interrupted(summarizer.summarize(earlier, paragraphs, &mut spent)).await?;
        if let Some(failure) = summary.failure {
            self.notice(Notice::warning(format!("Earlier steps are only outlined, not summarised: {failure}"))).await?;
        }
        Ok(summary.text.into())
    }
}

/// Writes blobs. One that exists may be linked from a fork, so it is replaced and not written into.
pub async fn keep(copies: Vec<(PathBuf, Arc<str>)>) -> anyhow::Result<()> {
    sys::blocking(|| {
        copies.into_iter().try_for_each(|(path, text)| {
            let _ = std::fs::remove_file(&path);
            let written = files::open_append(&path).and_then(|mut file| file.write_all(text.as_bytes()));
            written.with_context(|| format!("cannot write {}", path.display()))
        })
    })
    .await
}
