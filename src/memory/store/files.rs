//! The default store: plain files that a person can read and correct.
//!
//! The user and each project have a folder. In it, `facts.md` has a fact on each line, `digests/DAY.md` a digest,
//! `archive/DAY.jsonl` a day's conversations, and `journal.jsonl` the dreams and tombstones. A change touches only its
//! own lines, so headings, comments and damaged lines stay as they are.
//!
//! `facts.marks` has the id and the tombstone text of each fact that longrein wrote. So deleting a line from `facts.md`
//! by hand has the same effect as forgetting the fact.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{Change, Entry, Loaded, Scope, Store, nearest_of, vector_bytes, vector_of};
use crate::config::Paths;
use crate::memory::entry::{FORMAT_VERSION, Kind, check_version};
use crate::memory::notes::{tombstone, tombstone_of};
use crate::sys::files::append_line;
use crate::sys::{self, files};

const FACTS: &str = "facts.md";
const MARKS: &str = "facts.marks";
const JOURNAL: &str = "journal.jsonl";
const VECTORS: &str = "vectors";
const VERSION: &str = "version";
const MAX_FILE_BYTES: u64 = 512 << 20;

#[derive(Clone)]
pub struct FileStore {
    user: PathBuf,
    project: PathBuf,
    shown: String,
}

impl FileStore {
    pub fn new(paths: &Paths) -> Self {
        let user = paths.data.join("memory");
        let project = paths.project.join("memory");
        Self { shown: format!("files in {} and {}", paths.shown(&user), paths.shown(&project)), user, project }
    }

    fn folders(&self) -> [(Scope, &Path); 2] {
        [(Scope::User, &self.user), (Scope::Project, &self.project)]
    }

    fn file_of(&self, entry: &Entry) -> PathBuf {
        let folder = if entry.scope == Scope::User { &self.user } else { &self.project };
        folder.join(match entry.kind {
            Kind::Fact => FACTS.to_owned(),
            Kind::Exchange => format!("archive/{}.jsonl", entry.day),
            Kind::Digest => format!("digests/{}.md", entry.day),
            Kind::Dream | Kind::Forgotten => JOURNAL.to_owned(),
        })
    }

    async fn run_read<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let this = self.clone();
        sys::blocking(move || {
            for (_, folder) in this.folders() {
                let path = folder.join(VERSION);
                let version = files::read_text_file(&path)?.filter(|version| !version.trim().is_empty());
                let checked = version.map_or(Ok(()), |version| check_version(&version));
                checked.map_err(|error| error.context(path.display().to_string()))?;
            }
            work(&this)
        })
        .await
    }

    /// Readers need no lock, since a file is only ever appended to or replaced whole.
    async fn run_write(&self, work: impl FnOnce(&Self) -> Result<()> + Send + 'static) -> Result<()> {
        self.run_read(|this| {
            let _lock = files::lock_file(&this.user.with_extension("lock"))?;
            for version in this.folders().map(|(_, folder)| folder.join(VERSION)).iter().filter(|it| !it.exists()) {
                files::save(version, format!("{FORMAT_VERSION}\n").as_bytes())?;
            }
            work(this)
        })
        .await
    }

    fn vectors(&self) -> Result<Vec<(String, String)>> {
        let pair = |line: &str| line.split_once(' ').map(|(key, vector)| (key.to_owned(), vector.to_owned()));
        Ok(read_lines(&self.project.join(VECTORS))?.lines().filter_map(pair).collect())
    }
}

#[async_trait]
impl Store for FileStore {
    fn location(&self) -> String {
        self.shown.clone()
    }

    async fn append(&self, changes: &[Change]) -> Result<()> {
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        for change in Change::last_of_each(changes) {
            by_file.entry(self.file_of(change.entry())).or_default().push(change.clone());
        }
        self.run_write(move |_| {
            let write = |(path, changes): (&PathBuf, &Vec<Change>)| {
                change_file(path, changes).with_context(|| format!("cannot write {}", path.display()))
            };
            by_file.iter().try_for_each(write)
        })
        .await
    }

