//! When git needs a key or a login: for a remote that asks for one, and to sign.

use super::LoginRequirement;
use super::repository::{Repository, RepositoryBaseline, Setting};
use crate::config::Paths;
use crate::policy::shell::{Options, UNKNOWN, WorkingDir, git, in_list};
use crate::sys::env::Env;

const NETWORKED: &str = "clone fetch lfs ls-remote pull push remote submodule";
const COMMITTING: &str = "am cherry-pick commit merge pull rebase revert";
/// The options of those subcommands that take a value.
const VALUED: &str = "-b -c -C -F -j -m -o -s -u -x -X --author --branch --config --date --deepen --depth --exec --file \
    --filter --jobs --local-user --message --onto --origin --push-option --receive-pack --reference --shallow-since \
    --strategy --strategy-option --template --upload-pack";

const SIGNERS: [&str; 4] = ["gpg", "gpg2", "gpgsm", "ssh-keygen"];
const SSH_KEY: &str = "your SSH key";
const SIGNING_KEY: &str = "your signing key";

const COMMIT_HOOKS: &str = "prepare-commit-msg post-commit post-rewrite post-index-change";
const CHECKOUT_HOOKS: &str = "applypatch-msg post-applypatch post-checkout post-merge pre-applypatch pre-merge-commit \
    pre-rebase";

pub struct Context<'a> {
    pub env: &'a Env,
    pub paths: &'a Paths,
    pub baseline: &'a RepositoryBaseline,
}

pub enum LoginCheck {
    Needs(LoginRequirement),
    /// Its remote is not known yet, so this can only be told when it starts.
    Undecided,
    Nothing,
}

pub fn need(arguments: &[String], folder: &WorkingDir, context: &Context) -> LoginCheck {
    let Some((global, command, arguments)) = git::split(arguments) else { return LoginCheck::Nothing };
    // For these subcommands the same letters take no value.
    let switches = match command {
        "clone" | "ls-remote" | "tag" => "-s",
        "commit" | "am" | "cherry-pick" | "revert" => "-s -u -x -o",
        _ => "-u",
    };
    let valued: Vec<&str> = VALUED.split_ascii_whitespace().filter(|option| !in_list(switches, option)).collect();
    let options = Options::of(arguments, &valued.join(" "));
    let action = options.operands.first().copied().unwrap_or_default();
    let is_networked = match command {
        "remote" => in_list("update prune", action) || (action == "show" && options.operands.len() > 1),
        "submodule" => in_list("update add", action),
        "lfs" => in_list("fetch pull push", action),
        _ => in_list(NETWORKED, command),
    };
    let may_sign = match command {
        "commit" => !options.has("--dry-run"),
        "tag" => !action.is_empty() && !options.has("-d -l -v --contains --delete --list --points-at --verify"),
        _ => in_list(COMMITTING, command) && !options.has("--abort --quit --ff-only --no-commit --squash"),
    };
    if (!is_networked && !may_sign) || options.has("--help") {
        return LoginCheck::Nothing;
    }
    let folder = global.values("-C").iter().fold(folder.clone(), |folder, word| folder.entering(word));
    let Some(cwd) = folder.candidates.first() else { return LoginCheck::Undecided };
    let repository = Repository::at(cwd, context.env, context.paths);
    let remotes = if is_networked { remotes(command, &options, &repository) } else { Some(Vec::new()) };
    let login = remotes.iter().flatten().find_map(|remote| login_for(&remote.url, &repository, context));
    let signs = may_sign && signs(command, &global, &options, &repository);
    let Some(login) = login.or(signs.then_some(SIGNING_KEY)) else {
        let is_unsure = remotes.is_none() || (is_networked && (folder.is_uncertain || folder.candidates.len() > 1));
        return if is_unsure { LoginCheck::Undecided } else { LoginCheck::Nothing };
    };

    let is_remote_login = login != SIGNING_KEY;
    let mut need = LoginRequirement::new(login);
    if let Some(signer) = signer(&repository).filter(|_| !is_remote_login) {
        let is_plain = global.given.is_empty() && command != "pull";
        return LoginCheck::Needs(LoginRequirement { signer: Some(signer), subcommand: is_plain.then_some(1), ..need });
    }
    need.only_reads = command == "ls-remote";
    need.subcommand = in_list("commit ls-remote", command).then_some(1).filter(|_| global.given.is_empty());
    for Remote { url, local_url } in remotes.iter().flatten().filter(|_| is_remote_login) {
        need.destination = Some(without_password(url));
        need.evidence.push(url.clone());
        if local_url.as_ref().is_some_and(|given| !context.baseline.has_remote(given)) || url.contains("::") {
            need.warn("That address is not one of the remotes that the project started with.");
        }
    }
    // For a local path git runs the program that the remote's settings name on this machine.
    need.is_network_only = is_remote_login
        && in_list("fetch ls-remote pull push", command)
        && remotes.iter().flatten().all(|Remote { url, .. }| {
            url.starts_with("http") || login_for(url, &repository, context) == Some(SSH_KEY) && !url.contains("::")
        });
    let runs_other_code = !global.are_all("-C -P --no-pager")
        || options.has("--config --exec --receive-pack --strategy --template --upload-pack --recurse-submodules")
        || (command != "commit" && command != "tag" && !options.values("-c -s -u -x").is_empty());
    if runs_other_code {
        need.warn("Its options can make git run other programs there.");
    }
    // What they write or run comes from files and commits that a command may have prepared.
    let uses_worktree_files = !in_list("commit fetch ls-remote pull push remote tag", command);
    if uses_worktree_files || (command == "pull" && !is_remote_login) {
        need.warn("It writes files there, and may run other programs.");
    }
    repository.check_settings(&mut need);
    let checks_out = !in_list("commit fetch ls-remote push remote tag", command);
    repository.check_hooks(&hooks_of(command, &options, checks_out), checks_out, context.baseline, &mut need);
    LoginCheck::Needs(need)
}

