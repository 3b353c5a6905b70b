//! Saving one setting, or one item of a list.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use toml::Value;
use toml_edit::Item;

use super::assignment::Source;
use super::file::{LOCAL_FILE, USER_FILE, edit, lock, slot};
use super::{Paths, own, trust};
use crate::sys::{files, paths};

/// Sets one key of the user's own settings.
pub fn save_user_setting(paths: &Paths, key: &str, value: Value) -> Result<()> {
    let key: Vec<String> = key.split('.').map(str::to_owned).collect();
    own::value(key.clone(), value.clone(), &Source::Flag("the setting to save"))?;
    let _lock = lock(paths)?;
    edit(&paths.config.join(USER_FILE), paths, |document| {
        let slot = slot(document, &key)?;
        let mut new = editable(&value)?;
        if let Some(old) = slot.as_value() {
            *new.decor_mut() = old.decor().clone();
        }
        *slot = Item::Value(new);
        Ok(())
    })
}

/// Adds to a list in the project's local settings. The user chose the item, so it needs no trust prompt.
pub fn save_local_item(paths: &Paths, list_key: &str, item: Value) -> Result<()> {
    let key: Vec<String> = list_key.split('.').map(str::to_owned).collect();
    let chosen = own::value(key.clone(), Value::Array(vec![item.clone()]), &Source::Flag("the setting to save"))?;
    let (path, ignore_file) = local_files(paths)?;
    let _lock = lock(paths)?;
    hide_from_git(&ignore_file).with_context(|| format!("cannot save {}", paths.shown(&ignore_file)))?;
    // Record trust first, so that no other process can load the item while it is untrusted.
    for assignment in &chosen {
        trust::trust_assignment(paths, assignment)?;
    }
    edit(&path, paths, |document| {
        let list = slot(document, &key)?.or_insert(toml_edit::value(toml_edit::Array::new()));
        push(list.as_array_mut().with_context(|| format!("{list_key} is not a list"))?, &item)
    })
}

/// Takes an item out of a list in the project's local settings, if it is there.
pub fn remove_local_item(paths: &Paths, list_key: &str, item: &Value) -> Result<()> {
    let (path, _) = local_files(paths)?;
    if !path.exists() {
        return Ok(());
    }
    let _lock = lock(paths)?;
    edit(&path, paths, |document| {
        let found = list_key
            .split('.')
            .try_fold(document.as_item_mut(), |table, name| table.as_table_like_mut()?.get_mut(name));
        if let Some(list) = found.and_then(Item::as_array_mut) {
            list.retain(|old| !is_same(old, item));
        }
        Ok(())
    })
}

/// The local settings, and the file that hides them from git.
fn local_files(paths: &Paths) -> Result<(PathBuf, PathBuf)> {
    let path = paths.checkout.join(LOCAL_FILE);
    let ignore_file = path.with_file_name(".gitignore");
    // With a symlink, a cloned project could redirect this write to any of the user's files.
    if let Some(link) = [&path, &ignore_file].into_iter().find(|path| paths::resolve(path) != **path) {
        bail!("cannot save {}: it lies behind a link. Replace the link with a plain file or folder", paths.shown(link));
    }
    Ok((path, ignore_file))
}

fn editable(value: &Value) -> Result<toml_edit::Value> {
    Ok(value.to_string().parse()?)
}

fn is_same(written: &toml_edit::Value, item: &Value) -> bool {
    written.clone().decorated("", "").to_string().parse::<Value>().is_ok_and(|written| written == *item)
}

/// Appends on a line of its own, after any comment on the last item, unless the item is there already.
fn push(list: &mut toml_edit::Array, item: &Value) -> Result<()> {
    if list.iter().any(|old| is_same(old, item)) {
        return Ok(());
    }
    let mut between = String::new();
    if let Some(last) = list.iter_mut().last() {
        between.extend(last.decor().suffix().and_then(|suffix| suffix.as_str()));
        last.decor_mut().set_suffix("");
    }
    between.extend(list.trailing().as_str());
    list.push_formatted(editable(item)?.decorated(format!("{}\n    ", between.trim_end()), ""));
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    Ok(())
}

/// Writes an ignore file that also ignores itself, so `git status` and the project's `.gitignore` do not change.
fn hide_from_git(ignore_file: &Path) -> std::io::Result<()> {
    let lines = match files::read_text_file(ignore_file)? {
        None => "/.gitignore\n/config.local.toml\n",
        Some(old) if old.lines().any(|line| line.trim().trim_start_matches('/') == "config.local.toml") => {
            return Ok(());
        }
        Some(_) => "\n/config.local.toml\n",
    };
    if let Some(folder) = ignore_file.parent() {
        fs::create_dir_all(folder)?;
    }
    File::options().append(true).create(true).open(ignore_file)?.write_all(lines.as_bytes())
}
