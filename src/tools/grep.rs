//! Finding text in files.
//!
//! Workers take files in path order and stop taking more once the result is full. Every file that was taken is
//! finished, so the start of the result is complete, and the same whichever worker was faster.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Encoding, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{SearchLimit, Walk};
use super::{Arguments, MAX_RESULT_CHARS, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::policy::Policy;
use crate::policy::READ_RULE;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, ToolSpec};
use crate::sys::{self, files, lock, text};
use crate::tools::Definition;

const MAX_LINES: usize = 500;
const MAX_OFFSET: usize = 100_000;
const MAX_LINE_BYTES: usize = 400;
const MAX_CONTEXT_LINES: usize = 100;
/// A file with a longer line is named as not searched.
const MAX_BUFFER_BYTES: usize = 64 << 20;
/// How much of a file decides its encoding.
const SAMPLE_BYTES: u64 = 64 << 10;
const MAX_WORKERS: usize = 8;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Search,
        is_essential: true,
        path_rules_of: Some(READ_RULE),
        ..ToolTraits::named("Grep")
    },
    build: |services| Some(Arc::new(Grep::new(services.policy.clone()))),
};

pub struct Grep {
    policy: Arc<Policy>,
}

impl Grep {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self { policy }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    pattern: String,
    path: Option<String>,
    /// Only such files, as *.rs
    glob: Option<String>,
    /// As in ripgrep: py, js, rust
    #[serde(rename = "type")]
    file_type: Option<String>,
    /// Default: content
    #[serde(default)]
    output_mode: OutputMode,
    #[serde(rename = "-i", default)]
    ignore_case: bool,
    /// Only the matching parts
    #[serde(rename = "-o", default)]
    only_matching: bool,
    /// A match may span lines
    #[serde(default)]
    multiline: bool,
    /// Lines of context
    #[serde(rename = "-C")]
    context: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    head_limit: Option<usize>,
    /// Results to skip
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Searches files by regular expression, leaving out what git ignores.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        let mut walk = Walk::new(parameters.path.as_deref(), parameters.glob.as_deref(), &scope.paths, &self.policy)?;
        if let Some(name) = parameters.file_type.as_ref().filter(|name| !name.trim().is_empty()) {
            walk = walk.of_type(name)?;
        }
        let within = [&parameters.path, &parameters.glob, &parameters.file_type]
            .into_iter()
            .flatten()
            .map(|place| format!(" in {place}"));
        let title = text::one_line(&format!("{}{}", parameters.pattern, within.collect::<String>()), 200);
        Ok(Prepared::run(title, vec![Effect::Read(walk.start.clone())], |call| {
            sys::blocking(move || Search::new(parameters, walk, SearchLimit::new(call.cancel))?.run())
        }))
    }
}

struct Search {
    matcher: RegexMatcher,
    /// The same pattern, to find where in a long line the match is.
    locator: Option<regex::Regex>,
    builder: SearcherBuilder,
    mode: OutputMode,
    is_only_matching: bool,
    /// How many lines of the result are skipped, and how many are gathered, those included.
    offset: usize,
    max_lines: usize,
    walk: Walk,
    limit: SearchLimit,
}

