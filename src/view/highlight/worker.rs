//! The thread that runs syntect.

use std::sync::{Arc, mpsc};

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::{Job, Token, TokenCache, TokenRun, Wake, hash, keyed_lines};
use crate::sys::cache::Cache;
use crate::sys::lock;

/// Longer lines stay plain: they are data or minified code, on which grammars can take seconds.
const MAX_LINE_BYTES: usize = 1_000;
/// More than one screen shows. Older jobs have scrolled away, and are asked for again if they come back.
const MAX_JOBS: usize = 48;
const CACHED_STATES: usize = 64;

/// The first scope that is a prefix wins, from the innermost scope outwards.
const SCOPES: &[(&str, Token)] = &[
    ("comment", Token::Comment),
    ("markup.inserted", Token::Added),
    ("markup.deleted", Token::Removed),
    ("markup.heading", Token::Keyword),
    ("markup.raw", Token::String),
    ("meta.diff", Token::Function),
    ("string", Token::String),
    ("constant", Token::Constant),
    ("support.constant", Token::Constant),
    ("keyword.operator.word", Token::Keyword),
    ("keyword.operator", Token::Operator),
    ("keyword", Token::Keyword),
    ("storage", Token::Keyword),
    ("variable.language", Token::Keyword),
    ("entity.name.function", Token::Function),
    ("variable.function", Token::Function),
    ("support.function", Token::Function),
    ("support.macro", Token::Function),
    ("entity.name.tag", Token::Property),
    ("entity.other.attribute-name", Token::Property),
    ("support.type.property-name", Token::Property),
    ("entity.name", Token::Type),
    ("entity.other.inherited-class", Token::Type),
    ("support.type", Token::Type),
    ("support.class", Token::Type),
];

/// The thread ends when the sender is dropped. If it cannot start, sending fails and code stays plain.
pub fn start(known: Arc<TokenCache>, wake: Wake) -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    let work = move || {
        let mut worker = HighlightWorker::new(known);
        while let Ok(first) = jobs.recv() {
            let batch: Vec<Job> = std::iter::once(first).chain(jobs.try_iter()).collect();
            let coloured: usize = batch.iter().rev().take(MAX_JOBS).rev().map(|job| worker.colour(job)).sum();
            if coloured > 0 || batch.len() > MAX_JOBS {
                wake();
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name("highlight".into()).spawn(work) {
        tracing::warn!(%error, "cannot start the highlighter");
    }
    sender
}

struct HighlightWorker {
    syntaxes: SyntaxSet,
    scopes: Vec<(Scope, Token)>,
    states: Cache<u64, State>,
    known: Arc<TokenCache>,
}

/// `None` for a language without a grammar.
type State = Option<(ParseState, ScopeStack)>;

impl HighlightWorker {
    fn new(known: Arc<TokenCache>) -> Self {
        let scopes = SCOPES.iter().filter_map(|(scope, token)| Some((Scope::new(scope).ok()?, *token))).collect();
        Self { syntaxes: two_face::syntax::extra_newlines(), scopes, states: Cache::new(CACHED_STATES), known }
    }

    /// Returns how many lines became known.
    fn colour(&mut self, Job { language, before, code }: &Job) -> usize {
        let lines: Vec<_> = keyed_lines(language, before, code).collect();
        let known = lines.iter().take_while(|(key, _)| lock(&self.known).get(key).is_some()).count();
        let Some((last, _)) = lines.last().filter(|_| known < lines.len()) else { return 0 };
        let resumed = (0..known).rev().find_map(|line| Some((line + 1, self.states.get(&lines[line].0)?)));
        let (from, mut state) = resumed.unwrap_or_else(|| (0, self.state_after(language, before)));
        for (key, line) in &lines[from..] {
            let runs = self.runs(line, &mut state);
            lock(&self.known).insert(*key, runs.into());
        }
        self.states.insert(*last, state.clone());
        self.states.insert(hash((language, code)), state);
        lines.len() - known
    }

    /// The parser state after `block`. If it is not cached, it is approximated by parsing that block alone.
    fn state_after(&mut self, language: &str, block: &str) -> State {
        self.states.get(&hash((language, block))).unwrap_or_else(|| {
            let mut state = self.fresh_state(language);
            for line in block.lines() {
                self.runs(line, &mut state);
            }
            self.states.insert(hash((language, block)), state.clone());
            state
        })
    }

    fn fresh_state(&self, language: &str) -> State {
        let name = language.rsplit('/').next()?;
        let find = |word: &str| {
            self.syntaxes.find_syntax_by_token(match word {
                "shell" | "console" => "bash",
                "jsx" => "tsx",
                "mjs" | "cjs" => "js",
                "jsonc" | "json5" => "json",
                "golang" => "go",
                "csharp" => "cs",
                "docker" => "dockerfile",
                word => word,
            })
        };
        let syntax = find(name).or_else(|| find(name.rsplit('.').next()?))?;
        Some((ParseState::new(syntax), ScopeStack::new()))
    }

    fn runs(&self, line: &str, state: &mut State) -> Vec<TokenRun> {
        let Some((parser, stack)) = state.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES) else { return Vec::new() };
        let changes = parser.parse_line(&format!("{line}\n"), &self.syntaxes).unwrap_or_default();
        let mut runs = Vec::<TokenRun>::new();
        let mut start = 0;
        for (at, change) in changes.iter().map(|(at, change)| (*at, Some(change))).chain([(line.len(), None)]) {
            let end = at.min(line.len());
            if start < end
                && let Some(token) = self.token(stack)
            {
                match runs.last_mut() {
                    Some((range, last)) if *last == token && range.end == start => range.end = end,
                    _ => runs.push((start..end, token)),
                }
            }
            start = end;
            if change.is_some_and(|change| stack.apply(change).is_err()) {
                break;
            }
        }
        runs
    }

    fn token(&self, stack: &ScopeStack) -> Option<Token> {
        let of = |scope: &Scope| self.scopes.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        stack.as_slice().iter().rev().find_map(of).map(|(_, token)| *token)
    }
}
