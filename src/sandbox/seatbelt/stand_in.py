"""Stands in for sandbox-exec and netstat in tests on Linux.

It enforces a profile's parameters and ports with mounts and Landlock. It does not
know the profile language, so it shows nothing about what Seatbelt would do.
The first argument is "netstat", or names a protection to leave out.
"""

import ctypes
import os
import re
import struct
import sys
from pathlib import Path

NEW_USER_AND_MOUNTS = 0x10020000
READ_ONLY, BIND, RECURSIVE = 1, 0x1000, 0x4000
MOUNT_SETATTR, CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 442, 444, 445, 446
FILE_WRITES, ALL_WRITES, CONNECT = 0x4002, 0x7FF2, 2
AT_FDCWD, SET_NO_NEW_PRIVS = -100, 38
LISTENING = "0A"

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def call(*arguments: int | bytes) -> int:
    wide = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    return checked(libc.syscall(*wide))


def netstat() -> None:
    # One reading can skip a line while other tests open and close sockets.
    tables = "".join(Path("/proc/net/tcp").read_text() for _ in range(3))
    rows = (line.split() for line in tables.splitlines())
    for local in {row[1] for row in rows if row[3] == LISTENING}:
        print(f"tcp4 0 0 *.{int(local.split(':')[1], 16)} *.* LISTEN")


def mount_over(paths: dict[str, list[bytes]]) -> None:
    user, group = os.geteuid(), os.getegid()
    checked(libc.unshare(NEW_USER_AND_MOUNTS))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    for role in ("PINNED", "PROTECTED", "HIDDEN"):
        for path in filter(os.path.exists, paths.get(role, [])):
            if role == "HIDDEN" and os.path.isdir(path):
                checked(libc.mount(b"none", path, b"tmpfs", READ_ONLY, None))
                continue
            source = b"/dev/null" if role == "HIDDEN" else path
            checked(libc.mount(source, path, None, BIND | RECURSIVE, None))
            if role == "PROTECTED":
                attributes = struct.pack("4Q", READ_ONLY, 0, 0, 0)
                call(MOUNT_SETATTR, AT_FDCWD, path, 0, attributes, len(attributes))
    os.chdir(os.getcwd())


def open_ports(profile: str, flaw: str) -> set[int]:
    if flaw == "ports" or 'remote ip "*:*"' in profile:
        return set(range(65536))
    ports: set[int] = set()
    rule = r'\((\w+) network-outbound \(remote tcp "localhost:(\S+)"'
    for action, port in re.findall(rule, profile):
        if action == "allow" and flaw != "open ports":
            ports.update(range(65536) if port == "*" else [int(port)])
        elif flaw != "single ports" and port != "*":
            ports.discard(int(port))
    return ports


def restrict(writable: list[bytes], ports: set[int]) -> None:
    rules = call(CREATE_RULESET, struct.pack("2Q", ALL_WRITES, CONNECT), 16, 0)
    for path in writable:
        rights = ALL_WRITES if os.path.isdir(path) else FILE_WRITES
        call(ADD_RULE, rules, 1, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    for port in ports:
        call(ADD_RULE, rules, 2, struct.pack("2Q", CONNECT, port), 0)
    checked(libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    call(RESTRICT_SELF, rules, 0)


def launch(flaw: str, arguments: list[str]) -> None:
    paths: dict[str, list[bytes]] = {}
    while arguments[0] == "-D":
        name, path = arguments[1].split("=", 1)
        paths.setdefault(name.split("_")[0], []).append(os.fsencode(path))
        arguments = arguments[2:]
    _, profile, _, *program = arguments
    paths.pop(flaw, None)
    mount_over(paths)
    writable = [b"/"] if flaw == "writes" else paths.get("WRITABLE", [])
    restrict([b"/dev/null", *writable], open_ports(profile, flaw))
    os.execv(program[0], program)


if sys.argv[1] == "netstat":
    netstat()
else:
    launch(sys.argv[1], sys.argv[2:])
