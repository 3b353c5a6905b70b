//! Prunes and summarises the history to fit the context window, as `context::compaction` decides.

use std::sync::Arc;

use super::stream::{ModelStream, Purpose};
use crate::agent::context_builder::ContextBuilder;
use crate::agent::hook_runner::HookRunner;
use crate::agent::progress::TurnProgress;
use crate::agent::turn_context::{TurnContext, TurnExit, write_blobs};
use crate::config::Config;
use crate::context::{self, Summary, compaction};
use crate::hooks::HookEvent;
use crate::protocol::{Activity, Live, Message, ModelRequest, Notice, Record, Seq, TurnEnd, Usage};
use crate::provider::Models;
use crate::session::{History, Part, estimate_tokens};
use crate::tools::Jobs;

/// No service has a smaller window, so a smaller limit in an error is not one.
const MIN_CONTEXT_WINDOW: u64 = 1_000;

pub struct Compactor {
    pub cx: Arc<TurnContext>,
    pub config: Arc<Config>,
    pub models: Arc<Models>,
    /// The progress note lists those that are running.
    pub jobs: Arc<Jobs>,
    pub stream: Arc<ModelStream>,
    pub hooks: Arc<HookRunner>,
    pub context: Arc<ContextBuilder>,
}

#[derive(Clone, Copy)]
enum CompactionReason<'a> {
    /// Recent steps stay as they are.
    WindowFull,
    /// Everything that has had a reply is summarised.
    RepeatedOverflow,
    Requested {
        focus: Option<&'a str>,
    },
}

impl Compactor {
    pub async fn compact_if_needed(&self, progress: &mut TurnProgress) -> Result<(), TurnExit> {
        let window = self.cx.window();
        let used = || self.cx.agent.status().context_used;
        if window.should_prune(used()) {
            self.prune(move |history| compaction::prune_point(history, window)).await?;
        }
        if self.config.settings.context.summarize && window.should_summarize(used()) {
            progress.begin_compaction()?;
            self.summarize(CompactionReason::WindowFull).await?;
        }
        Ok(())
    }

    /// Learns the real window from the service's refusal. Returns whether any room could be made.
    pub async fn recover_from_overflow(&self, stated_limit: Option<u64>, is_repeat: bool) -> Result<bool, TurnExit> {
        let status = self.cx.agent.status();
        let limit = stated_limit
            .unwrap_or(status.context_used)
            .clamp(MIN_CONTEXT_WINDOW, status.context_window.max(MIN_CONTEXT_WINDOW));
        // Without a stated limit, one oversized message says little about the window.
        let has_history =
            self.cx.with_log(|log| log.state().history.items.iter().any(|item| !matches!(item.part, Part::Input(_))));
        if has_history.await? || stated_limit.is_some() {
            self.cx.with_log(move |log| log.limit_window(limit)).await?;
        }
        self.make_room(is_repeat).await
    }

    /// Our count is an estimate, so the service's own may be past the window.
    pub fn is_nearly_full(&self) -> bool {
        self.cx.window().should_prune(self.cx.agent.status().context_used)
    }

    /// Returns whether any could be made.
    pub async fn make_room(&self, is_repeat: bool) -> Result<bool, TurnExit> {
        let summarize = self.config.settings.context.summarize;
        if summarize
            && self
                .summarize(if is_repeat { CompactionReason::RepeatedOverflow } else { CompactionReason::WindowFull })
                .await?
        {
            return Ok(true);
        }
        self.prune(|history| history.items.iter().rfind(|item| item.prunable_tokens() > 0).map(|item| item.seq + 1))
            .await
    }

    pub async fn compact_on_request(&self, focus: Option<&str>) -> Result<(), TurnExit> {
        if !self.config.settings.context.manual_compact {
            return Err(TurnExit::failed("/compact is switched off by the context.manual_compact setting."));
        }
        let compacting = async {
            self.cx.check_budget()?;
            self.summarize(CompactionReason::Requested { focus }).await
        };
        // There is no turn whose end would tell the user.
        let notice = match compacting.await {
            Ok(true) => return Ok(()),
            Ok(false) => Notice::info("There is nothing to compact yet."),
            Err(TurnExit(TurnEnd::Interrupted)) => Notice::warning("Compacting was interrupted."),
            Err(TurnExit(TurnEnd::MaxBudget)) => Notice::warning("Nothing was compacted: the budget is used up."),
            Err(exit) => return Err(exit),
        };
        self.cx.live(Live::Notice(notice));
        Ok(())
    }

