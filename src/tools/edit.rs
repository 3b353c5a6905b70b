//! Replaces a piece of a file, and keeps every other byte.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Prepared, Scope, Tool, parse_arguments, spec_of, write};
use crate::config::Paths;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{EditFormat, Effect, ToolSpec};
use crate::tools::Definition;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Edit,
        is_essential: true,
        changes_state: true,
        edit_format: Some(EditFormat::Replace),
        ..ToolTraits::named("Edit")
    },
    build: |_| Some(Arc::new(Edit)),
};

pub struct Edit;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    file_path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

#[async_trait]
impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Replaces old_string with new_string in a file. Copy old_string exactly, without line numbers; it must \
             occur once, unless replace_all is set. Edits in one reply apply in order.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { file_path, old_string, new_string, replace_all } = parse_arguments(arguments)?;
        write::propose(&file_path, scope, move |target| target.edit(&old_string, &new_string, replace_all)).await
    }

    fn declared_effects(&self, arguments: &Arguments, paths: &Paths) -> Vec<Effect> {
        write::declared_effects(arguments, paths)
    }
}
