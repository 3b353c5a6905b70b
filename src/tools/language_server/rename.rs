//! A rename, as edits that are reviewed like any other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::occurrences::offsets;
use crate::lsp::{LanguageServers, MAX_DOCUMENT_BYTES, apply_edits, path_of};
use crate::sys::{blocking, paths, text};
use crate::tools::{FileEdit, FileEdits, Prepared, Scope, write};
use crate::workspace::{read_text, text_of};

const MAX_FILES: usize = 500;
const MAX_LISTED: usize = 30;

/// `users` are the files that have the old name.
pub async fn prepare(
    servers: &LanguageServers,
    file: PathBuf,
    asked: Value,
    old_name: &str,
    users: Vec<PathBuf>,
    scope: &Scope,
) -> Result<Prepared> {
    let ask = async |files: &[PathBuf]| {
        by_file(&servers.request(&scope.paths, files, "textDocument/rename", asked.clone()).await?)
    };
    let mut files = [vec![file], users.clone()].concat();
    let mut edits = ask(&files).await?;
    ensure!(edits.len() <= MAX_FILES, "The rename would change over {MAX_FILES} files. Do it with a command.");
    // The server's copy of a file that is not open may be out of date, and its edits would then land in the wrong place.
    if edits.keys().any(|path| !files.contains(path)) {
        files.extend(edits.into_keys());
        edits = ask(&files).await?;
    }
    ensure!(!edits.is_empty(), "The language server finds nothing to rename there. Check the line and the name.");
    // The edits do not rest on what the model has read.
    let scope = Scope { seen: Arc::default(), ..scope.clone() };
    let old_name = old_name.to_owned();
    blocking(move || {
        let mut files = Vec::new();
        for (path, edits) in edits {
            let is_inside = scope.paths.workspace().any(|folder| paths::resolve(&path).starts_with(folder));
            ensure!(is_inside, "The rename would change {}, which is outside the workspace.", path.display());
            let (path, target) = write::open(&path.to_string_lossy(), &scope)?;
            files.push(FileEdit::new(path, target.change_text(|text| apply_edits(text, &edits))?));
        }
        let summary = Some(summary(&files, &old_name, &users, &scope.paths.cwd));
        Ok(FileEdits { files, summary, ..FileEdits::default() }.prepared(&scope.paths))
    })
    .await
}

/// A server may miss a place, and leaves comments and docs alone.
fn summary(edits: &[FileEdit], old_name: &str, users: &[PathBuf], cwd: &Path) -> String {
    let changed = text::listed(edits.iter().map(|edit| paths::shown(&edit.path, cwd)), MAX_LISTED);
    let mut places = Vec::new();
    for path in users {
        let edited = edits.iter().find(|edit| edit.change.path == *path).map(|edit| text_of(&edit.change.after));
        let text = edited.unwrap_or_else(|| read_text(path, MAX_DOCUMENT_BYTES)).unwrap_or_default();
        let lines = (1..).zip(text.lines()).filter(|(_, line)| offsets(line, old_name).next().is_some());
        places.extend(lines.map(|(number, _)| format!("{}:{number}", paths::shown(path, cwd))));
    }
    match places.is_empty() {
        true => format!("Renamed in {changed}. The old name is nowhere else."),
        false => format!(
            "Renamed in {changed}.\n{old_name} still stands at {}. Check whether those mean the same thing.",
            text::listed(places, MAX_LISTED)
        ),
    }
}

/// The text edits of a `WorkspaceEdit`, in either of its forms.
fn by_file(edit: &Value) -> Result<BTreeMap<PathBuf, Vec<Value>>> {
    let listed: Vec<(Value, &Value)> = match edit["documentChanges"].as_array() {
        Some(changes) => {
            changes.iter().map(|change| (change["textDocument"]["uri"].clone(), &change["edits"])).collect()
        }
        None => {
            edit["changes"].as_object().into_iter().flatten().map(|(uri, edits)| (uri.as_str().into(), edits)).collect()
        }
    };
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (uri, edits) in listed {
        let (path, edits) = path_of(&uri)
            .zip(edits.as_array())
            .context("The rename would move files, which this tool cannot. Do it by hand.")?;
        files.entry(path).or_default().extend(edits.iter().cloned());
    }
    files.retain(|_, edits| !edits.is_empty());
    Ok(files)
}
