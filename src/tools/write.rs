//! Creates a file, or replaces one that the model has seen whole.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Prepared, Scope, Tool, Work, parse_arguments, spec_of};
use crate::config::Paths;
use crate::policy::EDIT_RULE;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{EditFormat, Effect, FileChange, ToolSpec};
use crate::sys::{blocking, paths};
use crate::tools::Definition;
use crate::workspace::EditTarget;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Edit,
        is_essential: true,
        changes_state: true,
        edit_format: Some(EditFormat::Replace),
        path_rules_of: Some(EDIT_RULE),
        ..ToolTraits::named("Write")
    },
    build: |_| Some(Arc::new(Write)),
};

pub struct Write;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    file_path: String,
    content: String,
}

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Creates a file and its folders, or replaces a file that you have read in full. Prefer Edit for changes.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { file_path, content } = parse_arguments(arguments)?;
        propose(&file_path, scope, move |target| target.write(&content)).await
    }

    fn declared_effects(&self, arguments: &Arguments, paths: &Paths) -> Vec<Effect> {
        declared_effects(arguments, paths)
    }
}

/// Prepares the change that `make` works out for the file.
pub(super) async fn propose(
    file_path: &str,
    scope: &Scope,
    make: impl FnOnce(EditTarget) -> Result<FileChange> + Send + 'static,
) -> Result<Prepared> {
    let file_path = file_path.to_owned();
    let scope = scope.clone();
    blocking(move || {
        let (path, target) = open(&file_path, &scope)?;
        let title = paths::shown(&path, &scope.paths.cwd);
        Ok(Prepared { title, effects: vec![Effect::Write(path)], work: Work::Edit(make(target)?) })
    })
    .await
}

/// The absolute path, and the file as the model may change it. It blocks.
pub(super) fn open(file_path: &str, scope: &Scope) -> Result<(PathBuf, EditTarget)> {
    ensure!(!file_path.is_empty() && !file_path.ends_with('/'), "file_path names no file. Give the path of one.");
    let path = scope.paths.absolute(file_path);
    let name = paths::shown(&path, &scope.paths.cwd);
    scope.paths.temp.will_write(&path)?;
    let target = EditTarget::open(&scope.paths.temp.resolve(&path), name, &scope.seen, &scope.staged)?;
    Ok((path, target))
}

pub(super) fn declared_effects(arguments: &Arguments, paths: &Paths) -> Vec<Effect> {
    effects_of_editing(arguments.get("file_path").and_then(|path| path.as_str()).map(|path| paths.absolute(path)))
}

pub(super) fn effects_of_editing(files: impl IntoIterator<Item = PathBuf>) -> Vec<Effect> {
    files.into_iter().flat_map(|path| [Effect::Read(path.clone()), Effect::Write(path)]).collect()
}