fn hooks_of(command: &str, options: &Options, checks_out: bool) -> String {
    let verifies =
        !(options.has("--no-verify") || (command == "commit" && options.has("-n"))) || options.has("--verify");
    let commits = checks_out || command == "commit";
    let groups = [
        (true, "reference-transaction pre-auto-gc"),
        (command == "push" && verifies, "pre-push"),
        (commits && verifies, "pre-commit commit-msg"),
        (commits, COMMIT_HOOKS),
        (checks_out, CHECKOUT_HOOKS),
    ];
    groups.iter().filter(|(runs, _)| *runs).map(|(_, names)| *names).collect::<Vec<_>>().join(" ")
}

fn signs(command: &str, global: &Options, options: &Options, repository: &Repository) -> bool {
    let (key, asking) = match command {
        "tag" => ("tag.gpgsign", "-s -u --sign --local-user"),
        _ => ("commit.gpgsign", "-S --gpg-sign"),
    };
    let overrides = global.values("-c");
    let given =
        overrides.iter().rev().filter_map(|pair| pair.split_once('=')).find(|it| it.0.eq_ignore_ascii_case(key));
    let is_default = given.map_or_else(|| repository.is_on(key), |(_, value)| in_list("true yes on 1", value));
    (is_default || options.has(asking)) && !options.has("--no-gpg-sign --no-sign")
}

/// The program that git signs with, if it looks for that on PATH. Then only the signer has to leave the sandbox.
fn signer(repository: &Repository) -> Option<&'static str> {
    let name = match repository.get("gpg.format") {
        Some("ssh") => repository.get("gpg.ssh.program").unwrap_or("ssh-keygen"),
        Some("x509") => repository.get("gpg.x509.program").unwrap_or("gpgsm"),
        _ => repository.get("gpg.openpgp.program").or(repository.get("gpg.program")).unwrap_or("gpg"),
    };
    SIGNERS.into_iter().find(|signer| *signer == name)
}

/// Whether these are the arguments with which git has a signer sign its input.
pub fn is_signing(words: &[String]) -> bool {
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ssh-keygen", "-Y", "sign", "-n", "git", "-f", _]
        | ["ssh-keygen", "-Y", "sign", "-n", "git", "-f", _, "-U"] => true,
        [program, "--status-fd=2", "-bsau", _] => program.starts_with("gpg"),
        _ => false,
    }
}

