//! Claude Code's sessions: listing those of a folder, and turning one into records. Its files are only read.
//!
//! A file is a tree of lines, each naming its parent. The conversation is the path from the last line back to the first,
//! or to the last compaction. A reply is spread over a line for each block, and results of parallel calls lie beside
//! that path, so both are looked up by id.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::config::Paths;
use crate::protocol::{
    Block, CallId, CallResult, Input, ModelName, Notice, Outcome, Record, Reply, RequestMetrics, SessionId,
    SessionSummary, Stop, ToolCall, ToolView, TurnEnd, Usage,
};
use crate::sys::text;

const MAX_FILE_MIB: u64 = 1_024;
/// How far a listing looks for the first prompt.
const TITLE_SEARCH_BYTES: u64 = 2 << 20;
const MAX_LISTED: usize = 200;
/// What Claude Code logs in the user's name, about commands of its own.
const OWN_TEXTS: [&str; 3] = ["<local-command-", "<command-name>", "[Request interrupted"];

pub struct ClaudeSessions {
    folder: PathBuf,
    cwd: PathBuf,
}

pub struct Converted {
    pub records: Vec<Record>,
    pub damage: Option<Notice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    message: Value,
    attachment: Value,
}

impl ClaudeSessions {
    pub fn of(paths: &Paths) -> Self {
        let name = paths.cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Self { folder: paths.claude.join("projects").join(name), cwd: paths.cwd.clone() }
    }

