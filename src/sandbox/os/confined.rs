//! One command in the sandbox, as longrein sees it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::egress::Egress;
use super::mounts::Layers;
use super::network::Side;
use super::session::Session;
use super::wire::{self, Isolation, MountView, ReaperEvent, SpawnRequest};
use super::{Shared, overlay, procfs};
use crate::protocol::TriedChanges;
use crate::sandbox::caches::Caches;
use crate::sandbox::denial::{self, DenialContext, Mechanism};
use crate::sandbox::direct::Variables;
use crate::sandbox::effects::FileBaseline;
use crate::sandbox::net::Listening;
use crate::sandbox::plan::{Mount, MountKind, Plan, remove_tree};
use crate::sandbox::{Access, CommandOutput, GuardToken, Launch, Process, Running, SandboxDenial, Streams};
use crate::sys::{blocking, lock, paths};

/// Commands see other folders in place of these, because this machine's sockets live there.
const REPLACED: [&str; 2] = ["/tmp", "/run"];
/// How long a reaper is waited for. It is only slow when a process is stuck in the kernel.
const REAPER_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PUBLISHED_PORTS: usize = 32;

struct Confined {
    session: Arc<Session>,
    plan: Plan,
    reaper: Lines<BufReader<UnixStream>>,
    exit: Option<Result<ExitStatus, String>>,
    all_exited: bool,
    egress: Egress,
    baseline: FileBaseline,
    has_mounts: bool,
    /// The ports that it listens on, each with the listeners that forward to it from the host.
    published: BTreeMap<u16, Vec<Listening>>,
    /// For a try run: the workspace, and the folder of the overlays.
    overlay_dirs: Option<(PathBuf, PathBuf)>,
}

/// It blocks.
pub fn start(shared: &Shared, launch: &Launch) -> Result<Running> {
    let session = shared.session()?;
    let Streams { theirs, ours } = Streams::open(launch)?;
    // Asked for first, so that it is forked while the plan is made.
    let (mut reaper, calls) = session.spawn_reaper(theirs)?;

    let paths = &launch.paths;
    let scratch = &session.scratch;
    let has_namespaces = shared.backend.has_namespaces();
    let is_try_run = launch.access == Access::TryRun;
    let grants = shared.grants.with(&launch.grants);
    let mut variables = shared.direct.variables(launch);
    let mut caches = Caches::prepare(&shared.env, &paths.home);
    caches.yield_to_maven_settings(&launch.command, &paths.root);
    let mut plan = shared.planner.plan(paths, launch.access, &grants, caches.writable.clone())?;
    shared.planner.redact(&mut plan, paths, scratch)?;
    let temp = if has_namespaces { PathBuf::from("/tmp") } else { scratch.temp() };
    variables.insert("TMPDIR".to_owned(), temp.to_string_lossy().into_owned());
    caches.redirect(&mut variables, &plan.writable, &temp);
    if is_try_run {
        // Or `git status` would rewrite the index, which is then a change to review.
        variables.insert("GIT_OPTIONAL_LOCKS".to_owned(), "0".to_owned());
    }

    let egress = Egress::start(shared, &session, launch, calls, &mut variables)?;
    let baseline = FileBaseline::take(plan.workspace.iter().chain(grants.paths()).cloned(), scratch.temp());

    let overlay_dirs = is_try_run.then(|| (paths.root.clone(), scratch.fresh()));
    let raw = |paths: &[PathBuf]| paths.iter().map(OsString::from).collect::<Vec<_>>();
    let isolation = if has_namespaces {
        shared.planner.cover(&mut plan, launch, scratch)?;
        let mounts = plan.mounts(scratch, host_mounts(&plan, &variables, &paths.home, &session))?;
        let layers = |(root, folder): &(PathBuf, PathBuf)| {
            [(scratch.temp(), folder.join("tmp")), (root.clone(), folder.join("workspace"))]
        };
        let overlays =
            overlay_dirs.iter().flat_map(layers).map(|(lower, folder)| (lower.into(), folder.into())).collect();
        Isolation::Mounts(MountView {
            mounts,
            reserved: raw(&plan.reserved),
            has_own_network: session.has_own_network,
            overlays,
        })
    } else {
        plan.protected.clear();
        plan.writable.extend(plan.devices.clone());
        plan.writable.push(temp);
        let readable = raw(&plan.workspace);
        let writable = raw(&plan.writable);
        let hidden = raw(&plan.hidden);
        Isolation::Landlock { readable, writable, hidden, ports: egress.ports.clone() }
    };
    plan.set_variables(&mut variables, has_namespaces);
    let shell = shared.direct.shell().into();
    let script = launch.script.to_owned();
    let cwd = paths.cwd.clone().into();
    let request = serde_json::to_string(&SpawnRequest {
        shell,
        script,
        variables,
        cwd,
        has_terminal: launch.has_terminal(),
        isolation,
        intercepted: egress.intercepted,
    })? + "\n";
    reaper.write_all(request.as_bytes()).context("the sandbox could not start another process")?;
    reaper.set_nonblocking(true)?;
    Ok(ours.of(Confined {
        session,
        plan,
        reaper: BufReader::new(UnixStream::from_std(reaper)?).lines(),
        exit: None,
        all_exited: false,
        egress,
        baseline,
        has_mounts: has_namespaces,
        published: BTreeMap::new(),
        overlay_dirs,
    }))
}

