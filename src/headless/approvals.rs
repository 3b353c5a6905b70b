//! Puts each question to the program as a `can_use_tool` request.

use std::sync::Arc;

use serde_json::{Value, json};

use super::print_stderr;
use crate::client::Client;
use crate::protocol::{
    AgentId, Answer, Approval, Ask, CONFIRMATION_WORD, Choice, Consent, Mode, Preview, Program, Question, Request,
};

/// Stands in for a tool's name when the sandbox has blocked a command.
const SANDBOX_ACCESS: &str = "SandboxAccess";

pub async fn forward(program: Arc<dyn Program>, client: Client, agent: AgentId, ask: Arc<Ask>) {
    let mut request = request(&ask.question);
    request["subtype"] = "can_use_tool".into();
    request["tool_use_id"] =
        json!(ask.calls.first().map_or_else(|| format!("question-{}", ask.id), ToString::to_string));
    if !agent.is_lead() {
        request["agent_id"] = agent.as_str().into();
    }
    let response = program.call(request.clone()).await.unwrap_or_else(|error| {
        print_stderr(&format!("longrein: the program gave no answer about {}: {error:#}", request["tool_name"]));
        json!({ "behavior": "deny", "message": format!("It could not be approved: {error:#}") })
    });
    let mode = apply_updates(&client, &response).await;
    let answer = match response["behavior"].as_str() {
        Some("allow") => allowing(&ask.question, &request["input"], &response, mode),
        Some("deny") => {
            Answer::Deny { comment: response["message"].as_str().filter(|it| !it.is_empty()).map(str::to_owned) }
        }
        _ => Answer::Deny { comment: Some("The answer had no `behavior` of allow or deny.".to_owned()) },
    };
    client.notify(Request::Answer { ask: ask.id, answer });
    if response["interrupt"] == true {
        client.notify(Request::Interrupt { agent: AgentId::lead() });
    }
}

fn request(question: &Question) -> Value {
    match question {
        Question::Approval(approval) => {
            let reasons = approval.reasons.iter().map(|reason| &reason.text).chain(&approval.risk);
            let rule = |written: &String| match written.strip_suffix(')').and_then(|it| it.split_once('(')) {
                Some((tool, content)) => json!({ "toolName": tool, "ruleContent": content }),
                None => json!({ "toolName": written }),
            };
            let rules: Vec<_> = approval.rules.iter().map(rule).collect();
            let suggestion =
                json!({ "type": "addRules", "behavior": "allow", "destination": "localSettings", "rules": rules });
            json!({
                "tool_name": approval.tool,
                "input": input(approval),
                "description": approval.title,
                "decision_reason": reasons.cloned().collect::<Vec<_>>().join(" "),
                "permission_suggestions": Vec::from_iter((!rules.is_empty()).then_some(suggestion)),
            })
        }
        Question::Plan { plan } => json!({ "tool_name": "ExitPlanMode", "input": { "plan": plan } }),
        Question::Choices { choices } => {
            let asked = |it: &Choice| json!({ "question": it.question, "header": "", "options": it.options, "multiSelect": it.multiple });
            json!({ "tool_name": "AskUserQuestion", "input": { "questions": choices.iter().map(asked).collect::<Vec<_>>() } })
        }
        Question::Blocked { command, what, .. } => json!({
            "tool_name": SANDBOX_ACCESS,
            "input": { "command": command, "blocked": what },
            "decision_reason": format!("The sandbox blocked {what}."),
        }),
    }
}

fn input(approval: &Approval) -> Value {
    match &approval.preview {
        Preview::Text { text } => {
            text.parse().ok().filter(Value::is_object).unwrap_or_else(|| json!({ "description": text }))
        }
        Preview::Command { command, .. } => json!({ "command": command }),
        Preview::Changes { files, .. } => json!({ "files": files.iter().map(|file| &file.path).collect::<Vec<_>>() }),
    }
}

fn allowing(question: &Question, asked: &Value, response: &Value, mode: Option<Mode>) -> Answer {
    let given = Some(&response["updatedInput"]).filter(|it| !it.is_null()).unwrap_or(asked);
    match (question, given) {
        (Question::Approval(_), _) if given == asked => Answer::Allow(Consent {
            confirmation: Some(CONFIRMATION_WORD.to_owned()),
            rules: rules_to_save(response),
            ..Consent::default()
        }),
        (Question::Approval(_), Value::Object(input)) => Answer::Rewrite { input: input.clone() },
        (Question::Approval(_), _) => {
            Answer::Deny { comment: Some("Its `updatedInput` was not an object.".to_owned()) }
        }
        (Question::Plan { plan }, _) => {
            Answer::Plan { plan: given["plan"].as_str().unwrap_or(plan).to_owned(), mode: mode.unwrap_or_default() }
        }
        (Question::Choices { choices }, _) => {
            let chosen = |choice: &Choice| match &given["answers"][&choice.question] {
                Value::Array(labels) => labels.iter().filter_map(|it| it.as_str().map(str::to_owned)).collect(),
                label => Vec::from_iter(label.as_str().map(str::to_owned)),
            };
            Answer::Chosen { answers: choices.iter().map(chosen).collect() }
        }
        (Question::Blocked { .. }, _) => Answer::Grant { always: false },
    }
}

fn updates(response: &Value) -> impl Iterator<Item = &Value> {
    response["updatedPermissions"].as_array().into_iter().flatten()
}

fn is_saved_allow(update: &Value) -> bool {
    update["type"] == "addRules" && update["behavior"] == "allow" && update["destination"] == "localSettings"
}

fn rules_to_save(response: &Value) -> Vec<String> {
    let rules = updates(response).filter(|it| is_saved_allow(it)).flat_map(|it| it["rules"].as_array()).flatten();
    let written = |rule: &Value| {
        let content = rule["ruleContent"].as_str().map(|content| format!("({content})"));
        Some(format!("{}{}", rule["toolName"].as_str()?, content.unwrap_or_default()))
    };
    rules.filter_map(written).collect()
}

/// Returns the mode that was set, if any. An update that is not supported is reported.
async fn apply_updates(client: &Client, response: &Value) -> Option<Mode> {
    let mut set = None;
    for update in updates(response).filter(|update| !is_saved_allow(update)) {
        let mode = serde_json::from_value(update["mode"].clone()).ok().filter(|_| update["type"] == "setMode");
        match mode {
            Some(mode) if client.request(Request::SetMode(mode)).await.is_ok() => set = Some(mode),
            _ => print_stderr(&format!("longrein: this update of permissions was not applied: {update}")),
        }
    }
    set
}
