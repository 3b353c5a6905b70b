//! The commands that test and lint a project, as its own files give them away.

use std::path::Path;

use serde_json::Value;

use crate::config::Settings;
use crate::policy::Policy;
use crate::workspace::read_text;

const MAX_FILE_BYTES: u64 = 256 << 10;
/// A file, and the commands of a project that has it.
const BUILD_FILES: [(&str, &str, Option<&str>); 7] = [
    ("Cargo.toml", "cargo test", Some("cargo clippy")),
    ("go.mod", "go test ./...", Some("go vet ./...")),
    ("gradlew", "./gradlew test", None),
    ("pom.xml", "mvn test", None),
    ("mix.exs", "mix test", None),
    (".rspec", "bundle exec rspec", None),
    ("Package.swift", "swift test", None),
];
const TASK_RUNNERS: [(&str, &str); 3] = [("justfile", "just"), ("Justfile", "just"), ("Makefile", "make")];
const NODE_LOCK_FILES: [(&str, &str); 3] = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun")];
const PYTHON_LOCK_FILES: [(&str, &str); 2] = [("uv.lock", "uv run "), ("poetry.lock", "poetry run ")];
const PYTHON_SETTINGS: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];
/// Words of a command that only say how its program is started.
const LAUNCHER_WORDS: [&str; 12] =
    ["bash", "bundle", "env", "exec", "poetry", "python", "python3", "run", "sh", "time", "timeout", "uv"];
