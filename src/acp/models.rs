//! The choice of model, as one of a session's options.

use agent_client_protocol::v1::schema::{SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption};

use crate::client::Client;
use crate::protocol::{ModelChoice, ModelName, Request};

pub const OPTION: &str = "model";

/// Offers the models that have a key.
pub async fn options(client: &Client, current: Option<&ModelName>) -> Vec<SessionConfigOption> {
    let Some(current) = current else { return Vec::new() };
    let mut choices: Vec<ModelChoice> = client.call(Request::Models).await.unwrap_or_default();
    choices.retain(|choice| choice.ready);
    if choices.iter().all(|choice| choice.name != *current) {
        choices.insert(0, ModelChoice { name: current.clone(), note: String::new(), ready: true });
    }
    let value =
        |it: ModelChoice| SessionConfigSelectOption::new(it.name.to_string(), it.name.as_str()).description(it.note);
    let values: Vec<_> = choices.into_iter().map(value).collect();
    vec![
        SessionConfigOption::select(OPTION, "Model", current.to_string(), values)
            .category(SessionConfigOptionCategory::Model),
    ]
}
