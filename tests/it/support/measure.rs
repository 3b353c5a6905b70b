//! Figures of a running program. Only benchmarks may judge the times.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Terminal;

/// Letters that no interface draws by itself.
const KEYS: &str = "αβγδεζηθικλνξπρστυφχψ";

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2]
}

/// The most that has been resident in the process, or in one of its descendants.
pub fn peak_mib(pid: u32) -> f64 {
    of_family(pid, "status").iter().filter_map(|status| mib(status, "VmHWM:")).fold(0.0, f64::max)
}

fn mib(text: &str, label: &str) -> Option<f64> {
    let figure = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(figure.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

impl Terminal {
    /// The median time from a key to its echo, at the pace of typing.
    pub fn key_delay(&self) -> Duration {
        median(KEYS.chars().map(|key| {
            sleep(Duration::from_millis(150));
            let (since, sent) = (self.output().len(), Instant::now());
            self.send(key.to_string()).wait_output(since, &key.to_string());
            sent.elapsed()
        }))
    }

    /// Of the program and its descendants, ended ones included. The kernel counts in hundredths of a second.
    pub fn cpu_seconds(&self) -> f64 {
        let ticks = |stat: &String| {
            let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
            fields.skip(11).take(4).flat_map(str::parse::<f64>).sum::<f64>()
        };
        of_family(self.pid(), "stat").iter().map(ticks).sum::<f64>() / 100.0
    }

    /// The proportional set size of the program and its descendants.
    pub fn memory_mib(&self) -> f64 {
        of_family(self.pid(), "smaps_rollup").iter().filter_map(|rollup| mib(rollup, "Pss:")).sum()
    }
}

/// The text of a `/proc` file, for the process and each of its descendants.
fn of_family(pid: u32, file: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let below =
        children.split_whitespace().filter_map(|child| child.parse().ok()).flat_map(|child| of_family(child, file));
    below.chain(fs::read_to_string(format!("/proc/{pid}/{file}"))).collect()
}
