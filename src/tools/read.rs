//! Reads a page of a text file, or a picture.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::ToolCall;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, ToolSpec};
use crate::sys::{blocking, paths};
use crate::tools::Definition;
use crate::workspace::{self, ReadOutput};

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Read, is_essential: true, ..ToolTraits::named("Read") },
    build: |_| Some(Arc::new(Read)),
};

pub struct Read;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Reads a text file (up to 2000 lines a call) or an image. Each line starts with its number and →, \
             which are not part of the file.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { file_path, offset, limit } = parse_arguments(arguments)?;
        ensure!(!file_path.is_empty(), "file_path is empty. Give the path of a file.");
        let path = scope.paths.absolute(file_path);
        let name = paths::shown(&path, &scope.paths.cwd);
        let first = offset.unwrap_or(1).saturating_sub(1);
        let limit = limit.filter(|limit| *limit > 0);
        scope.paths.temp.will_read(&path);
        // Resolved now, so that a symlink cannot be retargeted after the permission check.
        let resolved = scope.paths.temp.resolve(&path);
        Ok(Prepared::run(name.clone(), vec![Effect::Read(path)], move |call| {
            blocking(move || {
                Ok(match workspace::read(&resolved, &name, first, limit, || call.cancel.is_cancelled())? {
                    ReadOutput::Page { summary, text, seen } => {
                        Output { seen: Vec::from_iter(seen), ..Output::new(summary, text) }
                    }
                    ReadOutput::Image(image) => {
                        let summary = format!("image, {}×{}", image.width, image.height);
                        Output { images: vec![image], ..Output::new(&summary, format!("{name}: {summary}")) }
                    }
                })
            })
        }))
    }
}

/// For a file that the user named.
pub fn read_call(file: &str) -> ToolCall {
    ToolCall::by_user(DEFINITION.traits.name, Arguments::from_iter([("file_path".to_owned(), file.into())]))
}
