//! Going through a command line as the shell would, without running anything.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::syntax::{Node, Redirect, RedirectKind, Simple, Word, is_name, is_number};
use super::wrappers::{CommandContext, Input};
use super::{FileAccess, Part, PartKind, Span, UNKNOWN, WorkingDir, in_list, parse};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::{paths, spelling};

/// A longer command is not read.
const MAX_COMMAND_BYTES: usize = 1 << 20;
/// Commands and arguments to look at, counting each round of a loop.
const MAX_STEPS: usize = 50_000;
/// Folder entries that patterns are matched against.
const MAX_ENTRIES: usize = 100_000;
/// Rounds of nested `for` loops that are followed one by one.
const MAX_ROUNDS: usize = 200;
const MAX_FOLDERS: usize = 8;
const MAX_VARIABLES: usize = 256;
const MAX_VALUE_BYTES: usize = 4096;

/// The shell itself sets or heeds these, exported or not.
const SHELL_VARIABLES: &str = "_ CDPATH DIRSTACK ENV EPOCHREALTIME EPOCHSECONDS EUID EXECIGNORE FUNCNAME GLOBIGNORE \
    GROUPS HISTCMD HOME IFS LINENO OLDPWD OPTARG OPTIND PATH PIPESTATUS POSIXLY_CORRECT PPID PS4 PWD RANDOM REPLY SECONDS \
    SHELLOPTS SRANDOM UID";

/// `exported` are the `NAME=value` that earlier commands have added to `env`.
pub fn parts(command: &str, cwd: &Path, home: &Path, env: &Env, exported: &[String]) -> Vec<Part> {
    parts_on(Platform::of(env), command, cwd, home, env, exported)
}

pub fn parts_on(
    platform: Platform,
    command: &str,
    cwd: &Path,
    home: &Path,
    env: &Env,
    exported: &[String],
) -> Vec<Part> {
    let folder = WorkingDir { candidates: vec![cwd.to_owned()], is_uncertain: false };
    let variables = BTreeMap::from([("HOME".to_owned(), home.to_string_lossy().into_owned())]);
    let mut walker = Walker {
        platform,
        env,
        exported,
        parts: Vec::new(),
        state: State { folder, variables },
        failure_states: Vec::new(),
        jumps: Vec::new(),
        input: Input::None,
        downloads: 0,
        follows_variables: true,
        rounds: 1,
        scripts: 0,
        steps_left: MAX_STEPS,
        entries_left: MAX_ENTRIES,
    };
    let whole = (0, command.len());
    if command.len() > MAX_COMMAND_BYTES {
        walker.push_part(whole, PartKind::Unparsable("it is longer than 1 MiB"));
    } else if command.contains(UNKNOWN) {
        walker.push_part(whole, PartKind::Unparsable("it holds a NUL character"));
    } else {
        walker.script(command, None, whole);
    }
    if walker.steps_left == 0 {
        walker.push_part(whole, PartKind::Unparsable("it has too many parts"));
    }
    walker.parts
}

pub(super) struct Walker<'a> {
    platform: Platform,
    env: &'a Env,
    exported: &'a [String],
    pub parts: Vec<Part>,
    pub state: State,
    /// The states in which the current chain stops if a `cd` or a redirect fails.
    pub failure_states: Vec<State>,
    /// The states at each `break` and `continue`.
    pub jumps: Vec<State>,
    /// What the current command is fed.
    pub input: Input,
    /// How many commands so far fetch from the network.
    pub downloads: usize,
    follows_variables: bool,
    rounds: usize,
    scripts: usize,
    steps_left: usize,
    pub entries_left: usize,
}

#[derive(Clone, PartialEq)]
pub(super) struct State {
    pub folder: WorkingDir,
    /// The variables whose value is certain.
    pub variables: BTreeMap<String, String>,
}

impl State {
    /// Joins two branches: keeps the directories of both, and the variables on which they agree.
    fn merge(&mut self, other: &Self) {
        self.variables.retain(|name, value| other.variables.get(name) == Some(value));
        let folder = &mut self.folder;
        let new: Vec<PathBuf> =
            other.folder.candidates.iter().filter(|it| !folder.candidates.contains(it)).cloned().collect();
        folder.candidates.extend(new);
        folder.is_uncertain |= other.folder.is_uncertain || folder.candidates.len() > MAX_FOLDERS;
        folder.candidates.truncate(MAX_FOLDERS);
    }

    pub fn forget_variables(&mut self) {
        self.variables.retain(|name, _| name == "HOME");
    }
}

