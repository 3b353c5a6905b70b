//! Telling a command that will never end by itself, so that a call does not sit out its timeout.

/// Words that only start another program.
const LAUNCHERS: [&str; 9] = ["npx", "bunx", "exec", "nohup", "env", "uv", "poetry", "bundle", "run"];

const PROGRAMS: [&str; 12] = [
    "uvicorn",
    "gunicorn",
    "nodemon",
    "http-server",
    "live-server",
    "serve",
    "watch",
    "watchexec",
    "bacon",
    "ptw",
    "redis-server",
    "webpack-dev-server",
];

/// What such programs print last before they wait.
const BANNERS: [&str; 7] = [
    "listening on",
    "serving http",
    "watching for file changes",
    "waiting for file changes",
    "press ctrl+c to",
    "ctrl-c to stop",
    "quit the server with",
];

/// Whether the last thing that `command` does is plainly to serve or to watch. A mistake costs little, since the
/// command runs either way.
pub fn never_ends(command: &str) -> bool {
    let command = command.replace("2>&1", "");
    let last = command.trim().rsplit([';', '\n', '&']).next().unwrap_or_default();
    let mut stages = last.split('|');
    let first = stages.next().unwrap_or_default();
    if !stages.all(|stage| stage.trim_start().starts_with("tee ")) {
        return false;
    }
    let mut words = first.split_whitespace().skip_while(|word| word.contains('=') || LAUNCHERS.contains(word));
    let program = words.next().and_then(|word| word.rsplit('/').next()).unwrap_or_default();
    let arguments: Vec<_> = words.filter(|word| *word != "run" || program == "flask").collect();
    let has = |any: &[&str]| arguments.iter().any(|word| any.contains(word));
    let verb = arguments.iter().copied().find(|word| !word.starts_with('-')).unwrap_or_default();
    match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "gh" | "git" | "echo" | "grep" | "rg" => false,
        _ if has(&["--watch", "--watchAll", "runserver"]) => true,
        "npm" | "pnpm" | "yarn" | "bun" | "next" | "nuxt" | "astro" | "ng" | "hugo" | "jekyll" | "mkdocs" | "cargo"
        | "trunk" | "dotnet" | "rails" | "fastapi" => matches!(verb, "dev" | "start" | "serve" | "server" | "watch"),
        "vite" => matches!(verb, "" | "dev" | "serve" | "preview"),
        "python" => has(&["-m"]) && matches!(verb, "http.server" | "uvicorn"),
        "flask" => has(&["run"]),
        "php" => has(&["-S", "serve"]),
        "tsc" => has(&["-w"]),
        "tail" | "journalctl" => has(&["-f", "-F", "--follow"]),
        "docker" | "docker-compose" => has(&["up"]) && !has(&["-d", "--detach", "--abort-on-container-exit"]),
        other => PROGRAMS.contains(&other),
    }
}

/// Whether output ends as that of a server or watcher that is ready.
pub fn looks_ready(end_of_output: &str) -> bool {
    let mut last_lines =
        end_of_output.lines().rev().filter(|line| !line.trim().is_empty()).take(2).map(str::to_lowercase);
    last_lines.any(|line| BANNERS.iter().any(|banner| line.contains(banner)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_and_watchers_are_told_from_commands_that_end() {
        let endless = [
            "npm run dev",
            "cd web && PORT=3000 pnpm start 2>&1 | tee log",
            "python3.12 -m http.server 8000",
            "uv run uvicorn app:app",
            "./manage.py runserver",
            "npx tsc --watch",
            "flask --app x run",
            "tail -f log",
            "docker compose up",
        ];
        let ending = [
            "npm run build",
            "npm install serve",
            "npm run dev & sleep 3; curl localhost:3000",
            "timeout 5 npm start",
            "tail -f log | grep -m1 ready",
            "docker compose up -d",
            "gh pr checks --watch",
            "npx vite build",
            "cargo test watch",
            "",
        ];
        for command in endless {
            assert!(never_ends(command), "{command}");
        }
        for command in ending {
            assert!(!never_ends(command), "{command}");
        }
    }
}
