//! Making a server's schema one that every model service accepts, since one bad schema fails the whole request.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 32;
const MAX_BYTES: usize = 64 << 10;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

type Schema = Map<String, Value>;

/// The result may accept more than the original: the server checks its arguments anyway.
pub fn normalized(original: &Value) -> Result<Value> {
    if original.is_null() {
        return Ok(json!({"type": "object", "properties": {}}));
    }
    ensure!(original.is_object(), "its schema is not an object");
    let mut top = cleaned(original, original, 0)?;
    let whole = Value::Object(top.clone());
    flatten(&mut top, &whole, 0)?;
    let kind = top.insert("type".into(), "object".into()).unwrap_or_else(|| "object".into());
    let is_object = kind == "object" || kind.as_array().is_some_and(|kinds| kinds.contains(&"object".into()));
    ensure!(is_object, "its arguments are of type {kind}, not an object");
    top.retain(|key, _| !matches!(key.as_str(), "enum" | "const" | "not"));
    let properties = top.entry("properties").or_insert_with(|| json!({}));
    let is_name = |name: &&String| {
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    if let Some(name) = properties.as_object().into_iter().flat_map(Map::keys).find(|name| !is_name(name)) {
        bail!("model services refuse the argument name {name:?}");
    }
    let schema = Value::Object(top);
    ensure!(schema.to_string().len() <= MAX_BYTES, "its schema is over {} KiB", MAX_BYTES >> 10);
    Ok(schema)
}

/// Keeps the standard keywords whose values have the standard shape.
fn cleaned(schema: &Value, root: &Value, depth: usize) -> Result<Schema> {
    ensure!(depth <= MAX_DEPTH, "its schema is nested over {MAX_DEPTH} deep");
    let inner = |schema: &Value| cleaned(schema, root, depth + 1).map(Value::Object);
    let mut clean = Schema::new();
    for (key, value) in schema.as_object().into_iter().flatten() {
        let kept = match (key.as_str(), value) {
            ("type", _) => {
                let mut kinds = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
                ensure!(kinds.all(|kind| TYPES.iter().any(|it| kind == it)), "its schema has the unknown type {value}");
                value.clone()
            }
            ("$ref", Value::String(reference)) => {
                resolve(reference, root)?;
                value.clone()
            }
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.iter().map(|(name, it)| Ok((name.clone(), inner(it)?))).collect::<Result<Schema>>()?.into()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) if !all.is_empty() => {
                all.iter().map(inner).collect::<Result<Value>>()?
            }
            ("items" | "not" | "additionalProperties", Value::Object(_)) => inner(value)?,
            ("required", Value::Array(names)) => names.iter().filter(|name| name.is_string()).cloned().collect(),
            ("const" | "default", _)
            | ("enum", Value::Array(_))
            | ("description" | "format" | "pattern", Value::String(_))
            | ("additionalProperties" | "uniqueItems", Value::Bool(_))
            | ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", Value::Number(_))
            | ("minLength" | "maxLength" | "minItems" | "maxItems", Value::Number(_)) => value.clone(),
            _ => continue,
        };
        clean.insert(key.clone(), kept);
    }
    if clean.get("type").is_some_and(|kind| kind == "array") {
        clean.entry("items").or_insert_with(|| json!({}));
    }
    Ok(clean)
}

/// Services take neither alternatives nor a reference at the top, so their properties move up. An argument stays
/// required if every alternative requires it.
fn flatten(top: &mut Schema, root: &Value, depth: usize) -> Result<()> {
    ensure!(depth <= 4, "its schema refers to itself");
    let mut groups: Vec<_> = COMBINERS.iter().filter_map(|key| Some((*key, top.shift_remove(*key)?))).collect();
    if let Some(Value::String(reference)) = top.shift_remove("$ref") {
        groups.push(("allOf", json!([resolve(&reference, root)?])));
    }
    for (combiner, parts) in groups {
        let parts = parts.as_array().map_or(&[][..], Vec::as_slice);
        ensure!(parts.len() <= 16 || depth == 0, "its schema has too many alternatives");
        let mut required = Vec::new();
        for part in parts {
            let mut part = part.as_object().cloned().unwrap_or_default();
            flatten(&mut part, root, depth + 1)?;
            required.push(part.get("required").and_then(Value::as_array).cloned().unwrap_or_default());
            for (name, property) in part.get("properties").and_then(Value::as_object).into_iter().flatten() {
                merge(&mut top.entry("properties").or_insert_with(|| json!({}))[name], property);
            }
        }
        let holds = |name: &&Value| combiner == "allOf" || required.iter().all(|names| names.contains(name));
        for name in required.iter().flatten().filter(holds) {
            let names = top.entry("required").or_insert_with(|| json!([])).as_array_mut();
            names.filter(|names| !names.contains(name)).into_iter().for_each(|names| names.push(name.clone()));
        }
    }
    Ok(())
}

fn merge(known: &mut Value, other: &Value) {
    match known["anyOf"].as_array() {
        _ if known.is_null() || known == other => *known = other.clone(),
        Some(options) if options.contains(other) => {}
        Some(options) => known["anyOf"] = options.iter().chain([other]).cloned().collect(),
        None => *known = json!({"anyOf": [known, other]}),
    }
}

fn resolve<'a>(reference: &str, root: &'a Value) -> Result<&'a Value> {
    let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
    target.with_context(|| format!("its schema refers to {reference:?}, which it does not hold"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_are_made_portable() {
        let text = json!({"type": "string"});
        let by = |name: &str| json!({"properties": {"kind": {"const": name}, name: text}, "required": ["kind", name]});
        let kind = json!({"anyOf": [{"const": "a"}, {"const": "b"}]});
        let cases = [
            (json!({"$schema": "x"}), json!({"type": "object", "properties": {}})),
            (
                json!({"properties": {"nullable": {"type": "array", "nullable": true, "required": true}}}),
                json!({"type": "object", "properties": {"nullable": {"type": "array", "items": {}}}}),
            ),
            (
                json!({"anyOf": [by("a"), by("b")]}),
                json!({"type": "object", "properties": {"kind": kind, "a": text, "b": text}, "required": ["kind"]}),
            ),
            (
                json!({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"a": text}}}}),
                json!({"type": "object", "properties": {"a": text}, "$defs": {"A": {"properties": {"a": text}}}}),
            ),
        ];
        for (original, expected) in cases {
            assert_eq!(normalized(&original).unwrap(), expected);
        }
    }

    #[test]
    fn what_cannot_be_mended_is_explained() {
        let cases = [
            (json!({"properties": {"a": {"type": "strnig"}}}), "unknown type \"strnig\""),
            (json!({"type": "string"}), "not an object"),
            (json!("object"), "not an object"),
            (json!({"$ref": "#"}), "refers to itself"),
            (json!({"properties": {"a": {"$ref": "other.json"}}}), "does not hold"),
            (json!({"properties": {"a b": {}}}), "argument name"),
        ];
        for (original, expected) in cases {
            let problem = normalized(&original).unwrap_err().to_string();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
