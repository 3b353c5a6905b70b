//! Where sessions are kept: finding, listing and copying them.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::log::Reader;
use crate::protocol::{AgentId, Entry, Record, Seq, SessionId, SessionSummary, Source};
use crate::sys::{files, text};

const TITLE_CHARS: usize = 100;
const TITLE_FILE: &str = "title.txt";
const PROMPT_CHARS: usize = 300;
/// How many bytes of the newest logs a listing searches for prompts.
const SEARCHED_BYTES: u64 = 64 << 20;
/// Appears near the start of each line that holds a prompt, so other lines need not be parsed.
const PROMPT_MARKER: &str = r#""type":"input","input":{"source":{"from":"user"}"#;
const MARKER_SEARCH_BYTES: usize = 160;

/// The sessions of one project.
#[derive(Clone, Debug)]
pub struct Sessions {
    path: PathBuf,
}

/// One session's files. The folder is created with the first of them.
#[derive(Clone, Debug)]
pub struct SessionDir {
    pub id: SessionId,
    path: PathBuf,
}

impl Sessions {
    pub fn of(project: &Path) -> Self {
        Self { path: project.join("sessions") }
    }

    pub fn create(&self) -> SessionDir {
        self.folder(&uuid::Uuid::new_v4().to_string())
    }

    /// With the id `wanted`, if there is one.
    pub fn create_as(&self, wanted: Option<&SessionId>) -> anyhow::Result<SessionDir> {
        let Some(id) = wanted else { return Ok(self.create()) };
        let folder = self.folder(id.as_str());
        ensure!(folder.updated().is_none(), "there is a session {id} already; go on with --resume, or give another id");
        Ok(folder)
    }

    fn folder(&self, id: &str) -> SessionDir {
        SessionDir { id: SessionId::new(id), path: self.path.join(id) }
    }

    /// Those with a log, the last written first.
    pub fn folders(&self) -> Vec<SessionDir> {
        let names = fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let folders = names.filter_map(|name| Some(self.folder(name.to_str()?)));
        let mut dated: Vec<_> = folders.filter_map(|folder| Some((folder.updated()?, folder))).collect();
        dated.sort_by_key(|(updated, _)| std::cmp::Reverse(*updated));
        dated.into_iter().map(|(_, folder)| folder).collect()
    }

    /// Those that hold a prompt or are damaged, the last written first.
    pub fn list(&self) -> impl Iterator<Item = SessionSummary> {
        let mut left = SEARCHED_BYTES;
        self.folders().into_iter().filter_map(move |folder| {
            let summary = folder.summary()?;
            Some(SessionSummary { prompts: folder.prompts(&mut left), ..summary })
        })
    }

    /// The last one that was started in `cwd`.
    pub fn latest(&self, cwd: &Path) -> Option<SessionId> {
        let here = cwd.to_string_lossy();
        // One whose header is unreadable may be the last: passing over it would silently continue an older one.
        let maybe_here =
            |session: &SessionSummary| session.cwd.as_os_str().is_empty() || session.cwd == Path::new(&*here);
        self.folders().iter().filter_map(SessionDir::summary).find(maybe_here).map(|session| session.id)
    }

    /// By its id, or by a start of it that no other has.
    pub fn find(&self, id: &SessionId) -> anyhow::Result<SessionDir> {
        let mut matching = self.folders();
        matching.retain(|folder| !id.as_str().is_empty() && folder.id.as_str().starts_with(id.as_str()));
        match matching.as_slice() {
            [only] => Ok(only.clone()),
            [] => bail!("this project has no session {id}; `longrein sessions` lists them"),
            several => bail!("{} sessions start with {id}; give more of the id", several.len()),
        }
    }

    /// Copies a session's logs under a new id. Blobs are linked, since they are never rewritten.
    pub fn fork(&self, original: &SessionDir, id: Option<&SessionId>) -> anyhow::Result<SessionDir> {
        let copy = self.create_as(id)?;
        let copying = || -> std::io::Result<()> {
            files::create_private_dir(&copy.blobs())?;
            for blob in fs::read_dir(original.blobs()).into_iter().flatten().flatten() {
                let target = copy.blobs().join(blob.file_name());
                fs::hard_link(blob.path(), &target).or_else(|_| fs::copy(blob.path(), &target).map(drop))?;
            }
            if original.env_file().is_file() {
                fs::copy(original.env_file(), copy.env_file())?;
            }
            original.agents().iter().try_for_each(|agent| fs::copy(original.log(agent), copy.log(agent)).map(drop))
        };
        copying().with_context(|| format!("cannot copy the session to {}", copy.path.display()))?;
        Ok(copy)
    }
}

