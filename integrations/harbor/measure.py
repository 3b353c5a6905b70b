# /// script
# requires-python = ">=3.12"
# dependencies = ["harbor==0.26.0"]
# ///
"""Runs a benchmark with longrein, and prints its score, cost and tokens. Other arguments go to `harbor run`."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def summary(trials: list[dict[str, Any]]) -> str:
    """A trial that was not verified scores zero. One whose cost is unknown makes the total unknown."""
    rewards = [((trial["verifier_result"] or {}).get("rewards") or {}).get("reward", 0) for trial in trials]
    usages = [trial["agent_result"] or {} for trial in trials]
    costs = [usage.get("cost_usd") for usage in usages]
    known_cost = f"${sum(cost or 0 for cost in costs):.2f}"
    cost = f"unknown for {costs.count(None)} trials, {known_cost} for the rest" if None in costs else known_cost
    read, cached, written = (
        sum(usage.get(key) or 0 for usage in usages) for key in ("n_input_tokens", "n_cache_tokens", "n_output_tokens")
    )
    errors = sum(trial["exception_info"] is not None for trial in trials)
    return (
        f"score   {sum(rewards) / len(trials):.1%} over {len(trials)} trials, of which {errors} ended in an error\n"
        f"cost    {cost}\n"
        f"tokens  {read:,} in, of which {cached:,} cached; {written:,} out"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("-o", "--jobs-dir", type=Path, default=Path("jobs"))
    parser.add_argument("--job-name", default=time.strftime("longrein-%Y-%m-%d-%H%M%S"))
    own, rest = parser.parse_known_args()
    search_path = [str(Path(__file__).resolve().parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"HARBOR_TELEMETRY": "0", **os.environ, "PYTHONPATH": os.pathsep.join(search_path)}
    harbor = [str(Path(sys.executable).with_name("harbor")), "run", "--agent", "longrein_harbor:Longrein"]
    place = ["--jobs-dir", own.jobs_dir, "--job-name", own.job_name]
    code = subprocess.run([*harbor, *place, *rest], env=variables, check=False).returncode
    job = own.jobs_dir / own.job_name
    trials = [json.loads(path.read_bytes()) for path in job.glob("*/result.json")]
    if not trials:
        print(f"No trial has a result in {job}.", file=sys.stderr)
        return code or 1
    print(summary(trials))
    return code


if __name__ == "__main__":
    sys.exit(main())
