"""longrein as an agent of Harbor: `harbor run -a longrein_harbor:Longrein`, with this folder on PYTHONPATH."""

import json
import os
import shlex
import shutil
from pathlib import Path

import certifi
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

PROGRAM = "/installed-agent/longrein"
CERTIFICATES = "/installed-agent/certificates.pem"
PID_FILE = "/tmp/longrein-agent.pid"
# The task's container is the sandbox, and no trial may learn from another.
FLAGS = [
    "--dangerously-skip-permissions",
    "--output-format=stream-json",
    "--set=sandbox.runner=direct",
    "--set=memory.backend=none",
    (
        "--append-system-prompt=Jobs are stopped when you finish. If the task needs a program to run on after that, "
        "start it with: setsid -f COMMAND >LOG 2>&1 </dev/null"
    ),
]
DEFAULTS = {"LONGREIN_MAX_TURNS": "500"}


class Longrein(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True)

    @staticmethod
    def name() -> str:
        return "longrein"

    def get_version_command(self) -> str | None:
        return f"{PROGRAM} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        program = os.environ.get("HARBOR_LONGREIN") or shutil.which("longrein")
        if program is None:
            raise RuntimeError("longrein is not on PATH. Install it, or name the program in HARBOR_LONGREIN.")
        await environment.upload_file(Path(program), PROGRAM)
        await environment.upload_file(Path(certifi.where()), CERTIFICATES)
        await self.exec_as_root(environment, f"chmod 755 {PROGRAM} {CERTIFICATES} && {PROGRAM} --version")

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        if not self.model_name or "/" not in self.model_name:
            raise ValueError("Name the model as PROVIDER/ID with -m.")
        if self.mcp_servers or self.skills_dir:
            raise ValueError("This adapter does not pass on a task's MCP servers or skills.")
        logs = self.environment_logs_dir
        command = shlex.join([PROGRAM, "-p", *FLAGS, f"--model={self.model_name}", "--", instruction])
        variables = DEFAULTS | provider_variables(self.model_name)
        # Many images have no root certificates.
        trust = f'[ -n "$(ls /etc/ssl/certs 2>/dev/null)" ] || export SSL_CERT_FILE={CERTIFICATES}'
        try:
            run = f"{trust}; echo $$ >{PID_FILE}; exec {command} </dev/null >{logs}/longrein.jsonl"
            await self.exec_as_agent(environment, run, env=variables)
        finally:
            # After a timeout it is still at work, and must not go on while the task is verified.
            stop = f'pid=$(cat {PID_FILE}); [ "/proc/$pid/exe" -ef {PROGRAM} ] && kill "$pid"'
            await environment.exec(f"{stop}; {PROGRAM} export --format atif >{logs}/trajectory.json")

    def populate_context_post_run(self, context: AgentContext) -> None:
        path = self.logs_dir / "trajectory.json"
        if not path.is_file() or path.stat().st_size == 0:
            self.logger.warning("longrein left no trajectory, so this trial's tokens and cost are unknown.")
            return
        totals = json.loads(path.read_bytes())["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals["total_cost_usd"]


def provider_variables(model: str) -> dict[str, str]:
    """The key and address of the model's provider, and of no other."""
    provider = model.partition("/")[0].upper()
    names = [f"{provider}_API_KEY", f"{provider}_AUTH_TOKEN", f"{provider}_BASE_URL", f"GOOGLE_{provider}_BASE_URL"]
    return {name: os.environ[name] for name in names if name in os.environ}
