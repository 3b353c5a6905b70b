//! Mail between the lead and its teammates, and the requests that need a yes or a no.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, OutgoingMessage, Output, Prepared, Scope, Team, Tool, parse_arguments, spec_of};
use crate::protocol::ApprovalSubject;
use crate::protocol::OfferedTo;
use crate::protocol::ToolTraits;
use crate::protocol::{Outcome, ToolSpec};
use crate::sys::text;
use crate::tools::Definition;

const TYPES: &str = "message, broadcast, shutdown_request, plan_approval_request, review_request or response";

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { offered_to: OfferedTo::Teammates, is_deferred: true, ..ToolTraits::named("SendMessage") },
    build: |services| Some(Arc::new(SendMessage(services.team.clone()))),
};

pub struct SendMessage(pub Arc<dyn Team>);

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    /// A teammate, "lead", or "*" for all
    #[serde(default)]
    to: String,
    #[serde(default)]
    message: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    request_id: Option<String>,
    approve: Option<bool>,
}

#[async_trait]
impl Tool for SendMessage {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            &format!("Write to a teammate. type: {TYPES}. A response takes request_id and approve."),
        )
    }

    async fn prepare(&self, arguments: &Arguments, _scope: &Scope) -> Result<Prepared> {
        let parameters: Parameters = parse_arguments(arguments)?;
        let title = text::one_line(&format!("{}: {}", parameters.to, parameters.message), 80);
        let team = self.0.clone();
        let message = outgoing(parameters)?;
        Ok(Prepared::run(
            title,
            Vec::new(),
            |_| async move { Ok(Output::plain(Outcome::Done, team.send(message).await?)) },
        ))
    }
}

fn outgoing(Parameters { to, message: text, kind, request_id, approve }: Parameters) -> Result<OutgoingMessage> {
    let kind = kind.as_deref().unwrap_or("message");
    let request_id = request_id.filter(|id| !id.is_empty());
    if kind.ends_with("response") || (request_id.is_some() && approve.is_some()) {
        let (request_id, approve) =
            request_id.zip(approve).context("A response needs request_id, and approve as true or false.")?;
        return Ok(OutgoingMessage::Response { request_id, approve, text });
    }
    let matter = match kind.trim_end_matches("_request") {
        "message" | "broadcast" => None,
        "shutdown" => Some(ApprovalSubject::Shutdown),
        "plan" | "plan_approval" => Some(ApprovalSubject::Plan),
        "review" | "code_review" => Some(ApprovalSubject::Review),
        _ => bail!("Unknown type {kind:?}. Use {TYPES}."),
    };
    ensure!(
        matter == Some(ApprovalSubject::Shutdown) || !text.trim().is_empty(),
        "The message is empty. Put the text in `message`."
    );
    Ok(match matter {
        Some(matter) => OutgoingMessage::Request { to, matter, text },
        None if kind == "broadcast" || to == "*" || to == "all" => OutgoingMessage::Broadcast { text },
        None => OutgoingMessage::Message { to, text },
    })
}