    /// The last written first.
    fn files(&self) -> Vec<(Timestamp, String, PathBuf)> {
        let file = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            Some((entry.metadata().ok()?.modified().ok()?.try_into().ok()?, id, entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(file).collect();
        files.sort_by(|one, other| other.cmp(one));
        files
    }

    pub fn list(&self) -> impl Iterator<Item = SessionSummary> {
        self.files().into_iter().take(MAX_LISTED).filter_map(|(updated, id, path)| {
            let prompt = lines(&path, TITLE_SEARCH_BYTES).ok()?.flatten().find_map(|line| line.prompt())?;
            Some(SessionSummary {
                id: SessionId::new(id),
                title: format!("Claude Code: {}", text::one_line(&prompt, 100)),
                prompts: Vec::new(),
                cwd: self.cwd.clone(),
                created: updated,
                updated,
                damage: None,
            })
        })
    }

    /// `None` unless the id of exactly one starts so.
    pub fn records(&self, id: &SessionId) -> Option<Result<Converted>> {
        let mut files = self.files();
        files.retain(|(_, whole, _)| !id.as_str().is_empty() && whole.starts_with(id.as_str()));
        let [(.., path)] = files.as_slice() else { return None };
        Some(convert(path).with_context(|| format!("cannot copy Claude Code's session {}", path.display())))
    }
}

/// `None` stands for a damaged line.
fn lines(path: &Path, max_bytes: u64) -> Result<impl Iterator<Item = Option<Line>>> {
    let lines = BufReader::new(File::open(path)?.take(max_bytes)).split(b'\n').map_while(Result::ok);
    let lines = lines.filter(|line| !line.trim_ascii().is_empty());
    Ok(lines.map(|line| serde_json::from_str(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}')).ok()))
}

fn convert(path: &Path) -> Result<Converted> {
    ensure!(fs::metadata(path)?.len() <= MAX_FILE_MIB << 20, "it is over {MAX_FILE_MIB} MiB");
    let mut damaged = 0;
    let all = lines(path, u64::MAX)?.inspect(|line| damaged += usize::from(line.is_none())).flatten();
    let all: Vec<_> = all.filter(|line| line.uuid.is_some() && !line.is_sidechain).collect();
    let mut results = HashMap::new();
    let mut replies = HashMap::<&str, Vec<&Value>>::new();
    for line in &all {
        results.extend(line.blocks().filter_map(|block| Some((block["tool_use_id"].as_str()?, block))));
        if line.kind == "assistant" {
            replies.entry(line.reply_id()).or_default().extend(line.blocks());
        }
    }
    let mut records = Vec::new();
    let mut calls = HashSet::new();
    for line in conversation(&all) {
        let input = match line.prompt() {
            Some(prompt) => Some(Input::user(prompt)),
            None => line
                .text()
                .filter(|_| line.is_compact_summary || line.is_meta)
                .map(|it| Input::context("from Claude Code", it)),
        };
        if let Some(input) = input {
            if !records.is_empty() && line.prompt().is_some() {
                records.push(Record::TurnEnded { end: TurnEnd::Done });
            }
            if matches!(records.last(), None | Some(Record::TurnEnded { .. })) {
                records.push(Record::TurnStarted);
            }
            records.push(Record::Input { input, queued: None });
        } else if let Some(blocks) = replies.remove(line.reply_id()).filter(|_| !records.is_empty()) {
            let reply = reply(line, &blocks, &mut calls);
            let answered: Vec<_> =
                reply.calls().map(|call| result(call, results.get(call.id.as_str()).copied())).collect();
            records.extend((!reply.blocks.is_empty()).then_some(Record::Reply(reply)).into_iter().chain(answered));
        }
    }
    ensure!(!records.is_empty(), "it holds no conversation that can be read");
    records.push(Record::TurnEnded { end: TurnEnd::Done });
    records.push(Record::Notice(Notice::info(
        "This is a copy of a Claude Code session. What it changed there cannot be undone here.",
    )));
    let damage = format!("Skipped {} of {}.", text::counted(damaged, "damaged line"), path.display());
    Ok(Converted { records, damage: (damaged > 0).then(|| Notice::warning(damage)) })
}

/// Oldest first. Where a parent is missing, the line before stands in for it.
fn conversation(all: &[Line]) -> Vec<&Line> {
    let places: HashMap<_, _> = all.iter().enumerate().rev().map(|(place, line)| (&line.uuid, place)).collect();
    let parent = |place: &usize| {
        let named = &all[*place].parent_uuid;
        named.as_ref()?;
        places.get(named).copied().filter(|earlier| earlier < place).or(place.checked_sub(1))
    };
    let mut path: Vec<_> = std::iter::successors(all.len().checked_sub(1), parent).map(|place| &all[place]).collect();
    path.reverse();
    path
}

/// Thinking is left out, since it is signed over a history that this is not. `calls` has the ids so far.
fn reply<'a>(line: &Line, blocks: &[&'a Value], calls: &mut HashSet<&'a str>) -> Reply {
    let blocks = blocks.iter().filter_map(|block| match block["type"].as_str()? {
        "text" => Some(Block::text(block["text"].as_str()?)),
        "tool_use" => Some(Block::Call(ToolCall {
            id: CallId::new(block["id"].as_str().filter(|id| calls.insert(id))?),
            name: block["name"].as_str()?.into(),
            input: block["input"].as_object().cloned().unwrap_or_default(),
            malformed: None,
            opaque: None,
        })),
        _ => None,
    });
    let model = ModelName::new(format!("anthropic/{}", line.message["model"].as_str().unwrap_or("unknown")));
    let metrics =
        RequestMetrics { model, usage: Usage::default(), cost_usd: Some(0.0), first_token_ms: None, duration_ms: 0 };
    Reply { blocks: blocks.collect(), stop: Stop::Finished, metrics }
}

fn result(call: &ToolCall, block: Option<&Value>) -> Record {
    let (outcome, text) = match block {
        Some(block) if block["is_error"] == true => (Outcome::Failed, text_of(&block["content"])),
        Some(block) => (Outcome::Done, text_of(&block["content"])),
        None => (Outcome::Interrupted, "The session holds no result of this call.".to_owned()),
    };
    Record::Result(CallResult {
        call: call.id.clone(),
        tool: call.name.clone(),
        outcome,
        view: ToolView::Text { summary: text::one_line(&text, 200) },
        text: text.into(),
        images: Vec::new(),
        blob: None,
        seen: Vec::new(),
        decision: None,
        duration_ms: 0,
    })
}

fn text_of(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter_map(|block| match block["type"].as_str()? {
        "text" => block["text"].as_str(),
        "image" | "document" => Some("[A picture or document is left out of this copy.]"),
        _ => None,
    });
    text::sanitize(&content.as_str().into_iter().chain(parts).collect::<Vec<_>>().join("\n\n")).into_owned()
}

impl Line {
    fn blocks(&self) -> impl Iterator<Item = &Value> {
        self.message["content"].as_array().into_iter().flatten()
    }

    fn reply_id(&self) -> &str {
        self.message["id"].as_str().or(self.uuid.as_deref()).unwrap_or_default()
    }

    fn text(&self) -> Option<String> {
        let text = match self.kind.as_str() {
            _ if self.is_sidechain => return None,
            "user" => text_of(&self.message["content"]),
            // What was typed in mid-turn.
            "attachment" if self.attachment["type"] == "queued_command" => text_of(&self.attachment["prompt"]),
            _ => return None,
        };
        if text.starts_with("<command-message>") {
            let inside = |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0);
            return Some(format!("{} {}", inside("command-name")?, inside("command-args").unwrap_or_default()));
        }
        (!text.trim().is_empty() && !OWN_TEXTS.iter().any(|own| text.starts_with(own))).then_some(text)
    }

    fn prompt(&self) -> Option<String> {
        self.text().filter(|_| !self.is_meta && !self.is_compact_summary)
    }
}
