//! One server, and the task that supervises it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, GetPromptRequestParams, Prompt, ReadResourceRequestParams, SubscriptionFilter,
};
use rmcp::service::ClientInitializeError;
use serde_json::{Map, Value};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::ServerContext;
use super::catalog::{self, Catalog, RemoteTool};
use super::connection::{Client, Connection};
use super::content::Content;
use super::definitions::Definition;
use super::elicitation::{Asker, Elicitor};
use super::oauth::SignInNeeded;
use crate::config::Config;
use crate::protocol::{CustomCommand, Notice, ServerSummary};
use crate::sys::{lock, text};

/// Long, because a first start often downloads the server.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const PROMPT_TIMEOUT: Duration = Duration::from_secs(30);
/// The minimum time between two listings, however often a server announces changes.
const LISTING_INTERVAL: Duration = Duration::from_millis(250);

pub struct Server {
    pub definition: Definition,
    state: watch::Sender<State>,
    restart: Notify,
    elicitor: Arc<Elicitor>,
    config: Arc<Config>,
}

#[derive(Clone)]
pub struct State {
    pub phase: Phase,
    /// Kept after a failure, so that a conversation's tools do not change.
    pub catalog: Arc<Catalog>,
}

#[derive(Clone)]
pub enum Phase {
    Untrusted,
    Connecting,
    Ready(Arc<Client>),
    NeedsSignIn,
    Failed { cause: String, stderr_tail: String },
}

