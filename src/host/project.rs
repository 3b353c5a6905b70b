//! The services that outlive a session: `/clear` and `/resume` keep them.

use std::sync::Arc;

use anyhow::Result;

use super::knowledge::Knowledge;
use crate::config::Config;
use crate::hooks::Hooks;
use crate::policy::Policy;
use crate::provider::Models;
use crate::sandbox::{self, Limits, Runner};
use crate::session::Sessions;
use crate::sys::clock::Clock;

pub struct Project {
    pub(super) config: Arc<Config>,
    pub(super) audience: Audience,
    pub(super) clock: Clock,
    pub(super) sessions: Sessions,
    pub(super) models: Arc<Models>,
    pub(super) policy: Arc<Policy>,
    pub(super) hooks: Arc<Hooks>,
    pub(super) runner: Arc<dyn Runner>,
    pub(super) knowledge: Arc<Knowledge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Somebody is there to answer questions.
    Person,
    Script,
}

impl Project {
    /// On the path to the first frame: whatever is slow must start later, or in the background.
    pub fn new(config: Config, models: Models, audience: Audience) -> Result<Arc<Self>> {
        let config = Arc::new(config);
        let policy = Arc::new(Policy::new(&config)?);
        let hides = {
            let policy = policy.clone();
            Arc::new(move |path: &std::path::Path| policy.hides(path))
        };
        let limits = Limits { hidden: policy.hidden_places(), hides, key_variables: models.key_variables() };
        Ok(Arc::new(Self {
            audience,
            clock: Clock::default(),
            sessions: Sessions::of(&config.places.project),
            knowledge: Knowledge::new(&config, &policy, models.key_variables()),
            models: Arc::new(models),
            policy,
            hooks: Arc::new(Hooks::new(&config)?),
            runner: sandbox::runner(&config, limits)?,
            config,
        }))
    }

    pub async fn shut_down(&self) {
        tokio::join!(self.runner.shut_down(), self.knowledge.servers.shut_down());
    }
}
