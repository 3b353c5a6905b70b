//! Syntax colours, worked out on another thread for the code that is on screen.
//!
//! Drawing asks for a block of code and gets at once the lines that are known. The rest go to a worker, which loads
//! the grammars on first use and wakes the screen when it has more. A line is known by a hash of everything before it
//! in its block, so a block that grows keeps its colours, and the worker goes on from the state where it stopped.
//! Results are tokens rather than styles, and so outlive a change of theme.

mod worker;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use crate::sys::cache::Cache;
use crate::sys::lock;

const CACHED_LINES: usize = 4_096;

type TokenCache = Mutex<Cache<u64, Arc<[TokenRun]>>>;

/// A byte range of a line, and what it is.
pub type TokenRun = (Range<usize>, Token);

/// Tells the screen, from another thread, that there is something new to draw.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

pub struct Highlighter {
    known: Arc<TokenCache>,
    worker: OnceLock<mpsc::Sender<Job>>,
    pub wake: Wake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Token {
    Comment,
    Keyword,
    String,
    Constant,
    Function,
    Type,
    Property,
    Operator,
    Added,
    Removed,
}

/// The tokens of a block's first lines.
#[derive(Clone, Debug, Default)]
pub struct HighlightedLines {
    lines: Vec<Arc<[TokenRun]>>,
}

struct Job {
    language: String,
    before: String,
    code: String,
}

impl Highlighter {
    /// Starts nothing yet. `wake` is called from the worker when there is something new to draw.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { known: Arc::new(Mutex::new(Cache::new(CACHED_LINES))), worker: OnceLock::new(), wake: Arc::new(wake) }
    }

    /// Never waits. `language` is a fence's word or a file's path. `code` is one visible block of up to about 64
    /// lines, and `before` is what precedes it in the same text: the last block, all of it, or nothing.
    pub fn colours(&self, language: &str, before: &str, code: &str) -> HighlightedLines {
        if language.is_empty() {
            return HighlightedLines::default();
        }
        let mut known = lock(&self.known);
        let lines: Vec<_> = keyed_lines(language, before, code).map_while(|(key, _)| known.get(&key)).collect();
        drop(known);
        if lines.len() < code.lines().count() {
            let worker = self.worker.get_or_init(|| worker::start(self.known.clone(), self.wake.clone()));
            // Without a worker the code stays plain.
            let _ = worker.send(Job { language: language.into(), before: before.into(), code: code.into() });
        }
        HighlightedLines { lines }
    }
}

impl HighlightedLines {
    pub fn known_lines(&self) -> usize {
        self.lines.len()
    }

    /// The tokens of a line, in order. Plain text has none, and nor has a line that is not known yet.
    pub fn runs(&self, line: usize) -> &[TokenRun] {
        self.lines.get(line).map_or(&[], |runs| runs)
    }
}

/// Each line with the key of its tokens, which is also the key of the parser's state after it.
fn keyed_lines<'a>(language: &str, before: &str, code: &'a str) -> impl Iterator<Item = (u64, &'a str)> + use<'a> {
    code.lines().scan(hash((language, before)), |key, line| {
        *key = hash((*key, line));
        Some((*key, line))
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn code_is_coloured_once_the_worker_wakes_the_screen() {
        let (wake, woken) = mpsc::channel();
        let highlighter = Highlighter::new(move || wake.send(()).unwrap_or_default());
        let cases = [
            ("rust", "", "let x = 1; // one", "// one", Some(Token::Comment)),
            ("src/app.ts", "", "const x = 'a'", "'a'", Some(Token::String)),
            ("deploy/Dockerfile", "", "FROM debian", "FROM", Some(Token::Keyword)),
            ("shell", "", "echo \"a\"", "\"a\"", Some(Token::String)),
            ("python", "s = '''\n", "if x", "if x", Some(Token::String)),
            ("no-such-language", "", "if x", "if", None),
        ];
        for (language, before, code, text, token) in cases {
            assert!(highlighter.colours(language, before, code).lines.is_empty());
            woken.recv_timeout(Duration::from_secs(120)).unwrap();
            let colours = highlighter.colours(language, before, code);
            let found = colours.runs(0).iter().find(|(range, _)| code.get(range.clone()) == Some(text));
            assert_eq!((found.map(|run| run.1), colours.lines.len()), (token, 1), "{language}: {colours:?}");
        }
        let grown = highlighter.colours("rust", "", "let x = 1; // one\nlet y");
        assert!(grown.lines.len() == 1 && !grown.runs(0).is_empty(), "a block that grows keeps its colours");
    }
}