impl Server {
    pub(super) fn new(definition: Definition, config: &Arc<Config>) -> Self {
        let phase = if definition.is_untrusted { Phase::Untrusted } else { Phase::Connecting };
        let elicitor =
            Elicitor { server: definition.name.clone(), program: config.program.clone(), askers: Default::default() };
        Self {
            elicitor: Arc::new(elicitor),
            config: config.clone(),
            definition,
            state: watch::Sender::new(State { phase, catalog: Arc::default() }),
            restart: Notify::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    /// Waits until it is no longer connecting.
    pub async fn wait_for_startup(&self) -> State {
        let mut states = self.state.subscribe();
        drop(states.wait_for(|state| !matches!(state.phase, Phase::Connecting)).await);
        self.state()
    }

    /// Ends it and starts it anew, unless it is starting already.
    pub fn reconnect(&self) {
        self.state.send_if_modified(|state| {
            let may_restart = !matches!(state.phase, Phase::Untrusted | Phase::Connecting);
            if may_restart {
                state.phase = Phase::Connecting;
                self.restart.notify_one();
            }
            may_restart
        });
    }

    pub fn summary(&self) -> ServerSummary {
        let State { phase, catalog } = self.state();
        let status = match phase {
            Phase::Untrusted => "disabled",
            Phase::Connecting => "pending",
            Phase::Ready(_) => "connected",
            Phase::NeedsSignIn => "needs-auth",
            Phase::Failed { .. } => "failed",
        };
        let tools = catalog.tools.iter().map(|tool| tool.spec.name.clone()).collect();
        ServerSummary { name: self.name().to_owned(), status: status.to_owned(), tools }
    }

    /// Its resources, then its templates for them, each as it lists them.
    pub async fn resources(&self) -> Result<Vec<Value>> {
        let client = self.client().await?;
        let listing = async {
            let listed = catalog::list(&client, "resources/list", "resources").await?;
            // Few servers have any, and the others refuse the request.
            let templates = catalog::list(&client, "resources/templates/list", "resourceTemplates").await;
            anyhow::Ok([listed, templates.unwrap_or_default()].concat())
        };
        timeout(PROMPT_TIMEOUT, listing)
            .await?
            .with_context(|| format!("The MCP server {} lists no resources", self.name()))
    }

    pub async fn read(&self, uri: &str) -> Result<Content> {
        let client = self.client().await?;
        let result =
            self.await_response(CALL_TIMEOUT, client.read_resource(ReadResourceRequestParams::new(uri))).await?;
        Ok(Content::of_resource(&serde_json::to_value(result.contents)?))
    }

    /// Dropping the future cancels the call at the server. `asker` gets the server's questions meanwhile.
    pub async fn call(
        &self,
        tool: &RemoteTool,
        arguments: Map<String, Value>,
        asker: Arc<dyn Asker>,
    ) -> Result<Content> {
        let client = self.client().await?;
        {
            let mut askers = lock(&self.elicitor.askers);
            askers.retain(|running| running.strong_count() > 0);
            askers.push(Arc::downgrade(&asker));
        }
        let request = CallToolRequestParams::new(tool.remote_name.clone());
        let result = self.await_response(CALL_TIMEOUT, client.call_tool(request.with_arguments(arguments))).await?;
        Ok(Content::of_call(result))
    }

    /// Its prompts, as slash commands.
    pub fn commands(&self) -> Vec<CustomCommand> {
        let command = |(name, prompt): &(String, Prompt)| {
            let hint = prompt.arguments.iter().flatten().map(|argument| match argument.required {
                Some(true) => format!("<{}> ", argument.name),
                _ => format!("[{}] ", argument.name),
            });
            let argument_hint = Some(text::one_line(&hint.collect::<String>(), 80)).filter(|hint| !hint.is_empty());
            let description = text::one_line(prompt.description.as_deref().unwrap_or_default(), 200);
            CustomCommand { name: name.clone(), description, argument_hint }
        };
        self.state().catalog.prompts.iter().map(command).collect()
    }

    /// Words fill the prompt's arguments in order, and the last argument takes all that are left.
    pub async fn prompt(&self, prompt: &Prompt, written: &str) -> Result<Content> {
        let wanted = prompt.arguments.as_deref().unwrap_or_default();
        let mut words = text::words(written).into_iter();
        let mut arguments = Map::new();
        for (index, argument) in wanted.iter().enumerate() {
            let count = if index + 1 == wanted.len() { usize::MAX } else { 1 };
            match words.by_ref().take(count).collect::<Vec<_>>().as_slice() {
                [] if argument.required == Some(true) => bail!("Give the argument {} after it.", argument.name),
                [] => {}
                taken => drop(arguments.insert(argument.name.clone(), taken.join(" ").into())),
            }
        }
        let client = self.client().await?;
        let request = GetPromptRequestParams::new(prompt.name.clone());
        let result = self.await_response(PROMPT_TIMEOUT, client.get_prompt(request.with_arguments(arguments))).await?;
        Ok(Content::of_blocks(result.messages.into_iter().map(|message| message.content)))
    }

    /// Restarts a failed server at most once for each call.
    async fn client(&self) -> Result<Arc<Client>> {
        if !matches!(&self.wait_for_startup().await.phase, Phase::Ready(client) if !client.is_transport_closed()) {
            self.reconnect();
        }
        match self.wait_for_startup().await.phase {
            Phase::Ready(client) => Ok(client),
            phase => {
                bail!("The MCP server {} {}. Do without it, or tell the user.", self.name(), self.describe(&phase))
            }
        }
    }

    async fn await_response<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T> {
        let problem = match timeout(limit, request).await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(ServiceError::McpError(error))) => format!("refused the request: {}", error.message),
            Ok(Err(error)) => {
                let error = error.into();
                match SignInNeeded::of(&error) {
                    Some(needed) => {
                        needed.remember(&self.definition, &self.config).await;
                        self.state.send_modify(|state| state.phase = Phase::NeedsSignIn);
                        self.describe(&Phase::NeedsSignIn)
                    }
                    None => {
                        format!("was lost ({}), so the outcome is unknown. Check before trying again", cause(&error))
                    }
                }
            }
            Err(_) => format!("did not answer in {} seconds, so the outcome is unknown", limit.as_secs()),
        };
        bail!("The MCP server {} {}.", self.name(), problem.trim_end_matches('.'))
    }

    /// The phase as a predicate, to follow "The MCP server NAME".
    pub fn describe(&self, phase: &Phase) -> String {
        match phase {
            Phase::Untrusted => "is not started, because this folder is not trusted".to_owned(),
            Phase::Connecting => "is still connecting".to_owned(),
            Phase::Ready(_) => "is connected".to_owned(),
            Phase::NeedsSignIn => format!("needs a sign-in: run `longrein mcp login {}`", self.name()),
            Phase::Failed { cause, stderr_tail } => match stderr_tail.lines().last() {
                Some(line) => format!("failed: {cause}. It said: {}", text::one_line(line, 200)),
                None => format!("failed: {cause}"),
            },
        }
    }

