//! Runs code that recurses as deep as its input is nested on a thread with a large stack.

use anyhow::{Context, Result};

/// Only the pages that are used take up memory.
const STACK_BYTES: usize = 512 << 20;

/// Dropping the future abandons the work without stopping it.
pub async fn on_deep_stack<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(work())))?;
    receiver.await.context("The input could not be processed. Try a simpler one.")
}