    async fn load(&self) -> Result<Loaded> {
        self.run_read(|this| {
            let mut loaded = Loaded::default();
            for (scope, folder) in this.folders() {
                let listed = ["archive", "digests"].map(|name| fs::read_dir(folder.join(name)));
                let days = listed.into_iter().flatten().flatten().flatten().map(|found| found.path());
                for path in days.chain([FACTS, JOURNAL].map(|name| folder.join(name))) {
                    if let Err(error) = load_file(&path, scope, &mut loaded) {
                        loaded.damage.push(format!("{}: {error}", path.display()));
                    }
                }
            }
            Ok(loaded)
        })
        .await
    }

    async fn reset(&self) -> Result<()> {
        self.run_write(|this| Ok(this.folders().into_iter().try_for_each(|(_, folder)| fs::remove_dir_all(folder))?))
            .await
    }

    async fn vector_keys(&self) -> Result<Vec<String>> {
        self.run_read(|this| Ok(this.vectors()?.into_iter().map(|(key, _)| key).collect())).await
    }

    async fn put_vectors(&self, vectors: &[(String, Vec<f32>)]) -> Result<()> {
        let line =
            |(key, vector): &(String, Vec<f32>)| format!("{key} {}", BASE64_STANDARD.encode(vector_bytes(vector)));
        let lines = vectors.iter().map(line).collect::<Vec<_>>().join("\n");
        self.run_write(move |this| Ok(append_line(&this.project.join(VECTORS), &lines).map(drop)?)).await
    }

    async fn remove_vectors(&self, keys: &[String]) -> Result<()> {
        let keys: HashSet<_> = keys.iter().cloned().collect();
        self.run_write(move |this| {
            let kept = this.vectors()?.into_iter().filter(|(key, _)| !keys.contains(key));
            replace(&this.project.join(VECTORS), &kept.map(|(key, it)| format!("{key} {it}\n")).collect::<String>())
        })
        .await
    }

    async fn nearest(&self, to: &[f32], limit: usize) -> Result<Vec<(String, f32)>> {
        let to = to.to_vec();
        self.run_read(move |this| {
            let decoded =
                |(key, vector): (String, String)| Some((key, vector_of(&BASE64_STANDARD.decode(vector).ok()?)));
            Ok(nearest_of(this.vectors()?.into_iter().filter_map(decoded), &to, limit))
        })
        .await
    }
}

/// Files of other names, such as an editor's backups, are left alone.
fn load_file(path: &Path, scope: Scope, loaded: &mut Loaded) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name == FACTS {
        let Some(text) = read_facts(path)? else { return Ok(()) };
        let changed = Timestamp::try_from(fs::metadata(path)?.modified()?)?.to_zoned_datetime(TimeZone::system());
        let facts: Vec<_> = text.lines().filter_map(|line| fact_in(line, scope, changed.date())).collect();
        let present: HashSet<_> = facts.iter().map(|fact| fact.id.clone()).collect();
        loaded.entries.extend(facts);
        let marks = read_lines(&path.with_file_name(MARKS))?;
        let deleted = marks.lines().filter_map(|line| line.split_once(' ')).filter(|(id, _)| !present.contains(*id));
        loaded.entries.extend(deleted.map(|(id, words)| tombstone(id, scope, changed.date(), words.to_owned())));
    } else if let Some(day) = name.strip_suffix(".md").and_then(|day| day.parse().ok()) {
        loaded.entries.extend(files::read_text_file(path)?.map(|text| Entry::digest(day, text.trim().to_owned())));
    } else if name.ends_with(".jsonl") {
        for (line, number) in read_lines(path)?.lines().zip(1_u32..).filter(|(line, _)| !line.trim().is_empty()) {
            loaded.add(line.as_bytes(), || format!("{}:{number}", path.display()));
        }
    }
    Ok(())
}

