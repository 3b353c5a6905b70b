//! Checks a call against its tool's schema before hooks and the gate see it, so that they judge what will really run.
//!
//! A slip whose meaning is plain is repaired. An argument that the tool lacks is never dropped without a word.

use serde_json::Value;

use super::{Arguments, catalog};
use crate::config::Paths;
use crate::protocol::{ToolCall, ToolKind, ToolSpec};
use crate::sys::{paths, text};

/// What other agents' tools call an argument, and what ours do.
const SYNONYMS: [(&[&str], &str); 10] = [
    (&["path", "file", "filename", "file_name", "filepath", "filePath"], "file_path"),
    (&["file_path", "path"], "filePath"),
    (&["file_path", "path"], "notebook_path"),
    (&["cmd"], "command"),
    (&["patch", "patchText"], ToolSpec::FREEFORM_ARGUMENT),
    (&["old_str", "oldString"], "old_string"),
    (&["new_str", "newString"], "new_string"),
    (&["contents", "file_text"], "content"),
    (&["context"], "-C"),
    (&["include"], "glob"),
];
const PATH_ARGUMENTS: [&str; 4] = ["file_path", "filePath", "notebook_path", "path"];
/// They ask for nothing, or for what the tool does anyway.
const ANNOTATIONS: [&str; 7] = ["activeForm", "description", "explanation", "justification", "reason", "title", "-n"];
/// Without one of these, a command or an edit would do something else than was meant, which a note could not undo.
/// They are in lower case, and without underscores.
const DECISIVE: &str = "append args arguments check create cwd dir directory dryrun edits encoding endline env \
    environment input line mode overwrite path preview shell startline stdin user workdir workingdir workingdirectory";

pub struct CheckedCall {
    /// It is marked as malformed if it must not run.
    pub call: ToolCall,
    /// For the model, with the result.
    pub note: Option<String>,
}

pub fn check_call(mut call: ToolCall, spec: &ToolSpec, paths: &Paths, may_repair: bool) -> CheckedCall {
    let Some(known) = spec.schema["properties"].as_object() else { return CheckedCall { call, note: None } };
    let is_built_in = catalog().has(&spec.name) && catalog().traits(&spec.name).kind != ToolKind::Answer;
    if may_repair {
        if is_built_in {
            rename_synonyms(&mut call.input, known);
        }
        for (name, value) in &mut call.input {
            let kind = known.get(name).and_then(|schema| schema["type"].as_str());
            if let Some(converted) = kind.and_then(|kind| converted(value, kind)) {
                *value = converted;
            }
        }
    }
    // A server judges its own tools' arguments, and the user's schema judges an answer.
    if !is_built_in {
        return CheckedCall { call, note: None };
    }
    for name in PATH_ARGUMENTS {
        if let Some(Value::String(written)) = call.input.get_mut(name) {
            let absolute = paths.absolute(&*written);
            if let Some(real) = paths::real_spelling(&absolute).to_str().filter(|real| absolute != **real) {
                real.clone_into(written);
            }
        }
    }
    let is_unknown = |(name, value): &(&String, &Value)| {
        let is_empty = value.is_null() || *value == "";
        !is_empty && !known.contains_key(*name) && !ANNOTATIONS.contains(&name.as_str())
    };
    let unknown: Vec<&str> = call.input.iter().filter(is_unknown).map(|(name, _)| name.as_str()).collect();
    if unknown.is_empty() {
        return CheckedCall { call, note: None };
    }
    let taken = if known.is_empty() { "none".to_owned() } else { known.keys().cloned().collect::<Vec<_>>().join(", ") };
    let problem =
        format!("{} has no argument {}. It takes {taken}.", spec.name, text::one_line(&unknown.join(", "), 200));
    let has_effects = matches!(catalog().traits(&spec.name).kind, ToolKind::Execute | ToolKind::Edit);
    let is_decisive =
        |name: &&str| DECISIVE.split(' ').any(|known| known == name.to_lowercase().replace(['_', '-'], ""));
    if has_effects && unknown.iter().any(is_decisive) {
        return CheckedCall { call: ToolCall { malformed: Some(problem), ..call }, note: None };
    }
    CheckedCall { call, note: Some(format!("Ignored: {problem}")) }
}

fn rename_synonyms(given: &mut Arguments, known: &Arguments) {
    for (others, ours) in SYNONYMS {
        let other = others.iter().find(|other| given.contains_key(**other) && !known.contains_key(**other));
        if let Some(other) = other.filter(|_| known.contains_key(ours) && !given.contains_key(ours))
            && let Some(value) = given.shift_remove(*other)
        {
            given.insert(ours.to_owned(), value);
        }
    }
}

/// The value as the type `kind` of JSON Schema, if it is another that spells one.
fn converted(value: &Value, kind: &str) -> Option<Value> {
    match (value, kind) {
        (Value::String(text), "integer" | "number" | "boolean") => match text.trim().to_lowercase().as_str() {
            "" | "none" | "null" => Some(Value::Null),
            word => {
                let parsed: Value = word.parse().ok()?;
                let fits = if kind == "boolean" { parsed.is_boolean() } else { parsed.is_number() };
                fits.then(|| converted(&parsed, kind).unwrap_or(parsed))
            }
        },
        (Value::String(text), "array") => text.parse().ok().filter(Value::is_array),
        (Value::String(text), "object") => text.parse().ok().filter(Value::is_object),
        (Value::Number(number), "integer") => {
            number.as_f64().filter(|it| number.is_f64() && it.fract() == 0.0).map(|whole| (whole as i64).into())
        }
        (Value::Number(_) | Value::Bool(_), "string") => Some(value.to_string().into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_plain_meaning_is_converted() {
        let cases = [
            (json!(" 2 "), "integer", Some(json!(2))),
            (json!("2.0"), "integer", Some(json!(2))),
            (json!(2.5), "integer", None),
            (json!("two"), "integer", None),
            (json!("False"), "boolean", Some(json!(false))),
            (json!("1"), "boolean", None),
            (json!("[1]"), "array", Some(json!([1]))),
            (json!("[1]"), "string", None),
            (json!(7), "string", Some(json!("7"))),
        ];
        for (value, kind, expected) in cases {
            assert_eq!(converted(&value, kind), expected, "{value} as {kind}");
        }
    }
}
