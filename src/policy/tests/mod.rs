//! Tables of calls and their verdicts, judged in a small project on disk.

mod commands;
mod outside;
mod platforms;
mod questions;
mod review;
mod rules;

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Allowed,
    Asked,
    Risky,
    Denied,
}

use Expected::{Allowed, Asked, Denied, Risky};

struct Gate {
    _folder: tempfile::TempDir,
    config: Config,
    mode: Mode,
    confinement: Confinement,
    hook: Option<PermissionLevel>,
    is_attended: bool,
    platform: Platform,
}

impl Gate {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::for_test(folder.path());
        let files = "a.txt private.txt src/main.rs src/gen/out.rs docs/a.md .env .env.example keys/server.pem \
            keys/cacert.pem data/db.sqlite logs/keep.txt logs/run.log target/CACHEDIR.TAG target/app .git/config \
            .git/hooks/x ~/.ssh/id_rsa ~/.ssh/config ~/.aws/credentials ~/.config/longrein/credentials.toml \
            ~/notes/todo.txt ../outside/o.txt";
        for path in files.split_ascii_whitespace().map(|name| config.paths.absolute(name)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "dummy\n").unwrap();
        }
        let root = &config.paths.root;
        fs::write(root.join(".gitignore"), "/data\n*.log\ntarget\n").unwrap();
        fs::create_dir(root.join("links")).unwrap();
        let links = [("key", "~/.ssh/id_rsa"), ("private", "private.txt"), ("out", "../outside"), ("gen", "src/gen")];
        for (name, target) in links {
            symlink(config.paths.absolute(target), root.join("links").join(name)).unwrap();
        }
        Self {
            _folder: folder,
            config,
            mode: Mode::Default,
            confinement: Confinement::Full,
            hook: None,
            is_attended: false,
            platform: Platform::Linux,
        }
    }

    fn allow(mut self, rules: &str) -> Self {
        self.config.settings.permissions.allow.extend(split_rules(rules));
        self
    }

    fn ask(mut self, rules: &str) -> Self {
        self.config.settings.permissions.ask.extend(split_rules(rules));
        self
    }

    fn deny(mut self, rules: &str) -> Self {
        self.config.settings.permissions.deny.extend(split_rules(rules));
        self
    }

    fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    fn unconfined(self) -> Self {
        Self { confinement: Confinement::None, ..self }
    }

    fn policy(&self) -> Policy {
        Policy::on(self.platform, &self.config).unwrap().attended(self.is_attended)
    }

    /// A call is a command, or `Tool:argument`.
    fn judge_by(&self, policy: &Policy, call: &str) -> Verdict {
        let paths = &self.config.paths;
        let is_tool = |tool: &str| tool.starts_with(char::is_uppercase) && tool.chars().all(char::is_alphabetic);
        let named = call.split_once(':').filter(|(tool, _)| is_tool(tool) || tool.starts_with("mcp__"));
        let (tool, argument) = named.unwrap_or(("Bash", call));
        let effect = match tool.split("__").collect::<Vec<_>>()[..] {
            ["Bash"] => Some(Effect::command(argument, &paths.cwd)),
            ["Read" | "Grep"] => Some(Effect::Read(paths.absolute(argument))),
            ["Edit" | "Write"] => Some(Effect::Write(paths.absolute(argument))),
            ["WebFetch"] => Some(Effect::Fetch { host: argument.to_owned() }),
            ["Agent"] => Some(Effect::Spawn { agent_type: argument.to_owned() }),
            ["Skill"] => Some(Effect::Skill { name: argument.to_owned() }),
            ["mcp", server, tool] => Some(Effect::Mcp { server: server.to_owned(), tool: tool.to_owned() }),
            _ => None,
        };
        let Self { mode, confinement, hook, .. } = *self;
        policy.judge(&PermissionRequest { tool, effects: effect.as_slice(), mode, confinement, paths, hook })
    }

    fn permit(&self, call: &str) -> Permit {
        match self.judge_by(&self.policy(), call) {
            Verdict::Allow(permit) => permit,
            other => panic!("{call}: {other:?}"),
        }
    }

    fn pending_approval(&self, call: &str) -> PendingApproval {
        match self.judge_by(&self.policy(), call) {
            Verdict::Ask(pending_approval) => pending_approval,
            other => panic!("{call}: {other:?}"),
        }
    }

    #[track_caller]
    fn check(&self, expected: Expected, calls: &[&str]) -> &Self {
        let policy = self.policy();
        let mut wrong = Vec::new();
        for call in calls {
            let verdict = self.judge_by(&policy, call);
            let found = match &verdict {
                Verdict::Allow(_) => Allowed,
                Verdict::Ask(PendingApproval { risk: None, .. }) => Asked,
                Verdict::Ask(_) => Risky,
                Verdict::Deny(_) => Denied,
            };
            wrong.extend((found != expected).then(|| format!("{call:?}: {verdict:?}")));
        }
        assert!(wrong.is_empty(), "expected {expected:?} in {:?}:\n{}", self.mode, wrong.join("\n"));
        self
    }
}
