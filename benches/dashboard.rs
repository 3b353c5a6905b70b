//! How soon the dashboard answers with 1,000 stored sessions of 300 entries each, in 10 projects.
//!
//! It fails if a route takes 200 ms once they are indexed.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use serde_json::Value;
use support::*;

const SESSIONS: usize = 1_000;
const ENTRIES: usize = 300;
const LIMIT: Duration = Duration::from_millis(200);

fn main() {
    let scene = Scene::new();
    for number in 0..SESSIONS {
        store_session(&scene, &format!("project{}", number % 10), number, lengthened);
    }
    let dashboard = Dashboard::serve(&scene);
    let time = |path: &str| {
        let start = Instant::now();
        dashboard.get(path);
        start.elapsed()
    };
    println!("{:<28} {:>9.1?}", "indexing", time("/api/sessions"));
    assert_eq!(dashboard.json("/api/sessions")["total"], SESSIONS);
    let medians = ["/", "/api/sessions", "/api/sessions?search=absent", "/api/overview", "/metrics"].map(|path| {
        let usual = median([(); 11].map(|()| time(path)));
        println!("{path:<28} {usual:>9.1?}");
        usual
    });
    assert!(medians.iter().all(|median| *median < LIMIT));
}

fn lengthened(log: String) -> String {
    let (header, entries) = log.split_once('\n').unwrap();
    let entries = entries.lines().cycle().zip(1..=ENTRIES).map(|(line, seq)| {
        let mut entry: Value = line.parse().unwrap();
        entry["seq"] = seq.into();
        format!("{entry}\n")
    });
    format!("{header}\n{}", entries.collect::<String>())
}
