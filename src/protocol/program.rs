//! The program that drives a session over standard input, and that may define hooks and tools of its own.

use async_trait::async_trait;
use serde_json::Value;

#[async_trait]
pub trait Program: Send + Sync {
    /// Sends the body of a control request, and returns that of its response. Dropping the future withdraws it.
    async fn call(&self, request: Value) -> anyhow::Result<Value>;
}
