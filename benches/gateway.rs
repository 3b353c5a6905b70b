//! What idle rooms cost the gateway in memory, and what it adds to a round trip. `LONGREIN` names another build.

#![allow(clippy::print_stdout)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use support::*;
use tokio_tungstenite::tungstenite::{self, Message};

const ROOMS: usize = 5_000;
const ROUND_TRIPS: usize = 2_000;

fn main() -> Result<()> {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let gateway = Gateway::of(&std::env::var("LONGREIN").unwrap_or(BINARY.to_owned()), &[]);
    let join = |room: usize, side| gateway.join(&format!("{room:016}"), side).map_err(anyhow::Error::msg);
    let hosts = (0..ROOMS).map(|room| join(room, "host")).collect::<Result<Vec<_>>>()?;
    println!("{ROOMS} rooms that wait: {:.0} MiB", resident_mib(&gateway)?);
    let devices = (0..ROOMS).map(|room| join(room, "device")).collect::<Result<Vec<_>>>()?;
    println!("the same, each with a device: {:.0} MiB", resident_mib(&gateway)?);

    let host = join(ROOMS, "host")?;
    let relayed = round_trip(join(ROOMS, "device")?, host)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    let accepting = std::thread::spawn(move || tungstenite::accept(listener.accept().ok()?.0).ok());
    let client = web_socket(port, "/").map_err(anyhow::Error::msg)?;
    let direct = round_trip(client, accepting.join().ok().flatten().context("no connection")?)?;
    println!("a round trip of 1 KiB: {relayed:.2?} through it, {direct:.2?} without");
    drop((hosts, devices));
    Ok(())
}

fn round_trip(
    mut near: tungstenite::WebSocket<TcpStream>,
    mut far: tungstenite::WebSocket<TcpStream>,
) -> Result<Duration> {
    let once = |_| {
        let start = Instant::now();
        near.send(Message::binary(vec![0; 1 << 10]))?;
        let frame = next_frame(&mut far).context("it has closed")?;
        far.send(Message::binary(frame))?;
        next_frame(&mut near).context("it has closed")?;
        Ok(start.elapsed())
    };
    Ok(median((0..ROUND_TRIPS).map(once).collect::<Result<Vec<_>>>()?))
}

fn resident_mib(gateway: &Gateway) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.pid()))?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok());
    Ok(kib.context("no VmRSS")? / 1_024.0)
}