/// The mounts that hide the host's Unix sockets, and those that keep the user's programs visible.
fn host_mounts(plan: &Plan, variables: &Variables, home: &Path, session: &Session) -> Vec<Mount> {
    let scratch = &session.scratch;
    let is_replaced = |path: &Path| REPLACED.iter().any(|folder| path.starts_with(folder) && path != Path::new(folder));
    // The folder above `bin` has the libraries.
    let installation =
        |bin: PathBuf| bin.parent().filter(|above| is_replaced(above)).map_or(bin.clone(), Path::to_owned);
    let programs = std::env::split_paths(variables.get("PATH").map_or("", String::as_str)).map(installation);
    let resolver = (!session.has_own_network).then(|| paths::resolve(Path::new("/etc/resolv.conf")));
    let mut shown: Vec<_> =
        programs.chain([home.to_owned()]).chain(resolver).filter(|path| is_replaced(path)).collect();
    shown.extend(plan.users_temp.iter().cloned());
    shown
        .retain(|path| !plan.workspace.iter().chain(&plan.writable).chain(&plan.hidden).any(|at| path.starts_with(at)));

    let mut mounts = vec![Mount::new(scratch.blank(true), "/run", MountKind::Cover)];
    let is_visible = |path: &PathBuf| {
        !is_replaced(path) || shown.iter().chain(&plan.workspace).chain(&plan.writable).any(|at| path.starts_with(at))
    };
    let sockets = procfs::unix_sockets().into_iter().filter(is_visible).filter_map(|path| path.canonicalize().ok());
    let sockets = sockets.filter(|path| path.metadata().is_ok_and(|found| found.file_type().is_socket()));
    mounts.extend(sockets.map(|path| Mount::new(scratch.blank(false), path, MountKind::Cover)));
    mounts
        .extend(shown.iter().filter_map(|path| Some(Mount::new(path.canonicalize().ok()?, path, MountKind::Visible))));
    if plan.lies_in_writable(&scratch.path) {
        mounts.push(Mount::new(scratch.blank(true), &scratch.path, MountKind::Cover));
    }
    mounts
}

