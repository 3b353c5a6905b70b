//! The sandbox of macOS. Each command is started by `sandbox-exec`, with a profile made from its plan.
//!
//! Apple does not document the profile language and may change it, so the runner tests itself before its first command.
//! If that fails it is the runner without a sandbox, and says so. Nothing here needs macOS to compile.

mod confined;
mod profile;
mod programs;
mod proof;
#[cfg(test)]
mod tests;
mod toolchains;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};

pub use programs::Programs;

use self::proof::Proof;
use super::direct::Direct;
use super::grants::{SandboxGrants, doctor_row};
use super::plan::{Planner, Scratch};
use super::{Access, Guard, Launch, Outside, Runner, Running, SandboxLimits};
use crate::config::{Config, Paths};
use crate::protocol::{Confinement, Row, Tone};
use crate::sys::env::Env;
use crate::sys::{blocking, lock};

/// In the scratch folder.
const BIN: &str = "bin";

pub struct Seatbelt(Arc<Shared>);

struct Shared {
    programs: Programs,
    direct: Direct,
    env: Env,
    paths: Paths,
    grants: Arc<SandboxGrants>,
    planner: Planner,
    /// By the managed settings.
    is_required: bool,
    proof: OnceLock<Proof>,
    has_warned: AtomicBool,
    scratch: Mutex<Option<Arc<Scratch>>>,
    /// The process groups of the commands that still run.
    groups: Mutex<HashSet<Pid>>,
}

impl Seatbelt {
    pub fn new(config: &Config, limits: SandboxLimits, programs: Programs) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            programs,
            direct: Direct::new(config, &limits, ""),
            env: config.env.clone(),
            paths: config.paths.clone(),
            grants: Arc::new(SandboxGrants::new(config)?),
            planner: Planner::new(limits),
            is_required: config.managed.needs_sandbox,
            proof: OnceLock::new(),
            has_warned: AtomicBool::new(false),
            scratch: Mutex::default(),
            groups: Mutex::default(),
        })))
    }

    /// `None` once the self-test has failed.
    fn confining(&self) -> Option<&Shared> {
        self.0.failure().is_none().then_some(&*self.0)
    }
}

impl Shared {
    /// It blocks.
    fn proof(&self) -> &Proof {
        self.proof
            .get_or_init(|| Proof::run(&self.programs, &self.direct.shell(), &Scratch::base(&self.env, &self.paths)))
    }

    fn failure(&self) -> Option<String> {
        self.proof.get()?.failure()
    }

    fn scratch(&self) -> Result<Arc<Scratch>> {
        let mut current = lock(&self.scratch);
        // macOS clears out temporary files after some days.
        if let Some(scratch) = current.as_ref().filter(|scratch| Scratch::is_at(&scratch.path)) {
            return Ok(scratch.clone());
        }
        let scratch = Scratch::create(&self.env, &self.paths)?;
        toolchains::install(&scratch.path.join(BIN)).context("cannot write in the sandbox's folder")?;
        Ok(current.insert(Arc::new(scratch)).clone())
    }

    fn groups(&self) -> Vec<Pid> {
        lock(&self.groups).iter().copied().collect()
    }

    /// At once and only once, since the number may go to another group.
    fn kill(&self, group: Pid) {
        if lock(&self.groups).remove(&group) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    fn without_sandbox(&self) -> &'static str {
        match self.is_required {
            true => "The managed settings require a sandbox, so no command runs",
            false => "Commands run without a sandbox, and are asked about accordingly",
        }
    }

    fn enforced(&self, proof: &Proof) -> [Row; 7] {
        let (good, warning) = (Tone::Good, Tone::Warning);
        let network = match &proof.why_ports_are_closed {
            None => "closed, but for the ports of this machine that are free when a command starts".to_owned(),
            Some(reason) => format!("closed, and a command's own servers need a grant too: {reason}"),
        };
        [
            doctor_row(warning, "Confinement", "partial, by Seatbelt: the review and sandboxed modes need Linux"),
            doctor_row(good, "Writes", "only the workspace, a private temp folder and build caches"),
            doctor_row(good, "Settings", "new hooks and settings of git and of agents need your yes"),
            doctor_row(good, "Secrets", "cannot be opened, inside the workspace too"),
            self.grants.network_row(warning, &network),
            doctor_row(good, "Unix sockets", "this machine's are out of reach"),
            doctor_row(warning, "Daemons", "one that leaves its process group stays confined, but is not ended"),
        ]
    }
}

#[async_trait]
impl Runner for Seatbelt {
    fn confinement(&self) -> Confinement {
        self.confining().map_or(Confinement::None, |_| Confinement::Partial)
    }

    fn prove(&self) -> Confinement {
        self.0.proof();
        self.confinement()
    }

    fn take_warning(&self) -> Option<String> {
        let failure = self.0.failure().filter(|_| !self.0.has_warned.swap(true, Ordering::Relaxed))?;
        let result = self.0.without_sandbox();
        Some(format!("The sandbox failed its self-test: {failure}. {result}. `longrein doctor` shows the test."))
    }

    fn doctor(&self) -> Vec<Row> {
        let proof = self.0.proof();
        let mut rows = match proof.failure() {
            None => [self.0.enforced(proof).to_vec(), self.0.grants.doctor()].concat(),
            Some(failure) => {
                let result = self.0.without_sandbox();
                let value = format!(
                    "none: Seatbelt failed its self-test: {failure}. {result}; sandbox.runner can be \"docker\""
                );
                vec![doctor_row(Tone::Error, "Confinement", value)]
            }
        };
        rows.extend(proof.checks.iter().flatten().map(|(claim, holds)| match holds {
            true => doctor_row(Tone::Good, "Self-test", *claim),
            false => doctor_row(Tone::Error, "Self-test", format!("not so: {claim}")),
        }));
        rows
    }

    fn warm_up(&self) {
        if self.0.proof.get().is_none() {
            let shared = self.0.clone();
            std::thread::spawn(move || shared.proof().failure());
        }
    }

    fn guard(&self) -> Option<Arc<Guard>> {
        Some(self.confining()?.planner.guard.clone())
    }

    async fn spawn(&self, launch: Launch) -> Result<Running> {
        if launch.access == Access::Unconfined {
            return self.0.direct.spawn(launch).await;
        }
        ensure!(launch.access != Access::TryRun, "commands cannot be tried first here");
        let shared = self.0.clone();
        if let Some(failure) = blocking(move || shared.proof().failure()).await {
            ensure!(!self.0.is_required, "the managed settings require a sandbox, and its self-test failed: {failure}");
            return self.0.direct.spawn(launch).await;
        }
        let shared = self.0.clone();
        blocking(move || confined::start(shared, &launch)).await
    }

    fn granted_ports(&self) -> Vec<u16> {
        self.0.grants.with(&[]).ports().collect()
    }

    fn outside(&self, paths: &Paths) -> Option<Outside> {
        let shared = self.confining()?;
        Some(shared.direct.outside(&[paths, &shared.paths], &shared.grants))
    }

    fn sandbox_grants(&self) -> Option<&SandboxGrants> {
        Some(&self.confining()?.grants)
    }

    async fn shut_down(&self) {
        let shared = self.0.clone();
        blocking(move || {
            shared.groups().into_iter().for_each(|group| shared.kill(group));
            shared.planner.guard.close();
            lock(&shared.scratch).take().inspect(|scratch| Scratch::remove(&scratch.path));
        })
        .await;
    }
}