    /// Runs until the session ends. After a failure it restarts only on request, so there is no crash loop.
    pub(super) async fn supervise(&self, context: &ServerContext) {
        while !context.stop.is_cancelled() {
            let mut connection = Connection::new(self.elicitor.clone());
            let failure = tokio::select! {
                Err(error) = self.serve(&mut connection, context) => Some(error),
                () = self.wait_for_restart(context) => None,
            };
            self.state.send_modify(|state| state.phase = Phase::Connecting);
            connection.close().await;
            if let Some(error) = failure {
                // A restart requested during the failure takes effect now.
                if timeout(Duration::ZERO, self.restart.notified()).await.is_ok() {
                    continue;
                }
                let phase = match SignInNeeded::of(&error) {
                    Some(needed) => {
                        needed.remember(&self.definition, &self.config).await;
                        Phase::NeedsSignIn
                    }
                    None => Phase::Failed { cause: cause(&error), stderr_tail: connection.stderr_tail() },
                };
                (context.notify)(Notice::warning(format!("The MCP server {} {}.", self.name(), self.describe(&phase))));
                self.state.send_modify(|state| state.phase = phase);
                self.wait_for_restart(context).await;
            }
        }
        let phase = Phase::Failed { cause: "the session has ended".into(), stderr_tail: String::new() };
        self.state.send_modify(|state| state.phase = phase);
    }

    async fn wait_for_restart(&self, context: &ServerContext) {
        context.stop.run_until_cancelled(self.restart.notified()).await;
    }

    async fn serve(&self, connection: &mut Connection, context: &ServerContext) -> Result<std::convert::Infallible> {
        let silent = || format!("it did not answer in {} seconds", START_TIMEOUT.as_secs());
        let client =
            timeout(START_TIMEOUT, connection.open(&self.definition, context)).await.with_context(silent)??;
        let changed = connection.changed.clone();
        let listing = async {
            loop {
                let catalog =
                    timeout(START_TIMEOUT, Catalog::fetch(self.name(), &client)).await.with_context(silent)??;
                let known = self.state().catalog;
                for problem in catalog.problems.iter().filter(|problem| !known.problems.contains(problem)) {
                    (context.notify)(Notice::warning(format!("From the MCP server {}, {problem}.", self.name())));
                }
                self.state.send_replace(State { phase: Phase::Ready(client.clone()), catalog: Arc::new(catalog) });
                tokio::join!(changed.notified(), tokio::time::sleep(LISTING_INTERVAL));
            }
        };
        tokio::select! {
            error = connection.wait_for_exit() => Err(error),
            result = listing => result,
            never = subscribe(&client, &changed) => Ok(never),
        }
    }
}

/// In the newer protocol, a server sends change notifications only to subscribers.
async fn subscribe(client: &Client, changed: &Notify) -> std::convert::Infallible {
    if let Some(info) = client.peer_info().filter(|info| !info.protocol_version.has_initialize()) {
        let wanted = SubscriptionFilter::builder().tools_list_changed().prompts_list_changed().build();
        let wanted = wanted.supported_by(&info.capabilities);
        if wanted != SubscriptionFilter::default()
            && let Ok(mut subscription) = client.listen(wanted).await
        {
            while let Ok(Some(_)) = subscription.next().await {
                changed.notify_one();
            }
        }
    }
    std::future::pending().await
}

/// The part of an error that means something to a user. The layers around it name types, and repeat the address.
fn cause(error: &anyhow::Error) -> String {
    let transport = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::ConnectionClosed(_)), _) | (_, Some(ServiceError::TransportClosed)) => {
            return "it closed the connection".to_owned();
        }
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => Some(error.error.as_ref() as &dyn std::error::Error),
        _ => None,
    };
    let innermost = std::iter::successors(transport, |error| error.source()).last();
    let whole = innermost.map_or_else(|| format!("{error:#}"), ToString::to_string);
    text::one_line(whole.split(" for url (").next().unwrap_or_default(), 300)
}
