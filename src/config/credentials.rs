//! The API keys entered on the set-up screen. Errors never quote the file.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;

use super::assignment::Lines;
use super::{Paths, file};

const FORMAT_VERSION: i64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CredentialsFile {
    version: i64,
    keys: BTreeMap<String, String>,
}

pub fn save_credential(paths: &Paths, provider: &str, key: &str) -> Result<()> {
    let path = path(paths);
    let _lock = file::lock(paths)?;
    load(paths)?;
    if path.exists() {
        fs::set_permissions(&path, Permissions::from_mode(0o600))
            .with_context(|| format!("cannot make {} private", paths.shown(&path)))?;
    }
    file::edit(&path, paths, |document| {
        document.insert("version", toml_edit::value(FORMAT_VERSION));
        *file::slot(document, &["keys".to_owned(), provider.to_owned()])? = toml_edit::value(key.trim());
        Ok(())
    })
}

pub(super) fn load(paths: &Paths) -> Result<BTreeMap<String, String>> {
    let path = path(paths);
    let Some(content) = file::read_text(&path, paths)? else { return Ok(BTreeMap::new()) };
    let name = paths.shown(&path);
    let version = content.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
    let stored = match toml::from_str::<CredentialsFile>(&content) {
        Ok(stored) if stored.version <= FORMAT_VERSION => stored,
        Err(error) if version.is_none_or(|version| version <= FORMAT_VERSION) => {
            let line = Lines::of(&content).at(error.span().map_or(0, |span| span.start));
            return Err(anyhow!("{name}:{line}: expected a line such as anthropic = \"KEY\", under [keys]."));
        }
        _ => bail!("{name} was written by a newer longrein. Upgrade, or delete that file."),
    };
    let trimmed = stored.keys.into_iter().map(|(provider, key)| (provider, key.trim().to_owned()));
    Ok(trimmed.filter(|(_, key)| !key.is_empty()).collect())
}

pub(super) fn path(paths: &Paths) -> PathBuf {
    paths.config.join("credentials.toml")
}
