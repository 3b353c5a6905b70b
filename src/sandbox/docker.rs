//! Running each command in a container of its own, through the `docker` program.
//!
//! One idle container, the anchor, holds the session's network and process namespaces, and each command's container
//! joins them. The anchor only waits for its input to close, which happens however longrein ends. The kernel then
//! kills every process of the namespace, and the helper process that started the anchor removes what is left.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::CommandInput;
use super::denial::{self, DenialContext, Mechanism};
use super::direct::{Direct, NON_INTERACTIVE_VARIABLES, Variables};
use super::grants::{SandboxGrants, doctor_row};
use super::plan::{Mount, MountKind, Plan, Planner, Reservation, Scratch, remove_tree};
use super::{
    Access, CommandOutput, Guard, GuardToken, Launch, Process, Runner, Running, SandboxDenial, SandboxLimits, Streams,
};
use crate::config::{Config, Paths};
use crate::protocol::{Confinement, Grant, Row, Tone};
use crate::sys::env::Env;
use crate::sys::process::{self, Supervised};
use crate::sys::{blocking, text};

const MEMORY: &str = "4g";
const MAX_PROCESSES: &str = "1024";
/// The first command may have to pull the image.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// The name under which longrein's own program is the helper.
const HELPER_NAME: &str = "longrein-docker";
/// Its arguments: the anchor's name, and then the options of `docker run`.
const ANCHOR: &str = r#"
name=$1; shift
docker run --rm --interactive --init --name "$name" "$@" -c 'echo ready; read -r _'
exec >/dev/null 2>&1
docker ps --all --quiet --filter "label=longrein=$name" | while read -r left; do docker rm --force "$left"; done
"#;
const BEST_SHELL: &str = r#"command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0""#;
/// What the image cannot know about the user.
const PASSED_ON: [&str; 5] = ["TZ", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];

pub struct Docker {
    image: String,
    direct: Direct,
    env: Env,
    paths: Paths,
    grants: SandboxGrants,
    planner: Arc<Planner>,
    anchor: Mutex<Option<Anchor>>,
}

struct Anchor {
    name: String,
    scratch: Arc<Scratch>,
    helper: Child,
}

impl Docker {
    pub fn new(config: &Config, limits: SandboxLimits) -> Result<Self> {
        let image = config.settings.sandbox.image.clone().filter(|image| !image.is_empty() && !image.starts_with('-'));
        Ok(Self {
            image: image
                .context("commands are to run in Docker, so set sandbox.image to an image with your project's tools")?,
            direct: Direct::new(config, &limits, ""),
            env: config.env.clone(),
            paths: config.paths.clone(),
            grants: SandboxGrants::new(config)?,
            planner: Arc::new(Planner::new(limits)),
            anchor: Mutex::default(),
        })
    }

    /// The options that every container has, ending with the image. A shell's arguments follow.
    fn options(&self, anchor: &str) -> Vec<String> {
        let user = format!("--user={}:{}", rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let fixed = ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"];
        let limits = [format!("--memory={MEMORY}"), format!("--pids-limit={MAX_PROCESSES}")];
        let rest = [user, format!("--label=longrein={anchor}"), "--entrypoint=sh".to_owned(), self.image.clone()];
        fixed.map(str::to_owned).into_iter().chain(limits).chain(rest).collect()
    }

    async fn anchor(&self) -> Result<(String, Arc<Scratch>)> {
        let mut current = self.anchor.lock().await;
        if let Some(anchor) = &mut *current
            && matches!(anchor.helper.try_wait(), Ok(None))
        {
            return Ok((anchor.name.clone(), anchor.scratch.clone()));
        }
        // It waits for any search of the workspace that is under way.
        let planner = self.planner.clone();
        blocking(move || planner.forget_covers()).await;
        let name = format!("longrein-{:016x}", fastrand::u64(..));
        let own = process::own_program()?;
        let scratch = Arc::new(Scratch::create(&self.env, &self.paths)?);
        let mut command = program(own, &self.env);
        command.arg0(HELPER_NAME).arg(&scratch.path).arg(&name);
        command.arg(if self.grants.network { "--network=host" } else { "--network=none" }).args(self.options(&name));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Not supervised, since it must outlive a killed longrein to tidy up.
        process::detach(&mut command);
        let mut helper = command.spawn().inspect_err(|_| remove_tree(&scratch.path))?;
        let mut ready_line = String::new();
        let mut error_output = String::new();
        if let (Some(stdout), Some(stderr)) = (helper.stdout.take(), helper.stderr.as_mut()) {
            let _ = timeout(START_TIMEOUT, BufReader::new(stdout).read_line(&mut ready_line)).await;
            if ready_line.is_empty() {
                let _ = timeout(STOP_TIMEOUT, stderr.read_to_string(&mut error_output)).await;
                let error_output = text::one_line(text::tail(&error_output, 600), 600);
                bail!(
                    "Docker could not start {}: {error_output}. The user must check the engine and sandbox.image",
                    self.image
                );
            }
        }
        *current = Some(Anchor { name: name.clone(), scratch: scratch.clone(), helper });
        Ok((name, scratch))
    }
}

/// Runs the anchor, and removes the session's files once its containers have gone.
pub fn helper_main() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    arguments.next().filter(|name| name == HELPER_NAME)?;
    let scratch = arguments.next().map(PathBuf::from).filter(|path| Scratch::is_at(path))?;
    let _ = std::process::Command::new("/bin/sh").args(["-c", ANCHOR, "sh"]).args(arguments).status();
    Scratch::remove(&scratch);
    Some(ExitCode::SUCCESS)
}