/// Any line but a heading, a rule or a comment is a fact, with or without its bullet and its date.
fn fact_in(line: &str, scope: Scope, undated: Date) -> Option<Entry> {
    let line = Some(line.trim()).filter(|line| !line.starts_with('#') && !line.starts_with("<!--"))?;
    let line = line.strip_prefix("- ").or_else(|| line.strip_prefix("* ")).unwrap_or(line);
    let dated = line.strip_suffix("-->").and_then(|rest| rest.rsplit_once("<!--"));
    let (text, day) = dated.and_then(|(text, day)| Some((text, day.trim().parse().ok()?))).unwrap_or((line, undated));
    Some(text.trim()).filter(|text| text.chars().any(char::is_alphanumeric)).map(|text| Entry::fact(scope, text, day))
}

/// All the changes belong to this file.
fn change_file(path: &Path, changes: &[Change]) -> Result<()> {
    let Some(last) = changes.last() else { return Ok(()) };
    let kind = last.entry().kind;
    let scope = last.entry().scope;
    let day = last.entry().day;
    if kind == Kind::Digest {
        return replace(path, &last.put().map(|digest| format!("{}\n", digest.text)).unwrap_or_default());
    }
    let line_of = |entry: &Entry| match kind {
        Kind::Fact => Ok(format!("- {} <!-- {} -->", entry.text, entry.day)),
        _ => serde_json::to_string(entry),
    };
    let new = changes.iter().filter_map(Change::put).map(line_of).collect::<Result<Vec<_>, _>>()?;
    if kind == Kind::Exchange && changes.len() == 1 && new.len() == 1 {
        return Ok(append_line(path, &new[0]).map(drop)?);
    }
    let old = match kind {
        Kind::Fact => read_facts(path)?.unwrap_or_default(),
        _ => read_lines(path)?,
    };
    let changed: HashSet<_> = changes.iter().map(|change| &change.entry().id).collect();
    let entry_in =
        |line: &str| if kind == Kind::Fact { fact_in(line, scope, day) } else { serde_json::from_str(line).ok() };
    let kept = old.lines().filter(|line| entry_in(line).is_none_or(|entry| !changed.contains(&entry.id)));
    replace(path, &kept.chain(new.iter().map(String::as_str)).flat_map(|line| [line, "\n"]).collect::<String>())?;
    if kind == Kind::Fact { change_marks(&path.with_file_name(MARKS), changes) } else { Ok(()) }
}

fn change_marks(path: &Path, changes: &[Change]) -> Result<()> {
    let changed: HashSet<_> = changes.iter().map(|change| change.entry().id.as_str()).collect();
    let old = read_lines(path)?;
    let kept = old.lines().filter(|line| line.split_once(' ').is_some_and(|(id, _)| !changed.contains(id)));
    let line_of = |fact: &Entry| Some(format!("{} {}\n", fact.id, tombstone_of(fact, "", fact.day)?.text));
    let new = changes.iter().filter_map(Change::put).filter_map(line_of);
    replace(path, &kept.map(|line| format!("{line}\n")).chain(new).collect::<String>())
}

/// Empty text removes the file. A symlink is emptied instead, or its target would keep the old text.
fn replace(path: &Path, text: &str) -> Result<()> {
    let should_remove = text.is_empty() && !path.is_symlink();
    match if should_remove { fs::remove_file(path) } else { files::save(path, text.as_bytes()) } {
        Err(error) if should_remove && error.kind() == io::ErrorKind::NotFound => Ok(()),
        done => Ok(done?),
    }
}

/// Detects the encoding, but reads mostly valid UTF-8 as UTF-8 even if a few characters are truncated.
fn read_facts(path: &Path) -> Result<Option<String>> {
    let as_utf8 = read_lines(path)?;
    let torn = as_utf8.matches(char::REPLACEMENT_CHARACTER).count();
    if torn > 0 && as_utf8.chars().filter(|c| !c.is_ascii()).count() > torn * 4 {
        return Ok(Some(as_utf8));
    }
    Ok(files::read_text_file_up_to(path, MAX_FILE_BYTES)?)
}

/// Never guesses a legacy encoding, or one truncated character would garble every other line.
fn read_lines(path: &Path) -> Result<String> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
        found => {
            let found = found?;
            ensure!(found.is_file() && found.len() <= MAX_FILE_BYTES, "it is no regular file of at most 512 MiB");
        }
    }
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}
