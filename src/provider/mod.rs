//! Models, and the services that run them.
//!
//! [`Models`] is the entry point: it resolves names, knows limits and prices, and completes a request with retries and
//! fallbacks (`retry`). A [`Provider`] makes one attempt. The HTTP provider (`remote`) adapts the history to the target
//! model (`history`), encodes it in a `dialect`, splits the response into events (`sse`), and decodes those into a
//! reply (`reply_builder`). Errors are classified in `error`.

mod account;
mod adaptation;
mod catalog;
mod cloud;
mod credentials;
mod dialect;
mod doctor;
mod error;
mod history;
mod listing;
mod local;
mod models;
mod names;
mod printed_calls;
mod prompted_tools;
mod quirks;
mod remote;
mod reply_builder;
mod retry;
mod schema;
mod service;
mod sources;
mod sse;
mod stale_reasoning;
mod table;
#[cfg(test)]
mod tests;
mod tour;

use std::time::Duration;

use async_trait::async_trait;

pub use catalog::refresh_catalog;
#[cfg(test)]
pub use dialect::rules::validate_in_all_dialects;
pub use error::{CompletionError, CompletionErrorKind, ProviderError};
pub use local::discover_local;
pub use models::{Models, provider_choices};
pub use table::Model;
pub use tour::TourGuide;

use crate::protocol::{Block, ModelName, ModelRequest, Stop, Usage};

/// Makes one attempt at a reply. Dropping the future cancels it.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn answer(
        &self,
        model: &Model,
        request: &ModelRequest,
        on: &mut Listener<'_>,
    ) -> Result<Answer, ProviderError>;
}

/// Receives a reply's deltas as they stream.
pub type Listener<'a> = dyn FnMut(Streamed) + Send + 'a;

#[derive(Clone, Debug, PartialEq)]
pub enum Streamed {
    Text(String),
    Thinking(String),
    /// The model began to write a call.
    Call {
        tool: String,
    },
    /// The number of new bytes of that call's arguments.
    Arguments(usize),
    /// What the service has counted so far.
    Usage(Usage),
    /// The request was changed to suit the service. The user is told how.
    Adapted(String),
    /// `model` failed, so discard what has streamed. The next attempt comes after `wait`, on `fallback` if set.
    Retry {
        model: ModelName,
        cause: String,
        wait: Duration,
        fallback: Option<ModelName>,
    },
}

/// A whole reply, before it is timed and priced. Call ids may be empty or repeated.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub usage: Usage,
    /// What the service says that it charged.
    pub cost_usd: Option<f64>,
}
