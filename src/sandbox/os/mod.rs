//! The sandbox that Linux itself provides.
//!
//! ```text
//! longrein ── helper ── server ─┬─ reaper ── shell ── …
//!                               └─ reaper ── shell ── …
//! ```
//!
//! The first command starts longrein's own program again as a helper. It enters the namespaces that the commands of a
//! session share (user, processes, network), and its child serves requests. That server is small and has one thread, so
//! it forks cheaply and safely. It forks a reaper for each command, which sets up the command's mounts, starts the
//! shell, and waits as a subreaper for all of its descendants. Each of these processes exits when its socket to
//! longrein closes, so a killed longrein leaves nothing behind.
//!
//! Where namespaces are forbidden the same processes run without them, and Landlock does what it can.

mod backend;
mod confined;
mod dns;
mod egress;
mod helper;
mod intercept;
mod listeners;
mod mounts;
mod network;
mod overlay;
mod procfs;
mod reaper;
mod redirect;
mod restrict;
mod router;
mod session;
mod wire;

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use async_trait::async_trait;

pub use backend::Backend;
pub use helper::helper_main;

use self::session::Session;
use super::direct::Direct;
use super::grants::{SandboxGrants, doctor_row};
use super::plan::Planner;
use super::{Access, Guard, Launch, Outside, Runner, Running, SandboxLimits};
use crate::config::{Config, Paths};
use crate::protocol::{Confinement, Row, Tone};
use crate::sys::env::Env;
use crate::sys::{blocking, lock};

pub struct Os(Arc<Shared>);

struct Shared {
    backend: Backend,
    direct: Direct,
    env: Env,
    paths: Paths,
    grants: Arc<SandboxGrants>,
    planner: Planner,
    session: Mutex<Option<Arc<Session>>>,
    overlays_work: OnceLock<bool>,
}

impl Os {
    pub fn new(config: &Config, limits: SandboxLimits, backend: Backend) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            backend,
            direct: Direct::new(config, &limits, ""),
            env: config.env.clone(),
            paths: config.paths.clone(),
            grants: Arc::new(SandboxGrants::new(config)?),
            planner: Planner::new(limits),
            session: Mutex::default(),
            overlays_work: OnceLock::new(),
        })))
    }
}

impl Shared {
    /// Starts the helper if there is none, or if it was killed.
    fn session(&self) -> Result<Arc<Session>> {
        let mut current = lock(&self.session);
        if let Some(session) = current.as_ref().filter(|session| session.is_alive()) {
            return Ok(session.clone());
        }
        self.planner.forget_covers();
        Ok(current.insert(Arc::new(Session::start(self)?)).clone())
    }
}

#[async_trait]
impl Runner for Os {
    fn confinement(&self) -> Confinement {
        if self.0.backend.has_namespaces() { Confinement::Full } else { Confinement::Partial }
    }

    fn doctor(&self) -> Vec<Row> {
        let mut rows = self.0.backend.doctor(&self.0.grants);
        rows.push(match self.can_try_first() {
            true => doctor_row(Tone::Good, "Try first", "available"),
            false => doctor_row(Tone::Warning, "Try first", "not available: it needs overlayfs in a user namespace"),
        });
        rows.extend(self.0.grants.doctor());
        rows
    }

    fn can_try_first(&self) -> bool {
        let Shared { backend, env, paths, overlays_work, .. } = &*self.0;
        backend.has_namespaces() && *overlays_work.get_or_init(|| backend::overlays_work(env, paths))
    }

    fn warm_up(&self) {
        if self.0.backend.has_namespaces() {
            self.0.planner.warm_up(&self.0.paths);
        }
    }

    fn guard(&self) -> Option<Arc<Guard>> {
        Some(self.0.planner.guard.clone())
    }

    async fn spawn(&self, launch: Launch) -> Result<Running> {
        if launch.access == Access::Unconfined {
            return self.0.direct.spawn(launch).await;
        }
        let shared = self.0.clone();
        blocking(move || confined::start(&shared, &launch)).await
    }

    fn granted_ports(&self) -> Vec<u16> {
        self.0.grants.with(&[]).ports().collect()
    }

    fn outside(&self, paths: &Paths) -> Option<Outside> {
        Some(self.0.direct.outside(&[paths, &self.0.paths], &self.0.grants))
    }

    fn sandbox_grants(&self) -> Option<&SandboxGrants> {
        Some(&self.0.grants)
    }

    async fn shut_down(&self) {
        let shared = self.0.clone();
        blocking(move || {
            lock(&shared.session).take().inspect(|session| session.close());
            shared.planner.guard.close();
        })
        .await;
    }
}
