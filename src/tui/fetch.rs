//! The call to the host that each query stands for.

use anyhow::{Context, Result, ensure};

use super::clipboard;
use super::composer::history;
use super::effect::{Fetched, Query};
use crate::host::Handle;
use crate::protocol::Image;
use crate::sys::blocking;

const MAX_IMAGE_BYTES: u64 = 64 << 20;

pub async fn fetch(handle: &Handle, query: Query) -> Fetched {
    match query {
        Query::Changes(extent) => Fetched::Changes(extent, handle.changes(extent).await),
        Query::Compare(revision) => {
            let compared = handle.compare(&revision).await;
            Fetched::Compare(revision, compared)
        }
        Query::Status => Fetched::Report(handle.status_report().await),
        Query::Config => Fetched::Report(handle.config_report()),
        Query::Branch => Fetched::Branch(handle.branch().await),
        Query::RecentSessions => Fetched::RecentSessions(handle.recent_sessions().await),
        Query::Aside(question) => Fetched::Aside(handle.ask_aside(&question).await),
        Query::PlanRestore(restore) => Fetched::PlanRestore(handle.plan_restore(restore).await),
        Query::Restore { restore, leave_out } => Fetched::Restore(handle.restore(restore, leave_out).await),
        Query::Report(topic) => Fetched::Report(handle.report(topic).await),
        Query::Act { act, text } => Fetched::Act(handle.act(act, text).await),
        Query::Sessions => Fetched::Sessions(handle.sessions().await),
        Query::Models => Fetched::Models(handle.models()),
        Query::Commands => Fetched::Commands(handle.commands()),
        Query::Files => Fetched::Files(handle.files().await),
        Query::Picture(path) => Fetched::Picture(picture(handle, path).await),
        Query::History => {
            let path = history::path(&handle.config().places);
            Fetched::History(blocking(move || history::load(&path)).await)
        }
    }
}

async fn picture(handle: &Handle, path: Option<std::path::PathBuf>) -> Result<Image> {
    let Some(path) = path else { return handle.picture(clipboard::image(&handle.config().env).await?).await };
    let attach = async {
        ensure!(tokio::fs::metadata(&path).await?.len() <= MAX_IMAGE_BYTES, "it is over {} MiB", MAX_IMAGE_BYTES >> 20);
        handle.picture(tokio::fs::read(&path).await?).await
    };
    attach.await.with_context(|| format!("Cannot attach {}", path.display()))
}