struct Remote {
    /// After `insteadOf`.
    url: String,
    /// As the repository's own settings or the command line give it. `None` if it is from the user's settings.
    local_url: Option<String>,
}

/// `None` if the command names a remote that does not exist yet, or that is only known when it runs.
fn remotes(command: &str, options: &Options, repository: &Repository) -> Option<Vec<Remote>> {
    let is_push = command == "push";
    let named = match command {
        "lfs" | "remote" => options.operands.get(1).copied(),
        "submodule" if options.operands.first() == Some(&"add") => options.operands.get(1).copied(),
        "submodule" => None,
        _ => options.operands.first().copied(),
    };
    let remote = |url: &str, is_local: bool| Remote {
        url: rewritten(url, is_push, repository),
        local_url: is_local.then(|| url.to_owned()),
    };
    let of_settings = |settings: Vec<&Setting>| settings.iter().map(|it| remote(&it.value, it.is_local)).collect();
    let means_all = named.is_none() && in_list("remote submodule", command);
    if means_all || (!is_push && options.has("--all --multiple")) {
        let is_url = |it: &&Setting| it.key.ends_with(".url") && it.key.starts_with(['r', 's']);
        return Some(of_settings(repository.settings.iter().filter(is_url).collect()));
    }
    let name = named.map_or_else(|| default_remote(is_push, repository), str::to_owned);
    let mut urls = if is_push { repository.all(&format!("remote.{name}.pushurl")) } else { Vec::new() };
    if urls.is_empty() {
        urls = repository.all(&format!("remote.{name}.url"));
    }
    if urls.is_empty() {
        return (name.contains([':', '/', '.']) && !name.contains(UNKNOWN)).then(|| vec![remote(&name, true)]);
    }
    Some(of_settings(urls))
}

/// Where `git push` with these arguments sends its commits, as far as that is known.
pub fn push_urls(arguments: &[String], repository: &Repository) -> Vec<String> {
    let options = Options::of(arguments, "-o --exec --push-option --receive-pack");
    remotes("push", &options, repository).into_iter().flatten().map(|remote| remote.url).collect()
}

fn default_remote(is_push: bool, repository: &Repository) -> String {
    let branch = repository.branch();
    let keys =
        [format!("branch.{branch}.pushremote"), "remote.pushdefault".to_owned(), format!("branch.{branch}.remote")];
    keys.iter().skip(if is_push { 0 } else { 2 }).find_map(|key| repository.get(key)).unwrap_or("origin").to_owned()
}

fn rewritten(url: &str, is_push: bool, repository: &Repository) -> String {
    let by = |ending: &str| {
        let fitting = repository.settings.iter().filter_map(|setting| {
            let base = setting.key.strip_prefix("url.")?.strip_suffix(ending)?;
            Some((base, url.strip_prefix(&setting.value)?))
        });
        fitting.min_by_key(|(_, rest)| rest.len()).map(|(base, rest)| format!("{base}{rest}"))
    };
    by(".pushinsteadof").filter(|_| is_push).or_else(|| by(".insteadof")).unwrap_or_else(|| url.to_owned())
}

fn login_for(url: &str, repository: &Repository, context: &Context) -> Option<&'static str> {
    match url.split_once("://") {
        Some(("http" | "https", rest)) => {
            let host = rest.split('/').next()?.rsplit('@').next()?;
            let is_helper = |setting: &Setting| {
                let scope = setting.key.strip_prefix("credential.").and_then(|key| key.strip_suffix("helper"));
                !setting.value.is_empty()
                    && scope.is_some_and(|it| it.is_empty() || it.contains(host) || it.contains('*'))
            };
            let has_credentials = repository.settings.iter().any(is_helper)
                || repository.get("core.askpass").or(context.env.get("GIT_ASKPASS")).is_some()
                || context.paths.home.join(".netrc").is_file();
            has_credentials.then_some("your git login")
        }
        Some(("file" | "git", _)) => None,
        Some((scheme, _)) => Some(if scheme.contains("ssh") { SSH_KEY } else { "your git login" }),
        None => url.split_once(':').is_some_and(|(host, _)| !host.contains('/')).then_some(SSH_KEY),
    }
}

fn without_password(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, rest)) => format!("{scheme}://{rest}"),
        None => url.to_owned(),
    }
}
