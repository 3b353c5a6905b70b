//! What 32 sub-agents that stream at once cost in key delay and in memory.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::io::{self, Write};
use std::time::{Duration, Instant};

use support::*;

const AGENTS: usize = 32;
const KEYS: &str = "бвгдзиклмнптфцчшщыэюя";

fn main() -> io::Result<()> {
    let provider = Provider::with(|request| {
        if request.text().contains("You are a sub-agent") {
            say("word ".repeat(20_000)).delta_chars(12).paced(Duration::from_millis(10))
        } else if request.last().contains("fan out") {
            (0..AGENTS)
                .map(|_| call("Agent", serde_json::json!({ "prompt": "talk" })))
                .fold(Reply::default(), Reply::and)
        } else {
            done()
        }
    });
    let scene = Scene::new();
    let terminal = scene.screen(provider, &[]);
    terminal.resize(160, 45).submit("warm up").wait_for(DONE);
    let alone = resident_mib(terminal.pid())?;
    terminal.submit("fan out").provider.turn(AGENTS + 1);

    let press = |key: char| {
        std::thread::sleep(Duration::from_millis(150));
        let (since, sent) = (terminal.output().len(), Instant::now());
        terminal.send(key.to_string()).wait_output(since, &key.to_string());
        sent.elapsed()
    };
    let mut delays: Vec<_> = KEYS.chars().map(press).collect();
    delays.sort();
    let each = (resident_mib(terminal.pid())? - alone) / AGENTS as f64;
    let (median, worst) = (delays[delays.len() / 2], delays[delays.len() - 1]);
    writeln!(
        io::stdout(),
        "{AGENTS} agents, 100 deltas a second each: key delay {median:.1?}, worst {worst:.1?}; {each:.2} MiB each"
    )
}

fn resident_mib(pid: u32) -> io::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
    kib.map(|kib| kib / 1024.0).ok_or_else(|| io::Error::other("no VmRSS"))
}
