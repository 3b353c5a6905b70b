//! Replaces, inserts or deletes one cell of a Jupyter notebook.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Definition, FileEdit, FileEdits, Prepared, Scope, Tool, parse_arguments, spec_of, write};
use crate::config::Paths;
use crate::policy::EDIT_RULE;
use crate::protocol::{Effect, ToolKind, ToolSpec, ToolTraits};
use crate::sys::blocking;
use crate::workspace::{CellEdit, CellKind};

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Edit,
        changes_state: true,
        is_deferred: true,
        path_rules_of: Some(EDIT_RULE),
        ..ToolTraits::named("NotebookEdit")
    },
    build: |_| Some(Arc::new(NotebookEdit)),
};

struct NotebookEdit;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    notebook_path: String,
    /// As Read shows it. A new cell goes after it, or without one first
    cell_id: Option<String>,
    new_source: Option<String>,
    /// Needed for insert
    cell_type: Option<CellKind>,
    #[serde(default)]
    edit_mode: EditMode,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EditMode {
    #[default]
    Replace,
    Insert,
    Delete,
}

#[async_trait]
impl Tool for NotebookEdit {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Replaces, inserts or deletes a cell of a Jupyter notebook. A replaced cell loses its outputs.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { notebook_path, cell_id, new_source, cell_type: kind, edit_mode } = parse_arguments(arguments)?;
        let cell_id = cell_id.filter(|id| !id.is_empty());
        let id = || cell_id.clone().context("Give the cell_id. Read shows each cell's.");
        let source = || new_source.context("Give the cell's text in new_source.");
        let edit = match edit_mode {
            EditMode::Replace => CellEdit::Replace { id: id()?, source: source()?, kind },
            EditMode::Delete => CellEdit::Delete { id: id()? },
            EditMode::Insert => {
                let kind = kind.context("Give the new cell's cell_type: code or markdown.")?;
                CellEdit::Insert { after: cell_id, source: source()?, kind }
            }
        };
        let scope = scope.clone();
        blocking(move || {
            let (path, target) = write::open(&notebook_path, &scope)?;
            let files = vec![FileEdit::new(path, target.edit_cell(&edit)?)];
            Ok(FileEdits { files, ..FileEdits::default() }.prepared(&scope.paths))
        })
        .await
    }

    fn declared_effects(&self, arguments: &Arguments, paths: &Paths) -> Vec<Effect> {
        write::effects_of_editing(
            arguments.get("notebook_path").and_then(|it| it.as_str()).map(|it| paths.absolute(it)),
        )
    }
}
