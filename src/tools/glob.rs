//! Finding files by name.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{SearchLimit, Walk};
use super::{Arguments, MAX_RESULT_CHARS, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::policy::Policy;
use crate::policy::READ_RULE;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, ToolSpec};
use crate::sys::{self, temp, text};
use crate::tools::Definition;

const MAX_LISTED: usize = 500;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Search,
        is_essential: true,
        path_rules_of: Some(READ_RULE),
        ..ToolTraits::named("Glob")
    },
    build: |services| Some(Arc::new(Glob::new(services.policy.clone()))),
};

pub struct Glob {
    policy: Arc<Policy>,
}

impl Glob {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self { policy }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    /// Such as src/**/*.{ts,tsx}. Without a slash it matches at any depth
    pattern: String,
    path: Option<String>,
}

#[async_trait]
impl Tool for Glob {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(DEFINITION.traits.name, "Lists files by name, leaving out what git ignores.")
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { pattern, path } = parse_arguments(arguments)?;
        ensure!(!pattern.trim().is_empty(), "The pattern is blank. Use * for every file.");
        let walk = Walk::new(path.as_deref(), Some(&pattern), &scope.paths, &self.policy)?;
        let title = text::one_line(&path.map_or(pattern.clone(), |path| format!("{pattern} in {path}")), 200);
        Ok(Prepared::run(title, vec![Effect::Read(walk.start.clone())], |call| {
            sys::blocking(move || list(&walk, &SearchLimit::new(call.cancel)))
        }))
    }
}

fn list(walk: &Walk, limit: &SearchLimit) -> Result<Output> {
    let mut files = walk.files(limit)?;
    let users = walk.users_temp_files();
    files.retain(|file| temp::public_name(file).is_none_or(|public| !users.contains(&public)));
    files.extend(users);
    let mut lines = Vec::new();
    let mut bytes = 0;
    for line in files.iter().take(MAX_LISTED).map(|file| walk.shown(file)) {
        bytes += line.len() + 1;
        if bytes > MAX_RESULT_CHARS - 200 {
            break;
        }
        lines.push(line);
    }
    match files.len() - lines.len() {
        0 if files.is_empty() => {
            lines
                .push("No files match. Try a wider pattern; to look in an ignored folder, give it as the path.".into());
        }
        0 => {}
        more => lines.push(format!("[{more} more not shown. Give a narrower pattern or path.]")),
    }
    Ok(Output::new(text::counted(files.len(), "file"), lines.join("\n")))
}
