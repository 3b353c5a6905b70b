//! What a hook's exit code and output mean.

use serde_json::{Value, json};

use super::process::FinishedHook;
use super::{Hook, HookEvent, HookOutcome, PendingHook};
use crate::config::PermissionLevel;
use crate::protocol::{HookRun, Notice, Outcome, ToolCall};
use crate::sys::text;

/// The limit for any text that goes to the model or the screen, except a tool's replaced output.
const MAX_TEXT_BYTES: usize = 10_000;
const WITHHELD: &str = "[The call ran, but its output is withheld, because a hook that must check it failed.]";

impl HookOutcome {
    pub(super) fn add(&mut self, due: &PendingHook, event: &HookEvent, finished: FinishedHook) -> Outcome {
        let hook = &due.hook;
        let outcome = match &finished.exit_code {
            Ok(0) => match parse_reply(&finished) {
                Ok(Some(reply)) => self.read(&reply, due, event),
                Ok(None) => {
                    let is_context = matches!(event, HookEvent::SessionStart { .. } | HookEvent::UserPromptSubmit(_));
                    self.context
                        .extend((is_context && !finished.stdout.is_empty()).then(|| truncated(&finished.stdout)));
                    Ok(Outcome::Done)
                }
                Err(problem) => match self.read(&restrictions_in(&finished.stdout), due, event) {
                    Ok(Outcome::Denied) => Ok(Outcome::Denied),
                    _ => Err(problem),
                },
            },
            Ok(2) if event.can_block() => Ok(self.blocked(Some(&finished.stderr), hook)),
            Ok(code) => Err(format!("exited with {code}")),
            Err(problem) => Err(problem.clone()),
        };
        if let Err(problem) = &outcome
            && hook.blocks_on_failure()
            && matches!(event, HookEvent::PostToolUse(..))
        {
            // The hook may be there to mask the output, and its standard error may quote that.
            self.output = Some(WITHHELD.to_owned());
            self.blocked(Some(&format!("{} {problem}.", hook_label(hook))), hook);
            return self.finish(hook, finished, outcome, false);
        }
        self.finish(hook, finished, outcome, hook.blocks_on_failure() && event.can_block())
    }

    /// The event is over, so the hook decides nothing. Only an `asyncRewake` hook can set `block`.
    pub(super) fn of_background(hook: &Hook, finished: FinishedHook) -> Self {
        let mut result = Self::default();
        let outcome = match &finished.exit_code {
            Ok(0) => parse_reply(&finished).and_then(|reply| {
                let reply = reply.unwrap_or_default();
                result.read_texts(&reply);
                let objects = decisions(&reply).any(|(decision, _)| matches!(decision.as_str(), "deny" | "block"));
                match objects || reply["continue"] == false {
                    true => Err("objected, but it runs in the background and can stop nothing".to_owned()),
                    false => Ok(Outcome::Done),
                }
            }),
            Ok(2) if hook.spec.async_rewake => Ok(result
                .blocked(Some(if finished.stderr.is_empty() { &finished.stdout } else { &finished.stderr }), hook)),
            Ok(code) => Err(format!("exited with {code}")),
            Err(problem) => Err(problem.clone()),
        };
        result.finish(hook, finished, outcome, false);
        result
    }

    /// An error completes "The hook …".
    fn finish(
        &mut self,
        hook: &Hook,
        finished: FinishedHook,
        outcome: Result<Outcome, String>,
        blocks: bool,
    ) -> Outcome {
        let FinishedHook { stdout, stderr, duration_ms, .. } = finished;
        let outcome = outcome.unwrap_or_else(|problem| {
            let detail = if stderr.is_empty() { ".".to_owned() } else { format!(": {}", text::one_line(&stderr, 300)) };
            let failure = format!("{} {problem}{detail}", hook_label(hook));
            if blocks {
                self.blocked(Some(&failure), hook);
            }
            self.notices.push(Notice::warning(failure));
            Outcome::Failed
        });
        let output = truncated(format!("{stdout}\n{stderr}").trim());
        self.runs.push(HookRun { event: hook.event.clone(), command: hook.shown(), outcome, output, duration_ms });
        outcome
    }

