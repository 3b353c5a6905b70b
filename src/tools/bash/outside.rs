//! Serving the programs of a command that need a login: each is judged as it starts, and run outside the sandbox.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;

use super::denials::DenialHandler;
use crate::config::Paths;
use crate::policy::{LoginParts, PendingApproval, Policy, ProgramStart, StartVerdict, input_files, shell_join};
use crate::protocol::{Answer, Approval, Preview, Question, Reason};
use crate::sandbox::{Outside, Relay, Runner, ShellEnd, Stub, StubRequest};
use crate::sys::{blocking, lock, open_file};

/// Further programs of the command wait for one of these to end.
const MAX_AT_ONCE: usize = 32;
/// Of a file that a program sends, and of an object to sign.
const MAX_INPUT_BYTES: u64 = 64 << 20;

/// What has run outside for one command.
#[derive(Clone, Copy, Default)]
pub struct OutsideRuns {
    pub has_started: bool,
    pub last_failed: bool,
}

pub struct RelayServer {
    logins: LoginParts,
    policy: Arc<Policy>,
    paths: Arc<Paths>,
    outside: Outside,
    denials: Arc<DenialHandler>,
    runs: Arc<Mutex<OutsideRuns>>,
}

impl RelayServer {
    /// `None` if the permit lets nothing out that is installed there.
    pub fn new(
        logins: &LoginParts,
        policy: &Arc<Policy>,
        paths: &Arc<Paths>,
        runner: &dyn Runner,
        denials: &Arc<DenialHandler>,
    ) -> Option<Arc<Self>> {
        logins.programs.first()?;
        let outside = runner.outside(paths)?;
        let mut logins = logins.clone();
        logins.programs.retain(|program| outside.find(program).is_some());
        logins.programs.first()?;
        let runs = Arc::default();
        Some(Arc::new(Self {
            logins,
            policy: policy.clone(),
            paths: paths.clone(),
            outside,
            denials: denials.clone(),
            runs,
        }))
    }

    pub fn runs(&self) -> OutsideRuns {
        *lock(&self.runs)
    }

    /// Serves one shell, until it and all that it started have gone.
    pub fn listen(self: &Arc<Self>) -> Result<ShellEnd> {
        let (relay, shell_end) = Relay::open(&self.logins.programs)?;
        let server = self.clone();
        tokio::spawn(async move {
            let slots = Arc::new(Semaphore::new(MAX_AT_ONCE));
            while let Ok(slot) = slots.clone().acquire_owned().await
                && let Some(files) = relay.accept().await
            {
                let server = server.clone();
                tokio::spawn(async move {
                    server.serve(files).await;
                    drop(slot);
                });
            }
        });
        Ok(shell_end)
    }

    async fn serve(self: Arc<Self>, files: Vec<OwnedFd>) {
        let Some((mut stub, mut request)) = Stub::receive(files).await else { return };
        if !request.words.first().is_some_and(|program| self.logins.programs.contains(program)) {
            return stub.run_inside().await;
        }
        let server = self.clone();
        let judging = blocking(move || (server.judge(&mut request), request));
        let verdict;
        (verdict, request) = judging.await;
        let variables = match verdict {
            StartVerdict::Inside => return stub.run_inside().await,
            StartVerdict::Refused(reason) => return stub.refuse(reason).await,
            StartVerdict::Signer => match git_object(stub.take_input()).await {
                Ok(object) => {
                    stub.set_input(object);
                    Vec::new()
                }
                Err(error) => return stub.refuse(format!("{error:#}")).await,
            },
            StartVerdict::Outside { variables, pending_approval: None } => variables,
            StartVerdict::Outside { variables, pending_approval: Some(pending_approval) } => {
                let refusal = tokio::select! {
                    refusal = self.ask(pending_approval, &request) => refusal,
                    () = stub.gone() => return,
                };
                if let Some(refusal) = refusal {
                    return stub.refuse(refusal).await;
                }
                variables
            }
        };
        let server = self.clone();
        match blocking(move || server.command(request, &variables)).await {
            Ok((command, _copies)) => {
                lock(&self.runs).has_started = true;
                stub.run_outside(command, |succeeded| lock(&self.runs).last_failed = !succeeded).await;
            }
            Err(error) => stub.refuse(format!("{error:#}")).await,
        }
    }

