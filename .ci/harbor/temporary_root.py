"""An environment for Harbor that needs no container engine: an empty root folder with this machine's programs."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SHARED = ["/bin", "/etc", "/lib", "/lib64", "/sbin", "/usr"]
OWN = ["app", "logs/agent", "logs/artifacts", "logs/verifier", "root", "tmp"]


class TemporaryRoot(BaseEnvironment):
    @staticmethod
    def type() -> str:
        return "temporary-root"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities()

    def _validate_definition(self) -> None:
        """It builds no image, so any definition will do."""

    async def start(self, force_build: bool) -> None:
        self.root = Path(tempfile.mkdtemp())
        for folder in OWN:
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete: bool) -> None:
        shutil.rmtree(self.root)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        shutil.copy(source_path, self.outside(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        shutil.copytree(source_dir, self.outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        shutil.copy(self.outside(source_path), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self.outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        shared = [word for folder in SHARED for word in ("--ro-bind-try", folder, folder)]
        mounts = ["--bind", str(self.root), "/", *shared, "--dev", "/dev", "--bind", "/proc", "/proc"]
        arguments = [*mounts, "--chdir", cwd or "/app", "bash", "-c", command]
        variables = {"PATH": "/usr/bin:/bin", "HOME": "/root", **(self._merge_env(env) or {})}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec("bwrap", *arguments, env=variables, stdout=pipe, stderr=pipe)
        out, err = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=await process.wait())

    def outside(self, path: str) -> Path:
        return self.root / path.lstrip("/")