impl Search {
    fn new(parameters: Parameters, walk: Walk, limit: SearchLimit) -> Result<Self> {
        ensure!(!parameters.pattern.is_empty(), "The pattern is empty. To list files, use Glob.");
        let mut matcher = RegexMatcherBuilder::new();
        matcher
            .case_insensitive(parameters.ignore_case)
            .multi_line(true)
            .crlf(true)
            .dot_matches_new_line(parameters.multiline);
        matcher.line_terminator((!parameters.multiline).then_some(b'\n'));
        let matcher = matcher.build(&parameters.pattern).map_err(|error| {
            let problem = text::one_line(error.to_string().lines().last().unwrap_or_default(), 200);
            anyhow!("Invalid pattern: {problem}. It matches within one line unless `multiline` is set; escape ( [ {{ and the like with \\.")
        })?;
        let mut locator = regex::RegexBuilder::new(&parameters.pattern);
        locator.case_insensitive(parameters.ignore_case).multi_line(true).crlf(true);
        let locator = locator.dot_matches_new_line(parameters.multiline).build().ok();
        ensure!(locator.is_some() || !parameters.only_matching, "-o cannot be used with this pattern. Leave it out.");
        let mut builder = SearcherBuilder::new();
        let has_context =
            [parameters.context, parameters.before, parameters.after].iter().any(|lines| *lines > Some(0));
        ensure!(!has_context || !parameters.only_matching, "-o shows no lines of context. Leave out one or the other.");
        builder.multi_line(parameters.multiline);
        builder.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_BUFFER_BYTES));
        if parameters.output_mode == OutputMode::Content && !parameters.only_matching {
            let lines = |side: Option<usize>| side.or(parameters.context).unwrap_or(0).min(MAX_CONTEXT_LINES);
            builder.before_context(lines(parameters.before)).after_context(lines(parameters.after));
        }
        let offset = parameters.offset.unwrap_or(0);
        ensure!(offset <= MAX_OFFSET, "offset is at most {MAX_OFFSET}. Narrow the pattern, path or glob.");
        let max_lines = offset + parameters.head_limit.filter(|count| *count > 0).unwrap_or(MAX_LINES).min(MAX_LINES);
        let is_only_matching = parameters.only_matching;
        Ok(Self {
            matcher,
            locator,
            builder,
            mode: parameters.output_mode,
            is_only_matching,
            offset,
            max_lines,
            walk,
            limit,
        })
    }

    fn run(&self) -> Result<Output> {
        let files = self.walk.files(&self.limit)?;
        let found = self.search_all(&files);
        self.limit.check()?;
        let mut lines = Vec::new();
        let mut bytes = 0;
        let mut matches = 0;
        let mut in_files = 0;
        let mut is_cut = false;
        let mut skipped = 0;
        for hits in found {
            in_files += usize::from(hits.matches > 0);
            matches += hits.matches;
            for line in hits.lines {
                if skipped < self.offset {
                    skipped += 1;
                    continue;
                }
                bytes += line.len() + 1;
                is_cut |= skipped + lines.len() == self.max_lines || bytes > MAX_RESULT_CHARS - 200;
                lines.extend((!is_cut).then_some(line));
            }
            if is_cut {
                break;
            }
        }
        if is_cut {
            let next = skipped + lines.len();
            lines.push(format!("[There is more. Narrow the pattern, path or glob, or go on with offset {next}.]"));
        } else if lines.is_empty() && skipped > 0 {
            lines.push(format!("[There are only {skipped} results. Use a smaller offset.]"));
        } else if matches == 0 {
            let searched = text::counted(files.len(), "file");
            lines.push(format!(
                "No matches in {searched}. Try -i or less of the pattern, or an ignored folder as path."
            ));
        }
        if !self.walk.users_temp_files().is_empty() {
            lines.push("[The user's own files in /tmp were left out. Give one of them as the path.]".into());
        }
        let in_files = text::counted(in_files, "file");
        let more = if is_cut { " and more" } else { "" };
        let summary = match self.mode {
            _ if matches == 0 => "no matches".to_owned(),
            OutputMode::FilesWithMatches => format!("{in_files}{more}"),
            OutputMode::Content | OutputMode::Count => {
                format!("{} in {in_files}{more}", text::counted(matches, "line"))
            }
        };
        Ok(Output::new(summary, text::sanitize(&lines.join("\n"))))
    }

    fn search_all(&self, files: &[PathBuf]) -> Vec<Hits> {
        let next = AtomicUsize::new(0);
        let lines = AtomicUsize::new(0);
        let found = Mutex::new(Vec::new());
        let work = || {
            let mut searcher = self.builder.build();
            while lines.load(Ordering::Relaxed) <= self.max_lines && self.limit.check().is_ok() {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(path) = files.get(index) else { break };
                let hits = self.search(path, &mut searcher);
                if !hits.lines.is_empty() {
                    lines.fetch_add(hits.lines.len(), Ordering::Relaxed);
                    lock(&found).push((index, hits));
                }
            }
        };
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
        let mut found = std::mem::take(&mut *lock(&found));
        found.sort_unstable_by_key(|(index, _)| *index);
        found.into_iter().map(|(_, hits)| hits).collect()
    }

    fn search(&self, path: &Path, searcher: &mut Searcher) -> Hits {
        let mut collector = Collector { search: self, name: self.walk.shown(path), hits: Hits::default() };
        let searched = self.feed(path, searcher, &mut collector);
        let Collector { name, mut hits, .. } = collector;
        match (searched, self.mode) {
            (Err(error), _) => hits.lines.push(format!("[{name} was not searched: {error}]")),
            (Ok(()), OutputMode::FilesWithMatches) if hits.matches > 0 => hits.lines.push(name),
            (Ok(()), OutputMode::Count) if hits.matches > 0 => hits.lines.push(format!("{name}:{}", hits.matches)),
            (Ok(()), _) => {}
        }
        hits
    }

    fn feed(&self, path: &Path, searcher: &mut Searcher, collector: &mut Collector) -> io::Result<()> {
        let mut file = File::open(path)?;
        let mut sample = Vec::with_capacity(SAMPLE_BYTES as usize);
        file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let Some(encoding) = text_encoding(&sample) else { return Ok(()) };
        let reader = sample.as_slice().chain(Limited { file, limit: &self.limit });
        if encoding == encoding_rs::UTF_8 {
            return searcher.search_reader(&self.matcher, reader, collector);
        }
        let mut decoding = self.builder.clone().encoding(Encoding::new(encoding.name()).ok()).build();
        decoding.search_reader(&self.matcher, reader, collector)
    }

    /// Of a long line, the part around its first match.
    fn excerpt(&self, bytes: &[u8]) -> String {
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        if line.len() <= MAX_LINE_BYTES {
            return line.to_owned();
        }
        let at = self.locator.as_ref().and_then(|locator| locator.find(line)).map_or(0, |found| found.start());
        let (before, rest) = line.split_at(line.floor_char_boundary(at.saturating_sub(MAX_LINE_BYTES / 4)));
        let shown = text::head(rest, MAX_LINE_BYTES);
        let mark = |is_cut: bool| if is_cut { "…" } else { "" };
        format!("{}{shown}{}", mark(!before.is_empty()), mark(shown.len() < rest.len()))
    }
}

