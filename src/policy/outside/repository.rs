//! What git would run in a folder besides itself: hooks, and the programs that the repository's settings name.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::LoginRequirement;
use crate::config::Paths;
use crate::policy::command_pattern::Wildcard;
use crate::policy::shell::{self, Part, PartKind, Usage, in_list};
use crate::sys::env::Env;
use crate::sys::text;

/// A settings file can be a pipe, on which git would wait for good.
const GIT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SUBMODULES: usize = 32;

/// Settings that name a program, or decide where files and logins go.
const SENSITIVE_KEYS: &str = "*.askpass *command *.cmd *.driver *.helper *.program *.textconv *proxy *.receivepack \
    *.uploadpack *.vcs *insteadof core.fsmonitor core.worktree filter.* gc.recentobjectshook http.*cookie* http.*ssl* \
    lfs.customtransfer.* lfs.extension.* protocol.*allow submodule.*.update fetch.bundleuri";

/// The project's repository when longrein started.
pub struct RepositoryBaseline {
    time: SystemTime,
    settings: String,
}

impl RepositoryBaseline {
    pub fn take(paths: &Paths) -> Self {
        let git = paths.checkout.join(".git");
        // In a linked worktree `.git` is a file that names the git folder, and that names the shared one.
        let own =
            read(&git).and_then(|it| Some(paths.checkout.join(it.strip_prefix("gitdir:")?.trim()))).unwrap_or(git);
        let shared = read(&own.join("commondir")).map_or_else(|| own.clone(), |path| own.join(path.trim()));
        Self { time: SystemTime::now(), settings: read(&shared.join("config")).unwrap_or_default() }
    }

    pub fn has_remote(&self, url: &str) -> bool {
        self.settings.lines().filter_map(|line| line.split_once('=')).any(|(_, value)| value.trim() == url)
    }
}

pub struct Setting {
    /// In lower case, but for the name in the middle.
    pub key: String,
    pub value: String,
    /// It is the repository's and not the user's, so a command may have written it.
    pub is_local: bool,
}

pub struct Repository<'a> {
    folder: PathBuf,
    env: &'a Env,
    paths: &'a Paths,
    pub settings: Vec<Setting>,
    /// Git did not answer, so nothing is known.
    is_unread: bool,
}

impl<'a> Repository<'a> {
    /// Outside a repository, and in a folder that does not exist yet, it has the user's settings alone.
    pub fn at(folder: &Path, env: &'a Env, paths: &'a Paths) -> Self {
        let folder = folder.ancestors().find(|above| above.is_dir()).unwrap_or(Path::new("/")).to_owned();
        let mut repository = Self { folder, env, paths, settings: Vec::new(), is_unread: false };
        let listed = repository.git(&["config", "--list", "-z", "--show-scope"]);
        repository.is_unread = listed.is_none();
        let listed = listed.unwrap_or_default();
        let mut fields = listed.split('\0');
        while let (Some(scope), Some(entry)) = (fields.next(), fields.next()) {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let is_local = in_list("local worktree", scope);
            repository.settings.push(Setting { key: key.to_owned(), value: value.to_owned(), is_local });
        }
        repository
    }

