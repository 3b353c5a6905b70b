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

use super::caches::Caches;
use super::egress::Egress;
use super::mounts::Layers;
use super::network::{Listening, Side};
use super::session::Session;
use super::wire::{self, News, Request, View, Walls};
use super::{Shared, overlay, procfs};
use crate::protocol::TriedChanges;
use crate::sandbox::direct::Variables;
use crate::sandbox::effects::Baseline;
use crate::sandbox::obstacle::{self, Surroundings};
use crate::sandbox::plan::{Mount, MountKind, Plan, remove_tree};
use crate::sandbox::{Access, Attempt, Launch, Process, Running, SandboxDenial, Streams, Ticket};
use crate::sys::{blocking, lock, paths};

/// Commands see other folders in place of these, because this machine's sockets live there.
const REPLACED: [&str; 2] = ["/tmp", "/run"];
/// How long a keeper is waited for. It is only slow when a process is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_PUBLISHED_PORTS: usize = 32;

struct Confined {
    session: Arc<Session>,
    plan: Plan,
    keeper: Lines<BufReader<UnixStream>>,
    ending: Option<Result<ExitStatus, String>>,
    has_gone: bool,
    egress: Egress,
    baseline: Baseline,
    has_mounts: bool,
    /// The ports that it listens on, each with the way in from this machine.
    published: BTreeMap<u16, Vec<Listening>>,
    /// For a rehearsal: the workspace, and the folder of the overlays.
    stage: Option<(PathBuf, PathBuf)>,
}

/// It blocks.
pub fn start(shared: &Shared, launch: &Launch) -> Result<Running> {
    let session = shared.session()?;
    let Streams { theirs, ours } = Streams::open(launch)?;
    // Asked for first, so that it is forked while the plan is made.
    let (mut keeper, calls) = session.new_keeper(theirs)?;

    let (paths, scratch, has_namespaces) = (&launch.paths, &session.scratch, shared.method.has_namespaces());
    let is_rehearsal = launch.access == Access::TryRun;
    let grants = shared.holes.with(&launch.grants);
    let mut variables = shared.direct.variables(launch);
    let mut caches = Caches::prepare(&shared.env, &paths.home);
    caches.yield_to_maven_settings(&launch.command, &paths.root);
    let mut plan = shared.planner.plan(paths, launch.access, &grants, caches.writable.clone())?;
    shared.planner.redact(&mut plan, paths, scratch)?;
    let temp = if has_namespaces { PathBuf::from("/tmp") } else { scratch.temp() };
    variables.insert("TMPDIR".to_owned(), temp.to_string_lossy().into_owned());
    caches.redirect(&mut variables, &plan.writable, &temp);
    if is_rehearsal {
        // Or `git status` would rewrite the index, which is then a change to review.
        variables.insert("GIT_OPTIONAL_LOCKS".to_owned(), "0".to_owned());
    }

    let egress = Egress::start(shared, &session, launch, calls, &mut variables)?;
    let baseline = Baseline::take(plan.workspace.iter().chain(grants.paths()).cloned(), scratch.temp());

    let stage = is_rehearsal.then(|| (paths.root.clone(), scratch.fresh()));
    let raw = |paths: &[PathBuf]| paths.iter().map(OsString::from).collect::<Vec<_>>();
    let walls = if has_namespaces {
        shared.planner.cover(&mut plan, launch, scratch)?;
        let mounts = plan.mounts(scratch, surroundings(&plan, &variables, &paths.home, &session))?;
        let layers = |(root, folder): &(PathBuf, PathBuf)| {
            [(scratch.temp(), folder.join("tmp")), (root.clone(), folder.join("workspace"))]
        };
        let overlays = stage.iter().flat_map(layers).map(|(lower, folder)| (lower.into(), folder.into())).collect();
        Walls::Mounts(View {
            mounts,
            reserved: raw(&plan.reserved),
            has_own_network: session.has_own_network,
            overlays,
        })
    } else {
        plan.protected.clear();
        plan.writable.extend(plan.devices.clone());
        plan.writable.push(temp);
        let (readable, writable, hidden) = (raw(&plan.workspace), raw(&plan.writable), raw(&plan.hidden));
        Walls::Landlock { readable, writable, hidden, ports: egress.ports.clone() }
    };
    plan.announce(&mut variables, has_namespaces);
    let (shell, script, cwd) = (shared.direct.shell().into(), launch.script.to_owned(), paths.cwd.clone().into());
    let request =
        serde_json::to_string(&Request { shell, script, variables, cwd, walls, intercepted: egress.intercepted })?
            + "\n";
    keeper.write_all(request.as_bytes()).context("the sandbox could not start another process")?;
    keeper.set_nonblocking(true)?;
    Ok(ours.of(Confined {
        session,
        plan,
        keeper: BufReader::new(UnixStream::from_std(keeper)?).lines(),
        ending: None,
        has_gone: false,
        egress,
        baseline,
        has_mounts: has_namespaces,
        published: BTreeMap::new(),
        stage,
    }))
}

