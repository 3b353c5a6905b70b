//! Commands that run other commands, and those that change the shell itself.

use std::path::Path;

use super::launchers::is_launcher;
use super::options::Options;
use super::syntax::is_name;
use super::walk::Walker;
use super::{PartKind, Run, Span, UNKNOWN, base_name, in_list, is_interpreter};
use crate::sys::paths;

const MAX_WRAPPERS: usize = 16;
const SHELLS: &str = "sh bash dash ash ksh mksh zsh fish csh tcsh";

/// A wrapper's name, its options that take a value, its other options, and how many operands precede the command.
const WRAPPERS: [(&str, &str, &str, usize); 14] = [
    ("builtin", "", "", 0),
    ("busybox", "", "", 0),
    ("command", "", "-p", 0),
    ("doas", "-u", "-n", 0),
    ("env", "-u --unset -C --chdir", "-i --ignore-environment", 0),
    ("exec", "", "-c -l", 0),
    ("nice", "-n --adjustment", "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", 0),
    ("nohup", "", "", 0),
    ("setsid", "", "-f -w --fork --wait", 0),
    ("stdbuf", "-i -o -e --input --output --error", "", 0),
    ("sudo", "-u -g --user --group", "-E -H -n -S -k", 0),
    ("time", "-f --format", "-p -v --verbose", 0),
    ("timeout", "-k -s --kill-after --signal", "-v --foreground --preserve-status --verbose", 1),
    ("xargs", "-I -n -P -L -d -s -E --max-args --max-procs --delimiter", "-0 -r -t -x --null --no-run-if-empty", 0),
];

/// Variables that change how a program talks, but not what it runs or opens.
const HARMLESS_VARIABLES: &str = "CARGO_TERM_COLOR CI CLICOLOR COLUMNS DEBUG FORCE_COLOR LANG LANGUAGE LC_ALL LC_COLLATE \
    LC_CTYPE NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ";

#[derive(Clone, PartialEq)]
pub(super) enum Input {
    None,
    Text(String),
    Unknown,
    Download,
}

/// The source text, variables and wrappers of a command.
#[derive(Clone, Default)]
pub(super) struct CommandContext<'a> {
    pub written: &'a str,
    pub span: Span,
    pub environment: Vec<String>,
    /// One of its arguments comes from the network.
    pub has_download: bool,
    pub wrappers: usize,
    pub is_guess: bool,
}

impl CommandContext<'_> {
    pub fn inner(&self) -> Self {
        Self { wrappers: self.wrappers + 1, ..self.clone() }
    }
}