impl SessionDir {
    pub fn log(&self, agent: &AgentId) -> PathBuf {
        self.path.join(format!("{agent}.jsonl"))
    }

    /// Large output. `Read` and `Grep` may look here unasked.
    pub fn blobs(&self) -> PathBuf {
        self.path.join("blobs")
    }

    /// A shell script that `SessionStart` hooks write, whose exports commands start with. It need not exist.
    pub fn env_file(&self) -> PathBuf {
        self.path.join("env.sh")
    }

    /// The title that the user set. It has its own file, since a listing reads only the start of the log.
    pub fn title(&self) -> Option<String> {
        let title = files::read_text_file(&self.path.join(TITLE_FILE)).ok()??;
        Some(text::one_line(&title, TITLE_CHARS)).filter(|title| !title.is_empty())
    }

    pub fn set_title(&self, title: &str) -> anyhow::Result<()> {
        ensure!(title.chars().count() <= TITLE_CHARS, "A title has at most {TITLE_CHARS} characters.");
        let path = self.path.join(TITLE_FILE);
        let saved = files::create_private_dir(&self.path).and_then(|()| files::save(&path, title.as_bytes()));
        saved.with_context(|| format!("cannot save {}", path.display()))
    }

    /// The roster and the inboxes.
    pub fn team(&self) -> PathBuf {
        self.path.join("team")
    }

    /// The file for one entry's large output.
    pub fn blob(&self, agent: &AgentId, entry: Seq) -> PathBuf {
        self.blobs().join(format!("{agent}-{entry}.txt"))
    }

    /// The agents that have a log, the lead first.
    pub fn agents(&self) -> Vec<AgentId> {
        let names = fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut agents: Vec<_> =
            names.filter_map(|name| name.to_str()?.strip_suffix(".jsonl").map(AgentId::new)).collect();
        agents.sort_by_key(|agent| (!agent.is_lead(), agent.clone()));
        agents
    }

    /// Reads an agent's log without locking it.
    pub fn entries(&self, agent: &AgentId) -> anyhow::Result<Reader> {
        Reader::open(&self.log(agent))
    }

    fn updated(&self) -> Option<Timestamp> {
        fs::metadata(self.log(&AgentId::lead())).and_then(|found| found.modified()).ok()?.try_into().ok()
    }

    /// Reads no further than the first prompt.
    pub fn summary(&self) -> Option<SessionSummary> {
        let updated = self.updated()?;
        let mut summary = SessionSummary {
            id: self.id.clone(),
            title: String::new(),
            prompts: Vec::new(),
            cwd: PathBuf::new(),
            created: updated,
            updated,
            damage: None,
        };
        match self.read_start(&mut summary) {
            Ok(has_prompt) => has_prompt.then_some(summary),
            Err(error) => Some(SessionSummary { damage: Some(format!("{error:#}")), ..summary }),
        }
    }

    /// Reads at most `bytes`, and subtracts what it read.
    fn prompts(&self, bytes: &mut u64) -> Vec<String> {
        let Ok(file) = fs::File::open(self.log(&AgentId::lead())) else { return Vec::new() };
        let mut log = BufReader::with_capacity(64 << 10, file).take(*bytes);
        let mut prompts = Vec::new();
        let mut line = Vec::new();
        while matches!(log.read_until(b'\n', &mut line), Ok(1..)) {
            if String::from_utf8_lossy(&line[..line.len().min(MARKER_SEARCH_BYTES)]).contains(PROMPT_MARKER)
                && let Ok(Entry { record: Record::Input { input, .. }, .. }) = serde_json::from_slice(&line)
            {
                prompts.push(text::one_line(&input.text, PROMPT_CHARS));
            }
            line.clear();
        }
        *bytes = log.limit();
        prompts
    }

    fn read_start(&self, summary: &mut SessionSummary) -> anyhow::Result<bool> {
        let mut reader = Reader::open(&self.log(&AgentId::lead()))?;
        let mut has_entries = false;
        let mut prompt = None;
        while let (None, Some(entry)) = (&prompt, reader.next().transpose()?) {
            has_entries = true;
            if let Record::Queued { input, .. } | Record::Input { input, .. } = entry.record {
                prompt = (input.source == Source::User).then_some(input.text);
            }
        }
        match reader.header {
            Some(header) => (summary.cwd, summary.created) = (header.cwd, header.created),
            None if !has_entries => bail!("{} holds nothing readable", self.log(&AgentId::lead()).display()),
            None => {}
        }
        summary.title =
            self.title().or_else(|| Some(text::one_line(prompt.as_deref()?, TITLE_CHARS))).unwrap_or_default();
        Ok(prompt.is_some())
    }
}
