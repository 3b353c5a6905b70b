//! A server's own questions for the user, in the middle of a call: a form, or a page to visit.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use crate::protocol::{Answer, Choice, ChoiceOption, Program, Question};
use crate::sys::{lock, text};

const MAX_FIELDS: usize = 32;
const MAX_OPTIONS: usize = 50;
const MAX_TRIES: usize = 3;
const SEND: &str = "Send";
const LEAVE_OUT: &str = "Leave it out";

/// Reaches the user on behalf of a running call.
#[async_trait]
pub trait Asker: Send + Sync {
    /// `None` if there is nobody to ask.
    async fn ask(&self, question: Question) -> Option<Answer>;
}

/// Answers one server's requests.
pub struct Elicitor {
    pub server: String,
    pub program: Option<Arc<dyn Program>>,
    /// One for each call that is running.
    pub askers: Mutex<Vec<std::sync::Weak<dyn Asker>>>,
}

impl Elicitor {
    /// Both as the protocol spells them. A field that the user leaves out gets its default.
    pub async fn answer(&self, request: &Value) -> Value {
        let asker = lock(&self.askers).iter().rev().find_map(std::sync::Weak::upgrade);
        let mut result = match (self.ask_program(request).await, asker) {
            (Some(result), _) => result,
            (None, Some(asker)) => self.ask_user(request, &*asker).await,
            (None, None) => json!({ "action": "cancel" }),
        };
        if let Some(fields) =
            request["requestedSchema"]["properties"].as_object().filter(|_| result["action"] == "accept")
        {
            let defaults =
                fields.iter().filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone())));
            let given = result["content"].as_object().cloned().unwrap_or_default();
            result["content"] = defaults.chain(given).collect::<Map<_, _>>().into();
        }
        result
    }

    async fn ask_program(&self, request: &Value) -> Option<Value> {
        let asking = self.program.as_ref()?.call(json!({
            "subtype": "elicitation",
            "mcp_server_name": self.server,
            "message": request["message"],
            "mode": request["mode"],
            "url": request["url"],
            "requested_schema": request["requestedSchema"],
        }));
        asking.await.ok().filter(|result| result["action"].is_string())
    }

    async fn ask_user(&self, request: &Value, asker: &dyn Asker) -> Value {
        let message = text::one_line(request["message"].as_str().unwrap_or_default(), 1_000);
        let page = request["url"].as_str().map(|url| format!(" Visit {} first.", text::one_line(url, 2_000)));
        let lead = format!("The MCP server {} asks: {message}{}", self.server, page.unwrap_or_default());
        let schema = &request["requestedSchema"];
        let fields: Vec<_> = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, it)| Field::new(name, it, schema))
            .collect();
        let mut problem = String::new();
        for _ in (0..MAX_TRIES).take_while(|_| fields.len() <= MAX_FIELDS) {
            let mut choices: Vec<_> = fields.iter().map(|field| field.choice(&format!("{problem}{lead}"))).collect();
            if fields.is_empty() {
                choices.push(Choice {
                    question: lead.clone(),
                    options: vec![option(SEND, "your yes"), option("Decline", "")],
                    multiple: false,
                });
            }
            let answers = match asker.ask(Question::Choices { choices }).await {
                Some(Answer::Chosen { answers }) if !fields.is_empty() || answers == [[SEND]] => answers,
                Some(_) => return json!({ "action": "decline" }),
                None => break,
            };
            let values = fields.iter().zip(&answers).filter_map(|(field, answer)| field.value(answer).transpose());
            match values.collect::<Result<Map<_, _>, _>>() {
                Ok(_) if schema.is_null() => return json!({ "action": "accept" }),
                Ok(content) => return json!({ "action": "accept", "content": content }),
                Err(cause) => problem = format!("{cause} "),
            }
        }
        json!({ "action": "cancel" })
    }
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
    /// Each label with its value. Empty for free text.
    options: Vec<(String, Value)>,
}

impl<'a> Field<'a> {
    fn new(name: &'a str, schema: &'a Value, form: &Value) -> Self {
        let item = schema.get("items").unwrap_or(schema);
        let listed = |key: &str| item[key].as_array().into_iter().flatten();
        let plain = listed("enum").enumerate().map(|(at, value)| (item["enumNames"].get(at).unwrap_or(value), value));
        let titled =
            listed("oneOf").chain(listed("anyOf")).map(|it| (it.get("title").unwrap_or(&it["const"]), &it["const"]));
        let mut options: Vec<_> = plain.chain(titled).map(|(label, value)| (shown(label), value.clone())).collect();
        if schema["type"] == "boolean" {
            options = vec![("Yes".to_owned(), true.into()), ("No".to_owned(), false.into())];
        }
        let is_required = form["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        Self { name, schema, is_required, options }
    }

    fn choice(&self, lead: &str) -> Choice {
        let title = self.schema.get("title").map_or_else(|| text::one_line(self.name, 200), shown);
        let about = self.schema.get("description").map(|it| format!(": {}", shown(it))).unwrap_or_default();
        let unanswered = match self.schema.get("default") {
            Some(default) => Some(option(LEAVE_OUT, &format!("it is then {}", shown(default)))),
            None => (!self.is_required).then(|| option(LEAVE_OUT, "")),
        };
        let options = self.options.iter().take(MAX_OPTIONS).map(|(label, _)| option(label, "")).chain(unanswered);
        Choice {
            question: format!("{lead}\n\n{title}{about}"),
            options: options.collect(),
            multiple: self.schema["type"] == "array",
        }
    }

    /// `None` if it is left out.
    fn value(&self, answer: &[String]) -> Result<Option<(String, Value)>, String> {
        let wrong = |wanted: &str| format!("{} must be {wanted}.", text::one_line(self.name, 80));
        let one = |given: &String| match self.schema["type"].as_str() {
            _ if !self.options.is_empty() => {
                let found = self
                    .options
                    .iter()
                    .find(|(label, value)| label.eq_ignore_ascii_case(given.trim()) || value == given);
                found.map(|(_, value)| value.clone()).ok_or_else(|| wrong("one of the choices"))
            }
            Some("integer") => given.trim().parse::<i64>().map(Value::from).map_err(|_| wrong("a whole number")),
            Some("number") => given.trim().parse().map(Value::Number).map_err(|_| wrong("a number")),
            _ => Ok(given.as_str().into()),
        };
        let mut values = answer.iter().filter(|given| *given != LEAVE_OUT).map(one).collect::<Result<Vec<_>, _>>()?;
        let value =
            if self.schema["type"] == "array" && !values.is_empty() { Some(values.into()) } else { values.pop() };
        if value.is_none() && self.is_required && self.schema.get("default").is_none() {
            return Err(wrong("given"));
        }
        Ok(value.map(|value| (self.name.to_owned(), value)))
    }
}

fn option(label: &str, description: &str) -> ChoiceOption {
    ChoiceOption { label: label.to_owned(), description: description.to_owned() }
}

fn shown(value: &Value) -> String {
    text::one_line(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 200)
}
