//! Guessing what a launcher such as `npx` or `python -m` starts, so that a deny rule, a risk or a publish is still found.

use super::options::Options;
use super::walk::Walker;
use super::wrappers::CommandContext;
use super::{PartKind, UNKNOWN, in_list};

/// They start a command somewhere among their arguments. They need a rule of their own, and we guess at the command.
const LAUNCHERS: &str = "arch bundle bunx caffeinate chroot chrt conda direnv entr fakeroot flock gdb gtimeout hyperfine \
    ionice ltrace mise nsenter npx parallel perf pipenv pkexec pnpx poetry runuser sandbox-exec script setarch setpriv \
    strace su systemd-run taskpolicy taskset unbuffer unshare uv uvx valgrind watch xcrun xvfb-run";
/// These do so only with one of the subcommands.
const LAUNCHING_SUBCOMMANDS: [(&str, &str); 3] = [
    ("npm pnpm yarn bun", "dlx exec x"),
    ("dotenv hatch mamba micromamba pdm pipx pixi rye", "exec run"),
    ("corepack", "npm pnpm yarn"),
];
/// How many of a launcher's arguments may be the command's name.
const MAX_STARTS: usize = 12;

pub fn is_launcher(program: &str, arguments: &[String]) -> bool {
    let launches = |(programs, subcommands): &(&str, &str)| {
        in_list(programs, program) && arguments.iter().any(|word| in_list(subcommands, word))
    };
    in_list(LAUNCHERS, program) || LAUNCHING_SUBCOMMANDS.iter().any(launches)
}

impl Walker<'_> {
    /// Takes each of the first arguments for the start of a command.
    pub fn guess(&mut self, arguments: &[String], launch: &CommandContext) {
        self.guess_among(MAX_STARTS, arguments, launch);
    }

    /// Takes the module of `python -m` for the program of that name.
    pub fn python_module(&mut self, arguments: &[String], launch: &CommandContext) {
        let (options, _) = Options::leading(arguments, "-c -m -W -X");
        let Some(module) = options.values("-m").first().copied() else { return };
        let rest = arguments.iter().skip_while(|word| !word.ends_with(module)).skip(1).cloned();
        let words: Vec<String> = [module.to_owned()].into_iter().chain(rest).collect();
        self.guess_among(if is_launcher(module, &words) { MAX_STARTS } else { 1 }, &words, launch);
    }

    fn guess_among(&mut self, starts: usize, arguments: &[String], launch: &CommandContext) {
        let known = self.parts.len();
        for (at, word) in arguments.iter().enumerate().take(starts).filter(|_| !launch.is_guess) {
            self.in_subshell(|walker| {
                if word.contains(' ') {
                    walker.script(word, Some(launch.span), launch.span);
                } else if !word.starts_with('-') && !word.contains(UNKNOWN) {
                    walker.launch(&arguments[at..], CommandContext { is_guess: true, ..launch.inner() });
                }
            });
        }
        let guessed = self.parts.split_off(known).into_iter().filter_map(|mut part| match &mut part.kind {
            PartKind::Run(run) => {
                run.is_incidental = true;
                Some(part)
            }
            PartKind::Risk(_) => Some(part),
            _ => None,
        });
        self.parts.extend(guessed);
    }
}
