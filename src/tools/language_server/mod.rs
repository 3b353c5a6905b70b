//! Asks a language server about a name: where it is defined and used, and what renaming it changes.

mod listing;
mod occurrences;
mod rename;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::listing::Listing;
use self::occurrences::is_name_char;
use super::{Arguments, Definition, ModelFacts, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::config::Paths;
use crate::lsp::{LanguageServers, MAX_DOCUMENT_BYTES, Position, uri_of};
use crate::policy::{Policy, READ_RULE};
use crate::protocol::{Effect, ToolKind, ToolSpec, ToolTraits};
use crate::sys::{blocking, paths, text};
use crate::workspace::read_text;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Search, path_rules_of: Some(READ_RULE), ..ToolTraits::named("LSP") },
    build: |services| {
        Some(Arc::new(Lsp { servers: services.language_servers.clone(), policy: services.policy.clone() }))
    },
};

#[derive(Clone)]
struct Lsp {
    servers: Arc<LanguageServers>,
    policy: Arc<Policy>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    operation: Operation,
    file_path: String,
    /// From 1
    line: Option<usize>,
    character: Option<usize>,
    /// The name on that line, in place of character. For workspaceSymbol, what to find
    query: Option<String>,
    new_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Operation {
    #[serde(alias = "definition")]
    GoToDefinition,
    #[serde(alias = "references")]
    FindReferences,
    Hover,
    #[serde(alias = "symbols")]
    DocumentSymbol,
    WorkspaceSymbol,
    GoToImplementation,
    #[schemars(skip)]
    PrepareCallHierarchy,
    IncomingCalls,
    OutgoingCalls,
    Rename,
}

#[async_trait]
impl Tool for Lsp {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "Asks the language server about a name in a file, or renames it in all files.",
        )
    }

    fn spec_for(&self, _: &ModelFacts) -> Option<ToolSpec> {
        (!self.servers.available().is_empty()).then(|| self.spec())
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        let path = scope.paths.absolute(&parameters.file_path);
        let name = paths::shown(&path, &scope.paths.cwd);
        let file = paths::resolve(&path);
        let reading = file.clone();
        let text = blocking(move || read_text(&reading, MAX_DOCUMENT_BYTES)).await;
        let text = text.with_context(|| format!("{name} is not a source file of up to 2 MiB. Check the path."))?;
        let mut asked = json!({ "textDocument": { "uri": uri_of(&file) } });
        let mut symbol = String::new();
        match parameters.operation {
            Operation::DocumentSymbol => {}
            Operation::WorkspaceSymbol => asked = json!({ "query": parameters.query.clone().unwrap_or_default() }),
            _ => {
                let position;
                (position, symbol) = parameters.position_in(&text, &name)?;
                asked["position"] = json!(position);
            }
        }
        if parameters.operation == Operation::Rename {
            asked["newName"] = parameters.new_name.context("Give the newName.")?.into();
            let users = occurrences::files_with(&symbol, &scope.paths, &self.policy).await?;
            return rename::prepare(&self.servers, file, asked, &symbol, users, scope).await;
        }
        let line = parameters.line.map(|line| format!(":{line}")).unwrap_or_default();
        let operation = arguments.get("operation").and_then(Value::as_str).unwrap_or_default();
        let title =
            text::one_line(&format!("{operation} {} in {name}{line}", parameters.query.unwrap_or_default()), 200);
        let tool = self.clone();
        let paths = scope.paths.clone();
        Ok(Prepared::run(title, vec![Effect::Read(path)], async move |_| {
            let answer = tool.ask(parameters.operation, &paths, file.clone(), &symbol, asked).await?;
            Ok(blocking(move || Listing::new(&paths, &tool.policy, file).of(&answer)).await)
        }))
    }

    fn declared_effects(&self, arguments: &Arguments, paths: &Paths) -> Vec<Effect> {
        arguments
            .get("filePath")
            .and_then(Value::as_str)
            .map(|path| Effect::Read(paths.absolute(path)))
            .into_iter()
            .collect()
    }
}

impl Lsp {
    async fn ask(
        &self,
        operation: Operation,
        paths: &Arc<Paths>,
        file: PathBuf,
        symbol: &str,
        mut asked: Value,
    ) -> Result<Value> {
        let method = match operation {
            Operation::GoToDefinition => "textDocument/definition",
            Operation::FindReferences => {
                asked["context"] = json!({ "includeDeclaration": true });
                "textDocument/references"
            }
            Operation::Hover => "textDocument/hover",
            Operation::DocumentSymbol => "textDocument/documentSymbol",
            Operation::WorkspaceSymbol => "workspace/symbol",
            Operation::GoToImplementation => "textDocument/implementation",
            Operation::Rename => bail!("A rename is an edit."),
            Operation::PrepareCallHierarchy | Operation::IncomingCalls | Operation::OutgoingCalls => {
                "textDocument/prepareCallHierarchy"
            }
        };
        let mut files = vec![file];
        if matches!(operation, Operation::FindReferences | Operation::IncomingCalls | Operation::GoToImplementation) {
            files.extend(occurrences::files_with(symbol, paths, &self.policy).await?);
        }
        let answer = self.servers.request(paths, &files, method, asked).await?;
        let (method, item) = match (operation, answer.get(0)) {
            (Operation::IncomingCalls, Some(item)) => ("callHierarchy/incomingCalls", item),
            (Operation::OutgoingCalls, Some(item)) => ("callHierarchy/outgoingCalls", item),
            _ => return Ok(answer),
        };
        self.servers.request(paths, &files, method, json!({ "item": item })).await
    }
}

impl Parameters {
    /// Models miscount columns, so the name counts for more than `character`. Also returns the name that is there.
    fn position_in(&self, text: &str, file: &str) -> Result<(Position, String)> {
        let number = self.line.filter(|line| *line > 0).context("Give the line, counting from 1.")?;
        let line =
            text.lines().nth(number - 1).with_context(|| format!("{file} has no line {number}. Read it again."))?;
        let given = self
            .character
            .map(|column| line.char_indices().nth(column.saturating_sub(1)).map_or(line.len(), |(at, _)| at));
        let offset = match self.query.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => {
                let nearest = occurrences::offsets(line, name).min_by_key(|at| at.abs_diff(given.unwrap_or(0)));
                nearest.with_context(|| format!("Line {number} has no {name}. It is: {}", text::one_line(line, 200)))?
            }
            None => given.context("Give the name in `query`, or its column in `character`.")?,
        };
        let (before, after) = line.split_at(offset);
        let ends = [before.rsplit(|c| !is_name_char(c)).next(), after.split(|c| !is_name_char(c)).next()];
        Ok((Position::after(number - 1, before), ends.into_iter().flatten().collect()))
    }
}
