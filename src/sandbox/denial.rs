//! Detects from a command's output that the sandbox blocked it, and finds the grant that would allow it.
//!
//! The kernel only returns an error to the program, so this reads the program's error message. A command could fake
//! one, but that only causes a prompt, which names exactly what would be granted.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::plan::{Plan, local_git_folder};
use super::{CommandOutput, SandboxDenial};
use crate::protocol::Grant;
use crate::sys::{paths, text};

/// After a success, only this many last lines count.
const LAST_LINES: usize = 12;

const MOUNT_SIGNS: [&str; 3] = ["read-only file system", "erofs", "resource busy"];
const LANDLOCK_SIGNS: [&str; 3] = ["permission denied", "eacces", "accessdeniedexception"];
const SEATBELT_SIGNS: [&str; 2] = ["operation not permitted", "eperm:"];
const CONNECT_SIGNS: [&str; 6] =
    ["connection refused", "econnrefused", "failed to connect", "couldn't connect", "urlopen error", "connect eacces"];
const PROXY_SIGNS: [&str; 3] = ["403", "proxy", "tunnel"];
const NETWORK_SIGNS: [&str; 9] = [
    "dial udp",
    "read udp",
    "could not resolve host",
    "temporary failure in name resolution",
    "network is unreachable",
    "eai_again",
    "enetunreach",
    "failed to lookup address",
    "bad owner or permissions on /etc/ssh",
];
/// Error messages about things that cannot be granted, each with the name of that thing.
const UNGRANTABLE: [(&str, &str); 6] = [
    ("effective uid is not 0", "sudo"),
    ("could not read username", "your git credentials"),
    ("permission denied (publickey", "your SSH keys"),
    ("gpg failed to sign", "your signing key"),
    ("docker daemon", "the Docker socket"),
    ("\"no new privileges\" flag", "sudo"),
];

/// The same for macOS, where these are Seatbelt's doing.
const UNGRANTABLE_ON_MACOS: [(&str, &str); 5] = [
    ("sandbox_apply", "a sandbox inside the sandbox"),
    ("lsopenurlswith", "opening an application"),
    ("klsnoexecutableerr", "opening an application"),
    ("seckeychain", "your keychain"),
    ("com.apple.hiservices-xpcservice", "Apple events"),
];
const MACOS_NETWORK_SIGNS: [&str; 2] = ["nodename nor servname", "getaddrinfo enotfound"];

/// Each refuses with errors of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Mechanism {
    Mounts,
    Landlock,
    Seatbelt,
}

/// What is known of the sandbox that a command ran in.
pub struct DenialContext<'a> {
    pub plan: &'a Plan,
    pub mechanism: Mechanism,
    /// A network error needs no question: the network is open, or the user has answered.
    pub network_is_settled: bool,
    /// A connection that was turned away without an answer from the user.
    pub refused: Option<Grant>,
    /// The ports that are served on this machine and closed to the command.
    pub closed_ports: &'a dyn Fn() -> Vec<u16>,
}

pub fn find(attempt: &CommandOutput, context: &DenialContext) -> Option<SandboxDenial> {
    match context.plan.denial(attempt) {
        Some(found) if found.decisive => Some(found),
        found => in_output(attempt, context).or(found),
    }
}

