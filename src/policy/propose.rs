//! The narrowest rule that is still of use, for "always".

use std::path::Path;

use super::shell::{HOLE, Run, among, is_interpreter};
use super::{Access, path_pattern};
use crate::config::Places;

const MAX_EXACT_BYTES: usize = 300;

/// Their first argument says what they do.
const WITH_SUBCOMMANDS: &str = "apt apt-get aws az brew bun bundle cargo composer conda deno docker dotnet gcloud gem gh git go \
    gradle gradlew helm just kubectl make mix mvn npm npx pip pip3 pipenv pnpm podman poetry rake ruff rustup swift \
    systemctl terraform uv uvx yarn";
/// Here the next one does.
const GROUPS: &str =
    "compose container dlx exec image issue mod pip pr release repo run stash tool workflow worktree x";
/// Whatever their arguments, these build, check or make something new.
const ROUTINE: &str = "black clang-format cmake ctest eslint flake8 gofmt golangci-lint isort jest mkdir mktemp mocha mypy \
    ninja phpunit prettier pylint pyright pytest rspec rubocop rustfmt shellcheck touch tox tsc vitest";

pub fn for_command(run: &Run) -> Option<String> {
    let (program, arguments) = (run.program(), run.arguments());
    let is_plain = |word: &String| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=+@,".contains(c)) && !word.ends_with(':')
    };
    let names = |at: usize| arguments.get(at).is_some_and(|word| !word.starts_with(['-', '+']));
    // How many arguments it takes to say what the command is. The rest are free.
    let telling = if among(WITH_SUBCOMMANDS, program) {
        let is_group = arguments.first().is_some_and(|first| among(GROUPS, first)) && program != "cargo";
        let count = if is_group || among("aws az gcloud", program) { 2 } else { 1 };
        let last = arguments.get(count - 1).filter(|last| !is_interpreter(last) && !among("sh bash env", last));
        ((0..count).all(names) && last.is_some()).then_some(count)
    } else if is_interpreter(program) || among("sh bash", program) {
        let is_module = program.starts_with("python") && arguments.first().is_some_and(|first| first == "-m");
        if is_module { names(1).then_some(2) } else { names(0).then_some(1) }
    } else {
        (among(ROUTINE, program) || !run.is_standard()).then_some(0)
    };
    let all: Vec<&String> = run.environment.iter().chain(&run.words).collect();
    let kept = all.get(..telling.map_or(all.len(), |count| run.environment.len() + 1 + count))?;
    let pattern = if kept.iter().all(|word| is_plain(word))
        && (telling.is_some() || !run.written.contains(['*', '(', '$', '`']))
    {
        let words = kept.iter().map(|word| word.as_str());
        words.chain(telling.map(|_| "*")).collect::<Vec<_>>().join(" ")
    } else {
        let is_fixed = !all.iter().any(|word| word.contains(HOLE)) && !run.written.contains(['\n', '$', '`', '\\']);
        is_fixed.then(|| run.written.replace('*', "\\*"))?
    };
    // An interpreter that is fed its program does something else each time.
    let is_fed = is_interpreter(program) && arguments.iter().all(|word| word.starts_with('-'));
    (pattern.len() <= MAX_EXACT_BYTES && !is_fed).then(|| format!("Bash({pattern})"))
}

/// One file to change. To read, its folder, unless that is the home folder or near the top of the file system.
pub fn for_path(access: Access, resolved: &Path, places: &Places) -> Option<String> {
    let is_narrow = |folder: &&Path| {
        folder.components().count() > 2 && !places.home.starts_with(folder) && !places.root.starts_with(folder)
    };
    let folder = if resolved.is_dir() { Some(resolved) } else { resolved.parent() };
    let (tool, path, below) = match (access, folder.filter(is_narrow)) {
        (Access::Write, _) => ("Edit", resolved, ""),
        (Access::Read, Some(folder)) => ("Read", folder, "/**"),
        (Access::Read, None) if resolved.is_dir() => return None,
        (Access::Read, None) => ("Read", resolved, ""),
    };
    let anchors = [("/", places.root.as_path()), ("~/", &places.home), ("//", Path::new("/"))];
    let (anchor, inside) =
        anchors.into_iter().find_map(|(anchor, base)| Some((anchor, path.strip_prefix(base).ok()?)))?;
    let inside = inside.to_str().filter(|inside| !inside.is_empty() && !inside.contains(char::is_control))?;
    Some(format!("{tool}({anchor}{}{below})", path_pattern::escaped(inside)))
}