const SEPARATORS: [char; 6] = [';', '&', '|', '(', ')', '\n'];
const SOURCE_EXTENSIONS: [&str; 28] = [
    "c", "cc", "cjs", "cpp", "cs", "dart", "ex", "exs", "go", "h", "hpp", "hs", "java", "js", "jsx", "kt", "lua",
    "mjs", "php", "py", "rb", "rs", "scala", "svelte", "swift", "ts", "tsx", "vue",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ProjectCommands {
    pub test: Option<String>,
    pub lint: Option<String>,
}

impl ProjectCommands {
    /// It blocks.
    pub fn find(root: &Path, settings: &Settings, policy: &Policy) -> Self {
        let read = |name: &str| {
            Some(root.join(name))
                .filter(|path| path.is_file() && policy.may_read(path))
                .and_then(|path| read_text(&path, MAX_FILE_BYTES))
        };
        let found = Self::from_files(&|name| root.join(name).exists(), &read);
        let test = settings.test_command.clone().or(found.test);
        Self { test: test.filter(|test| !test.trim().is_empty()), ..found }
    }

    /// Whether `command` runs the tests, or some of them.
    pub fn is_test(&self, command: &str) -> bool {
        let key_words = |command: &str| -> Vec<String> {
            let is_key = |word: &&str| {
                !word.starts_with('-')
                    && !word.contains('=')
                    && !LAUNCHER_WORDS.contains(word)
                    && word.contains(char::is_alphabetic)
            };
            command.split_whitespace().map(program_name).filter(is_key).map(str::to_owned).collect()
        };
        let wanted =
            self.test.as_deref().and_then(|test| test.rsplit(SEPARATORS).next()).map(key_words).unwrap_or_default();
        let is_run =
            |ran: Vec<String>| ran.first() == wanted.first() && wanted.get(1).is_none_or(|task| ran.contains(task));
        !wanted.is_empty() && command.split(SEPARATORS).map(key_words).any(is_run)
    }

    /// A task that the project has named comes before what its language suggests.
    fn from_files(exists: &dyn Fn(&str) -> bool, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let tasks = TASK_RUNNERS.into_iter().filter_map(|(file, runner)| {
            let text = read(file)?;
            let defines = |name: &str| {
                text.lines().any(|line| {
                    line.strip_prefix(name)
                        .is_some_and(|rest| rest.trim_start().starts_with(':') && !rest.contains(":="))
                })
            };
            let command = |name| defines(name).then(|| format!("{runner} {name}"));
            Some(Self { test: command("test"), lint: command("lint") })
        });
        let built = BUILD_FILES.into_iter().filter(|(file, ..)| exists(file));
        let built = built.map(|(_, test, lint)| Self { test: Some(test.to_owned()), lint: lint.map(str::to_owned) });
        let all = tasks.chain(built).chain([Self::of_python(exists, read), Self::of_node(exists, read)]);
        all.fold(Self::default(), |first, next| Self { test: first.test.or(next.test), lint: first.lint.or(next.lint) })
    }

    fn of_node(exists: &dyn Fn(&str) -> bool, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let Some(package) = read("package.json").and_then(|text| text.parse::<Value>().ok()) else {
            return Self::default();
        };
        let manager = NODE_LOCK_FILES.into_iter().find(|(file, _)| exists(file)).map_or("npm", |(_, manager)| manager);
        // `npm init` writes a test script that only fails.
        let defines =
            |name: &str| package["scripts"][name].as_str().is_some_and(|script| !script.contains("no test specified"));
        let command = |name| defines(name).then(|| format!("{manager} run {name}"));
        Self { test: command("test"), lint: command("lint") }
    }

    fn of_python(exists: &dyn Fn(&str) -> bool, read: &dyn Fn(&str) -> Option<String>) -> Self {
        let settings: String = PYTHON_SETTINGS.into_iter().filter_map(read).collect();
        let launcher =
            PYTHON_LOCK_FILES.into_iter().find(|(file, _)| exists(file)).map_or("", |(_, launcher)| launcher);
        let uses = |program: &str, files: &[&str]| settings.contains(program) || files.iter().any(|file| exists(file));
        Self {
            test: uses("pytest", &["pytest.ini", "conftest.py", "tests/conftest.py"])
                .then(|| format!("{launcher}pytest")),
            lint: uses("ruff", &["ruff.toml", ".ruff.toml"]).then(|| format!("{launcher}ruff check")),
        }
    }
}

pub fn is_source_file(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
}

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(files: &[(&str, &str)]) -> ProjectCommands {
        let read = |name: &str| files.iter().find(|(file, _)| *file == name).map(|(_, text)| (*text).to_owned());
        ProjectCommands::from_files(&|name| read(name).is_some(), &read)
    }

    #[test]
    fn only_what_the_files_show_is_claimed() {
        let test = |files: &[(&str, &str)]| found(files).test.unwrap_or_default();
        assert_eq!(test(&[("Makefile", "test := 1\ntests:\n"), ("Cargo.toml", "")]), "cargo test");
        assert_eq!(test(&[("Makefile", "all:\r\ntest : all\r\n"), ("Cargo.toml", "")]), "make test");
        assert_eq!(test(&[("package.json", r#"{"scripts": {"test": "vitest"}}"#), ("yarn.lock", "")]), "yarn run test");
        assert_eq!(test(&[("package.json", r#"{"scripts": {"test": "echo no test specified"}}"#)]), "");
        assert_eq!(test(&[("pyproject.toml", "[tool.pytest.ini_options]"), ("uv.lock", "")]), "uv run pytest");
        assert_eq!(test(&[("pyproject.toml", "[project]")]), "");
    }

    #[test]
    fn a_part_of_the_tests_counts_as_a_run() {
        let cases = [
            ("uv run pytest", ".venv/bin/pytest -q tests/a.py|tail", true),
            ("uv run pytest", "cat pytest.ini", false),
            ("npm run test", "cd web && npm test -- a", true),
            ("go test ./...", "go test ./pkg", true),
            ("cargo test", "cargo build", false),
            ("make test", "make build; ls test; echo run make test", false),
            ("pytest", "A=1 timeout 60 python3 -m pytest", true),
            ("./gradlew test", "./gradlew test --tests A", true),
        ];
        for (test, command, expected) in cases {
            assert_eq!(
                ProjectCommands { test: Some(test.to_owned()), lint: None }.is_test(command),
                expected,
                "{command}"
            );
        }
    }
}