impl Walker<'_> {
    pub fn launch(&mut self, words: &[String], launch: CommandContext) {
        let Some((first, arguments)) = words.split_first() else { return };
        let respelt = self.respelt_program(first);
        let first = respelt.as_ref().unwrap_or(first);
        let program = base_name(first);
        let span = launch.span;
        if launch.wrappers > MAX_WRAPPERS || !self.consume_steps(words.len()) {
            return self.push_part(span, PartKind::Unparsable("it has too many wrappers"));
        }
        if first.contains(UNKNOWN) {
            self.push_part(span, PartKind::Opaque("runs a program whose name is only known when it runs"));
        }
        let mut run = Run {
            words: [first].into_iter().chain(arguments).cloned().collect(),
            environment: launch.environment.iter().filter(|pair| !is_harmless(pair)).cloned().collect(),
            written: launch.written.to_owned(),
            is_wrapped: launch.wrappers > 0,
            is_incidental: launch.is_guess,
            has_input: self.input != Input::None,
        };
        let index = self.parts.len();
        let folder = self.state.folder.clone();
        let is_seen_through = if let Some(wrapper) = WRAPPERS.iter().find(|wrapper| wrapper.0 == program) {
            self.wrapper(wrapper, arguments, &launch) && (run.environment.is_empty() || self.parts.len() > index)
        } else if in_list(SHELLS, program) {
            self.shell(program, arguments, &launch) && run.environment.is_empty()
        } else {
            self.child_commands(program, arguments, &launch);
            first == program && self.builtin(program, arguments, &launch) && run.environment.is_empty()
        };
        run.is_incidental |= is_seen_through && run.is_standard();
        self.parts.insert(index, super::Part { span, kind: PartKind::Run(run), folder });
    }

    /// These three return whether the command does nothing beyond the parts that they noted.
    fn wrapper(&mut self, wrapper: &(&str, &str, &str, usize), arguments: &[String], launch: &CommandContext) -> bool {
        let &(program, valued, plain, operands) = wrapper;
        let (options, rest) = Options::leading(arguments, valued);
        if program == "command" && options.has("-v -V") {
            return true;
        }
        let mut rest = rest.get(operands..).unwrap_or_default();
        let is_unsure = arguments.iter().take(arguments.len() - rest.len()).any(|word| word.contains(UNKNOWN));
        if !options.are_all(&format!("{valued} {plain}")) || is_unsure || rest.first().is_some_and(|word| word == "-") {
            self.push_part(
                launch.span,
                PartKind::Opaque("runs a command through a wrapper with options that are not understood"),
            );
            self.guess(arguments, launch);
            return false;
        }
        let mut inner = launch.inner();
        while let Some(pair) = rest.first().filter(|word| in_list("env sudo", program) && word.contains('=')) {
            inner.environment.push(pair.clone());
            rest.split_off_first();
        }
        let mut words = rest.to_vec();
        if program == "xargs" {
            match options.values("-I").last() {
                Some(mark) => words.iter_mut().for_each(|word| *word = word.replace(mark, "\0")),
                None if !words.is_empty() => words.push(UNKNOWN.into()),
                None => {}
            }
        }
        if in_list("builtin command", program) {
            self.launch(&words, inner);
        } else {
            self.in_subshell(|walker| {
                if let Some(folder) = options.values("-C --chdir").last() {
                    walker.state.folder = walker.state.folder.entering(folder);
                }
                walker.launch(&words, inner);
            });
        }
        // `exec <file` feeds all later commands.
        if program == "exec" && words.is_empty() && self.input != Input::None {
            self.push_part(launch.span, PartKind::Opaque("changes the input of the commands after it"));
        }
        !(in_list("sudo doas", program) || (program == "env" && words.is_empty()))
    }

    fn shell(&mut self, program: &str, arguments: &[String], launch: &CommandContext) -> bool {
        let arguments: Vec<String> =
            arguments.iter().map(|word| word.strip_prefix('+').map_or(word.clone(), |it| format!("-{it}"))).collect();
        let (options, rest) = Options::leading(&arguments, "-o -O --rcfile --init-file");
        let reads_input = options.has("-s") || rest.first().is_none_or(|file| is_piped(file));
        let source = match (rest.first(), &self.input) {
            (Some(source), _) if options.has("-c") => source.clone(),
            _ if options.has("--version --help -n") => return false,
            (Some(file), _) if file.contains(UNKNOWN) || file.starts_with("/dev/fd/") => UNKNOWN.into(),
            (Some(_), _) if !reads_input => {
                // In `-oc pipefail …` a shell takes the `c` for an option, where getopt takes it for a value.
                if options.values("-o -O").iter().any(|value| value.len() < 5 && value.contains('c')) {
                    self.push_part(
                        launch.span,
                        PartKind::Opaque("starts a shell with options that are not understood"),
                    );
                }
                return false;
            }
            (_, Input::Text(source)) => source.clone(),
            (_, Input::None) => return false,
            _ => UNKNOWN.into(),
        };
        let is_bash = program == "bash";
        let reads_alike =
            in_list("sh dash ash", program) && !["&>", "$'", "[[", "$\""].iter().any(|it| source.contains(it));
        let is_plain = options.are_all("-c -e -u -x -l -s -o --login --norc --noprofile")
            && options.values("-o").iter().all(|name| is_plain_shell_option(name));
        if !is_plain || !(is_bash || reads_alike) {
            self.push_part(launch.span, PartKind::Opaque("starts a shell that reads commands differently from bash"));
        }
        let is_download = launch.has_download || (!options.has("-c") && self.input == Input::Download);
        self.in_subshell(|walker| {
            walker.state.forget_variables();
            walker.evaluate(&source, is_download, launch.span);
        });
        true
    }

    fn builtin(&mut self, program: &str, arguments: &[String], launch: &CommandContext) -> bool {
        let options = Options::of(arguments, "");
        let span = launch.span;
        match program {
            "cd" | "pushd" | "popd" => self.change_folder(program, &options, span),
            "break" | "continue" => self.jumps.push(self.state.clone()),
            "eval" => {
                let source = arguments.strip_prefix(&["--".to_owned()]).unwrap_or(arguments).join(" ");
                self.evaluate(&source, launch.has_download, span);
            }
            "trap" => {
                let source = options.operands.first().filter(|source| **source != "-").copied().unwrap_or_default();
                self.conditionally(|walker| {
                    walker.state.forget_variables();
                    walker.evaluate(source, launch.has_download, span);
                });
                // On any other condition it runs between the commands that follow.
                return options.operands.iter().skip(1).all(|condition| in_list("EXIT INT TERM HUP", condition));
            }
            "export" | "declare" | "typeset" | "local" | "readonly" | "unset" => {
                for operand in &options.operands {
                    let (name, value) = operand.split_once('=').unwrap_or((operand, "\0"));
                    self.assign(name, value.to_owned(), span);
                    if program == "export" {
                        self.export(name, value, span);
                    }
                }
                let is_plain = in_list("export unset", program) && options.given.is_empty() && !arguments.is_empty();
                if !is_plain {
                    self.stop_following_variables();
                }
                return is_plain;
            }
            "read" if options.are_all("-r") => {
                options.operands.iter().for_each(|name| self.assign(name, UNKNOWN.into(), span))
            }
            "set" => {
                let (options, rest) = Options::leading(arguments, "-o");
                let is_plain = options.values("-o").iter().all(|name| is_plain_shell_option(name));
                return is_plain && !options.given.is_empty() && options.are_all("-e -u -x -o") && rest.is_empty();
            }
            "source" | "." => {
                if arguments.first().is_some_and(|file| is_piped(file)) {
                    self.evaluate("\0", launch.has_download || self.input == Input::Download, span);
                }
                self.stop_following_variables();
                return false;
            }
            "alias" | "enable" | "hash" | "fc" | "compgen" | "bind" if !arguments.is_empty() => {
                self.push_part(span, PartKind::Opaque("changes what the names of commands mean"));
                return false;
            }
            _ => {
                if in_list("read mapfile readarray getopts let", program)
                    || (in_list("printf wait", program) && options.has("-v -p"))
                {
                    self.state.forget_variables();
                }
                return false;
            }
        }
        true
    }

    /// Programs that do work of their own, and may start others.
    fn child_commands(&mut self, program: &str, arguments: &[String], launch: &CommandContext) {
        if in_list("curl wget fetch http", program) {
            self.downloads += 1;
        } else if program == "find" {
            self.find(arguments, launch);
        } else if is_launcher(program, arguments) {
            self.guess(arguments, launch);
        } else if is_interpreter(program) {
            if program.starts_with("python") {
                self.python_module(arguments, launch);
            }
            let reads_input = arguments.first().is_none_or(|first| first == "-");
            let is_code = |pair: &[String]| in_list("-c -e", &pair[0]) && pair[1].starts_with(UNKNOWN);
            let is_given = arguments.first().is_some_and(|file| is_piped(file)) || arguments.windows(2).any(is_code);
            if (reads_input && self.input == Input::Download) || (is_given && launch.has_download) {
                self.push_part(launch.span, PartKind::Risk(RUNS_DOWNLOAD));
            }
        } else if program == "git" && arguments.iter().any(|word| word.starts_with("alias.") && word.contains('=')) {
            self.push_part(launch.span, PartKind::Opaque("runs git with an alias of its own"));
        }
    }

    fn find(&mut self, arguments: &[String], launch: &CommandContext) {
        let starts = super::programs::find_starts(arguments);
        let mut rest = arguments.iter();
        while let Some(action) = rest.find(|word| in_list("-exec -execdir -ok -okdir", word)) {
            let mut command: Vec<&String> = Vec::new();
            for word in rest.by_ref() {
                if word == ";" || (word == "+" && command.last().is_some_and(|last| *last == "{}")) {
                    break;
                }
                command.push(word);
            }
            for start in &starts {
                let words: Vec<String> =
                    command.iter().map(|word| word.replace("{}", &format!("{start}/\0"))).collect();
                self.in_subshell(|walker| {
                    walker.state.folder.is_uncertain |= action.ends_with("dir");
                    walker.launch(&words, launch.inner());
                });
            }
        }
    }

    fn evaluate(&mut self, source: &str, is_download: bool, span: Span) {
        if source.contains(UNKNOWN) {
            self.push_part(span, PartKind::Opaque("runs commands that are only known when it runs"));
            if is_download {
                self.push_part(span, PartKind::Risk(RUNS_DOWNLOAD));
            }
        }
        if source.chars().any(|c| c != UNKNOWN) {
            self.script(source, Some(span), span);
        }
    }

    fn change_folder(&mut self, program: &str, options: &Options, span: Span) {
        let home = self.home();
        let target = match (program, options.operands.as_slice()) {
            ("cd", []) if options.given.is_empty() => &home,
            ("cd" | "pushd", [target]) if options.given.is_empty() && !target.starts_with(['-', '+']) => *target,
            _ => "\0",
        };
        self.push_part(span, PartKind::PossiblePath(target.to_owned()));
        let mut entered = self.state.folder.entering(target);
        let physical: Vec<_> = entered.candidates.iter().map(|path| paths::resolve(path)).collect();
        // `cd` folds `..` by its spelling, and follows links only if that fails.
        entered.candidates.iter_mut().for_each(|path| *path = paths::absolute(&*path, Path::new("/"), Path::new("/")));
        entered.is_uncertain |= entered.candidates.iter().map(|path| paths::resolve(path)).ne(physical);
        if !entered.candidates.iter().all(|path| path.is_dir()) {
            self.failure_states.push(self.state.clone());
        }
        self.state.folder = entered;
    }

    /// Setting a variable that later programs see counts as a command of its own.
    pub fn export(&mut self, name: &str, value: &str, span: Span) {
        let pair = format!("{name}={value}");
        if !is_name(name) {
            self.push_part(span, PartKind::Opaque("sets a variable whose name is computed"));
        } else if !is_harmless(&pair) {
            let words = vec!["export".to_owned(), pair];
            let run = PartKind::Run(Run { written: words.join(" "), words, ..Run::default() });
            if self.parts.last().is_none_or(|last| last.kind != run) {
                self.push_part(span, run);
            }
        }
    }
}

const RUNS_DOWNLOAD: &str = "runs code straight from the network";

/// `IFS= read` is the usual way to read a line.
pub fn is_harmless(pair: &str) -> bool {
    pair == "IFS=" || pair.split_once('=').is_some_and(|(name, _)| in_list(HARMLESS_VARIABLES, name))
}

fn is_plain_shell_option(name: &str) -> bool {
    in_list("pipefail errexit nounset xtrace", name)
}

fn is_piped(file: &str) -> bool {
    file == "-" || file.starts_with("/dev/") || file.starts_with("/proc/")
}
