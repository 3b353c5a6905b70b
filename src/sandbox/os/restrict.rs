//! Landlock, seccomp and capabilities: the whole sandbox without namespaces, and a second layer with them.
#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{
    ABI, AccessFs, AccessNet, BitFlags, NetPort, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule, TargetArch,
};

use super::mounts::DEVICES;
use super::wire::Isolation;
use crate::sandbox::plan::MountKind;

/// The versions of Landlock that brought what we use. Before the first, no file could move between folders.
const USABLE_ABI: i64 = 2;
const TRUNCATE_ABI: i64 = 3;
pub const TCP_ABI: i64 = 4;
const SCOPES_ABI: i64 = 6;
pub const UNIX_SOCKETS_ABI: i64 = 9;

/// What root keeps, to work on the files of other users in the workspace.
const ROOT_KEEPS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// The kernel's version of Landlock; negative without one.
pub fn abi() -> i64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag, the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    i64::from(version as i32)
}

pub fn are_supported() -> bool {
    abi() >= USABLE_ABI && architecture().is_some()
}

fn architecture() -> Option<TargetArch> {
    std::env::consts::ARCH.try_into().ok()
}

/// Restricts the server, and so every command. They can signal each other, but nothing outside.
pub fn restrict_session(has_namespaces: bool, has_network: bool) -> Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    if !has_namespaces && abi() >= SCOPES_ABI {
        allow_moves(Ruleset::default().scope(Scope::Signal | Scope::AbstractUnixSocket)?)?.restrict_self()?;
    }
    let Some(architecture) = architecture() else { return Ok(()) };
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    let filter =
        SeccompFilter::new(refused_calls(has_namespaces, has_network)?, SeccompAction::Allow, refuse, architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?).context("cannot install a seccomp filter")
}

/// By system call, the cases in which it is refused. An empty list means always.
fn refused_calls(has_namespaces: bool, has_network: bool) -> Result<BTreeMap<i64, Vec<SeccompRule>>> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let rule = |tests: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(index, op, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), *value as u64)
        };
        SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)
    };
    // The keyring holds secrets, and io_uring would do what is refused below without a system call.
    let mut always = vec![libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];
    // No namespace keeps a virtual machine from its host.
    let mut sockets = vec![rule(&[(0, Eq, libc::AF_VSOCK)])?];
    let mut calls = Vec::new();
    if !has_namespaces {
        always.extend((abi() < TRUNCATE_ABI).then_some(libc::SYS_truncate));
        let usual = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        sockets.push(rule(&usual.map(|family| (0, Ne, family)))?);
        if abi() < UNIX_SOCKETS_ABI {
            sockets.push(rule(&[(0, Eq, libc::AF_UNIX)])?);
            // One of a pair of these could still send to any address.
            calls.push((libc::SYS_socketpair, vec![rule(&[(1, MaskedEq(0xf), libc::SOCK_DGRAM)])?]));
        }
    }
    if !has_namespaces && !has_network {
        // Landlock judges plain TCP connections alone.
        for family in [libc::AF_INET, libc::AF_INET6].map(|family| (0, Eq, family)) {
            if abi() < TCP_ABI {
                sockets.push(rule(std::slice::from_ref(&family))?);
            }
            for bit in [2, 4, 8] {
                sockets.push(rule(&[family.clone(), (1, MaskedEq(bit as u64), bit)])?);
            }
            sockets.push(rule(&[family, (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)])?);
        }
        for (call, index) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            calls.push((call, vec![rule(&[(index, MaskedEq(libc::MSG_FASTOPEN as u64), libc::MSG_FASTOPEN)])?]));
        }
    }
    calls.push((libc::SYS_socket, sockets));
    calls.extend(always.into_iter().map(|call| (call, Vec::new())));
    Ok(calls.into_iter().map(|(call, rules)| (i64::from(call as i32), rules)).collect())
}

fn for_command(isolation: &Isolation) -> Result<Option<RulesetCreated>> {
    match isolation {
        Isolation::Mounts(view) => {
            if abi() < SCOPES_ABI {
                return Ok(None);
            }
            let mut ruleset = Ruleset::default().handle_access(AccessFs::ResolveUnix)?;
            if !view.overlays.is_empty() {
                ruleset = ruleset.scope(Scope::Signal)?;
            }
            if !view.has_own_network {
                ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
            }
            let own = view.mounts.iter().filter(|mount| mount.kind == MountKind::Writable).map(|mount| &mount.target);
            Ok(Some(allow(allow_moves(ruleset)?, own, AccessFs::ResolveUnix.into())?))
        }
        Isolation::Landlock { readable, writable, hidden, ports } => {
            let writes = AccessFs::from_write(ABI::V3) | AccessFs::ResolveUnix;
            let mut ruleset = Ruleset::default().handle_access(writes | AccessFs::ReadFile)?;
            if ports.is_some() {
                ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
            }
            let mut ruleset = ruleset.create()?;
            for port in ports.iter().flatten() {
                ruleset = ruleset.add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
            }
            let hidden: Vec<_> = hidden.iter().map(Path::new).chain([Path::new("/dev")]).collect();
            let mut visible: Vec<_> = readable.iter().map(PathBuf::from).collect();
            all_but(Path::new("/"), &hidden, &mut visible);
            let devices = DEVICES.into_iter().chain(["shm", "ptmx"]).map(|name| Path::new("/dev").join(name));
            let writable = writable.iter().map(PathBuf::from).chain(devices);
            let ruleset = allow(ruleset, visible, AccessFs::ReadFile.into())?;
            Ok(Some(allow(ruleset, writable, writes | AccessFs::ReadFile)?))
        }
    }
}

/// Any ruleset forbids moving files between folders unless it says otherwise, even one that is about other things.
fn allow_moves(ruleset: Ruleset) -> Result<RulesetCreated> {
    allow(ruleset.handle_access(AccessFs::Refer)?.create()?, ["/"], AccessFs::Refer.into())
}

fn allow(
    ruleset: RulesetCreated,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    access: BitFlags<AccessFs>,
) -> Result<RulesetCreated> {
    Ok(ruleset.add_rules(path_beneath_rules(paths, access))?)
}

/// Landlock can only allow, so hiding a path means allowing the siblings of it and of each of its ancestors.
fn all_but(folder: &Path, hidden: &[&Path], allowed: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) || hidden.contains(&path.as_path()) {
            continue;
        }
        if hidden.iter().any(|location| location.starts_with(&path)) {
            all_but(&path, hidden, allowed)
        } else {
            allowed.push(path)
        }
    }
}

/// The last step before the shell starts. It restricts the calling thread alone.
pub fn restrict_command(isolation: &Isolation) -> Result<()> {
    for_command(isolation)?.map(RulesetCreated::restrict_self).transpose()?;
    let is_root = rustix::process::geteuid().is_root();
    let kept =
        if is_root { rustix::thread::capabilities(None)?.permitted & ROOT_KEEPS } else { CapabilitySet::empty() };
    // With no new privileges allowed, running a program cannot bring the others back.
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(rustix::thread::set_capabilities(None, sets)?)
}
