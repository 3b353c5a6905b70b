"""Shows a folder as a drive that ignores case and the form of accents, and has one mode for all: drive.py FOLDER MOUNT"""

import os
import stat
import sys
import unicodedata
from collections.abc import Callable
from pathlib import Path

from fuse import FUSE  # type: ignore[import-untyped]


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


class Drive:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, operation: str, *arguments: object) -> object:
        method: Callable[..., object] = getattr(self, operation)
        return method(*arguments)

    def real(self, path: str) -> Path:
        reached = self.folder
        for name in Path(path).parts[1:]:
            reached /= next((it for it in os.listdir(reached) if folded(it) == folded(name)), name)
        return reached

    def getattr(self, path: str | None, handle: int | None = None) -> dict[str, float]:
        found = self.real(path).lstat() if path else os.fstat(handle or -1)
        fields = ("st_ino", "st_nlink", "st_uid", "st_gid", "st_size", "st_atime", "st_mtime", "st_ctime")
        return {name: getattr(found, name) for name in fields} | {"st_mode": stat.S_IFMT(found.st_mode) | 0o777}

    def chmod(self, path: str, mode: int) -> None:
        self.real(path).lstat()

    def chown(self, path: str, user: int, group: int) -> None:
        os.lchown(self.real(path), user, group)

    def readdir(self, path: str, handle: int) -> list[tuple[str, dict[str, float], int]]:
        return [(it.name, {"st_ino": it.inode()}, 0) for it in os.scandir(self.real(path))]

    def readlink(self, path: str) -> str:
        return os.readlink(self.real(path))

    def symlink(self, path: str, target: str) -> None:
        self.real(path).symlink_to(target)

    def mkdir(self, path: str, mode: int) -> None:
        self.real(path).mkdir()

    def rmdir(self, path: str) -> None:
        self.real(path).rmdir()

    def unlink(self, path: str) -> None:
        self.real(path).unlink()

    def rename(self, old: str, new: str) -> None:
        replaced = self.real(new)
        self.real(old).rename(replaced)
        replaced.rename(replaced.with_name(Path(new).name))

    def create(self, path: str, mode: int) -> int:
        return os.open(self.real(path), os.O_RDWR | os.O_CREAT, 0o755)

    def open(self, path: str, flags: int) -> int:
        return os.open(self.real(path), flags & os.O_ACCMODE)

    def read(self, path: str, size: int, offset: int, handle: int) -> bytes:
        return os.pread(handle, size, offset)

    def write(self, path: str, data: bytes, offset: int, handle: int) -> int:
        return os.pwrite(handle, data, offset)

    def truncate(self, path: str, length: int, handle: int | None = None) -> None:
        os.truncate(self.real(path) if handle is None else handle, length)

    def utimens(self, path: str, times: tuple[float, float] | None = None) -> None:
        os.utime(self.real(path), times)

    def release(self, path: str, handle: int) -> None:
        os.close(handle)


if __name__ == "__main__":
    uncached = {"entry_timeout": 0, "attr_timeout": 0}
    FUSE(Drive(Path(sys.argv[1])), sys.argv[2], foreground=True, nothreads=True, use_ino=True, **uncached)