impl Walker<'_> {
    pub fn push_part(&mut self, span: Span, kind: PartKind) {
        self.parts.push(Part { span, kind, folder: self.state.folder.clone() });
    }

    /// After a function, a sourced file or the like, an assignment no longer tells what a variable will expand to.
    pub fn stop_following_variables(&mut self) {
        self.follows_variables = false;
        self.state.forget_variables();
    }

    /// Returns whether any steps were left.
    pub fn consume_steps(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        self.steps_left > 0
    }

    pub fn script(&mut self, source: &str, fixed_span: Option<Span>, span: Span) {
        if self.scripts == 4 || !self.consume_steps(source.len() / 100) {
            return self.push_part(span, PartKind::Unparsable("its shells are nested too deeply"));
        }
        let (tree, error) = parse::script(source, fixed_span);
        self.scripts += 1;
        self.node(&tree);
        self.scripts -= 1;
        if let Some(error) = error {
            self.push_part(span, PartKind::Unparsable(error));
        }
    }

    /// The path of the program that `word` starts, if that is stored in another spelling: `RM` may well run `rm`.
    pub fn respelt_program(&self, word: &str) -> Option<String> {
        if word.contains(UNKNOWN) || (self.platform != Platform::MacOs && spelling::folded(word) == word) {
            return None;
        }
        let path = match word.contains('/') {
            true => self.state.folder.paths(word).into_iter().find(|path| path.exists())?,
            false => paths::programs(word, self.env.get("PATH").unwrap_or("/usr/bin:/bin")).next()?,
        };
        path.with_file_name(spelling::stored_name(&path)?).into_os_string().into_string().ok()
    }

    /// Runs `walk`, then restores the state, as for a subshell.
    pub fn in_subshell(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = (self.state.clone(), std::mem::take(&mut self.failure_states), std::mem::take(&mut self.jumps));
        walk(self);
        (self.state, self.failure_states, self.jumps) = outer;
    }

    pub fn conditionally(&mut self, walk: impl FnOnce(&mut Self)) {
        let before = self.state.clone();
        walk(self);
        self.state.merge(&before);
    }

    pub fn node(&mut self, node: &Node) {
        if self.steps_left == 0 {
            return;
        }
        match node {
            Node::MisreadByOldBash(span) if self.platform == Platform::MacOs => {
                let what = "has a lone quote or bracket inside `$(…)`, which the bash of macOS misreads";
                self.push_part(*span, PartKind::Opaque(what));
            }
            Node::MisreadByOldBash(_) => {}
            Node::Simple(simple) => self.simple(simple),
            Node::Sequence(nodes) => nodes.iter().for_each(|node| self.node(node)),
            Node::Chain(links) => self.chain(links),
            Node::Pipeline { stages, written, span } => {
                self.push_part(*span, PartKind::Pipeline(written.clone()));
                let outer = self.input.clone();
                let downloads = self.downloads;
                for stage in stages {
                    self.in_subshell(|walker| walker.node(stage));
                    self.input = if self.downloads > downloads { Input::Download } else { Input::Unknown };
                }
                self.input = outer;
            }
            Node::Subshell(body) => self.in_subshell(|walker| walker.node(body)),
            Node::Branches(nodes) => nodes.iter().for_each(|node| self.conditionally(|walker| walker.node(node))),
            Node::Loop(body) => self.repeat(body),
            Node::For { name, values, body, span } => self.for_loop(name, values, body, *span),
            Node::Words(words) => words.iter().for_each(|word| drop(self.text(word))),
            Node::Test(words, span) => self.test(words, *span),
            Node::Function(body, span) => {
                self.push_part(*span, PartKind::Unusual("defines a function"));
                self.stop_following_variables();
                let outer = std::mem::replace(&mut self.input, Input::Unknown);
                self.repeat(body);
                self.input = outer;
            }
            Node::Redirected(body, redirects) => {
                let outer = self.input.clone();
                self.redirects(redirects);
                self.conditionally(|walker| walker.node(body));
                self.input = outer;
            }
        }
    }

    fn chain(&mut self, links: &[(bool, Node)]) {
        let outer = std::mem::take(&mut self.failure_states);
        // Every state in which the chain may have stopped so far.
        let mut stopped: Option<State> = None;
        for (is_alternative, node) in links {
            if let Some(stopped) = stopped.as_ref().filter(|_| *is_alternative) {
                self.state = stopped.clone();
                self.conditionally(|walker| walker.node(node));
            } else {
                self.node(node);
            }
            let stopped = stopped.get_or_insert_with(|| self.state.clone());
            self.failure_states.drain(..).chain([self.state.clone()]).for_each(|state| stopped.merge(&state));
        }
        if let Some(stopped) = stopped {
            self.state = stopped;
        }
        self.failure_states = outer;
    }

    fn round(&mut self, body: &Node) {
        let jumps = self.jumps.len();
        self.conditionally(|walker| walker.node(body));
        self.jumps.iter().skip(jumps).for_each(|jump| self.state.merge(jump));
        // One state stands for them all, for the sake of `break 2`.
        if self.jumps.len() > jumps {
            self.jumps.truncate(jumps);
            self.jumps.push(self.state.clone());
        }
    }

    /// Walks a loop to a fixed point. It ends, since an iteration can only remove knowledge.
    fn repeat(&mut self, body: &Node) {
        loop {
            let before = self.state.clone();
            self.round(body);
            if self.state == before || !self.consume_steps(1) {
                return;
            }
        }
    }

    fn for_loop(&mut self, name: &str, words: &[Word], body: &Node, span: Span) {
        let values: Vec<String> = words.iter().flat_map(|word| self.arguments(word)).collect();
        let outer = self.rounds;
        let rounds = self.rounds * values.len().max(1);
        if rounds > MAX_ROUNDS || values.is_empty() || values.iter().any(|value| value.contains(UNKNOWN)) {
            values.into_iter().for_each(|value| self.push_part(span, PartKind::PossiblePath(value)));
            self.assign(name, UNKNOWN.into(), span);
            return self.repeat(body);
        }
        self.rounds = rounds;
        for value in values {
            self.assign(name, value, span);
            self.round(body);
        }
        self.rounds = outer;
        self.state.variables.remove(name);
    }

    /// `[[` evaluates the operands of these as arithmetic, and arithmetic can run what a variable holds.
    fn test(&mut self, words: &[Word], span: Span) {
        let words: Vec<String> = words.iter().map(|word| self.text(word)).collect();
        let compares =
            |it: &[String]| in_list("-eq -ne -lt -le -gt -ge", &it[1]) && !(is_number(&it[0]) && is_number(&it[2]));
        if words.windows(3).any(compares) || words.iter().any(|word| word == "-v") {
            self.push_part(span, PartKind::Unusual("computes with text that is not known to be a number"));
        }
    }

    fn simple(&mut self, simple: &Simple) {
        let outer = self.input.clone();
        let downloads = self.downloads;
        let span = simple.span;
        let words: Vec<String> = simple.words.iter().flat_map(|word| self.arguments(word)).collect();
        let has_download = self.downloads > downloads;
        let mut environment = Vec::new();
        for (name, word) in &simple.assignments {
            let value = self.text(word);
            if words.is_empty() {
                self.assign(name, value, span);
            } else {
                environment.push(format!("{name}={value}"));
            }
        }
        let known = self.parts.len();
        self.redirects(&simple.redirects);
        // If a file cannot be opened, the command does not run.
        if self.parts.len() > known {
            self.failure_states.push(self.state.clone());
        }
        if self.consume_steps(1 + words.len()) && !words.is_empty() {
            let launch = CommandContext {
                written: &simple.written,
                span,
                environment,
                has_download,
                ..CommandContext::default()
            };
            self.launch(&words, launch);
        }
        self.input = outer;
    }

    /// A variable that is neither exported nor the shell's own changes no program.
    pub fn assign(&mut self, name: &str, value: String, span: Span) {
        let is_the_shells = in_list(SHELL_VARIABLES, name) || name.starts_with("BASH");
        let is_inherited = self.env.iter().any(|(inherited, _)| inherited == name)
            || self.exported.iter().any(|pair| pair.split_once('=').is_some_and(|(exported, _)| exported == name));
        if (is_the_shells && name != "_") || is_inherited || !is_name(name) {
            self.export(name, &value, span);
        }
        if name == "IFS" {
            self.stop_following_variables();
        }
        if value.contains("[$(") || value.contains("[`") {
            self.push_part(span, PartKind::Opaque("keeps a command in a variable, where arithmetic would run it"));
        }
        let variables = &mut self.state.variables;
        if is_the_shells || !self.follows_variables || value.len() > MAX_VALUE_BYTES || variables.len() >= MAX_VARIABLES
        {
            variables.remove(name);
        } else {
            variables.insert(name.to_owned(), value);
        }
    }

    fn redirects(&mut self, redirects: &[Redirect]) {
        for Redirect { kind, word, span } in redirects {
            let Some(word) = word.get() else { continue };
            let downloads = self.downloads;
            if *kind == RedirectKind::Text {
                self.input = Input::Text(self.text(word));
            } else {
                let access = if *kind == RedirectKind::Read { FileAccess::Read } else { FileAccess::Write };
                for target in self.arguments(word) {
                    let is_descriptor = *kind == RedirectKind::Duplicate && is_number(target.trim_end_matches('-'));
                    let is_read = |part: &Part| matches!(part.kind, PartKind::Redirect(FileAccess::Read, _));
                    if !is_descriptor && !super::programs::is_stream(&target) {
                        self.push_part(*span, PartKind::Redirect(access, target));
                    } else if !is_descriptor
                        && access == FileAccess::Write
                        && target != "/dev/null"
                        && self.parts.iter().any(is_read)
                    {
                        // `<file >/dev/stdin` opens that file again, for writing.
                        self.push_part(*span, PartKind::Redirect(access, UNKNOWN.into()));
                    }
                }
                if access == FileAccess::Read
                    || matches!(self.input, Input::Text(_)) && *kind == RedirectKind::Duplicate
                {
                    self.input = Input::Unknown;
                }
            }
            if self.downloads > downloads {
                self.input = Input::Download;
            }
        }
    }
}
