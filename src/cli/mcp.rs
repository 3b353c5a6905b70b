//! `longrein mcp`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Map, Value, json};

use super::{CliResult, Failure, print};
use crate::config::Config;
use crate::mcp::{self, Definition, Definitions, Phase, Scope, Servers, SignIn};
use crate::provider::Models;
use crate::sys::browser;

#[derive(Debug, clap::Subcommand)]
pub enum McpCommand {
    /// Add a server: `add NAME URL`, or `add NAME -- COMMAND [ARGUMENT]...`
    Add(AddArgs),
    /// Connect to each server, and say how it is
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a server
    Remove {
        /// The server
        name: String,
        /// Where to remove it from [default: the first that has it]
        #[arg(short, long, value_parser = scope())]
        scope: Option<Scope>,
    },
    /// Sign in to a remote server, in the browser
    Login {
        /// The server
        name: String,
    },
    /// Forget a sign-in
    Logout {
        /// The server
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct AddArgs {
    /// What rules and tools call it
    name: String,
    /// Its address, or its command and arguments
    #[arg(required = true)]
    target: Vec<String>,
    /// For you in this project (local), for everyone in .mcp.json (project), or for you everywhere (user)
    #[arg(short, long, default_value = "local", value_parser = scope())]
    scope: Scope,
    /// How to reach it [default: http for an address]
    #[arg(short, long, value_parser = ["stdio", "http", "sse"])]
    transport: Option<String>,
    /// A variable for its command. Repeatable
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for its address. Repeatable
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
}

pub async fn run(config: Config, command: Option<&McpCommand>, json: bool) -> CliResult {
    let file = |scope: Scope| config.paths.shown(&scope.file(&config.paths));
    let done = match command.unwrap_or(&McpCommand::List { json: false }) {
        McpCommand::List { json: also } => return list(config, json || *also).await,
        McpCommand::Add(add_args) => {
            let added =
                add_args.to_json().and_then(|written| mcp::add(&config, add_args.scope, &add_args.name, written));
            added.map_err(Failure::Usage)?;
            format!("Added {} to {}. `longrein mcp list` tries it.", add_args.name, file(add_args.scope))
        }
        McpCommand::Remove { name, scope } => {
            let scopes = scope.as_ref().map_or(&Scope::ALL[..], std::slice::from_ref);
            format!("Removed {name} from {}.", file(mcp::remove(&config, scopes, name).await?))
        }
        McpCommand::Login { name } => {
            let failed = || format!("cannot sign in to {name}");
            let sign_in = SignIn::begin(&find_definition(&config, name)?, &config).await.with_context(failed)?;
            print::line(&format!("If no browser opens, open this page to sign in:\n{}", sign_in.page()))?;
            browser::open(sign_in.page(), &config.env);
            sign_in.finish().await.with_context(failed)?;
            format!("Signed in to {name}.")
        }
        McpCommand::Logout { name } => {
            mcp::sign_out(&find_definition(&config, name)?, &config)
                .await
                .context(format!("cannot sign out of {name}"))?;
            format!("Signed out of {name}.")
        }
    };
    print::line(&done)?;
    Ok(0)
}

impl AddArgs {
    fn to_json(&self) -> Result<Value> {
        let (first, rest) = self.target.split_first().context("give an address or a command")?;
        if self.transport.as_ref().map_or(first.contains("://"), |transport| transport != "stdio") {
            ensure!(rest.is_empty() && self.env.is_empty(), "an address takes no arguments and no --env; use --header");
            return Ok(
                json!({"type": self.transport.as_deref().unwrap_or("http"), "url": first, "headers": pairs(&self.header, ':', "--header")?}),
            );
        }
        ensure!(self.header.is_empty(), "a command takes no --header; use --env");
        Ok(json!({"type": "stdio", "command": first, "args": rest, "env": pairs(&self.env, '=', "--env")?}))
    }
}

async fn list(config: Config, json: bool) -> CliResult {
    let key_variables = Models::new(&config).map_err(Failure::Usage)?.key_variables();
    let servers = Servers::new(Arc::new(config), key_variables, drop);
    let mut listed = Vec::new();
    for server in servers.all().await {
        let state = server.wait_for_startup().await;
        let status = match state.phase {
            Phase::Ready(_) => "connected",
            Phase::Untrusted => "untrusted",
            Phase::NeedsSignIn => "needs_login",
            Phase::Connecting | Phase::Failed { .. } => "failed",
        };
        let tools: Vec<_> = state.catalog.tools.iter().map(|tool| &tool.spec.name).collect();
        let Definition { name, source, .. } = &server.definition;
        listed.push(json!({
            "name": name, "source": source, "target": server.definition.target(), "status": status,
            "detail": server.describe(&state.phase), "tools": tools, "left_out": state.catalog.problems,
        }));
    }
    let report = servers.report().await;
    servers.shut_down().await;
    if json {
        servers.problems().iter().for_each(|problem| print::warning(problem));
        print::json(&listed)?;
    } else {
        print::report(&report)?;
    }
    Ok(u8::from(!servers.problems().is_empty()))
}

fn find_definition(config: &Config, name: &str) -> Result<Definition, Failure> {
    let found = Definitions::load(config).servers.remove(name);
    found.ok_or_else(|| Failure::Usage(anyhow!("there is no server {name}; `longrein mcp list` shows them")))
}

fn pairs(written: &[String], separator: char, flag: &str) -> Result<Map<String, Value>> {
    let pair = |written: &String| {
        let (name, value) = written.split_once(separator).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().to_owned(), value.trim_start().into()))
    };
    written.iter().map(pair).collect::<Option<_>>().with_context(|| format!("write {flag} as NAME{separator}VALUE"))
}

fn scope() -> impl TypedValueParser<Value = Scope> {
    PossibleValuesParser::new(["local", "project", "user"]).map(|name| match name.as_str() {
        "project" => Scope::Project,
        "user" => Scope::User,
        _ => Scope::Local,
    })
}
