//! Running one program outside the sandbox on behalf of a command that stays inside.
//!
//! The command's shell gets one end of a socket, and a folder first on `PATH` in which the program's name is a link to
//! longrein. Started by such a link, longrein is a stub: it sends its arguments, directory and standard streams, and
//! waits to be told an exit code, or to become the real program. Whatever comes over the socket is only a request,
//! since any process of the command can write to it.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream as StdStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::process::Command;

use super::direct::Variables;
use super::passing;
use crate::sys::env::Env;
use crate::sys::process::Supervised;
use crate::sys::text::shell_quoted;

const FOLDER_PREFIX: &str = "longrein-relay-";
/// Where the shell keeps the socket. The sandbox may forbid a stub to connect to one by name.
const DESCRIPTOR: i32 = 8;
/// More than the arguments and environment of a program can take.
const MAX_REQUEST_BYTES: u64 = 16 << 20;
/// As a shell reports a program that cannot be run.
const NOT_RUN: u8 = 126;

/// The environment that longrein started in, without its keys and without anything that commands can change.
pub struct Outside {
    variables: Variables,
    writable: Vec<PathBuf>,
}

impl Outside {
    /// `writable` are the resolved folders that commands can write.
    pub(super) fn new(variables: Variables, writable: Vec<PathBuf>) -> Self {
        let mut outside = Self { variables, writable };
        let path = outside.variables.get("PATH").map_or("", String::as_str);
        let folders: Vec<&str> = path.split(':').filter(|folder| outside.is_trusted(Path::new(folder))).collect();
        // An empty PATH would mean the working directory.
        let path = if folders.is_empty() { "/usr/bin:/bin".to_owned() } else { folders.join(":") };
        outside.variables.insert("PATH".to_owned(), path);
        outside
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        crate::sys::paths::programs(program, self.variables.get("PATH")?).find(|path| self.is_trusted(path))
    }

    fn is_trusted(&self, path: &Path) -> bool {
        let is_writable = |path: &Path| self.writable.iter().any(|folder| path.starts_with(folder));
        path.is_absolute() && !is_writable(path) && path.canonicalize().is_ok_and(|resolved| !is_writable(&resolved))
    }

    /// `variables` are `NAME=value`, and an empty value unsets one.
    pub fn command(&self, program: &str, variables: &[String]) -> Result<Command> {
        let path = self.find(program).with_context(|| format!("{program} is not installed outside the sandbox"))?;
        let mut command = Command::new(path);
        command.env_clear().envs(&self.variables);
        for (name, value) in variables.iter().filter_map(|pair| pair.split_once('=')) {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        Ok(command)
    }
}

/// longrein's end of the socket.
pub struct Relay(UnixStream);

/// What a shell needs to reach a [`Relay`].
pub struct ShellEnd {
    /// To be its standard input.
    pub socket: OwnedFd,
    /// Script that takes the socket off standard input, to be run first.
    pub opening: String,
    /// Script that puts the stubs on `PATH`, to be run last.
    pub closing: String,
    /// What the links lead to, which the sandbox must show.
    pub stub: PathBuf,
}

impl Relay {
    pub fn open(programs: &[String]) -> Result<(Self, ShellEnd)> {
        let own = std::env::current_exe().context("cannot find longrein's own program")?;
        let own = own.to_string_lossy();
        // After an upgrade the path leads to the new version.
        let own = own.strip_suffix(" (deleted)").unwrap_or(&own);
        let (ours, theirs) = StdStream::pair()?;
        ours.set_nonblocking(true)?;
        let stub = shell_quoted(own);
        let folder = format!("\"${{TMPDIR:-/tmp}}/{FOLDER_PREFIX}{:016x}\"", fastrand::u64(..));
        let links: String = programs.iter().map(|name| format!(" && ln -s {stub} \"$_relay\"/{name}")).collect();
        let opening = format!(
            "exec {DESCRIPTOR}<&0 </dev/null; _relay={folder}; [ -x {stub} ] && mkdir \"$_relay\"{links} || \
             echo '[The sandbox cannot start longrein, so all of this command stays inside it.]'\n"
        );
        let closing = "PATH=$_relay:$PATH\n".to_owned();
        Ok((Self(UnixStream::from_std(ours)?), ShellEnd { socket: theirs.into(), opening, closing, stub: own.into() }))
    }

