//! The same work in longrein, and in Claude Code and Codex if they are on the `PATH`, against the fake provider.
//!
//! `STEPS`, `FILES` and `RATE` set the length of the loop, the size of the project and the deltas a second. Linux only,
//! since it reads `/proc`.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::env;
use std::io::{self, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use support::*;

const FIRST_KEY: &str = "ω";
const LAST_WORD: &str = "Ϡ";
const SETTLE: Duration = Duration::from_secs(5);
const SESSION: &str = "0b6f3c1e-52a4-4d7b-8c39-6e1f2a7d9c40";

type Figures = Vec<(&'static str, f64)>;

#[derive(Clone, Copy, Debug)]
enum Agent {
    Longrein,
    Claude,
    Codex,
}

fn main() -> io::Result<()> {
    for agent in [Agent::Longrein, Agent::Claude, Agent::Codex] {
        let program = agent.argv()[0];
        if !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).exists()) {
            writeln!(io::stdout(), "{agent:?}: not installed")?;
            continue;
        }
        let figures = [start(agent), idle(agent), stream(agent), steps(agent)?].concat();
        let figures: Vec<_> = figures.iter().map(|(name, value)| format!("{name} {value:.2}")).collect();
        writeln!(io::stdout(), "{agent:?}: {}", figures.join(", "))?;
    }
    Ok(())
}

impl Agent {
    fn argv(self) -> Vec<&'static str> {
        match self {
            Self::Longrein => vec![BINARY, "--model", MODEL, "--allowedTools=Bash", "--max-turns=9999"],
            Self::Claude => vec!["claude"],
            Self::Codex => vec!["codex"],
        }
    }

    /// A project, and settings that let the agent run commands unasked and keep it off the network.
    fn scene(self, provider: &Provider) -> Scene {
        let scene = Scene::new().env("COLORTERM", "truecolor");
        for n in 0..size("FILES", 200) {
            scene.file(format!("part-{}/file-{n}.rs", n / 50), section(n));
        }
        scene.commit_all();
        let work = scene.work.display().to_string();
        match self {
            Self::Longrein => scene,
            Self::Claude => {
                let known =
                    json!({ "hasCompletedOnboarding": true, "projects": { work: { "hasTrustDialogAccepted": true } } });
                scene.file("~/.claude.json", known.to_string());
                let permissions = json!({ "permissions": { "allow": ["Bash"], "defaultMode": "default" } });
                scene.file("~/.claude/settings.json", permissions.to_string());
                scene
                    .without_keys()
                    .env("ANTHROPIC_AUTH_TOKEN", KEY)
                    .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            }
            Self::Codex => {
                let settings = format!(
                    "model = 'fake'\nmodel_provider = 'fake'\napproval_policy = 'never'\nsandbox_mode = 'workspace-write'\n\
                     check_for_update_on_startup = false\nanalytics.enabled = false\nprojects.'{work}'.trust_level = 'trusted'\n\
                     model_providers.fake = {{ name = 'fake', base_url = '{}/v1', wire_api = 'responses' }}\n",
                    provider.url()
                );
                scene.file("~/.codex/config.toml", settings);
                scene
            }
        }
    }

    /// Returns once a typed key is drawn, and how long that took. Keys are repeated, since some drop early input.
    fn open(self, scene: &Scene, provider: &Provider) -> (Terminal, Duration) {
        let started = Instant::now();
        let terminal = scene.terminal(provider, &self.argv(), (160, 45));
        // The terminal itself echoes until the program takes it over.
        while terminal.modes_are_restored() || !terminal.send(FIRST_KEY).text().contains(FIRST_KEY) {
            assert!(started.elapsed() < WAIT_TIMEOUT, "{self:?} drew no key:\n{}", terminal.text());
            sleep((started.elapsed() / 20).max(Duration::from_micros(500)));
        }
        (terminal, started.elapsed())
    }
}

fn start(agent: Agent) -> Figures {
    let provider = Provider::new([]);
    let scene = agent.scene(&provider);
    let once = |pause: Duration| {
        let (_terminal, took) = agent.open(&scene, &provider);
        sleep(pause);
        took
    };
    once(SETTLE);
    vec![("start_ms", ms(median((0..5).map(|_| once(SETTLE / 20)))))]
}