    fn read_texts(&mut self, reply: &Value) {
        self.notices.extend(text_field(&reply["systemMessage"]).map(Notice::warning));
        self.context.extend(text_field(&reply["hookSpecificOutput"]["additionalContext"]));
    }

    /// Each field is parsed on its own, so that a mistake in one cannot cancel a denial in another.
    fn read(&mut self, reply: &Value, due: &PendingHook, event: &HookEvent) -> Result<Outcome, String> {
        let hook = &due.hook;
        self.read_texts(reply);
        if reply["continue"] == false {
            self.halt.get_or_insert(
                text_field(&reply["stopReason"]).unwrap_or_else(|| format!("{} ended the turn.", hook_label(hook))),
            );
        }
        if let HookEvent::PostToolUse(call, _) = event
            && let Some(output) = new_output(reply, call)
        {
            self.output = Some(text::sanitize(&text_of(output)).into_owned());
        }
        let is_before_call = matches!(event, HookEvent::PreToolUse(_) | HookEvent::PermissionRequest(_));
        let mut outcome = Ok(Outcome::Done);
        for (decision, reason) in decisions(reply) {
            match decision.as_str() {
                "deny" | "block" if event.can_block() => return Ok(self.blocked(reason.as_str(), hook)),
                "allow" | "approve" if is_before_call && due.may_allow => {
                    self.permission = self.permission.max(Some(PermissionLevel::Allow));
                }
                "ask" if is_before_call => {
                    self.permission = self.permission.max(Some(PermissionLevel::Ask));
                    self.notices.extend(text_field(reason).map(Notice::info));
                }
                "allow" | "approve" => {}
                _ => outcome = Err(format!("decided \"{}\", which means nothing here", text::one_line(&decision, 60))),
            }
        }
        let specific = &reply["hookSpecificOutput"];
        match (event, specific["updatedInput"].as_object().or(specific["decision"]["updatedInput"].as_object())) {
            (HookEvent::PreToolUse(_), Some(input)) => self.input = Some(input.clone()),
            // The call is already prepared, and approving other arguments does not approve these.
            (HookEvent::PermissionRequest(_), Some(_)) => {
                self.permission = self.permission.max(Some(PermissionLevel::Ask));
                self.notices.push(Notice::warning(format!(
                    "{} cannot change arguments; only PreToolUse can.",
                    hook_label(hook)
                )));
            }
            _ => {}
        }
        outcome
    }

    fn blocked(&mut self, reason: Option<&str>, hook: &Hook) -> Outcome {
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let reason = reason.map_or_else(|| format!("{} objected, and gave no reason.", hook_label(hook)), truncated);
        self.block = Some(self.block.take().map_or(reason.clone(), |earlier| format!("{earlier}\n{reason}")));
        self.permission = Some(PermissionLevel::Deny);
        Outcome::Denied
    }
}

/// `None` for plain text. An answer among other output is an error, since taking it for text would lose it.
fn parse_reply(finished: &FinishedHook) -> Result<Option<Value>, String> {
    let whole = finished.stdout.starts_with('{').then(|| serde_json::from_str(&finished.stdout));
    match whole {
        Some(Ok(reply)) => Ok(Some(reply)),
        _ if objects_in(&finished.stdout).iter().any(is_reply) => {
            Err("printed other text beside its JSON, of which therefore only what restricts counts".to_owned())
        }
        Some(Err(error)) => Err(format!("printed something that starts like JSON but is not ({error})")),
        None => Ok(None),
    }
}

fn is_reply(object: &Value) -> bool {
    object["hookSpecificOutput"].is_object()
        || object["continue"] == false
        || decisions(object).any(|(decision, _)| matches!(decision.as_str(), "deny" | "block" | "ask"))
}

/// The JSON objects that start a line. One in a Markdown code block is an example, and is left out.
fn objects_in(output: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    let mut is_fenced = false;
    let mut rest = output.trim_start();
    while !rest.is_empty() {
        is_fenced ^= rest.starts_with("```");
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let object = if rest.starts_with('{') && !is_fenced { values.next().and_then(Result::ok) } else { None };
        let after = match object {
            Some(_) => rest.get(values.byte_offset()..),
            None => rest.split_once('\n').map(|(_, after)| after),
        };
        rest = after.unwrap_or_default().trim_start();
        objects.extend(object);
    }
    objects
}