    pub fn all(&self, key: &str) -> Vec<&Setting> {
        self.settings.iter().filter(|setting| setting.key == key).collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).pop().map(|setting| setting.value.as_str())
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| in_list("true yes on 1", &value.to_lowercase()))
    }

    pub fn branch(&self) -> String {
        self.git(&["symbolic-ref", "--quiet", "--short", "HEAD"]).unwrap_or_default().trim().to_owned()
    }

    /// Adds what the settings of this repository and of its submodules would have git run.
    pub fn check_settings(&self, need: &mut LoginRequirement) {
        self.check_own_settings(need);
        self.pin_programs(need);
        let mut waiting = self.submodules();
        for _ in 0..MAX_SUBMODULES {
            let Some(folder) = waiting.pop() else { return };
            let submodule = Repository::at(&folder, self.env, self.paths);
            submodule.check_own_settings(need);
            if submodule.hooks("").next().is_some() {
                need.warn(format!("The submodule {} has hooks.", self.paths.shown(&folder)));
            }
            waiting.extend(submodule.submodules());
        }
        if !waiting.is_empty() {
            need.warn("The repository has too many submodules to check their settings.");
        }
    }

    /// A process of the command could change these between the check and git's start, so git is told what was checked.
    fn pin_programs(&self, need: &mut LoginRequirement) {
        let ssh = self.env.get("GIT_SSH").map_or("ssh".to_owned(), text::shell_quoted);
        let gpg = self.get("gpg.openpgp.program").unwrap_or("gpg");
        let defaults = [
            ("core.alternaterefscommand", "true"),
            ("core.askpass", self.env.get("SSH_ASKPASS").unwrap_or_default()),
            ("core.fsmonitor", "false"),
            ("core.sshcommand", &ssh),
            ("gpg.program", gpg),
            ("gpg.ssh.program", "ssh-keygen"),
            ("gpg.x509.program", "gpgsm"),
        ];
        need.pinned.extend(defaults.map(|(key, default)| format!("{key}={}", self.get(key).unwrap_or(default))));
        // Helpers add up, and an empty one clears the list.
        need.pinned.push("credential.helper=".to_owned());
        let helpers =
            self.settings.iter().filter(|it| it.key.starts_with("credential.") && it.key.ends_with(".helper"));
        need.pinned.extend(helpers.map(|Setting { key, value, .. }| format!("{key}={value}")));
    }

    fn check_own_settings(&self, need: &mut LoginRequirement) {
        if self.is_unread {
            need.warn("Git's settings could not be read.");
        }
        for Setting { key, value, .. } in self.settings.iter().filter(|setting| setting.is_local) {
            let lower = key.to_lowercase();
            let is_sensitive =
                SENSITIVE_KEYS.split_ascii_whitespace().any(|pattern| Wildcard::new(pattern).matches(&lower));
            if is_sensitive && !self.is_harmless(&lower, value) {
                need.warn(format!("The repository sets {key} = {}.", text::one_line(value, 80)));
                need.evidence.push(format!("{key}={value}"));
            }
        }
    }

    fn is_harmless(&self, key: &str, value: &str) -> bool {
        let is_word = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        match key {
            "core.fsmonitor" => in_list("true false", value),
            // Every submodule has one, which leads to its own folder.
            "core.worktree" => self.top().is_some_and(|top| self.folder.starts_with(top)),
            "core.sshcommand" => {
                let words: Vec<&str> = value.split(' ').collect();
                matches!(words[..], ["ssh", "-i", key] | ["ssh", "-i", key, "-o", "IdentitiesOnly=yes"]
                    if key.chars().all(|c| c.is_ascii_alphanumeric() || "~/._-".contains(c)))
            }
            _ if key.starts_with("filter.lfs.") => {
                ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process", "true"].contains(&value)
            }
            _ => is_word && (key.ends_with(".helper") || key.ends_with(".update")),
        }
    }

    /// Adds the hooks in `names` that are not known to be safe. `checks_out` says that tracked files are replaced.
    pub fn check_hooks(
        &self,
        names: &str,
        checks_out: bool,
        baseline: &RepositoryBaseline,
        need: &mut LoginRequirement,
    ) {
        let mut unsafe_hooks = Vec::new();
        let hooks: Vec<PathBuf> = self.hooks(names).collect();
        if hooks.is_empty() && !checks_out {
            need.pinned.push("core.hookspath=/dev/null".to_owned());
        }
        for hook in hooks {
            let content = read(&hook).unwrap_or_default();
            let changed =
                |found: fs::Metadata| UNIX_EPOCH + Duration::new(found.ctime() as u64, found.ctime_nsec() as u32);
            let times = [hook.metadata(), hook.symlink_metadata()].map(|found| found.map(changed).ok());
            let is_old = times.iter().all(|time| time.is_some_and(|time| time < baseline.time));
            if !is_old || !self.runs_no_other_code(&content) {
                need.evidence.push(format!("{} {times:?} {}", hook.display(), blake3::hash(content.as_bytes())));
                unsafe_hooks.push(self.paths.shown(&hook) + if is_old { "" } else { " (changed in this session)" });
            }
        }
        if !unsafe_hooks.is_empty() {
            let hooks = text::one_line(&unsafe_hooks.join(", "), 200);
            need.warn(format!("Its hooks run there too, with any code of the project that they start: {hooks}."));
        } else if checks_out && self.get("core.hookspath").is_some_and(|path| !path.starts_with(['/', '~'])) {
            need.warn("It may bring new hooks with it, which would run there too.");
        }
    }

    /// Whether it is a shell script that starts nothing but git-lfs and programs that only read.
    fn runs_no_other_code(&self, script: &str) -> bool {
        let shell = script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        let is_known = |part: &Part| match &part.kind {
            PartKind::Run(run) => {
                let is_lfs = run.environment.is_empty() && run.words.starts_with(&["git".to_owned(), "lfs".to_owned()]);
                run.is_incidental || is_lfs || Usage::of(run).is_read_only
            }
            PartKind::Redirect(..) | PartKind::PossiblePath(_) | PartKind::Pipeline(_) => true,
            _ => false,
        };
        ["/bin/sh", "/bin/bash", "/usr/bin/env sh", "/usr/bin/env bash"].contains(&shell.trim())
            && shell::parts(script, &self.folder, &self.paths.home, self.env, &[]).iter().all(is_known)
    }

    /// Those that would run. With no `names`, all of them.
    fn hooks(&self, names: &str) -> impl Iterator<Item = PathBuf> {
        let folder = self.git(&["rev-parse", "--git-path", "hooks"]).filter(|path| !path.is_empty());
        let folder = folder.map(|path| self.folder.join(path.strip_suffix('\n').unwrap_or(&path)));
        let entries = folder.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut hooks: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        hooks.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_meant = if names.is_empty() { !name.contains('.') } else { in_list(names, &name) };
            is_meant && path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
        });
        hooks.sort();
        hooks.into_iter()
    }

    pub fn top(&self) -> Option<PathBuf> {
        self.git(&["rev-parse", "--show-toplevel"])?.strip_suffix('\n').map(PathBuf::from)
    }

    /// The repositories that the index points to. Git looks into them whether or not `.gitmodules` lists them.
    fn submodules(&self) -> Vec<PathBuf> {
        let index = self.git(&["-c", "core.fsmonitor=false", "ls-files", "--stage", "-z", ":/"]).unwrap_or_default();
        let links = index.split('\0').filter(|entry| entry.starts_with("160000")).filter_map(|it| it.split_once('\t'));
        links.map(|(_, path)| self.folder.join(path)).filter(|path| path.join(".git").exists()).collect()
    }

    /// The output of a git command that runs no other program, whatever its exit code.
    fn git(&self, arguments: &[&str]) -> Option<String> {
        let is_trusted = |path: &PathBuf| !self.paths.workspace().any(|folder| path.starts_with(folder));
        let candidates = crate::sys::paths::programs("git", self.env.get("PATH").unwrap_or("/usr/bin:/bin"));
        let program = candidates.filter(is_trusted).find(|path| path.canonicalize().is_ok_and(|it| is_trusted(&it)))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).env_clear().envs(self.env.iter());
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut stdout = child.stdout.take()?.take(MAX_OUTPUT_BYTES);
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut output = Vec::new();
            let _ = stdout.read_to_end(&mut output).map(|_| sender.send(output));
        });
        let output = receiver.recv_timeout(GIT_TIMEOUT).ok();
        let _ = child.kill();
        let _ = child.wait();
        Some(String::from_utf8_lossy(&output?).into_owned())
    }
}

fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_FILE_BYTES)?;
    fs::read_to_string(path).ok()
}
