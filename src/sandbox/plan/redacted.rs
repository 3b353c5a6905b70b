//! Copies of hidden files that hold plain settings beside their secrets, without the secrets.
//!
//! Hidden whole, `~/.npmrc` would send npm to the public registry and let it run install scripts, without a word.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Scratch;
use crate::sys::files;

type Redact = fn(&str) -> String;

/// The file in the home folder, the variable that names another place for it or its folder, and how it is redacted.
const FILES: [(&str, &str, Redact); 4] = [
    (".npmrc", "npm_config_userconfig", lines),
    (".pypirc", "", lines),
    (".aws/config", "AWS_CONFIG_FILE", aws),
    (".docker/config.json", "DOCKER_CONFIG", docker),
];
const SECRET_WORDS: [&str; 10] =
    ["auth", "token", "pass", "secret", "key", "credential", "otp", "username", "email", "cookie"];
const AWS_KEYS: [&str; 6] = ["region", "output", "endpoint_url", "ca_bundle", "retry_mode", "max_attempts"];
const DOCKER_KEYS: [&str; 4] = ["currentContext", "experimental", "features", "cliPluginsExtraDirs"];

#[derive(Clone, Debug)]
pub struct Redacted {
    /// In the home folder.
    pub name: &'static str,
    /// The hidden file, or the hidden folder that holds it.
    pub hidden: PathBuf,
    /// Takes the place of `hidden`.
    pub placeholder: PathBuf,
    /// For where nothing can be mounted.
    pub variable: Option<(&'static str, PathBuf)>,
}

/// A copy for each such file that `hidden` covers. One that a rule denies stays hidden whole.
pub fn copies(
    home: &Path,
    hidden: &[PathBuf],
    denies: &dyn Fn(&Path) -> bool,
    scratch: &Scratch,
) -> io::Result<Vec<Redacted>> {
    let mut copies = Vec::new();
    for (name, variable, redact) in FILES {
        let Some(Ok(real)) = Some(home.join(name)).filter(|path| path.exists() && !denies(path)).map(fs::canonicalize)
        else {
            continue;
        };
        let Some(hidden) = hidden.iter().find(|at| **at == real || real.parent() == Some(at)) else { continue };
        let Ok(Some(text)) = files::read_text_file(&real) else { continue };
        let text = redact(&text);
        // Named after its content, since running commands still use an earlier one.
        let folder = scratch
            .path
            .join(format!("settings-{:.16}", blake3::hash(format!("{name}{text}").as_bytes()).to_hex().as_str()));
        let copy = folder.join(Path::new(name).file_name().unwrap_or_default());
        if !copy.exists() {
            files::save(&copy, text.as_bytes())?;
        }
        let location = if variable == "DOCKER_CONFIG" { &folder } else { &copy };
        let variable = (!variable.is_empty()).then(|| (variable, location.clone()));
        copies.push(Redacted {
            name,
            hidden: hidden.clone(),
            placeholder: if *hidden == real { copy } else { folder },
            variable,
        });
    }
    Ok(copies)
}

fn lines(text: &str) -> String {
    let is_plain = |key: &str| {
        let key = key.to_lowercase();
        // The name of a scope may hold any word.
        key.starts_with('@') && key.ends_with(":registry")
            || !key.starts_with("//") && !SECRET_WORDS.iter().any(|word| key.contains(word))
    };
    ini(text, is_plain)
}

fn aws(text: &str) -> String {
    ini(text, |key| AWS_KEYS.contains(&key))
}

/// Keeps the headers and the entries with plain keys. Comments go, since they often hold an old token.
fn ini(text: &str, is_plain: impl Fn(&str) -> bool) -> String {
    let mut kept = "# The sandbox has left out the secrets.\n".to_owned();
    // The indent of the last entry, and whether it was kept. A line that is indented further continues it.
    let mut entry: Option<(usize, bool)> = None;
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        let indent = line.len() - line.trim_start().len();
        let before_colon = || line.split_once(": ").map(|(key, _)| key).or_else(|| line.trim_end().strip_suffix(':'));
        let key = line.split_once('=').map(|(key, _)| key).or_else(before_colon).map(str::trim);
        let is_kept = match (entry.filter(|(above, _)| indent > *above), key) {
            (Some((_, is_kept)), None) => is_kept,
            (_, None) => {
                entry = None;
                line.trim().starts_with('[') && line.trim().ends_with(']')
            }
            (_, Some(key)) => entry.insert((indent, is_plain(key))).1,
        };
        if is_kept {
            let line = line.split(" #").next().and_then(|line| line.split(" ;").next()).unwrap_or_default();
            kept.extend([&without_tokens(line), "\n"]);
        }
    }
    kept
}

/// An address with a token in its path then fails, which is better than falling back to a public one.
fn without_tokens(line: &str) -> String {
    static LOGIN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"://[^/\s]*@").ok());
    static WORD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[A-Za-z0-9_]{20,}|[0-9A-Fa-f-]{36}").ok());
    let (Some(login), Some(word)) = (&*LOGIN, &*WORD) else { return String::new() };
    let hide = |found: &regex::Captures| {
        let is_random = found[0].contains(|c: char| c.is_ascii_digit());
        if is_random { "hidden-by-the-sandbox".to_owned() } else { found[0].to_owned() }
    };
    word.replace_all(&login.replace_all(line, "://"), hide).into_owned()
}

fn docker(text: &str) -> String {
    let mut settings: serde_json::Map<_, _> = serde_json::from_str(text).unwrap_or_default();
    settings.retain(|key: &String, _| DOCKER_KEYS.contains(&key.as_str()) || key.ends_with("Format"));
    serde_json::Value::Object(settings).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_stay_and_secrets_go() {
        let text = "registry=https://me:dummy@r.test/\n@auth0:registry=https://s.test/dummy0123456789012345678/\n\
            ; _authToken=dummy\n//r.test/:_authToken=dummy\n_auth = dummy\nignore-scripts=true # dummy\ndummy\n\
            [distutils]\nindex-servers =\n  own\n[own]\n  repository: https://p.test\n  password:\n    dummy\n";
        let kept = lines(text);
        let expected =
            ["registry=https://r.test/", "@auth0:registry", "ignore-scripts=true", "  own", "https://p.test"];
        assert!(expected.iter().all(|part| kept.contains(part)) && !kept.contains("dummy"), "{kept}");
    }
}
