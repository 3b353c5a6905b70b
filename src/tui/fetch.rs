//! Runs each [`Query`], as a request to the session or as local I/O.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::clipboard;
use super::composer::history;
use super::effect::{Fetched, Query};
use crate::client::{Client, live};
use crate::config::Config;
use crate::protocol::{FromResponse, Image, PairingRequest, Request};
use crate::sys::blocking;
use crate::sys::env::Env;

const MAX_IMAGE_BYTES: u64 = 64 << 20;

type Fetching = BoxFuture<'static, Result<Fetched>>;

/// The request is sent at once. The future fails only for a query whose [`Fetched`] variant holds no `Result`.
pub fn fetch(client: &Client, config: &Config, query: Query) -> Fetching {
    match query {
        Query::Changes(extent) => fallible(client, Request::Changes(extent), move |it| Fetched::Changes(extent, it)),
        Query::Compare(base) => fallible(client, Request::Compare(base.clone()), |it| Fetched::Compare(base, it)),
        Query::SideQuestion(question) => fallible(client, Request::SideQuestion(question), Fetched::SideQuestion),
        Query::PlanRestore(restore) => fallible(client, Request::PlanRestore(restore), Fetched::PlanRestore),
        Query::Restore { restore, leave_out } => {
            fallible(client, Request::Restore { restore, leave_out }, Fetched::Restore)
        }
        Query::RowAction { act, text } => fallible(client, Request::RowAction { act, text }, Fetched::RowAction),
        Query::Terminal { job, after } => fallible(client, Request::Terminal { job, after }, Fetched::Terminal),
        Query::StatusLine => fallible(client, Request::StatusLine, Fetched::StatusLine),
        Query::Branch => plain(client, Request::Branch, Fetched::Branch),
        Query::RecentSessions => plain(client, Request::RecentSessions, Fetched::RecentSessions),
        Query::Report(topic) => plain(client, Request::Report(topic), Fetched::Report),
        Query::Sessions => plain(client, Request::Sessions, Fetched::Sessions),
        Query::Detach(next) => client.call(Request::Keep).map_ok(|()| Fetched::Detach(next)).err_into().boxed(),
        Query::PairingLink(access) => {
            fallible(client, Request::Pairing(PairingRequest::Offer(access)), Fetched::PairingLink)
        }
        Query::NextDevice => fallible(client, Request::Pairing(PairingRequest::NextDevice), Fetched::NextDevice),
        Query::LiveSessions => {
            let paths = config.paths.clone();
            blocking(move || Ok(Fetched::LiveSessions(live::list(&paths).into_iter().map(|it| it.session).collect())))
                .boxed()
        }
        Query::Models => plain(client, Request::Models, Fetched::Models),
        Query::Commands => plain(client, Request::Commands, Fetched::Commands),
        Query::Files => plain(client, Request::Files, Fetched::Files),
        Query::Picture(path) => picture(client.clone(), config.env.clone(), path).map(Fetched::Picture).map(Ok).boxed(),
        Query::History => {
            let path = history::path(&config.paths);
            blocking(move || Ok(Fetched::History(history::load(&path)))).boxed()
        }
    }
}

fn plain<T: FromResponse + Send + 'static>(client: &Client, request: Request, wrap: fn(T) -> Fetched) -> Fetching {
    client.call(request).map_ok(wrap).err_into().boxed()
}

fn fallible<T: FromResponse + Send + 'static>(
    client: &Client,
    request: Request,
    wrap: impl FnOnce(Result<T>) -> Fetched + Send + 'static,
) -> Fetching {
    client.call(request).err_into().map(wrap).map(Ok).boxed()
}

async fn picture(client: Client, env: Env, path: Option<PathBuf>) -> Result<Image> {
    let checked = |bytes: Vec<u8>| client.call(Request::Picture { base64: STANDARD.encode(bytes) });
    let Some(path) = path else { return Ok(checked(clipboard::image(&env).await?).await?) };
    let attach = async {
        ensure!(tokio::fs::metadata(&path).await?.len() <= MAX_IMAGE_BYTES, "it is over {} MiB", MAX_IMAGE_BYTES >> 20);
        Ok(checked(tokio::fs::read(&path).await?).await?)
    };
    attach.await.with_context(|| format!("Cannot attach {}", path.display()))
}
