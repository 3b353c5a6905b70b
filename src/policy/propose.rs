//! Proposes the allow rule to save when the user answers "always".

use std::path::Path;

use super::shell::{Run, UNKNOWN, base_name, in_list, is_interpreter};
use super::{FileAccess, path_pattern};
use crate::config::Paths;

const MAX_EXACT_BYTES: usize = 300;

/// Programs and subcommands, separated by commas, that build, check or make something new whatever follows them.
/// Anything else may have a form that destroys, as `git checkout` and `make test clean` do, and is proposed exactly.
const ROUTINE: &str = "black,clang-format,ctest,eslint,flake8,gofmt,isort,jest,mkdir,mktemp,mocha,mypy,phpunit,prettier,\
    pylint,pyright,pytest,rspec,rubocop,rustfmt,shellcheck,touch,tsc,unittest,vitest,\
    biome check,biome format,biome lint,bun test,bundle install,cmake --build,composer install,deno check,deno fmt,\
    deno lint,deno test,dotnet build,dotnet test,golangci-lint run,mix compile,mix format,mix test,playwright test,\
    cargo add,cargo bench,cargo build,cargo check,cargo clippy,cargo doc,cargo fetch,cargo fmt,cargo metadata,\
    cargo nextest,cargo test,cargo tree,\
    git add,git blame,git commit,git diff,git log,git ls-files,git rev-parse,git show,git status,\
    go build,go doc,go fmt,go get,go list,go mod download,go mod tidy,go test,go vet,\
    npm audit,npm ci,npm install,npm ls,npm outdated,npm test,npm view,pnpm add,pnpm install,pnpm test,yarn add,\
    yarn install,yarn test,pip download,pip freeze,pip install,pip list,pip show,poetry add,poetry install,\
    ruff check,ruff format,swift build,swift test,terraform fmt,terraform validate,uv add,uv lock,uv pip install";
/// The word after one of these names a script of the project, to which the rest is passed.
const SCRIPT_RUNNERS: &str = "bun run,composer run,deno task,npm run,pnpm run,yarn run";
/// What follows one of these is a command of its own.
const LAUNCHERS: &str = "bundle exec,bunx,npx,pipenv run,pnpm exec,poetry run,uv run,uvx";

pub fn for_command(run: &Run) -> Option<String> {
    let words: Vec<&str> = [run.program()].into_iter().chain(run.arguments().iter().map(String::as_str)).collect();
    // An interpreter that is fed its program does something else each time.
    let is_fed = is_interpreter(run.program()) && run.arguments().iter().all(|word| word.starts_with('-'));
    let prefix = prefix_length(&words).or_else(|| script_prefix_length(&words).filter(|_| !run.is_standard()));
    pattern(run, prefix.map(|count| count - 1)).filter(|_| !is_fed).map(|pattern| format!("Bash({pattern})"))
}

/// How many leading words identify what a command does. `None` if the remaining words cannot be a wildcard.
fn prefix_length(words: &[&str]) -> Option<usize> {
    let (program, arguments) = words.split_first()?;
    let program = base_name(program);
    let listed = |list: &str| {
        let named = || [if program == "pip3" { "pip" } else { program }].into_iter().chain(arguments.iter().copied());
        let lengths = list.split(',').map(|entry| (entry, entry.split(' ').count()));
        lengths.filter(|(entry, length)| named().take(*length).eq(entry.split(' '))).map(|(_, length)| length).max()
    };
    let after = |count: usize, inner: fn(&[&str]) -> Option<usize>| Some(count + inner(words.get(count..)?)?);
    if let Some(count) = listed(LAUNCHERS) {
        after(count, prefix_length)
    } else if let Some(count) = listed(SCRIPT_RUNNERS) {
        words.get(count).filter(|script| !script.starts_with('-')).map(|_| count + 1)
    } else if program.starts_with("python") && arguments.first() == Some(&"-m") {
        after(2, prefix_length)
    } else if is_interpreter(program) && !in_list("bun deno", program) || in_list("sh bash", program) {
        after(1, script_prefix_length)
    } else {
        listed(ROUTINE)
    }
}

/// A script's first argument may say what it does, as in `manage.py test` and `manage.py flush`, unless it is a path.
fn script_prefix_length(words: &[&str]) -> Option<usize> {
    let [script, first, ..] = words else { return None };
    let is_path = first.contains(['/', '.']) && !first.starts_with('-');
    (!script.starts_with(['-', '+'])).then_some(if is_path { 1 } else { 2 })
}

/// The inside of a rule: the program and `arguments` of its arguments with a star, or else the exact command.
pub fn pattern(run: &Run, arguments: Option<usize>) -> Option<String> {
    let is_plain = |word: &&String| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=+@,".contains(c)) && !word.ends_with(':')
    };
    let all: Vec<&String> = run.environment.iter().chain(&run.words).collect();
    let kept = all.get(..arguments.map_or(all.len(), |count| run.environment.len() + 1 + count))?;
    let pattern = if kept.iter().all(is_plain) && (arguments.is_some() || !run.written.contains(['*', '(', '$', '`'])) {
        let words = kept.iter().map(|word| word.as_str());
        words.chain(arguments.map(|_| "*")).collect::<Vec<_>>().join(" ")
    } else {
        let is_fixed = !all.iter().any(|word| word.contains(UNKNOWN)) && !run.written.contains(['\n', '$', '`', '\\']);
        is_fixed.then(|| run.written.replace('*', "\\*"))?
    };
    (pattern.len() <= MAX_EXACT_BYTES).then_some(pattern)
}

/// One file to change. To read, its folder, unless that is the home folder or near the top of the file system.
pub fn for_path(access: FileAccess, resolved: &Path, paths: &Paths) -> Option<String> {
    let is_narrow = |folder: &&Path| {
        folder.components().count() > 2 && !paths.home.starts_with(folder) && !paths.root.starts_with(folder)
    };
    let folder = if resolved.is_dir() { Some(resolved) } else { resolved.parent() };
    let (tool, path, below) = match (access, folder.filter(is_narrow)) {
        (FileAccess::Write, _) => ("Edit", resolved, ""),
        (FileAccess::Read, Some(folder)) => ("Read", folder, "/**"),
        (FileAccess::Read, None) if resolved.is_dir() => return None,
        (FileAccess::Read, None) => ("Read", resolved, ""),
    };
    let anchors = [("/", paths.root.as_path()), ("~/", &paths.home), ("//", Path::new("/"))];
    let (anchor, inside) =
        anchors.into_iter().find_map(|(anchor, base)| Some((anchor, path.strip_prefix(base).ok()?)))?;
    let inside = inside.to_str().filter(|inside| !inside.is_empty() && !inside.contains(char::is_control))?;
    Some(format!("{tool}({anchor}{}{below})", path_pattern::escaped(inside)))
}