/// The mounts that take this machine's sockets out of sight, and those that keep the user's programs in sight.
fn surroundings(plan: &Plan, variables: &Variables, home: &Path, session: &Session) -> Vec<Mount> {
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
    let is_in_sight = |path: &PathBuf| {
        !is_replaced(path) || shown.iter().chain(&plan.workspace).chain(&plan.writable).any(|at| path.starts_with(at))
    };
    let sockets = procfs::unix_sockets().into_iter().filter(is_in_sight).filter_map(|path| path.canonicalize().ok());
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
    /// Takes in the keeper's next line, and returns the ports if that is what it holds. Safe to cancel.
    async fn listen(&mut self) -> Option<Vec<u16>> {
        let line = self.keeper.next_line().await.ok().flatten();
        let ending = match line.and_then(|line| serde_json::from_str(&line).ok()) {
            Some(News::Ports(ports)) => return Some(ports),
            Some(News::Ended { status, lingers }) => {
                self.has_gone = !lingers;
                Ok(ExitStatus::from_raw(status))
            }
            Some(News::Failed(reason)) => {
                self.has_gone = true;
                Err(reason)
            }
            None => {
                self.has_gone = true;
                Err("the sandbox was killed".to_owned())
            }
        };
        if self.has_gone {
            self.egress.admission.close();
        }
        self.ending.get_or_insert(ending);
        None
    }

    fn socket(&mut self) -> &UnixStream {
        self.keeper.get_ref().get_ref()
    }

    fn order(&mut self, order: u8) {
        let _ = rustix::net::send(self.socket(), &[order], rustix::net::SendFlags::NOSIGNAL);
    }

    async fn ports(&mut self) -> Vec<u16> {
        self.order(wire::LIST_PORTS);
        while !self.has_gone {
            if let Some(ports) = self.listen().await {
                return ports;
            }
        }
        Vec::new()
    }

    /// Nobody waits for what a command leaves running, but the guard must look when that ends.
    fn drop_ticket_when_gone(&mut self) {
        let Some(ticket) = self.plan.ticket.take() else { return };
        let keeper = self.socket().as_fd().try_clone_to_owned();
        let _ = std::thread::Builder::new().spawn(move || {
            let wait = |keeper| rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&keeper, PollFlags::RDHUP)], None));
            drop((keeper.map(wait), ticket));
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
            if let Some(ending) = &self.ending {
                return ending.clone().map_err(io::Error::other);
            }
            self.listen().await;
        }
    }

    fn terminate(&mut self) {
        self.order(wire::TERMINATE);
    }

    async fn kill(&mut self) {
        let _ = rustix::net::shutdown(self.socket(), rustix::net::Shutdown::Write);
        let _ = timeout(PATIENCE, async {
            while !self.has_gone {
                self.listen().await;
            }
        })
        .await;
    }

    fn lingers(&mut self) -> bool {
        !self.has_gone && poll(&mut [PollFd::new(self.socket(), PollFlags::RDHUP)], Some(&Timespec::default())) == Ok(0)
    }

    async fn publish(&mut self) -> Vec<u16> {
        let mut ports = timeout(PATIENCE, self.ports()).await.unwrap_or_default();
        ports.truncate(MAX_PUBLISHED_PORTS);
        self.unpublish(&ports);
        lock(&self.session.served_ports).extend(&ports);
        let (inside, is_apart) = (Side::Sandbox(self.session.clone()), self.session.has_own_network);
        ports.retain(|port| {
            let way_in = self.published.entry(*port).or_default();
            if is_apart && way_in.is_empty() {
                *way_in = Side::Host.carry(*port, &inside);
            }
            !is_apart || !way_in.is_empty()
        });
        ports
    }

    fn obstacle(&self, attempt: &Attempt) -> Option<SandboxDenial> {
        obstacle::find(
            attempt,
            &Surroundings {
                plan: &self.plan,
                has_mounts: self.has_mounts,
                network_is_settled: self.egress.is_settled(),
                refused: self.egress.admission.unanswered(),
                closed_ports: &|| self.egress.closed_ports(),
            },
        )
    }

    async fn had_no_effects(&mut self) -> bool {
        let baseline = self.baseline.clone();
        !self.lingers() && !self.egress.may_have_connected() && blocking(move || baseline.is_unchanged()).await
    }

    fn remarks(&mut self) -> Vec<String> {
        self.plan.take_remarks(self.ending.is_some())
    }

    fn take_ticket(&mut self) -> Option<Ticket> {
        if self.ending.is_some() && !self.has_gone {
            self.drop_ticket_when_gone();
        }
        self.plan.ticket.take_if(|_| self.has_gone)
    }

    fn masked(&self) -> Vec<String> {
        self.plan.masked.clone()
    }

    async fn changes(&mut self) -> Result<TriedChanges> {
        self.kill().await;
        let (root, folder) = self.stage.clone().context("it was not a rehearsal")?;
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
        self.drop_ticket_when_gone();
        if let Some((_, folder)) = self.stage.take() {
            std::thread::spawn(move || remove_tree(&folder));
        }
    }
}