    /// Replaces long results before `point` by pointers, once their copies are on disk.
    pub async fn prune(&self, point: impl FnOnce(&History) -> Option<Seq> + Send + 'static) -> Result<bool, TurnExit> {
        if !self.config.settings.context.prune {
            return Ok(false);
        }
        let blob_path = self.cx.blob_path_fn();
        let planned = self.cx.with_log(move |log| {
            let history = &log.state().history;
            let before = point(history)?;
            let leaving = history.items.iter().filter(|item| item.seq < before && item.prunable_tokens() > 0);
            let copies = leaving.filter_map(|item| match &item.part {
                Part::Result { text: Some(text), blob: None, .. } => Some((blob_path(item.seq), text.clone())),
                _ => None,
            });
            Some((before, copies.collect()))
        });
        let Some((before, copies)) = planned.await? else { return Ok(false) };
        write_blobs(copies).await?;
        self.cx.commit(Record::Pruned { before }).await.map(|_| true)
    }

    async fn summarize(&self, reason: CompactionReason<'_>) -> Result<bool, TurnExit> {
        let window = self.cx.window();
        let blob_path = self.cx.blob_path_fn();
        let keep_recent = matches!(reason, CompactionReason::WindowFull);
        let jobs = self.jobs.running();
        let archive = self.cx.folder.blobs();
        let planned = self.cx.with_log(move |log| {
            let state = log.state();
            let (old, keep_from) = compaction::cut(&state.history, window, keep_recent, state.last_seq + 1)?;
            let progress = context::progress_note(state, keep_from, window, &jobs, &archive);
            let earlier = state.history.compacted.as_ref().map(|(_, summary)| summary.clone()).unwrap_or_default();
            Some((context::transcript(old, &blob_path), keep_from, progress, earlier))
        });
        let Some((paragraphs, keep_from, progress, earlier)) = planned.await? else { return Ok(false) };

        self.cx.activity(Activity::Compacting);
        let focus = if let CompactionReason::Requested { focus } = reason { focus } else { None };
        let manual = matches!(reason, CompactionReason::Requested { .. });
        self.hooks.run(HookEvent::PreCompact { manual, focus: focus.unwrap_or_default() }).await?;
        let summary = self.write_summary(Summary::new(window, focus, &earlier, &paragraphs)).await?;
        let archive = self.cx.named_blob(&format!("steps-before-{keep_from}"));
        write_blobs(vec![(archive, paragraphs.join("\n\n").into())]).await?;
        self.cx.commit(Record::Compacted { keep_from, progress: progress.into(), summary }).await?;
        if self.cx.id.is_lead() {
            self.hooks.session_started("compact").await?;
        }
        if !manual {
            self.context.gather(true).await?;
            self.cx.check_budget()?;
        }
        Ok(true)
    }

    async fn write_summary(&self, mut summary: Summary<'_>) -> Result<Arc<str>, TurnExit> {
        let model = self.cx.with_log(|log| log.options().model.clone()).await?;
        while let Some(mut request) = summary.next_request() {
            if self.cx.check_budget().is_err() {
                summary.give_up("the budget allows no more");
                break;
            }
            request.effort = self.models.light_effort(&model);
            let answer = self.stream.complete(&model, &request, Purpose::Summary, expected_usage(&request)).await?;
            let spent = answer
                .as_ref()
                .map_or_else(|_| self.stream.take_unfinished(), |it| Some(Record::Aside(it.metrics.clone())));
            if let Some(spent) = spent {
                self.cx.commit(spent).await?;
            }
            summary.take(answer);
        }
        let (text, failure) = summary.finish();
        if let Some(failure) = failure {
            self.cx
                .notice(Notice::warning(format!("Earlier steps are only outlined, not summarised: {failure}")))
                .await?;
        }
        Ok(text.into())
    }
}

fn expected_usage(request: &ModelRequest) -> Usage {
    let bytes = |message: &Message| if let Message::User { text, .. } = message { text.len() } else { 0 };
    Usage { input: estimate_tokens(request.messages.iter().map(bytes).sum()), ..Usage::default() }
}