impl Confined {
    /// Handles the reaper's next event, and returns the ports if it lists them. Safe to cancel.
    async fn read_event(&mut self) -> Option<Vec<u16>> {
        let line = self.reaper.next_line().await.ok().flatten();
        let exit = match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(ReaperEvent::Ports(ports)) => return Some(ports),
            Some(ReaperEvent::Ended { status, has_running_children }) => {
                self.all_exited = !has_running_children;
                Ok(ExitStatus::from_raw(status))
            }
            Some(ReaperEvent::Failed(reason)) => {
                self.all_exited = true;
                Err(reason)
            }
            None => {
                self.all_exited = true;
                Err("the sandbox was killed".to_owned())
            }
        };
        if self.all_exited {
            self.egress.admission.close();
        }
        self.exit.get_or_insert(exit);
        None
    }

    fn socket(&mut self) -> &UnixStream {
        self.reaper.get_ref().get_ref()
    }

    fn send(&mut self, message: u8) {
        let _ = rustix::net::send(self.socket(), &[message], rustix::net::SendFlags::NOSIGNAL);
    }

    async fn ports(&mut self) -> Vec<u16> {
        self.send(wire::LIST_PORTS);
        while !self.all_exited {
            if let Some(ports) = self.read_event().await {
                return ports;
            }
        }
        Vec::new()
    }

    /// Nobody waits for what a command leaves running, but the guard must look when that ends.
    fn drop_guard_token_on_exit(&mut self) {
        let Some(guard_token) = self.plan.guard_token.take() else { return };
        let reaper = self.socket().as_fd().try_clone_to_owned();
        let _ = std::thread::Builder::new().spawn(move || {
            let wait = |reaper| rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&reaper, PollFlags::RDHUP)], None));
            drop((reaper.map(wait), guard_token));
        });
    }

    fn unpublish(&mut self, keep: &[u16]) {
        for (port, _) in self.published.extract_if(.., |port, _| !keep.contains(port)) {
            lock(&self.session.served_ports).remove(&port);
        }
    }
}

#[async_trait]
impl Process for Confined {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(exit) = &self.exit {
                return exit.clone().map_err(io::Error::other);
            }
            self.read_event().await;
        }
    }

    fn terminate(&mut self) {
        self.send(wire::TERMINATE);
    }

    async fn kill(&mut self) {
        let _ = rustix::net::shutdown(self.socket(), rustix::net::Shutdown::Write);
        let _ = timeout(REAPER_TIMEOUT, async {
            while !self.all_exited {
                self.read_event().await;
            }
        })
        .await;
    }

    fn has_running_children(&mut self) -> bool {
        !self.all_exited
            && poll(&mut [PollFd::new(self.socket(), PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(0)
    }

    async fn publish(&mut self) -> Vec<u16> {
        let mut ports = timeout(REAPER_TIMEOUT, self.ports()).await.unwrap_or_default();
        ports.truncate(MAX_PUBLISHED_PORTS);
        self.unpublish(&ports);
        lock(&self.session.served_ports).extend(&ports);
        let inside = Side::Sandbox(self.session.clone());
        let has_own_network = self.session.has_own_network;
        ports.retain(|port| {
            let forwarders = self.published.entry(*port).or_default();
            if has_own_network && forwarders.is_empty() {
                *forwarders = Side::Host.forward(*port, &inside);
            }
            !has_own_network || !forwarders.is_empty()
        });
        ports
    }

    fn denial(&self, attempt: &CommandOutput) -> Option<SandboxDenial> {
        denial::find(
            attempt,
            &DenialContext {
                plan: &self.plan,
                mechanism: if self.has_mounts { Mechanism::Mounts } else { Mechanism::Landlock },
                network_is_settled: self.egress.is_settled(),
                refused: self.egress.admission.unanswered(),
                closed_ports: &|| self.egress.closed_ports(),
            },
        )
    }

    async fn had_no_effects(&mut self) -> bool {
        let baseline = self.baseline.clone();
        !self.has_running_children()
            && !self.egress.may_have_connected()
            && blocking(move || baseline.is_unchanged()).await
    }

    fn warnings(&mut self) -> Vec<String> {
        self.plan.take_warnings(self.exit.is_some())
    }

    fn take_guard_token(&mut self) -> Option<GuardToken> {
        if self.exit.is_some() && !self.all_exited {
            self.drop_guard_token_on_exit();
        }
        self.plan.guard_token.take_if(|_| self.all_exited)
    }

    fn masked(&self) -> Vec<String> {
        self.plan.masked.clone()
    }

    async fn changes(&mut self) -> Result<TriedChanges> {
        self.kill().await;
        let (root, folder) = self.overlay_dirs.clone().context("it did not run on an overlay")?;
        let upper = Layers::at(&folder.join("workspace")).upper;
        blocking(move || overlay::changes(&upper, &root))
            .await
            .context("The changes of the tried command cannot be shown")
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        self.unpublish(&[]);
        let _ = rustix::net::shutdown(self.socket(), rustix::net::Shutdown::Write);
        self.drop_guard_token_on_exit();
        if let Some((_, folder)) = self.overlay_dirs.take() {
            std::thread::spawn(move || remove_tree(&folder));
        }
    }
}