fn in_output(attempt: &CommandOutput, context: &DenialContext) -> Option<SandboxDenial> {
    // `make | tail` succeeds whatever make does. A lone command that succeeded has coped.
    let may_have_failed = !attempt.succeeded || attempt.command.contains(['|', ';', '\n']);
    let count = if !attempt.succeeded { usize::MAX } else { LAST_LINES * usize::from(may_have_failed) };
    let lines: Vec<_> = attempt.output.lines().rev().take(count).collect();
    let lowered: Vec<_> = lines.iter().map(|line| line.to_lowercase()).collect();
    let shows = |signs: &[&str]| lowered.iter().any(|line| signs.iter().any(|sign| line.contains(sign)));
    let decisive = |what: String, grant| Some(SandboxDenial { what, grant, decisive: true });

    if let Some(grant) = context.refused.clone() {
        let decisive = !attempt.succeeded || shows(&PROXY_SIGNS);
        return Some(SandboxDenial { what: blocked(&grant), grant: Some(grant), decisive });
    }
    // Without a failure, such words may as well come from a file that was searched or shown.
    let quotes = attempt.succeeded && ["grep", "rg", "cat", "sed", "git"].contains(&first_word(attempt.command));
    if quotes && !attempt.command.contains("push") {
        return None;
    }
    let is_landlock = context.mechanism == Mechanism::Landlock;
    let is_seatbelt = context.mechanism == Mechanism::Seatbelt;
    let refusals: Vec<_> = lines.iter().copied().filter(|line| is_seatbelt && is_seatbelts_refusal(line)).collect();
    if let Some(denial) = context.plan.refused_secret(&refusals, attempt) {
        return Some(denial);
    }
    let names_a_terminal = |line: &String| line.contains("/dev/pts/") && line.contains("permission denied");
    if is_landlock && (lowered.iter().any(names_a_terminal) || shows(&["out of pty devices"])) {
        return decisive("opening a pseudo-terminal".to_owned(), None);
    }
    let signs: &[&str] = match context.mechanism {
        Mechanism::Mounts => &MOUNT_SIGNS,
        Mechanism::Landlock => &LANDLOCK_SIGNS,
        Mechanism::Seatbelt => &SEATBELT_SIGNS,
    };
    for (index, line) in lowered.iter().enumerate() {
        let Some(sign) = signs.iter().find(|sign| line.contains(**sign)) else { continue };
        // Rust programs name the path first, and the cause two lines later.
        let is_cause = lowered.get(index + 1).is_some_and(|earlier| earlier.trim() == "caused by:");
        let Some(message) = lines.get(if is_cause { index + 3 } else { index }) else { continue };
        let path = last_path(message).map(|written| paths::resolve(&attempt.cwd.join(written)));
        let creates = match ["mkdir", "directory"].iter().any(|word| message.contains(word)) {
            true if message.starts_with("mkdir:") && !attempt.command.contains("mkdir -p") => CreateKind::NewFolder,
            true => CreateKind::Folder,
            false => CreateKind::File,
        };
        if let Some(denial) = path.and_then(|path| blocked_path(&path, sign, creates, context.plan)) {
            return Some(denial);
        }
    }
    // Git names the repository only on the line after its error message.
    if shows(&["unable to create temporary object directory"]) {
        let remotes = lines.iter().filter_map(|line| line.strip_prefix("To "));
        let mut folders =
            remotes.filter_map(|url| local_git_folder(&attempt.cwd.join(url.trim_start_matches("file://"))));
        if let Some(denial) = folders.find_map(|folder| blocked_path(&folder, "", CreateKind::Folder, context.plan)) {
            return Some(denial);
        }
    }
    // Java ignores TMPDIR, and does not say which file it wanted.
    if is_landlock && shows(&["java.io.file.createtempfile"]) && shows(&LANDLOCK_SIGNS) {
        return blocked_path(Path::new("/tmp"), "", CreateKind::File, context.plan);
    }
    let mut ungrantable = UNGRANTABLE.iter().chain(UNGRANTABLE_ON_MACOS.iter().filter(|_| is_seatbelt));
    if let Some((_, what)) = ungrantable.find(|(sign, _)| shows(&[sign])) {
        return decisive((*what).to_owned(), None);
    }
    // Seatbelt refuses signals, sockets and renames with the same error, and little else on a Mac gives that one.
    let other_refusal = refusals
        .first()
        .and_then(|line| decisive(format!("what this line reports: {}", text::one_line(line, 200)), None));
    if context.network_is_settled {
        return other_refusal;
    }
    if shows(&CONNECT_SIGNS) || !refusals.is_empty() {
        let closed = (context.closed_ports)();
        let mut named = lines.iter().chain([&attempt.command]).flat_map(|text| ports_in(text));
        if let Some(port) = named.find(|port| closed.contains(port)) {
            return decisive(blocked(&Grant::Port(port)), Some(Grant::Port(port)));
        }
    }
    let lacks_network = shows(&NETWORK_SIGNS) || is_seatbelt && shows(&MACOS_NETWORK_SIGNS);
    if lacks_network { decisive("the network".to_owned(), None) } else { other_refusal }
}

fn is_seatbelts_refusal(line: &str) -> bool {
    // As a word, since it is also a part of names such as FilePermission.
    line.to_lowercase().contains(SEATBELT_SIGNS[0])
        || line.split(|c: char| !c.is_alphanumeric()).any(|word| word == "EPERM")
}

fn first_word(command: &str) -> &str {
    command.split_whitespace().next().unwrap_or_default()
}

fn blocked(grant: &Grant) -> String {
    text::one_line(&grant.action(), 320)
}