    /// The descriptors of the next request. `None` once every process of the command has gone. Safe to cancel.
    pub async fn accept(&self) -> Option<Vec<OwnedFd>> {
        let (message, files) = self.0.async_io(Interest::READABLE, || passing::receive(&self.0)).await.ok()?;
        (!message.is_empty()).then_some(files)
    }
}

pub fn is_relay_folder(folder: &str) -> bool {
    folder.rsplit('/').next().is_some_and(|name| name.starts_with(FOLDER_PREFIX))
}

/// A program that the command is starting.
#[derive(Serialize, Deserialize)]
pub struct StubRequest {
    /// With the program's name first.
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// As the command sees it.
    pub cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    RunInside,
    Exited(u8),
    Refused(String),
}

/// A stub that waits for its reply.
pub struct Stub {
    channel: BufReader<UnixStream>,
    input: Option<OwnedFd>,
    outputs: Option<[OwnedFd; 2]>,
}

impl Stub {
    /// `None` if these are not what a stub sends.
    pub async fn receive(files: Vec<OwnedFd>) -> Option<(Self, StubRequest)> {
        let [channel, stdin, stdout, stderr] = files.try_into().ok()?;
        let channel = StdStream::from(channel);
        channel.set_nonblocking(true).ok()?;
        let mut channel = BufReader::new(UnixStream::from_std(channel).ok()?);
        let mut line = String::new();
        (&mut channel).take(MAX_REQUEST_BYTES).read_line(&mut line).await.ok()?;
        let request: StubRequest = serde_json::from_str(&line).ok()?;
        let is_sound = request.cwd.is_absolute() && !request.words.iter().any(|word| word.contains('\0'));
        is_sound.then_some((Self { channel, input: Some(stdin), outputs: Some([stdout, stderr]) }, request))
    }

    pub fn take_input(&mut self) -> Option<OwnedFd> {
        self.input.take()
    }

    pub fn set_input(&mut self, input: OwnedFd) {
        self.input = Some(input);
    }

    /// Returns when the stub is killed, as by a timeout. Safe to cancel.
    pub async fn gone(&mut self) {
        let _ = self.channel.read_u8().await;
    }

    pub async fn run_inside(self) {
        self.reply(&Reply::RunInside).await;
    }

    pub async fn refuse(self, reason: String) {
        self.reply(&Reply::Refused(reason)).await;
    }

    /// Runs `command` on the stub's streams for as long as the stub lives. `ended` is called with whether it succeeded,
    /// before the stub exits.
    pub async fn run_outside(mut self, mut command: Command, ended: impl FnOnce(bool)) {
        if let (Some(stdin), Some([stdout, stderr])) = (self.input.take(), self.outputs.take()) {
            command.stdin(stdin).stdout(stdout).stderr(stderr);
        }
        let mut child = match Supervised::spawn(command) {
            Ok(child) => child,
            Err(error) => return self.refuse(format!("It could not start outside the sandbox: {error}.")).await,
        };
        let status = tokio::select! {
            status = child.wait() => status.ok(),
            () = self.gone() => return child.stop().await,
        };
        let code = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
        ended(code == Some(0));
        self.reply(&Reply::Exited(code.map_or(NOT_RUN, |code| code as u8))).await;
    }

