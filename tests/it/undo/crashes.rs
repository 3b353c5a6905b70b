//! A kill just before each system call that changes a file: the first, then the second, until a run ends by itself.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::tree::{Tree, tree};
use crate::support::*;

const DIRECT: &str = "--set=sandbox.runner=direct";
/// These change a file if their descriptor is one.
const WRITES: [i64; 5] = [libc::SYS_write, libc::SYS_writev, libc::SYS_pwrite64, libc::SYS_ftruncate, libc::SYS_fchmod];
const RENAMES: &[i64] = &[
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_unlinkat,
    libc::SYS_fchmodat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
];

/// Runs longrein under `ptrace`, with all its threads, and kills it once `allowed` changes are made. Returns whether
/// it was killed.
fn run_and_kill(scene: &Scene, provider: &Provider, arguments: &[&str], mut allowed: usize) -> bool {
    let mut command = scene.program(BINARY, provider);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure makes one system call, which touches no memory.
    unsafe {
        command.pre_exec(|| match libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    let process = command.spawn().unwrap().id().cast_signed();
    let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_EXITKILL;
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call. Only this thread's children are waited for, not those of other tests.
        let thread = unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL | libc::__WNOTHREAD) };
        assert!(thread > 0);
        if !libc::WIFSTOPPED(status) {
            if thread == process {
                return libc::WIFSIGNALED(status);
            }
            continue;
        }
        let stop = libc::WSTOPSIG(status);
        let is_call = stop == libc::SIGTRAP | 0x80;
        if is_call && changes_a_file(scene, thread) {
            if allowed == 0 {
                // SAFETY: no memory is involved.
                unsafe { libc::kill(process, libc::SIGKILL) };
                continue;
            }
            allowed -= 1;
        }
        let signal = if is_call || [libc::SIGTRAP, libc::SIGSTOP].contains(&stop) { 0 } else { stop };
        // SAFETY: neither request takes a pointer.
        unsafe {
            if !is_call {
                libc::ptrace(libc::PTRACE_SETOPTIONS, thread, 0, options);
            }
            libc::ptrace(libc::PTRACE_SYSCALL, thread, 0, signal);
        }
    }
}

/// For a thread that has stopped at a system call.
fn changes_a_file(scene: &Scene, thread: i32) -> bool {
    // SAFETY: zeros are valid for this structure, the kernel writes no more than its size, and `op` tags the union.
    let call = unsafe {
        let mut info: libc::ptrace_syscall_info = std::mem::zeroed();
        libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread, size_of_val(&info), &raw mut info);
        (info.op == libc::PTRACE_SYSCALL_INFO_ENTRY).then_some(info.u.entry)
    };
    let Some(call) = call else { return false };
    let target = || std::fs::read_link(format!("/proc/{thread}/fd/{}", call.args[0]));
    let number = call.nr.cast_signed();
    RENAMES.contains(&number) || (WRITES.contains(&number) && target().is_ok_and(|path| path.starts_with(&scene.root)))
}

/// Calls `check` with each number of changes until it returns false, which must not be at once.
fn at_each_change(check: impl Fn(usize) -> bool) {
    let kills = (0..).take_while(|allowed| check(*allowed)).count();
    assert!(kills > 5, "only {kills} changes were seen");
}

fn project() -> (Scene, Tree) {
    let scene = Scene::new();
    scene.file("a", "old\n");
    scene.file("gone/b", "old\n");
    let before = tree(&scene.work);
    (scene, before)
}

fn prompt<'a>(scene: &Scene, flags: &[&'a str]) -> Vec<&'a str> {
    [&["-p", "go", ALLOW, DIRECT], &*scene.with_usual(flags)].concat()
}

#[test]
fn a_killed_edit_is_absent_or_can_be_undone() {
    at_each_change(|allowed| {
        let (scene, before) = project();
        let provider = Provider::new([read("a"), edit("a", "old", "new"), write("d/made", "new\n"), done()]);
        let was_killed = run_and_kill(&scene, &provider, &prompt(&scene, &[]), allowed);
        assert!(["old\n", "new\n"].contains(&&*scene.content("a").unwrap()), "after {allowed} changes");
        let undo = scene.command(&["undo"]);
        assert_eq!(tree(&scene.work), before, "after {allowed} changes\n{}{}", undo.out, undo.err);
        was_killed
    });
}

#[test]
fn a_killed_checkpoint_spoils_no_earlier_one() {
    at_each_change(|allowed| {
        let (scene, before) = project();
        scene.run([bash("echo new > a"), done()], &[ALLOW, DIRECT]).ok();
        let provider = Provider::new([bash("mv gone moved"), done()]);
        let was_killed = run_and_kill(&scene, &provider, &prompt(&scene, &["--continue"]), allowed);
        let model_was_told = provider.turns().len() == 2;
        let undos = [(); 2].map(|()| scene.command(&["undo", "--earlier"])).map(|run| run.out + &run.err);
        // The last moments of a command may go unrecorded, and then its change stays whole.
        if !model_was_told && scene.path("moved").exists() {
            std::fs::rename(scene.path("moved"), scene.path("gone")).unwrap();
        }
        assert_eq!(tree(&scene.work), before, "after {allowed} changes\n{undos:?}");
        was_killed
    });
}

#[test]
fn a_killed_undo_can_be_finished_and_redone() {
    at_each_change(|allowed| {
        let (scene, before) = project();
        scene
            .run([bash("echo new > a; chmod +x a; rm -r gone; mkdir d; echo x > d/made"), done()], &[ALLOW, DIRECT])
            .ok();
        let after = tree(&scene.work);
        let was_killed = run_and_kill(&scene, &Provider::new([]), &["undo"], allowed);
        for (verb, expected) in [("undo", before), ("redo", after)] {
            let run = scene.command(&[verb]);
            assert_eq!(tree(&scene.work), expected, "{verb} after {allowed} changes\n{}{}", run.out, run.err);
        }
        was_killed
    });
}
