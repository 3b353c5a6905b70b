//! An index of every stored log, kept in memory. A log is read again only when its size or time has changed.
//!
//! A fork starts as a copy of its original's logs, and what was spent there was spent once. So each entry is counted
//! for the first log that holds it, and logs are read in the order in which their files were created.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::StoredProject;
use crate::protocol::{AgentId, Record, Seq, SessionSummary, Source, Spend, Statistics, ToolView};
use crate::session::{SessionDir, Sessions};
use crate::sys::birth_time::birth_time;
use crate::sys::text;

/// This much of a log's prompts is kept as it is, for excerpts, and as much again of its replies and calls.
const MAX_SEARCH_TEXT_BYTES: usize = 64 << 10;
/// Of the rest, and of diffs, each word is kept once.
const MAX_WORDS_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Index {
    logs: HashMap<PathBuf, Arc<IndexedLog>>,
    /// For an entry's time and number, the log that it is counted for.
    owners: HashMap<(Timestamp, Seq), usize>,
}

pub struct IndexedSession {
    pub project: Arc<StoredProject>,
    pub summary: SessionSummary,
    /// The lead's first.
    pub logs: Vec<Arc<IndexedLog>>,
}

pub struct IndexedLog {
    pub agent: AgentId,
    pub days: BTreeMap<Date, Statistics>,
    pub prompts: String,
    pub replies: String,
    /// A word on each line.
    pub words: String,
    /// It starts with another log's entries.
    pub is_copy: bool,
    /// Only the lead's log has one, and only if it holds a prompt or cannot be opened.
    summary: Option<SessionSummary>,
    damage: Option<String>,
    log_id: usize,
    version: FileVersion,
}

#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    created: SystemTime,
    modified: SystemTime,
    bytes: u64,
}

struct LogFile {
    agent: AgentId,
    path: PathBuf,
    version: FileVersion,
}

impl Index {
    /// Every session as it is now, the last written first.
    pub fn refresh(&mut self, projects: &[Arc<StoredProject>]) -> Vec<IndexedSession> {
        let mut sessions = Vec::new();
        for project in projects {
            let folders = Sessions::of(&project.path).folders();
            sessions.extend(folders.into_iter().map(|folder| (project.clone(), logs_of(&folder), folder)));
        }
        sessions.sort_by_key(|(_, logs, _)| logs.first().map(|log| log.version.created));
        let known = sessions.iter().flat_map(|(_, logs, _)| logs).filter(|log| self.logs.contains_key(&log.path));
        if known.count() < self.logs.len() {
            // A deleted log may have been the owner of entries that its forks still hold.
            *self = Self::default();
        }
        let indexed = sessions.into_iter().filter_map(|(project, logs, folder)| {
            let logs: Vec<_> = logs.into_iter().map(|log| self.index_log(&folder, log)).collect();
            let mut summary = logs.first()?.summary.clone()?;
            summary.damage = summary.damage.or_else(|| logs.iter().find_map(|log| log.damage.clone()));
            Some(IndexedSession { project, summary, logs })
        });
        let mut indexed: Vec<_> = indexed.collect();
        indexed.sort_by_key(|session| std::cmp::Reverse(session.summary.updated));
        indexed
    }

    fn index_log(&mut self, folder: &SessionDir, LogFile { agent, path, version }: LogFile) -> Arc<IndexedLog> {
        let log_id = match self.logs.get(&path) {
            Some(known) if known.version == version => return known.clone(),
            Some(known) => known.log_id,
            None => self.logs.len(),
        };
        let summary = agent.is_lead().then(|| folder.summary()).flatten();
        let mut log = IndexedLog {
            agent,
            days: BTreeMap::new(),
            prompts: String::new(),
            replies: String::new(),
            words: String::new(),
            is_copy: false,
            summary,
            damage: None,
            log_id,
            version,
        };
        log.damage = match self.read(folder, &mut log) {
            Ok(0) => None,
            Ok(lost) => Some(format!("{} of {} cannot be read", text::counted(lost, "line"), path.display())),
            Err(error) => Some(format!("{error:#}")),
        };
        let log = Arc::new(log);
        self.logs.insert(path, log.clone());
        log
    }

    /// Returns how many entries are missing between those that could be read.
    fn read(&mut self, folder: &SessionDir, log: &mut IndexedLog) -> anyhow::Result<usize> {
        let zone = TimeZone::system();
        let mut last = 0;
        let mut known_words = HashSet::new();
        let mut count = 0;
        let mut entries = folder.entries(&log.agent)?;
        for entry in &mut entries {
            let entry = entry?;
            last = entry.seq;
            count += 1;
            log.add_search_text(&entry.record, &mut known_words);
            if *self.owners.entry((entry.at, entry.seq)).or_insert(log.log_id) == log.log_id {
                let day = entry.at.to_zoned_datetime(zone.clone()).date();
                log.days.entry(day).or_default().count(&log.agent, &entry.record);
            } else {
                log.is_copy = true;
            }
        }
        Ok(usize::try_from(last)?.saturating_sub(count).max(entries.damaged_lines.len()))
    }
}

fn logs_of(folder: &SessionDir) -> Vec<LogFile> {
    let log_file = |agent| {
        let path = folder.log(&agent);
        let file = fs::metadata(&path).ok()?;
        let modified = file.modified().ok()?;
        let created = birth_time(&path, &file).unwrap_or(modified);
        Some(LogFile { agent, path, version: FileVersion { created, modified, bytes: file.len() } })
    };
    folder.agents().into_iter().filter_map(log_file).collect()
}

impl IndexedLog {
    pub fn spend(&self) -> Spend {
        let mut total = Spend::default();
        self.days.values().for_each(|day| total += day.spend());
        total
    }

    fn add_search_text(&mut self, record: &Record, known_words: &mut HashSet<String>) {
        let mut keep = |kept: Option<&mut String>, text: &str| {
            let room = kept.as_ref().map_or(0, |kept| MAX_SEARCH_TEXT_BYTES.saturating_sub(kept.len()));
            if let Some(kept) = kept.filter(|_| room > 0 && !text.is_empty()) {
                kept.extend([text::head(text, room), "\n"]);
            }
            for word in text.split_whitespace().take_while(|_| text.len() > room) {
                if self.words.len() < MAX_WORDS_BYTES && !known_words.contains(word) {
                    known_words.insert(word.to_owned());
                    self.words.extend([word, "\n"]);
                }
            }
        };
        match record {
            Record::Input { input, .. } if input.source == Source::User => keep(Some(&mut self.prompts), &input.text),
            Record::Reply(reply) => keep(Some(&mut self.replies), &reply.text()),
            Record::CallStarted { title, .. } => keep(Some(&mut self.replies), title),
            Record::Result(result) if let ToolView::Diff { files } = &result.view => {
                let hunks = files.iter().flat_map(|file| &file.hunks);
                hunks.flat_map(|hunk| hunk.lines.iter()).for_each(|line| keep(None, &line.text));
            }
            _ => {}
        }
    }
}
