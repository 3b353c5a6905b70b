//! Reduces a tool's JSON Schema to what services accept. One odd schema, usually from an MCP server, would otherwise
//! get every request refused. Cleaning only ever loosens a schema: the tool still checks its own arguments.

use serde_json::{Map, Value, json};

use crate::config::Dialect;

type Schema = Map<String, Value>;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const FORMATS: [&str; 7] = ["date", "date-time", "duration", "email", "time", "uri", "uuid"];
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The top level of the result is a plain object with properties.
pub fn clean(schema: &Value, dialect: Dialect) -> Value {
    let mut top = subschema(schema, dialect);
    let mut properties = match top.shift_remove("properties") {
        Some(Value::Object(properties)) => properties,
        _ => Schema::new(),
    };
    let branches = COMBINATORS.map(|keyword| top.shift_remove(keyword));
    for branch in branches.iter().flatten().filter_map(Value::as_array).flatten().chain([&top.clone().into()]) {
        for (name, property) in followed(branch, &top)["properties"].as_object().into_iter().flatten() {
            properties.entry(name).or_insert_with(|| property.clone());
        }
    }
    top.retain(|keyword, _| !matches!(keyword.as_str(), "enum" | "const" | "$ref"));
    top.insert("type".into(), "object".into());
    top.insert("properties".into(), properties.into());
    top.into()
}

/// What `schema` refers to among the definitions of `top`, or else itself.
fn followed<'a>(schema: &'a Value, top: &'a Schema) -> &'a Value {
    let path = schema["$ref"].as_str().and_then(|path| path.strip_prefix("#/")?.split_once('/'));
    path.and_then(|(group, name)| top.get(group)?.get(name)).unwrap_or(schema)
}

fn subschema(schema: &Value, dialect: Dialect) -> Schema {
    let fields = schema.as_object().into_iter().flatten();
    let mut clean: Schema = fields.filter_map(|(keyword, value)| field(keyword, value, dialect)).collect();
    let Some(kind) = clean.get_mut("type") else { return clean };
    if schema["nullable"] == true && kind.is_string() && kind != "null" {
        *kind = json!([kind, "null"]);
    }
    if kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array")) {
        clean.entry("items").or_insert_with(|| json!({}));
    }
    clean
}

fn field(keyword: &str, value: &Value, dialect: Dialect) -> Option<(String, Value)> {
    let nested = |schema: &Value| Value::Object(subschema(schema, dialect));
    let among = |names: &[&str], name: &Value| name.as_str().is_some_and(|name| names.contains(&name));
    let cleaned = match (keyword, value) {
        ("properties" | "$defs" | "definitions", Value::Object(named)) => {
            named.iter().map(|(name, schema)| (name.clone(), nested(schema))).collect()
        }
        ("oneOf", Value::Array(_)) if dialect == Dialect::Gemini => return field("anyOf", value, dialect),
        ("const", _) if dialect == Dialect::Gemini => return field("enum", &json!([value]), dialect),
        ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(list)) if !list.is_empty() => {
            list.iter().map(nested).collect()
        }
        ("items" | "additionalProperties", Value::Object(_)) => nested(value),
        ("type", Value::Array(kinds)) if !kinds.is_empty() && kinds.iter().all(|kind| among(&TYPES, kind)) => {
            value.clone()
        }
        ("type", _) if among(&TYPES, value) => value.clone(),
        ("format", _) if among(&FORMATS, value) => value.clone(),
        ("required", Value::Array(names)) if names.iter().all(Value::is_string) => value.clone(),
        ("enum", Value::Array(values)) if !values.is_empty() => value.clone(),
        ("$ref", Value::String(path)) if path.starts_with('#') => value.clone(),
        // Servers of the other dialects compile patterns, and refuse the request over syntax that they lack.
        ("pattern", Value::String(_)) if matches!(dialect, Dialect::Messages | Dialect::Gemini) => value.clone(),
        ("description", Value::String(_))
        | ("additionalProperties" | "uniqueItems", Value::Bool(_))
        | ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", Value::Number(_))
        | ("minLength" | "maxLength" | "minItems" | "maxItems", Value::Number(_))
        | ("const" | "default", _) => value.clone(),
        _ => return None,
    };
    Some((keyword.to_owned(), cleaned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_schemas_become_acceptable() {
        let property = |schema: Value| json!({"type": "object", "properties": {"title": schema}});
        let path = json!({"properties": {"path": {"type": "string"}}, "required": ["path"]});
        for (dialect, dirty, expected) in [
            (Dialect::Messages, json!(true), json!({"type": "object", "properties": {}})),
            (
                Dialect::Messages,
                property(json!({"type": "string", "nullable": true, "x-order": 1, "required": true})),
                property(json!({"type": ["string", "null"]})),
            ),
            (Dialect::Messages, property(json!({"type": "text", "format": "uint64"})), property(json!({}))),
            (Dialect::Responses, property(json!({"type": "array"})), property(json!({"type": "array", "items": {}}))),
            (Dialect::Chat, property(json!({"pattern": "(?=a)"})), property(json!({}))),
            (Dialect::Gemini, property(json!({"oneOf": [{"const": 1}]})), property(json!({"anyOf": [{"enum": [1]}]}))),
            (
                Dialect::Chat,
                json!({"$schema": "x", "$defs": {"a": path}, "anyOf": [{"$ref": "#/$defs/a"}, property(json!({}))]}),
                json!({"$defs": {"a": path}, "type": "object", "properties": {"path": {"type": "string"}, "title": {}}}),
            ),
        ] {
            assert_eq!(clean(&dirty, dialect), expected, "{dirty}");
        }
    }
}
