//! A digest of every stored log, kept in memory. A log is read again only when its size or time has changed.
//!
//! A fork starts as a copy of its original's logs, and what was spent there was spent once. So each entry is counted
//! for the first log in which it is met, and logs are met in the order in which their files were made.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::StoredProject;
use crate::protocol::{AgentId, Record, Seq, SessionSummary, Source, Spend, Statistics};
use crate::session::{Folder, Sessions};
use crate::sys::text;

/// Search sees this much of a log's prompts, and as much again of its replies and calls.
const SEARCHED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Index {
    logs: HashMap<PathBuf, Arc<Digest>>,
    /// For an entry's time and number, the log that it is counted for.
    owners: HashMap<(Timestamp, Seq), usize>,
}

pub struct Indexed {
    pub project: Arc<StoredProject>,
    pub summary: SessionSummary,
    /// The lead's first.
    pub logs: Vec<Arc<Digest>>,
}

pub struct Digest {
    pub agent: AgentId,
    pub days: BTreeMap<Date, Statistics>,
    pub prompts: String,
    pub replies: String,
    /// Only the lead's log has one, and only if it holds a prompt or cannot be opened.
    summary: Option<SessionSummary>,
    damage: Option<String>,
    number: usize,
    stamp: Stamp,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    made: SystemTime,
    written: SystemTime,
    bytes: u64,
}

struct Found {
    agent: AgentId,
    path: PathBuf,
    stamp: Stamp,
}

impl Index {
    /// Every session as it is now, the last written first.
    pub fn refresh(&mut self, projects: &[Arc<StoredProject>]) -> Vec<Indexed> {
        let mut sessions = Vec::new();
        for project in projects {
            let folders = Sessions::of(&project.path).folders();
            sessions.extend(folders.into_iter().map(|folder| (project.clone(), logs_of(&folder), folder)));
        }
        sessions.sort_by_key(|(_, logs, _)| logs.first().map(|log| log.stamp.made));
        let known = sessions.iter().flat_map(|(_, logs, _)| logs).filter(|log| self.logs.contains_key(&log.path));
        if known.count() < self.logs.len() {
            // A deleted log may have been the owner of entries that its forks still hold.
            *self = Self::default();
        }
        let indexed = sessions.into_iter().filter_map(|(project, logs, folder)| {
            let logs: Vec<_> = logs.into_iter().map(|log| self.digest(&folder, log)).collect();
            let mut summary = logs.first()?.summary.clone()?;
            summary.damage = summary.damage.or_else(|| logs.iter().find_map(|log| log.damage.clone()));
            Some(Indexed { project, summary, logs })
        });
        let mut indexed: Vec<_> = indexed.collect();
        indexed.sort_by_key(|session| std::cmp::Reverse(session.summary.updated));
        indexed
    }

    fn digest(&mut self, folder: &Folder, Found { agent, path, stamp }: Found) -> Arc<Digest> {
        let number = match self.logs.get(&path) {
            Some(known) if known.stamp == stamp => return known.clone(),
            Some(known) => known.number,
            None => self.logs.len(),
        };
        let summary = agent.is_lead().then(|| folder.summary()).flatten();
        let (days, prompts, replies) = Default::default();
        let mut digest = Digest { agent, days, prompts, replies, summary, damage: None, number, stamp };
        digest.damage = match self.read(folder, &mut digest) {
            Ok(0) => None,
            Ok(lost) => Some(format!("{} of {} cannot be read", text::counted(lost, "line"), path.display())),
            Err(error) => Some(format!("{error:#}")),
        };
        let digest = Arc::new(digest);
        self.logs.insert(path, digest.clone());
        digest
    }

    /// Returns how many entries are missing between those that could be read.
    fn read(&mut self, folder: &Folder, digest: &mut Digest) -> anyhow::Result<usize> {
        let (zone, mut last, mut count) = (TimeZone::system(), 0, 0);
        let mut entries = folder.entries(&digest.agent)?;
        for entry in &mut entries {
            let entry = entry?;
            (last, count) = (entry.seq, count + 1);
            digest.keep_words(&entry.record);
            if *self.owners.entry((entry.at, entry.seq)).or_insert(digest.number) == digest.number {
                let day = entry.at.to_zoned_datetime(zone.clone()).date();
                digest.days.entry(day).or_default().count(&digest.agent, &entry.record);
            }
        }
        Ok(usize::try_from(last)?.saturating_sub(count).max(entries.damaged_lines.len()))
    }
}

fn logs_of(folder: &Folder) -> Vec<Found> {
    let found = |agent| {
        let path = folder.log(&agent);
        let file = fs::metadata(&path).ok()?;
        let written = file.modified().ok()?;
        Some(Found {
            agent,
            path,
            stamp: Stamp { made: file.created().unwrap_or(written), written, bytes: file.len() },
        })
    };
    folder.agents().into_iter().filter_map(found).collect()
}

impl Digest {
    pub fn spend(&self) -> Spend {
        let mut total = Spend::default();
        self.days.values().for_each(|day| total += day.spend());
        total
    }

    fn keep_words(&mut self, record: &Record) {
        let keep = |kept: &mut String, words: &str| {
            let words = text::head(words, SEARCHED_BYTES.saturating_sub(kept.len()));
            if !words.is_empty() {
                kept.extend([words, "\n"]);
            }
        };
        match record {
            Record::Input { input, .. } if input.source == Source::User => keep(&mut self.prompts, &input.text),
            Record::Reply(reply) => keep(&mut self.replies, &reply.text()),
            Record::CallStarted { title, .. } => keep(&mut self.replies, title),
            _ => {}
        }
    }
}