fn idle(agent: Agent) -> Figures {
    let provider = Provider::new([]);
    let scene = agent.scene(&provider);
    let (terminal, _) = agent.open(&scene, &provider);
    sleep(SETTLE);
    let key_ms = ms(terminal.key_delay());
    let before = terminal.cpu_seconds();
    sleep(SETTLE * 2);
    let busy = (terminal.cpu_seconds() - before) / (SETTLE * 2).as_secs_f64();
    vec![("key_ms", key_ms), ("idle_cpu_pct", busy * 100.0), ("idle_mib", terminal.memory_mib())]
}

/// Nine seconds of Markdown. At 500 deltas a second, that is 55 KB with 150 code blocks.
fn stream(agent: Agent) -> Figures {
    let rate = size("RATE", 500);
    let reply = say((0..rate * 3 / 10).map(section).collect::<String>() + LAST_WORD + "\n")
        .delta_chars(12)
        .paced(Duration::from_secs(1) / rate as u32);
    let provider = Provider::with(move |_| reply.clone());
    let scene = agent.scene(&provider);
    let (terminal, _) = agent.open(&scene, &provider);
    sleep(SETTLE);
    terminal.send(" explain");
    sleep(SETTLE / 5);
    let before = terminal.cpu_seconds();
    terminal.send(key::ENTER).provider.turn(0);
    sleep(SETTLE / 2);
    let key_ms = ms(terminal.key_delay());
    terminal.wait_for(LAST_WORD);
    sleep(SETTLE / 5);
    vec![
        ("stream_cpu_s", terminal.cpu_seconds() - before),
        ("stream_key_ms", key_ms),
        ("stream_mib", terminal.memory_mib()),
    ]
}

/// The time from a reply whose command writes one file to the next request.
fn steps(agent: Agent) -> io::Result<Figures> {
    let (count, times) = (size("STEPS", 100), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    let provider = Provider::with(move |request| {
        let mut noted = noted.lock().expect("no holder panics");
        let command = format!("echo step-{} | tee step.txt", noted.len());
        noted.push((request.received, Instant::now(), request.bytes));
        match agent {
            _ if noted.len() > count => say(LAST_WORD),
            Agent::Codex => call("exec_command", json!({ "cmd": command })),
            Agent::Longrein | Agent::Claude => bash(&command),
        }
    });
    let (scene, argv) = (agent.scene(&provider), agent.argv());
    let (headless, resume): (&[&str], &[&str]) = match agent {
        Agent::Longrein => (&["-p"], &["--continue"]),
        Agent::Claude => (&["--session-id", SESSION, "-p"], &["--resume", SESSION]),
        Agent::Codex => (&["exec"], &[]),
    };
    let ran =
        scene.program(argv[0], &provider).args(&argv[1..]).args(headless).arg("go").stdin(Stdio::null()).output()?;
    let times = times.lock().expect("no holder panics").clone();
    assert_eq!(times.len(), count + 1, "{agent:?}: {:?} {ran:?}", provider.refusals());
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1].0 - pair[0].1).collect();
    let late = gaps[count.saturating_sub(20)..].to_vec();
    let mut figures = vec![
        ("step_ms", ms(median(gaps))),
        ("late_step_ms", ms(median(late))),
        ("first_request_kb", times[0].2 as f64 / 1e3),
    ];
    if !resume.is_empty() {
        let started = Instant::now();
        let terminal = scene.terminal(&provider, &[&argv, resume].concat(), (160, 45));
        terminal.wait_for(LAST_WORD);
        figures.push(("resume_ms", ms(started.elapsed())));
    }
    Ok(figures)
}

fn section(n: usize) -> String {
    format!(
        "## Part {n}\n\nThe queue in `src/lane_{n}.rs` has **two** ends, and a reader that falls behind must start again from the log.\n\n\
         - take the lock first\n- count entries, not bytes\n\n```rust\nfn lane_{n}(items: &[u64]) -> Result<u64, Error> {{\n    \
         let last = items.last().ok_or(Error::Empty({n}))?;\n    Ok(items.iter().sum::<u64>() - last + {n})\n}}\n```\n\n"
    )
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn size(variable: &str, default: usize) -> usize {
    env::var(variable).ok().and_then(|value| value.parse().ok()).unwrap_or(default)
}
