//! A rename, as edits that are reviewed like any other.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::lsp::{LanguageServers, apply_edits, path_of};
use crate::sys::{blocking, paths};
use crate::tools::{FileEdit, FileEdits, Prepared, Scope, write};

const MAX_FILES: usize = 500;

pub async fn prepare(servers: &LanguageServers, file: PathBuf, asked: Value, scope: &Scope) -> Result<Prepared> {
    let ask = async |files: &[PathBuf]| {
        by_file(&servers.request(&scope.paths, files, "textDocument/rename", asked.clone()).await?)
    };
    let mut files = vec![file];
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
    blocking(move || {
        let mut files = Vec::new();
        for (path, edits) in edits {
            let is_inside = scope.paths.workspace().any(|folder| paths::resolve(&path).starts_with(folder));
            ensure!(is_inside, "The rename would change {}, which is outside the workspace.", path.display());
            let (path, target) = write::open(&path.to_string_lossy(), &scope)?;
            files.push(FileEdit::new(path, target.change_text(|text| apply_edits(text, &edits))?));
        }
        Ok(FileEdits { files, ..FileEdits::default() }.prepared(&scope.paths))
    })
    .await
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
