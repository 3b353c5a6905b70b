//! Waiting with a deadline on the calling thread itself.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

/// Blocks until `future` is done, or returns `None` at the deadline. Never call it from a task.
///
/// A timer of the runtime would wake the thread of the tasks twice, to be set and to fire, before it woke this one.
pub fn until<T>(deadline: Option<Instant>, future: impl Future<Output = T>) -> Option<T> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    // The runtime renews a future's budget only when it polls that itself.
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(value);
        }
        match deadline {
            Some(deadline) => thread::park_timeout(deadline.checked_duration_since(Instant::now())?),
            None => thread::park(),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_with_the_future_or_at_the_deadline() {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        thread::spawn(|| sender.send(7));
        assert_eq!(until(None, receiver), Some(Ok(7)));
        assert_eq!(until(Some(Instant::now()), std::future::ready(1)), Some(1));
        assert_eq!(until(Some(Instant::now()), std::future::pending::<()>()), None);
    }
}