/// What a command failed to make.
#[derive(Clone, Copy, PartialEq)]
enum CreateKind {
    File,
    Folder,
    /// One that must not exist yet. A grant of a missing folder creates it, so this needs the folder above.
    NewFolder,
}

fn blocked_path(path: &Path, sign: &str, creates: CreateKind, plan: &Plan) -> Option<SandboxDenial> {
    let what = blocked(&Grant::Write(path.to_owned()));
    if plan.guards(path) {
        let is_secret = plan.hidden.iter().any(|hidden| path.starts_with(hidden));
        let what =
            if is_secret { format!("access to {}", path.display()) } else { format!("{what}, which it protects") };
        return Some(SandboxDenial { what, grant: None, decisive: !is_secret });
    }
    let existing = path.ancestors().find(|at| at.exists())?;
    // If the user could not write there either, or the sandbox allows it, the cause is another.
    if plan.lies_in_writable(path) || sign == "resource busy" || access(existing, Access::WRITE_OK).is_err() {
        return None;
    }
    // The narrowest that will do: the first folder that is missing, or else what exists.
    let missing = path
        .ancestors()
        .take_while(|at| *at != existing)
        .last()
        .filter(|at| creates == CreateKind::Folder || *at != path);
    let granted = missing.unwrap_or(existing);
    let is_sound = granted.parent().is_some() && !["/proc", "/sys", "/dev"].iter().any(|at| granted.starts_with(at));
    Some(SandboxDenial { what, grant: is_sound.then(|| Grant::Write(granted.to_owned())), decisive: true })
}

/// The last thing in an error message that looks like a path.
fn last_path(line: &str) -> Option<PathBuf> {
    let pieces = line.split(['\'', '"', '`', '‘', '’']).flat_map(|piece| piece.split(": ")).map(str::trim);
    let path_in = |piece: &str| {
        let is_path = |word: &&str| word.contains('/') && !word.contains("://") || word.starts_with('.');
        let path = if piece.starts_with('/') { piece } else { piece.split_whitespace().rfind(is_path)? };
        Some(PathBuf::from(path.trim_end_matches([':', ','])))
    };
    // A shell starts its error message with its own path.
    pieces.filter_map(path_in).filter(|path| !path.ends_with("bin/bash") && !path.ends_with("bin/sh")).last()
}

/// The numbers that are written as ports are.
fn ports_in(text: &str) -> impl Iterator<Item = u16> {
    let number = |rest: &str| rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    [":", "port", "-p", ","].into_iter().flat_map(move |lead| text.split(lead).skip(1).filter_map(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_lead_to_the_narrowest_grant() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let work = root.join("work");
        let out = root.join("my out");
        [&work, &out].into_iter().for_each(|path| std::fs::create_dir(path).unwrap());
        let mut plan = Plan::default();
        (plan.writable, plan.protected) = (vec![work.clone()], vec![work.join(".git/hooks")]);
        let context = DenialContext {
            plan: &plan,
            mechanism: Mechanism::Mounts,
            network_is_settled: false,
            refused: None,
            closed_ports: &|| vec![5432],
        };
        let write = |path: PathBuf| Some(Some(Grant::Write(path)));
        let cases = [
            ("/bin/bash: line 1: OUT/f: Read-only file system", write(out.clone())),
            ("OSError: [Errno 30] Read-only file system: 'OUT/a/b'", write(out.join("a"))),
            (
                "failed to create directory `OUT/c`\n\nCaused by:\n  Read-only file system (os error 30)",
                write(out.join("c")),
            ),
            ("sh: 1: cannot create .git/hooks/x: Read-only file system", Some(None)),
            ("bash: OUT/run.sh: Permission denied", None),
            (
                "connection to server at \"localhost\", port 5432 failed: Connection refused",
                Some(Some(Grant::Port(5432))),
            ),
            ("Failed to connect to localhost port 8000", None),
            ("ssh: Could not resolve hostname example.test", Some(None)),
            ("assertion failed", None),
        ];
        for (output, expected) in cases {
            let output = output.replace("OUT", out.to_str().unwrap());
            let grant = |command, succeeded| {
                find(&CommandOutput { command, cwd: &work, output: &output, succeeded }, &context)
                    .map(|found| found.grant)
            };
            assert_eq!(grant("make", false), expected, "{output}");
            assert_eq!(grant("make | tail", true), expected, "{output}");
            assert_eq!((grant("make", true), grant("grep x log | tail", true)), (None, None), "{output}");
        }
    }
}