fn program(name: impl AsRef<OsStr>, env: &Env) -> Command {
    let mut command = Command::new(name);
    command
        .env_clear()
        .envs(env.iter())
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// The mounts that make sense in a container, where the rest of this machine is not there to begin with.
fn mount_options(mounts: &[Mount], plan: &Plan) -> Vec<OsString> {
    let is_mounted = |path: &Path| plan.workspace.iter().chain(&plan.writable).any(|at| path.starts_with(at));
    let is_needed = |mount: &&Mount| {
        let target = Path::new(&mount.target);
        let is_own = matches!(mount.kind, MountKind::Writable | MountKind::Visible);
        is_own || is_mounted(target) && target.exists() && !target.is_symlink()
    };
    let option = |mount: &Mount| {
        // The fields are read as CSV.
        let field = |name: &str, path: &OsString| format!("\"{name}={}\"", path.to_string_lossy().replace('"', "\"\""));
        let access = if mount.kind == MountKind::Writable { "" } else { ",readonly" };
        format!("--mount=type=bind,{},{}{access}", field("source", &mount.source), field("target", &mount.target))
            .into()
    };
    let device = |path: &PathBuf| {
        let group = path.metadata().map(|found| format!("--group-add={}", found.gid()));
        [format!("--device={}", path.display())].into_iter().chain(group).map(OsString::from)
    };
    mounts.iter().filter(is_needed).map(option).chain(plan.devices.iter().flat_map(device)).collect()
}

#[async_trait]
impl Runner for Docker {
    fn confinement(&self) -> Confinement {
        Confinement::Container
    }

    fn doctor(&self) -> Vec<Row> {
        let mut inspect = program("docker", &self.env);
        inspect.args(["image", "inspect", &self.image]).stderr(Stdio::piped());
        let image = match inspect.as_std_mut().output() {
            Ok(found) if found.status.success() => doctor_row(Tone::Good, "Image", &self.image),
            Ok(found) => {
                let said = text::one_line(&String::from_utf8_lossy(&found.stderr), 300);
                doctor_row(
                    Tone::Error,
                    "Image",
                    format!("{said}. Start the Docker engine, and pull or build the image"),
                )
            }
            Err(error) => doctor_row(Tone::Error, "Image", format!("cannot run docker: {error}. Install it")),
        };
        let limits = format!("a container, with {MEMORY} of memory and {MAX_PROCESSES} processes");
        let mut rows = vec![
            doctor_row(Tone::Good, "Confinement", limits),
            image,
            doctor_row(Tone::Good, "Writes", "only the workspace and a private temp folder"),
            doctor_row(Tone::Good, "Settings", "new hooks and settings of git and of agents need your yes"),
            doctor_row(Tone::Good, "Secrets", "hidden, inside the workspace too"),
            self.grants
                .network_row(Tone::Good, "closed, but for a loopback of its own; hosts and ports cannot be granted"),
        ];
        rows.extend(self.grants.doctor());
        rows
    }

    fn warm_up(&self) {
        self.planner.warm_up(&self.paths);
    }

    fn guard(&self) -> Option<Arc<Guard>> {
        Some(self.planner.guard.clone())
    }

    async fn spawn(&self, launch: Launch) -> Result<Running> {
        if launch.access == Access::Unconfined {
            return self.direct.spawn(launch).await;
        }
        let (anchor, scratch) = self.anchor().await?;
        let planner = self.planner.clone();
        let paths = launch.paths.clone();
        let grants = self.grants.with(&launch.grants);
        let planned = launch.clone();
        let (plan, mounts, reservations) = blocking(move || {
            let mut plan = planner.plan(&paths, launch.access, &grants, Vec::new())?;
            planner.cover(&mut plan, &planned, &scratch)?;
            planner.redact(&mut plan, &paths, &scratch)?;
            let reservations: Vec<_> = plan.reserved.iter().filter_map(|folder| Reservation::make(folder)).collect();
            // A folder could hold a socket.
            let users_files = plan.users_temp.iter().filter(|path| path.is_file());
            let mut more = git_identity(&paths.home);
            let npm = plan.redacted.iter().filter(|copy| copy.name == ".npmrc");
            more.extend(npm.map(|copy| Mount::new(&copy.placeholder, "/tmp/.npmrc", MountKind::Visible)));
            more.extend(users_files.map(|path| Mount::new(path, path, MountKind::Visible)));
            let mounts = mount_options(&plan.mounts(&scratch, more)?, &plan);
            anyhow::Ok((plan, mounts, reservations))
        })
        .await?;

        let name = format!("{anchor}-{:08x}", fastrand::u32(..));
        let mut command = program("docker", &self.env);
        command.args(["run", "--rm", "--name", &name]).args(mounts);
        command.args(match launch.input {
            CommandInput::Empty => &[][..],
            CommandInput::Pipe => &["--interactive"],
            CommandInput::Terminal(_) => &["--interactive", "--tty"],
        });
        command.args(["network", "pid"].map(|shared| format!("--{shared}=container:{anchor}")));
        command.arg("--workdir").arg(&launch.paths.cwd).args(["--env=HOME=/tmp", "--env=TMPDIR=/tmp"]);
        command.args(NON_INTERACTIVE_VARIABLES.map(|(name, value)| format!("--env={name}={value}")));
        let mut plan_variables = Variables::new();
        plan.set_variables(&mut plan_variables, true);
        command.args(plan_variables.iter().map(|(name, value)| format!("--env={name}={value}")));
        // By name alone, so that the values do not show in the list of processes.
        let names = launch.variables.iter().map(|(name, _)| name.as_str()).chain(PASSED_ON);
        command.args(names.map(|name| format!("--env={name}"))).envs(launch.variables.iter().cloned());
        command.args(self.options(&anchor)).args(["-c", BEST_SHELL, launch.script]);
        let Streams { theirs: [stdin, stdout, stderr], ours } = Streams::open(&launch)?;
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let client = Supervised::spawn(command).context("cannot run docker")?;
        let env = self.env.clone();
        let network_is_open = self.grants.network;
        Ok(ours.of(Container {
            client,
            name: Some(name),
            env,
            home: self.paths.home.clone(),
            plan,
            network_is_open,
            _reservations: reservations,
        }))
    }

    fn sandbox_grants(&self) -> Option<&SandboxGrants> {
        Some(&self.grants)
    }

    async fn shut_down(&self) {
        if let Some(mut anchor) = self.anchor.lock().await.take() {
            // Waiting closes its input first.
            let _ = timeout(STOP_TIMEOUT, anchor.helper.wait()).await;
        }
        let guard = self.planner.guard.clone();
        blocking(move || guard.close()).await;
    }
}

/// Without the user's name, git would refuse to commit. The container's home folder is /tmp.
fn git_identity(home: &Path) -> Vec<Mount> {
    let settings: Option<PathBuf> = home.join(".gitconfig").canonicalize().ok();
    settings.map(|file| Mount::new(file, "/tmp/.gitconfig", MountKind::Visible)).into_iter().collect()
}

struct Container {
    client: Supervised,
    /// `None` once it is known to have gone.
    name: Option<String>,
    env: Env,
    home: PathBuf,
    plan: Plan,
    network_is_open: bool,
    _reservations: Vec<Reservation>,
}

impl Container {
    /// Killing the client leaves the container running.
    fn remove(&mut self) -> Option<Child> {
        program("docker", &self.env).args(["rm", "--force", &self.name.take()?]).spawn().ok()
    }
}

#[async_trait]
impl Process for Container {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.client.wait().await?;
        if status.code().is_some() {
            self.name = None;
        }
        Ok(status)
    }

    fn terminate(&mut self) {
        self.client.terminate();
    }

    async fn kill(&mut self) {
        let removal = self.remove();
        self.client.kill().await;
        if let Some(mut removal) = removal {
            // A cancelled call cannot wait for long, and the removal goes on without it.
            let _ = timeout(Duration::from_millis(200), removal.wait()).await;
        }
    }

    fn has_running_children(&mut self) -> bool {
        false
    }

    fn denial(&self, attempt: &CommandOutput) -> Option<SandboxDenial> {
        let plan = &self.plan;
        let network_is_settled = self.network_is_open;
        let context = DenialContext {
            plan,
            mechanism: Mechanism::Mounts,
            network_is_settled,
            refused: None,
            closed_ports: &Vec::new,
        };
        // Most paths outside the workspace are the image's, not this machine's.
        let is_ours = |grant: &Grant| match grant {
            Grant::Write(path) => path.starts_with(&self.home),
            Grant::Read(_) => true,
            _ => false,
        };
        denial::find(attempt, &context).map(|found| SandboxDenial { grant: found.grant.filter(is_ours), ..found })
    }

    fn warnings(&mut self) -> Vec<String> {
        self.plan.take_warnings(self.name.is_none())
    }

    fn take_guard_token(&mut self) -> Option<GuardToken> {
        self.plan.guard_token.take_if(|_| self.name.is_none())
    }

    fn masked(&self) -> Vec<String> {
        self.plan.masked.clone()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.remove();
    }
}
