//! Warns the model, once for each, as a turn nears its limit of requests, of spend or of time.

use std::time::{Duration, Instant};

use crate::sys::text::duration;

/// The warning comes when this share of a limit is left.
const WARNING_SHARE: f64 = 0.2;
const MIN_WARNING_REQUESTS: u32 = 2;
const MAX_WARNING_REQUESTS: u32 = 20;

pub struct LimitWarnings {
    max_requests: u32,
    max_time: Option<Duration>,
    started: Instant,
    has_warned_of_spend: bool,
    has_warned_of_time: bool,
}

/// In dollars.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub limit: f64,
    pub left: f64,
}

impl LimitWarnings {
    pub fn new(max_requests: u32, max_time: Option<Duration>, started: Instant) -> Self {
        Self { max_requests, max_time, started, has_warned_of_spend: false, has_warned_of_time: false }
    }

    /// For the request after `requests` others, of which the last cost `last_usd`.
    pub fn next(
        &mut self,
        requests: u32,
        allowances: impl Iterator<Item = Allowance>,
        last_usd: f64,
    ) -> Option<String> {
        let mut left = Vec::new();
        let margin = (f64::from(self.max_requests) * WARNING_SHARE) as u32;
        let requests_left = self.max_requests - requests;
        if requests > 0 && requests_left == margin.clamp(MIN_WARNING_REQUESTS, MAX_WARNING_REQUESTS) {
            left.push(format!("{requests_left} requests, this one included"));
        }
        let is_low =
            |it: &Allowance| it.left <= (it.limit * WARNING_SHARE).max(last_usd * f64::from(MIN_WARNING_REQUESTS));
        if let Some(low) = allowances.filter(is_low).map(|it| it.left).reduce(f64::min)
            && !std::mem::replace(&mut self.has_warned_of_spend, true)
        {
            left.push(format!("${:.2} of the budget", low.max(0.0)));
        }
        if let Some(max_time) = self.max_time
            && let time_left = max_time.saturating_sub(self.started.elapsed())
            && time_left <= max_time.mul_f64(WARNING_SHARE)
            && !std::mem::replace(&mut self.has_warned_of_time, true)
        {
            left.push(duration(time_left.as_secs() * 1_000));
        }
        (!left.is_empty()).then(|| {
            format!(
                "You are near a limit, at which you will be stopped. Left: {}. Finish what matters most, leave the \
                 files in working order, and say what remains.",
                left.join("; ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_warned_of_once() {
        let mut warnings = LimitWarnings::new(50, None, Instant::now());
        let mut next =
            |requests, left, last| warnings.next(requests, [Allowance { limit: 10.0, left }].into_iter(), last);
        assert_eq!(next(39, 5.0, 1.0), None);
        assert!(next(40, 5.0, 1.0).unwrap().contains("Left: 10 requests"));
        // Two more requests like the last would use it up.
        assert!(next(41, 5.0, 2.5).unwrap().contains("Left: $5.00"));
        assert_eq!(next(42, 0.5, 1.0), None);
        warnings.max_time = Some(Duration::ZERO);
        assert!(warnings.next(43, std::iter::empty(), 0.0).is_some());
        assert_eq!(warnings.next(44, std::iter::empty(), 0.0), None);
    }
}