/// `None` for a binary file. The sample may end inside a character.
fn text_encoding(sample: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    if sample.contains(&0) {
        let encoding = files::encoding_of(&sample[..sample.len().min(512)]);
        return [encoding_rs::UTF_16LE, encoding_rs::UTF_16BE].contains(&encoding).then_some(encoding);
    }
    let is_utf8 = str::from_utf8(sample).err().is_none_or(|error| error.error_len().is_none());
    Some(if is_utf8 { encoding_rs::UTF_8 } else { files::encoding_of(sample) })
}

#[derive(Default)]
struct Hits {
    matches: usize,
    lines: Vec<String>,
}

struct Collector<'a> {
    search: &'a Search,
    name: String,
    hits: Hits,
}

impl Collector<'_> {
    /// Whether there is room for more.
    fn add(&mut self, number: Option<u64>, mark: char, bytes: &[u8]) -> bool {
        let number = number.unwrap_or_default();
        let line = self.search.excerpt(bytes);
        self.hits.lines.push(format!("{}{mark}{number}{mark}{line}", self.name));
        self.hits.lines.len() <= self.search.max_lines
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let text = String::from_utf8_lossy(found.bytes());
        // Each part with the number of line ends before it.
        let parts: Vec<(usize, &str)> = match self.search.locator.as_ref().filter(|_| self.search.is_only_matching) {
            Some(locator) => {
                let matches = locator.find_iter(&text).filter(|it| !it.is_empty());
                let counted = matches.scan((0, 0), |(from, ends), it| {
                    *ends += text.get(*from..it.start())?.matches('\n').count();
                    *from = it.start();
                    Some((*ends, it.as_str()))
                });
                counted.collect()
            }
            None => vec![(0, &text)],
        };
        self.hits.matches += parts.len();
        let first = found.line_number().unwrap_or_default();
        let mut lines = parts.iter().flat_map(|(skipped, part)| (first + *skipped as u64..).zip(part.lines()));
        Ok(match self.search.mode {
            OutputMode::Content => lines.all(|(number, line)| self.add(Some(number), ':', line.as_bytes())),
            OutputMode::FilesWithMatches => false,
            OutputMode::Count => true,
        })
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add(near.line_number(), '-', near.bytes()))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.hits.lines.push("--".into());
        Ok(true)
    }
}

/// Lets a search end in the middle of a huge file.
struct Limited<'a> {
    file: File,
    limit: &'a SearchLimit,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.limit.check().map_err(io::Error::other)?;
        self.file.read(buffer)
    }
}
