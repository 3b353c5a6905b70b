//! The hosts that one package manager or service needs together, so that the user is asked about them once.

use crate::protocol::Grant;

const PYPI: &[&str] = &["pypi.org", "files.pythonhosted.org", "pypi.python.org"];
const NPM: &[&str] = &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"];
const GITHUB: &[&str] = &["github.com", "api.github.com", "codeload.github.com", "*.githubusercontent.com"];
const MAVEN: &[&str] = &["repo.maven.apache.org", "repo1.maven.org"];
const GRADLE: &[&str] = &["services.gradle.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"];

struct Ecosystem {
    name: &'static str,
    /// If set, the row applies only to a command that names this program.
    program: Option<&'static str>,
    hosts: &'static [&'static [&'static str]],
}

const fn row(name: &'static str, hosts: &'static [&'static [&'static str]]) -> Ecosystem {
    Ecosystem { name, program: None, hosts }
}

/// The first row that fits is used. Hosts on which anyone can rent space, such as a cloud's storage, are left out.
const ECOSYSTEMS: &[Ecosystem] = &[
    Ecosystem { name: "the sources of pre-commit's hooks", program: Some("pre-commit"), hosts: &[GITHUB, PYPI, NPM] },
    row("PyPI", &[PYPI]),
    row("npm", &[NPM]),
    row("crates.io", &[&["crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"]]),
    row("Go's module proxy", &[&["proxy.golang.org", "sum.golang.org"]]),
    row("Maven Central and Gradle", &[MAVEN, GRADLE]),
    row("RubyGems", &[&["rubygems.org", "index.rubygems.org"]]),
    row("GitHub", &[GITHUB]),
    row("conda", &[&["conda.anaconda.org", "repo.anaconda.com", "conda-mapping.prefix.dev"]]),
    row("Hugging Face", &[&["huggingface.co", "*.huggingface.co", "hf.co", "*.hf.co"]]),
    row("NuGet", &[&["api.nuget.org", "globalcdn.nuget.org"]]),
    row("Packagist", &[&["packagist.org", "repo.packagist.org"]]),
    row("Hex", &[&["repo.hex.pm", "builds.hex.pm"]]),
    row("JSR and Deno", &[&["jsr.io", "npm.jsr.io", "deno.land"]]),
    row("Playwright's browsers", &[&["cdn.playwright.dev", "playwright.download.prss.microsoft.com"]]),
];

/// What to offer when `command` needs `wanted`: all of the host's ecosystem, if it has one.
pub fn widen(wanted: &Grant, command: &str) -> Grant {
    let words = || command.split(|c: char| c.is_whitespace() || "/;&|()".contains(c));
    let applies = |row: &&Ecosystem| row.program.is_none_or(|program| words().any(|word| word == program));
    let grant = |row: &Ecosystem| Grant::Hosts {
        name: row.name.to_owned(),
        hosts: row.hosts.concat().into_iter().map(str::to_owned).collect(),
    };
    ECOSYSTEMS.iter().filter(applies).map(grant).find(|grant| grant.covers(wanted)).unwrap_or_else(|| wanted.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_brings_its_ecosystem_and_no_other() {
        let host = |name: &str| Grant::Host(name.to_owned());
        let opens = |first, command, second| widen(&host(first), command).covers(&host(second));
        assert!(opens("pypi.org", "pip install x", "files.pythonhosted.org"));
        assert!(opens("raw.githubusercontent.com", "make", "github.com"));
        assert!(opens("github.com", ".venv/bin/pre-commit run", "pypi.org"));
        assert!(!opens("github.com", "cat .pre-commit-config.yaml; make", "pypi.org"));
        assert_eq!(widen(&host("notpypi.org"), "pip install x"), host("notpypi.org"));
    }
}