/// Merges the restrictive fields of the JSON replies that are mixed with other output. Such output approves nothing.
fn restrictions_in(output: &str) -> Value {
    let mut kept = json!({ "hookSpecificOutput": {} });
    for object in objects_in(output) {
        if object["continue"] == false {
            kept["continue"] = false.into();
            kept["stopReason"] = object["stopReason"].clone();
        }
        for (decision, reason) in decisions(&object) {
            let (field, reason_field) = match decision.as_str() {
                "deny" | "block" => ("decision", "reason"),
                "ask" => ("permissionDecision", "permissionDecisionReason"),
                _ => continue,
            };
            kept[field] = decision.into();
            kept[reason_field] = reason.clone();
        }
        for field in ["updatedToolOutput", "updatedMCPToolOutput"] {
            let replacement = &object["hookSpecificOutput"][field];
            if !replacement.is_null() {
                kept["hookSpecificOutput"][field] = replacement.clone();
            }
        }
    }
    kept
}

/// Every decision in the reply, in lower case, with its reason.
fn decisions(reply: &Value) -> impl Iterator<Item = (String, &Value)> {
    let specific = &reply["hookSpecificOutput"];
    // Hooks often omit `hookSpecificOutput`. A top-level denial or ask still counts, but an approval does not.
    let unwrapped = Some(&reply["permissionDecision"]).filter(|it| **it == "deny" || **it == "ask");
    let all = [
        (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
        (&specific["decision"]["behavior"], &specific["decision"]["message"]),
        (&reply["decision"], &reply["reason"]),
        (unwrapped.unwrap_or(&Value::Null), &reply["permissionDecisionReason"]),
    ];
    let word = |decision: &Value| decision.as_str().map_or_else(|| decision.to_string(), str::to_lowercase);
    all.into_iter().filter(|(decision, _)| !decision.is_null()).map(move |(decision, reason)| (word(decision), reason))
}

pub(super) fn replaces_output(finished: &FinishedHook, call: &ToolCall) -> bool {
    finished.exit_code == Ok(0) && new_output(&restrictions_in(&finished.stdout), call).is_some()
}

fn new_output<'a>(reply: &'a Value, call: &ToolCall) -> Option<&'a Value> {
    let specific = &reply["hookSpecificOutput"];
    let for_servers = Some(&specific["updatedMCPToolOutput"]).filter(|_| call.name.starts_with("mcp__"));
    [&specific["updatedToolOutput"]].into_iter().chain(for_servers).find(|output| !output.is_null())
}

/// Takes every shape that a tool's response has, here or in other agents. Any other is passed on as JSON.
fn text_of(output: &Value) -> String {
    let joined = |parts: Vec<&Value>| {
        parts.into_iter().map(text_of).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    };
    match output {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(blocks) => joined(blocks.iter().collect()),
        Value::Object(_) if output["type"] == "image" => "[an image, left out]".to_owned(),
        Value::Object(fields) => {
            let parts = ["stdout", "stderr", "content", "text", "file"].map(|name| fields.get(name));
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            if parts.is_empty() { output.to_string() } else { joined(parts) }
        }
        _ => output.to_string(),
    }
}

fn text_field(value: &Value) -> Option<String> {
    value.as_str().map(truncated).filter(|text| !text.trim().is_empty())
}

fn hook_label(hook: &Hook) -> String {
    format!("The {} hook `{}`", hook.event, text::one_line(&hook.shown(), 60))
}

fn truncated(output: &str) -> String {
    let head = text::head(output, MAX_TEXT_BYTES * 3 / 4);
    let tail = text::tail(output, MAX_TEXT_BYTES / 4);
    if output.len() <= MAX_TEXT_BYTES {
        return text::sanitize(output).into_owned();
    }
    let left_out = output.len() - head.len() - tail.len();
    format!("{}\n[{left_out} bytes left out]\n{}", text::sanitize(head), text::sanitize(tail))
}
