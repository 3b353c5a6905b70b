//! One command under Seatbelt.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::process::Command;

use super::profile::{Network, Profile};
use super::programs::foreign_ports;
use super::{BIN, Shared, toolchains};
use crate::sandbox::caches::Caches;
use crate::sandbox::denial::{self, DenialContext, Mechanism};
use crate::sandbox::direct::{Variables, start_shell};
use crate::sandbox::effects::FileBaseline;
use crate::sandbox::net::{Admission, Listening, Proxy};
use crate::sandbox::plan::Plan;
use crate::sandbox::{CommandInput, CommandOutput, GuardToken, Launch, Process, Running, SandboxDenial};
use crate::sys::process::Supervised;
use crate::sys::{blocking, lock};

/// Where the ports in use are not known, a lower number in an error message is more likely a line's.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

struct Confined {
    shared: Arc<Shared>,
    shell: Supervised,
    has_ended: bool,
    command: String,
    plan: Plan,
    network: Network,
    admission: Arc<Admission>,
    /// Whether it could reach a server without the proxy, and so unnoticed.
    can_connect_directly: bool,
    baseline: FileBaseline,
    _proxy: Option<Listening>,
}

/// It blocks.
pub fn start(shared: Arc<Shared>, launch: &Launch) -> Result<Running> {
    let paths = &launch.paths;
    let scratch = shared.scratch()?;
    let temp = scratch.temp();
    let grants = shared.grants.with(&launch.grants);
    let mut caches = Caches::prepare(&shared.env, &paths.home);
    caches.yield_to_maven_settings(&launch.command, &paths.root);
    let mut plan = shared.planner.plan(paths, launch.access, &grants, caches.writable.clone())?;
    shared.planner.redact(&mut plan, paths, &scratch)?;
    shared.planner.refuse_secrets(&mut plan, launch);
    // It may be created while the command runs.
    plan.hidden.push(paths.private());
    // A grant of the folder above must not open what later commands rely on.
    plan.protected.push(scratch.path.clone());

    let mut variables = shared.direct.variables(launch);
    caches.redirect(&mut variables, &plan.writable, &temp);
    toolchains::set_variables(&mut variables, &temp, &scratch.path.join(BIN));
    plan.set_variables(&mut variables, false);

    let admission = Admission::new(shared.grants.clone(), launch.grants.clone(), launch.prompter.clone());
    let mut open: BTreeSet<_> = grants.ports().collect();
    let mut can_connect_directly = shared.grants.network || !open.is_empty();
    let (network, proxy) = if shared.grants.network {
        (Network::Open, None)
    } else {
        let (port, proxy) =
            start_proxy(&shared, &admission, &mut variables).context("cannot start the sandbox's proxy")?;
        open.insert(port);
        let network = match shared.proof().why_ports_are_closed.is_none().then(|| shared.programs.listeners(port)) {
            Some(Ok(all)) => {
                let own = shared.programs.listeners_of(&shared.groups());
                can_connect_directly |= !own.is_empty();
                Network::LocalExcept(&foreign_ports(&all, &own) - &open)
            }
            Some(Err(error)) => {
                plan.warnings.push(format!("The sandbox opened only the granted ports to this command: {error:#}."));
                Network::LocalOnly(open)
            }
            None => Network::LocalOnly(open),
        };
        (network, Some(proxy))
    };

    let profile = Profile {
        writable: plan.writable.clone(),
        protected: plan.protected.clone(),
        hidden: [&*plan.hidden, &plan.refused].concat(),
        devices: plan.devices.iter().cloned().chain(terminal_of(launch)?).collect(),
        temp: temp.clone(),
        network,
    };
    let mut command = Command::new(&shared.programs.launcher);
    command.args(profile.arguments()?).arg(shared.direct.shell());
    let baseline = FileBaseline::take(plan.workspace.iter().chain(grants.paths()).cloned(), temp.clone());
    plan.writable.push(temp);
    let (shell, pipes) = start_shell(command, launch, variables)?;
    lock(&shared.groups).insert(shell.group());
    Ok(pipes.of(Confined {
        shared,
        shell,
        has_ended: false,
        command: launch.command.clone(),
        plan,
        network: profile.network,
        admission,
        can_connect_directly,
        baseline,
        _proxy: proxy,
    }))
}

fn start_proxy(shared: &Shared, admission: &Arc<Admission>, variables: &mut Variables) -> io::Result<(u16, Listening)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    Arc::new(Proxy { admission: admission.clone(), env: shared.env.clone() }).start(listener.try_into()?, variables)
}

fn terminal_of(launch: &Launch) -> Result<Option<PathBuf>> {
    let CommandInput::Terminal(terminal) = &launch.input else { return Ok(None) };
    let name = rustix::termios::ttyname(&**terminal, Vec::new()).context("cannot find the command's terminal")?;
    Ok(Some(OsString::from_vec(name.into_bytes()).into()))
}

impl Confined {
    fn closed_ports(&self) -> Vec<u16> {
        match &self.network {
            Network::Open => Vec::new(),
            Network::LocalExcept(closed) => closed.iter().copied().collect(),
            Network::LocalOnly(open) => (FIRST_UNPRIVILEGED_PORT..=u16::MAX).filter(|it| !open.contains(it)).collect(),
        }
    }
}

#[async_trait]
impl Process for Confined {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.shell.wait().await;
        self.has_ended = true;
        self.has_running_children();
        status
    }

    fn terminate(&mut self) {
        self.shell.terminate();
    }

    async fn kill(&mut self) {
        self.shared.kill(self.shell.group());
        self.shell.kill().await;
        self.has_ended = true;
        self.admission.close();
    }

    fn has_running_children(&mut self) -> bool {
        let has_any = self.shell.has_running_children();
        if !has_any {
            lock(&self.shared.groups).remove(&self.shell.group());
            self.admission.close();
        }
        has_any
    }

    async fn publish(&mut self) -> Vec<u16> {
        let (shared, group) = (self.shared.clone(), self.shell.group());
        blocking(move || shared.programs.listeners_of(&[group]).into_keys().collect()).await
    }

    fn denial(&self, attempt: &CommandOutput) -> Option<SandboxDenial> {
        let context = DenialContext {
            plan: &self.plan,
            mechanism: Mechanism::Seatbelt,
            network_is_settled: self.network == Network::Open || self.admission.has_declined(),
            refused: self.admission.unanswered(),
            closed_ports: &|| self.closed_ports(),
        };
        denial::find(attempt, &context)
    }

    async fn had_no_effects(&mut self) -> bool {
        let baseline = self.baseline.clone();
        !self.has_running_children()
            && !self.can_connect_directly
            && !self.admission.has_connected()
            && blocking(move || baseline.is_unchanged()).await
    }

    fn warnings(&mut self) -> Vec<String> {
        let mut warnings = self.plan.take_warnings(self.has_ended);
        warnings.extend(self.plan.refused_dotenv_warning(&self.command));
        warnings
    }

    fn take_guard_token(&mut self) -> Option<GuardToken> {
        let is_over = self.has_ended && !self.has_running_children();
        self.plan.guard_token.take_if(|_| is_over)
    }

    fn masked(&self) -> Vec<String> {
        self.plan.masked.clone()
    }
}

impl Drop for Confined {
    /// The guard's token goes after this, so that its last look finds nothing running.
    fn drop(&mut self) {
        self.shared.kill(self.shell.group());
        self.admission.close();
    }
}