    async fn reply(mut self, reply: &Reply) {
        self.input = None;
        self.outputs = None;
        if let Ok(line) = serde_json::to_string(reply) {
            let _ = self.channel.write_all((line + "\n").as_bytes()).await;
        }
    }
}

/// The exit code, if this process was started as a stub and has done that job.
pub fn stub_main() -> Option<ExitCode> {
    let started_as = PathBuf::from(std::env::args_os().next()?);
    let name = started_as.file_name()?.to_str().filter(|name| *name != env!("CARGO_PKG_NAME"))?;
    let env = Env::of_process();
    let (relays, others): (Vec<&str>, Vec<&str>) =
        env.get("PATH").unwrap_or_default().split(':').partition(|folder| is_relay_folder(folder));
    let mut homes =
        relays.into_iter().chain(started_as.parent().and_then(Path::to_str).filter(|it| is_relay_folder(it)));
    homes.find(|folder| Path::new(folder).join(name).is_symlink())?;

    let problem = match request(name, &env) {
        // A program between the shell and this one may have closed the socket.
        None | Some(Ok(Reply::RunInside)) => {
            let real = which::which_in(name, Some(others.join(":")), ".").ok();
            let error = real.map(|real| std::process::Command::new(real).args(std::env::args_os().skip(1)).exec());
            error.map_or("command not found".to_owned(), |error| error.to_string())
        }
        Some(Ok(Reply::Exited(code))) => return Some(code.into()),
        Some(Ok(Reply::Refused(reason))) => reason,
        Some(Err(error)) => format!("its run outside the sandbox was cut off ({error})"),
    };
    let _ = writeln!(io::stderr(), "{name}: {problem}");
    Some(NOT_RUN.into())
}

/// `None` if nothing was asked, so that nothing can have run.
#[expect(unsafe_code)]
fn request(name: &str, env: &Env) -> Option<io::Result<Reply>> {
    let arguments = std::env::args_os().skip(1).map(|word| word.into_string().ok());
    let mut words: Vec<String> = [Some(name.to_owned())].into_iter().chain(arguments).collect::<Option<_>>()?;
    let signed_file = take_file_to_sign(&mut words);
    let variables = env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let line =
        serde_json::to_string(&StubRequest { words, variables, cwd: Path::new(".").canonicalize().ok()? }).ok()?;
    // SAFETY: this process closes no descriptor that it did not open, and if this one is not open the call fails.
    let socket = unsafe { BorrowedFd::borrow_raw(DESCRIPTOR) };
    rustix::net::sockopt::socket_type(socket).ok()?;
    let (mut channel, theirs) = StdStream::pair().ok()?;
    let (input, output) = match &signed_file {
        Some(file) => (File::open(file).ok()?.into(), File::create(format!("{file}.sig")).ok()?.into()),
        None => (io::stdin().as_fd().try_clone_to_owned().ok()?, io::stdout().as_fd().try_clone_to_owned().ok()?),
    };
    passing::send(socket, b"?", &[theirs.as_fd(), input.as_fd(), output.as_fd(), io::stderr().as_fd()]).ok()?;
    drop(theirs);
    let mut reply = String::new();
    let exchanged = writeln!(channel, "{line}").and_then(|()| io::BufReader::new(channel).read_line(&mut reply));
    let reply = exchanged.and_then(|_| Ok(serde_json::from_str(&reply)?));
    if let Some(file) = signed_file.filter(|_| !matches!(reply, Ok(Reply::Exited(0)))) {
        let _ = std::fs::remove_file(format!("{file}.sig"));
    }
    Some(reply)
}

/// Git has `ssh-keygen` sign a file and write the signature beside it. Without the file it uses its standard streams,
/// so the stub opens both, and nothing is written from outside.
fn take_file_to_sign(words: &mut Vec<String>) -> Option<String> {
    let is_signing = words.len() > 7 && words.iter().take(5).eq(["ssh-keygen", "-Y", "sign", "-n", "git"]);
    words.pop_if(|last| is_signing && !last.starts_with('-'))
}
