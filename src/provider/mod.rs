//! Models, and the services that run them.
//!
//! [`Models`] is the way in: it resolves names, knows limits and prices, and completes a request through whatever
//! outage it can (`retry`). One try is the work of a [`Provider`]. The one that speaks HTTP (`remote`) adapts the
//! history to the target model (`history`), has a `dialect` encode it, cuts the response into events (`sse`), and has
//! the dialect put them together as a reply (`draft`). Whatever goes wrong is classified in `fault`.

mod dialect;
mod doctor;
mod draft;
mod fault;
mod history;
mod local;
mod models;
mod remote;
mod retry;
mod schema;
mod service;
mod sse;
mod table;
#[cfg(test)]
mod tests;
mod tour;
mod void_reasoning;

use std::time::Duration;

use async_trait::async_trait;

#[cfg(test)]
pub use dialect::rules::validate_in_all_dialects;
pub use fault::{Failure, FailureKind, Fault};
pub use local::discover_local;
pub use models::{Models, provider_choices};
pub use table::Model;
pub use tour::TourGuide;

use crate::protocol::{Block, ModelName, ModelRequest, Stop, Usage};

/// Makes one try at a reply. It is cancelled by dropping.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn answer(&self, model: &Model, request: &ModelRequest, on: &mut Listener<'_>) -> Result<Answer, Fault>;
}

/// Hears a reply while it is written.
pub type Listener<'a> = dyn FnMut(Streamed) + Send + 'a;

#[derive(Clone, Debug, PartialEq)]
pub enum Streamed {
    Text(String),
    Thinking(String),
    /// The model began to write a call.
    Call {
        tool: String,
    },
    /// So many more bytes of that call.
    Arguments(usize),
    /// What the service has counted so far.
    Usage(Usage),
    /// `model` failed, and what has streamed so far is void. The next try is after `wait`, on `fallback` if set.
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