    /// Leaves the request with its folder as this machine knows it, so that what is judged is where it runs.
    fn judge(&self, StubRequest { words, variables, cwd }: &mut StubRequest) -> StartVerdict {
        // The line may have made files in /tmp since it started.
        self.paths.temp.share(&shell_join(words), cwd);
        *cwd = self.paths.temp.resolve(cwd);
        self.policy.judge_start(&self.logins, &ProgramStart { words, variables, cwd, paths: &self.paths })
    }

    /// Returns what the model is told if the answer is no.
    async fn ask(&self, pending_approval: PendingApproval, request: &StubRequest) -> Option<String> {
        let command = shell_join(&request.words);
        let why = Reason::new("The command has come to this part. It differs from what could be shown beforehand.");
        let approval = Approval {
            tool: "Bash".to_owned(),
            title: command.clone(),
            preview: Preview::Command { command, cwd: request.cwd.clone() },
            reasons: [why].into_iter().chain(pending_approval.reasons.iter().cloned()).collect(),
            rules: Vec::new(),
            risk: pending_approval.risk.clone(),
            can_try: false,
        };
        match self.denials.ask_while_running(Question::Approval(approval)).await {
            Some(Answer::Allow(consent)) if pending_approval.into_permit(&consent).is_some() => None,
            Some(Answer::Deny { comment: Some(comment) }) => Some(format!("{DECLINED} They said: {comment}")),
            _ => Some(DECLINED.to_owned()),
        }
    }

    /// The files that it is to send are replaced by copies, which must be kept until it ends.
    fn command(
        &self,
        request: StubRequest,
        variables: &[String],
    ) -> Result<(tokio::process::Command, Vec<NamedTempFile>)> {
        let StubRequest { mut words, cwd, .. } = request;
        let mut copies = Vec::new();
        for (index, start) in input_files(&words) {
            let written = words[index].split_off(start);
            let copy = self
                .copy(&self.paths.temp.resolve(&cwd.join(&written)))
                .with_context(|| format!("cannot read {written}"))?;
            words[index].push_str(&copy.path().to_string_lossy());
            copies.push(copy);
        }
        let (program, arguments) = words.split_first().context("no program was named")?;
        let mut command = self.outside.command(program, variables)?;
        command.args(arguments).current_dir(&cwd);
        Ok((command, copies))
    }

    /// The file is judged once it is open, since a command could swap it for a link to a secret at any moment.
    fn copy(&self, path: &Path) -> Result<NamedTempFile> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let opened = open_file::path_of(&file)?;
        let found = file.metadata()?;
        ensure!(found.is_file() && !opened.starts_with("/proc"), "it is not a plain file. Pipe it in, and name it `-`");
        ensure!(found.len() <= MAX_INPUT_BYTES, "it is larger than {} MiB", MAX_INPUT_BYTES >> 20);
        ensure!(!self.policy.hides(&opened), "it is secret or denied");
        let mut copy = tempfile::Builder::new().prefix("longrein-").tempfile()?;
        io::copy(&mut file.take(MAX_INPUT_BYTES), &mut copy)?;
        Ok(copy)
    }
}

const DECLINED: &str = "The user did not allow this to run outside the sandbox, so it did not run.";

/// A signer signs whatever it is fed, and the user agreed only to commits and tags.
async fn git_object(input: Option<OwnedFd>) -> Result<OwnedFd> {
    blocking(move || {
        let mut object = Vec::new();
        File::from(input.context("it has no input")?).take(MAX_INPUT_BYTES).read_to_end(&mut object)?;
        ensure!(object.starts_with(b"tree ") || object.starts_with(b"object "), "only a commit or a tag can be signed");
        let copy = tempfile::tempfile()?;
        std::os::unix::fs::FileExt::write_all_at(&copy, &object, 0)?;
        Ok(copy.into())
    })
    .await
}
