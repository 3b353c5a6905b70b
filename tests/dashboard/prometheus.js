// Has a real Prometheus scrape the dashboard at the address in the first argument, and answer every Grafana panel.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

const dashboard = new URL(process.argv[2]);
const token = dashboard.searchParams.get("token");
const page = await fetch(new URL("/metrics", dashboard), { headers: { authorization: `Bearer ${token}` } });
const metrics = await page.text();
execFileSync("promtool", ["check", "metrics"], { input: metrics });

const probe = createServer().listen(0, "127.0.0.1");
await once(probe, "listening");
const listen = `127.0.0.1:${probe.address().port}`;
await once(probe.close(), "close");

const folder = mkdtempSync(`${tmpdir()}/longrein-prometheus-`);
const job = {
  job_name: "longrein",
  scrape_interval: "1s",
  authorization: { credentials_file: `${folder}/token` },
  static_configs: [{ targets: [dashboard.host] }],
};
writeFileSync(`${folder}/token`, `${token}\n`);
writeFileSync(`${folder}/config.yml`, JSON.stringify({ scrape_configs: [job] }));
const flags = ["--config.file=config.yml", "--storage.tsdb.path=data", `--web.listen-address=${listen}`];
const prometheus = spawn("prometheus", [...flags, "--log.level=warn"], { cwd: folder, stdio: "inherit" });
const ended = once(prometheus, "exit");

async function query(expression) {
  const answer = await fetch(`http://${listen}/api/v1/query?${new URLSearchParams({ query: expression })}`);
  const { error, data } = await answer.json();
  assert.equal(error, undefined, expression);
  return data.result.map((series) => Number(series.value[1]));
}

try {
  // A rate takes two scrapes.
  for (let tries = 0; !((await query("sum_over_time(up[5m])").catch(() => []))[0] >= 2); tries++) {
    assert.ok(tries < 480 && prometheus.exitCode === null, "Prometheus did not scrape the dashboard");
    await sleep(250);
  }
  const outputs = [...metrics.matchAll(/^longrein_tokens_total.*kind="output"\} (\d+)/gm)].map(([, count]) => +count);
  assert.deepEqual(await query('sum(longrein_tokens_total{kind="output"})'), [outputs.reduce((a, b) => a + b)]);

  const { panels } = JSON.parse(readFileSync(`${import.meta.dirname}/../../assets/grafana.json`, "utf8"));
  const expressions = panels.flatMap((panel) => panel.targets.map((target) => target.expr));
  assert.ok(expressions.length > 0);
  for (const expression of expressions) {
    const filled = expression.replaceAll(/\$__(rate_interval|interval|range)/g, "5m").replaceAll("$model", ".*");
    assert.notDeepEqual(await query(filled), [], `${expression} finds no series`);
  }
} finally {
  prometheus.kill();
  await ended;
  rmSync(folder, { recursive: true });
}
