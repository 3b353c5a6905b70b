//! One link, from when it is shown until the device that has used it is paired or refused.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::noise::{self, Secret};
use crate::protocol::Candidate;

const LIFETIME: Duration = Duration::from_mins(5);
const EXPIRED: &str = "The link has expired, or was withdrawn. Type /remote for another.";

pub struct Offer {
    stage: watch::Sender<Stage>,
    expires: Instant,
}

#[derive(Clone)]
enum Stage {
    Open(Secret),
    Used(Candidate),
    Agreed,
    /// With the device's name, or with why it could not be saved.
    Saved(Result<String, String>),
    Closed,
}

impl Offer {
    pub fn new() -> Result<Self> {
        Ok(Self { stage: watch::Sender::new(Stage::Open(noise::random()?)), expires: Instant::now() + LIFETIME })
    }

    pub fn secret(&self) -> Option<Secret> {
        if let Stage::Open(secret) = self.now() { Some(secret) } else { None }
    }

    pub fn is_pending(&self) -> bool {
        !matches!(self.now(), Stage::Saved(_) | Stage::Closed)
    }

    /// Uses the link up, and returns whether the user agrees. Only the first device is asked about.
    pub async fn ask(&self, candidate: Candidate) -> bool {
        self.advance(|stage| matches!(stage, Stage::Open(_)), Stage::Used(candidate))
            && matches!(self.after(|stage| matches!(stage, Stage::Used(_))).await, Stage::Agreed)
    }

    pub fn saved(&self, outcome: &Result<String>) {
        let outcome = outcome.as_ref().cloned().map_err(|error| format!("{error:#}"));
        self.stage.send_replace(Stage::Saved(outcome));
    }

    pub async fn candidate(&self) -> Result<Candidate> {
        match self.after(|stage| matches!(stage, Stage::Open(_))).await {
            Stage::Used(candidate) => Ok(candidate),
            _ => bail!(EXPIRED),
        }
    }

    /// A yes counts only once a device has come.
    pub fn decide(&self, agrees: bool) {
        let applies = |stage: &Stage| matches!((stage, agrees), (Stage::Used(_), _) | (Stage::Open(_), false));
        self.advance(applies, if agrees { Stage::Agreed } else { Stage::Closed });
    }

    /// Says yes, and returns the device's name.
    pub async fn admit(&self) -> Result<String> {
        self.decide(true);
        match self.after(|stage| matches!(stage, Stage::Agreed)).await {
            Stage::Saved(outcome) => outcome.map_err(anyhow::Error::msg),
            _ => bail!(EXPIRED),
        }
    }

    fn now(&self) -> Stage {
        if Instant::now() < self.expires { self.stage.borrow().clone() } else { Stage::Closed }
    }

    fn advance(&self, applies: impl Fn(&Stage) -> bool, next: Stage) -> bool {
        self.stage.send_if_modified(|stage| {
            let advances = Instant::now() < self.expires && applies(stage);
            if advances {
                *stage = next;
            }
            advances
        })
    }

    /// The first stage that does not fit `waits`.
    async fn after(&self, waits: fn(&Stage) -> bool) -> Stage {
        let mut stages = self.stage.subscribe();
        let _ = timeout_at(self.expires, stages.wait_for(|stage| !waits(stage))).await.map(drop);
        self.now()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_expired_link_takes_no_device_and_a_yes_needs_one() {
        let offer = Offer::new().unwrap();
        assert!(offer.admit().await.is_err());
        assert!(offer.secret().is_some());
        let expired = Offer { expires: Instant::now(), ..offer };
        assert_eq!(expired.secret(), None);
        assert!(!expired.ask(Candidate { name: "phone".into(), code: "0000".into() }).await);
        assert!(expired.candidate().await.is_err());
    }
}
