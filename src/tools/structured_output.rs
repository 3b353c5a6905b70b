//! The final answer, in the shape that `--json-schema` asks for.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::{Arguments, Definition, Output, Prepared, Scope, Tool};
use crate::protocol::{OfferedTo, ToolKind, ToolSpec, ToolTraits};
use crate::sys::text;

const LOCATION: &str = "urn:longrein:schema";
const MAX_ERROR_CHARS: usize = 2_000;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Answer,
        offered_to: OfferedTo::Lead,
        is_essential: true,
        ..ToolTraits::named("StructuredOutput")
    },
    build: |services| Some(Arc::new(StructuredOutput(services.config.output_schema.clone()?))),
};

struct StructuredOutput(Value);

/// Fails unless it is a schema of an object, which is all that a tool can take.
pub fn check_schema(schema: &Value) -> Result<()> {
    compile(schema)?;
    ensure!(
        schema["type"] == "object",
        "its top level must have \"type\": \"object\"; put anything else in a property"
    );
    Ok(())
}

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex)> {
    let mut schemas = Schemas::new();
    let mut compiler = Compiler::new();
    // Without any scheme, a `$ref` cannot read a file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let invalid = |error| anyhow!("it is not a valid JSON Schema: {}", brief(&error));
    compiler.add_resource(LOCATION, schema.clone()).map_err(invalid)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;
    Ok((schemas, index))
}

fn brief(error: &dyn std::fmt::Display) -> String {
    text::one_line(&format!("{error:#}").replace(LOCATION, ""), MAX_ERROR_CHARS)
}

#[async_trait]
impl Tool for StructuredOutput {
    fn spec(&self) -> ToolSpec {
        let description = "Gives your final answer, which you must do through this tool, once, when the work is done.";
        ToolSpec {
            name: DEFINITION.traits.name.to_owned(),
            description: description.to_owned(),
            schema: self.0.clone(),
            grammar: None,
        }
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let answer = Value::from(arguments.clone());
        let (schemas, index) = compile(&self.0)?;
        schemas
            .validate(&answer, index)
            .map_err(|error| anyhow!("The answer does not fit the schema: {}. Give it again.", brief(&error)))?;
        Ok(Prepared::ready("the answer", Output::new(answer.to_string(), "The answer is taken. End your turn.")))
    }
}
