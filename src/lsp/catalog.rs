//! Which server is for which files.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::config::Config;
use crate::sys::paths;

/// The name, the extensions, and the commands, of which the first that is installed is used.
const BUILT_IN: [(&str, &str, &[&str]); 5] = [
    ("rust", "rs", &["rust-analyzer"]),
    ("python", "py pyi", &["basedpyright-langserver --stdio", "pyright-langserver --stdio", "ty server", "pylsp"]),
    (
        "typescript",
        "ts tsx mts cts js jsx mjs cjs",
        &["tsc --lsp --stdio", "tsgo --lsp --stdio", "typescript-language-server --stdio"],
    ),
    ("go", "go", &["gopls"]),
    ("c", "c h cc cpp cxx hpp", &["clangd"]),
];
/// Where a project keeps its own tools.
const PROJECT_BINS: [&str; 3] = ["node_modules/.bin", ".venv/bin", "venv/bin"];
/// The first version of TypeScript whose compiler is also a server.
const FIRST_TSC_SERVER: u32 = 7;

pub struct Catalog {
    /// Those of the settings first.
    entries: Vec<Entry>,
    search_path: String,
}

pub struct Entry {
    pub name: String,
    extensions: Vec<String>,
    candidates: &'static [&'static str],
    command: OnceLock<Option<Vec<String>>>,
}

impl Catalog {
    pub fn new(config: &Config, finds_installed: bool) -> Result<Self> {
        let set = &config.settings.lsp;
        let mut entries = Vec::new();
        for (name, server) in set.iter().filter(|(_, server)| !server.command.is_empty()) {
            let usual = BUILT_IN.iter().filter(|(known, ..)| known == name && server.extensions.is_empty());
            let written =
                server.extensions.iter().map(String::as_str).chain(usual.flat_map(|(_, it, _)| it.split(' ')));
            let extensions: Vec<_> =
                written.map(|it| it.trim().trim_start_matches(['*', '.']).to_lowercase()).collect();
            ensure!(
                !extensions.is_empty(),
                "[lsp.{name}] needs the files that it is for, such as extensions = [\"py\"]"
            );
            entries.push(Entry {
                name: name.clone(),
                extensions,
                candidates: &[],
                command: Some(server.command.clone()).into(),
            });
        }
        for (name, extensions, candidates) in
            BUILT_IN.into_iter().filter(|(name, ..)| finds_installed && !set.contains_key(*name))
        {
            let extensions = extensions.split(' ').map(str::to_owned).collect();
            entries.push(Entry { name: name.to_owned(), extensions, candidates, command: OnceLock::new() });
        }
        let own = PROJECT_BINS.iter().map(|bin| format!("{}:", config.paths.root.join(bin).display()));
        Ok(Self { entries, search_path: own.collect::<String>() + config.env.get("PATH").unwrap_or_default() })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entry_for(&self, path: &Path) -> Option<&Entry> {
        let extension = path.extension()?.to_str()?;
        self.entries.iter().find(|entry| entry.extensions.iter().any(|it| it.eq_ignore_ascii_case(extension)))
    }

    /// `None` if no server for it is installed. The first call blocks.
    pub fn command<'a>(&self, entry: &'a Entry) -> Option<&'a [String]> {
        let installed = |candidate: &&str| {
            let mut words = candidate.split(' ');
            let program = paths::programs(words.next()?, &self.search_path).find(|program| is_a_server(program))?;
            Some([program.to_str()?].into_iter().chain(words).map(str::to_owned).collect())
        };
        entry.command.get_or_init(|| entry.candidates.iter().find_map(installed)).as_deref()
    }
}

fn is_a_server(program: &Path) -> bool {
    let tsc_version = || {
        let package = std::fs::read(program.canonicalize().ok()?.ancestors().nth(2)?.join("package.json")).ok()?;
        serde_json::from_slice::<Value>(&package).ok()?["version"].as_str()?.split('.').next()?.parse().ok()
    };
    // rustup has a proxy of this name whether or not any toolchain has the program.
    let toolchains = program.ancestors().nth(3).filter(|_| program.ends_with(".cargo/bin/rust-analyzer"));
    if let Some(Ok(toolchains)) = toolchains
        .filter(|_| program.with_file_name("rustup").exists())
        .map(|home| home.join(".rustup/toolchains").read_dir())
    {
        let is_proxy = program.metadata().ok().map(|it| it.len())
            == program.with_file_name("rustup").metadata().ok().map(|it| it.len());
        return !is_proxy || toolchains.flatten().any(|toolchain| toolchain.path().join("bin/rust-analyzer").exists());
    }
    !program.ends_with("tsc") || tsc_version() >= Some(FIRST_TSC_SERVER)
}

/// What the protocol calls the file's language.
pub fn language_of(path: &Path) -> &str {
    match path.extension().and_then(|extension| extension.to_str()).unwrap_or_default() {
        "rs" => "rust",
        "py" | "pyi" => "python",
        "ts" | "mts" | "cts" => "typescript",
        "tsx" => "typescriptreact",
        "js" | "mjs" | "cjs" => "javascript",
        "jsx" => "javascriptreact",
        "h" | "cc" | "cxx" | "hpp" => "cpp",
        "rb" => "ruby",
        "cs" => "csharp",
        "kt" => "kotlin",
        "sh" => "shellscript",
        other => other,
    }
}

/// rust-analyzer's `cargo check` would build the project a second time, and sees only what is on disk. Its own
/// analysis reports an unknown name only among the experimental diagnostics.
pub fn options_for(command: &[String]) -> Value {
    match command.first().is_some_and(|program| program.contains("rust-analyzer")) {
        true => {
            json!({ "checkOnSave": false, "diagnostics": { "experimental": { "enable": true } }, "cachePriming": { "enable": false } })
        }
        false => Value::Null,
    }
}
