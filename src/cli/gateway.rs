//! `longrein gateway`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;

use super::{CliResult, Failure, print};
use crate::dashboard;
use crate::gateway::{self, Limits};
use crate::sys::signals::StopSignals;

#[derive(Debug, clap::Args)]
pub struct GatewayFlags {
    /// Where to listen
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:7434")]
    listen: SocketAddr,

    /// Also serve the page for devices. Whoever runs the gateway can then do all that those can
    #[arg(long)]
    serve_page: bool,

    /// Only write that page's files to this folder, to be served from elsewhere
    #[arg(long, value_name = "FOLDER", conflicts_with = "serve_page")]
    write_page: Option<PathBuf>,

    /// The most connections of sessions, waiting or paired
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    max_rooms: usize,

    /// What one side may send in a second. It may send eight times as much at once
    #[arg(long, value_name = "KIB", default_value_t = 8_192, value_parser = clap::value_parser!(u32).range(1..))]
    max_kib_per_second: u32,

    /// How long a side may be silent, pings unanswered
    #[arg(long, value_name = "N", default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=90))]
    idle_seconds: u64,
}

pub async fn run(flags: &GatewayFlags) -> CliResult {
    if let Some(folder) = &flags.write_page {
        let write = |(name, _, content): (&str, _, _)| std::fs::write(folder.join(name), content);
        let writing =
            std::fs::create_dir_all(folder).and_then(|()| dashboard::static_page().into_iter().try_for_each(write));
        writing.with_context(|| format!("cannot write to {}", folder.display()))?;
        return Ok(0);
    }
    // Each room takes a file descriptor or two.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let mut signals = StopSignals::listen()?;
    let listener = TcpListener::bind(flags.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}; name another with --listen", flags.listen));
    let listener = listener.map_err(Failure::Usage)?;
    print::line(&format!("ws://{}", listener.local_addr()?))?;
    let limits = Limits {
        rooms: flags.max_rooms,
        bytes_per_second: f64::from(flags.max_kib_per_second) * 1_024.0,
        idle: Duration::from_secs(flags.idle_seconds),
    };
    let page = if flags.serve_page { dashboard::static_page() } else { Vec::new() };
    tokio::select! {
        served = tokio::spawn(gateway::serve(listener, limits, page)) => Ok(served?.map(|()| 0)?),
        code = signals.next() => Ok(code),
    }
}
