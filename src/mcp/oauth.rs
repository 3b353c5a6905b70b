//! Signing in to a remote server, and keeping the tokens. rmcp does discovery, registration, PKCE and refresh.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use axum::extract::RawQuery;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, OAuthClientConfig, StoredCredentials, WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use super::definitions::Definition;
use super::endpoint::{self, Endpoint, OAuth};
use crate::config::Config;
use crate::sys::{self, files, http, text};
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::{AuthRequiredError, InsufficientScopeError};
use std::error::Error;

const FORMAT_VERSION: u32 = 1;
const MAX_METADATA_BYTES: usize = 1 << 20;
const CHALLENGE_TIMEOUT: Duration = Duration::from_secs(10);
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(300);

/// A sign-in that waits for the user's browser to come back.
pub struct SignIn {
    session: AuthorizationSession,
    listener: TcpListener,
    store: TokenStore,
}

impl SignIn {
    pub async fn begin(definition: &Definition, config: &Config) -> Result<Self> {
        ensure!(!definition.is_untrusted, "this folder is not trusted; open it with longrein first, or add --trust");
        let (address, oauth) = remote(definition, config)?;
        let listener = TcpListener::bind(("127.0.0.1", oauth.callback_port)).await;
        let listener = listener.context("cannot listen for the browser; free the callback port")?;
        // A client that was registered by hand has this name in its redirect address.
        let host = if oauth.client_id.is_some() { "localhost" } else { "127.0.0.1" };
        let request = AuthorizationRequest::new(format!("http://{host}:{}/callback", listener.local_addr()?.port()));
        let mut request = request.with_client_name("longrein").with_initial_scope_selection();
        request.client_id = oauth.client_id;
        request.client_secret = oauth.client_secret;
        request.client_metadata_url = oauth.client_metadata_url;
        let mut manager = manager(&address, config).await?;
        let store = TokenStore::of(&address, config);
        let challenge = match files::read_text_file(&store.challenge_file()).ok().flatten() {
            None => fresh_challenge(&address, config).await,
            remembered => remembered,
        };
        let metadata = match manager.resolve_metadata_from_challenge(challenge.as_deref()).await {
            Ok(resolved) => resolved.metadata,
            Err(error) => older_metadata(error, &address, config).await?,
        };
        manager.set_metadata(metadata);
        let asked = challenge.map(|challenge| WWWAuthenticateParams::parse(&challenge, &address));
        if let Some(asked) = asked.filter(WWWAuthenticateParams::is_insufficient_scope) {
            // A token for the new scopes alone would lose what worked so far.
            let granted = store.load().await?.map(|stored| stored.granted_scopes).unwrap_or_default();
            let wanted = asked.scope.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned);
            request.scopes = granted.into_iter().chain(wanted).collect::<BTreeSet<_>>().into_iter().collect();
        }
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        // The address is the server's to choose, and is handed to whatever opens links.
        endpoint::address(session.get_authorization_url()).context("its sign-in page is not a web page")?;
        Ok(Self { session, listener, store })
    }

    /// The page for the user to open.
    pub fn page(&self) -> &str {
        self.session.get_authorization_url()
    }

    pub async fn finish(self) -> Result<()> {
        let state = parameter(&self.page().parse()?, "state");
        let (sender, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
        // Any page can send a browser here, so only a request with the right `state` counts.
        let callback = move |RawQuery(query): RawQuery| async move {
            let visit = Url::parse(&format!("http://localhost/?{}", query.unwrap_or_default())).ok();
            match visit.filter(|visit| parameter(visit, "state") == state).map(|visit| sender.send(visit)) {
                Some(_) => "You can close this page and go back to longrein.",
                None => "This is not the sign-in that longrein is waiting for.",
            }
        };
        let serving = axum::serve(self.listener, axum::Router::new().route("/callback", axum::routing::get(callback)));
        let finishing = async {
            let visit = tokio::time::timeout(SIGN_IN_TIMEOUT, arrivals.recv()).await.ok().flatten();
            let visit = visit.context("the browser did not come back in five minutes; try again")?;
            if let Some(refusal) = parameter(&visit, "error") {
                bail!("the service answered {}", text::one_line(&refusal, 200));
            }
            self.session.handle_callback_url(visit.as_str()).await?;
            let _ = std::fs::remove_file(self.store.challenge_file());
            Ok(())
        };
        tokio::select! {
            served = serving.into_future() => Ok(served?),
            finished = finishing => finished,
        }
    }
}

pub async fn sign_out(definition: &Definition, config: &Config) -> Result<()> {
    Ok(TokenStore::of(&remote(definition, config)?.0, config).clear().await?)
}

/// A server's refusal, with its `WWW-Authenticate` header.
#[derive(Debug, thiserror::Error)]
#[error("it needs a sign-in")]
pub struct SignInNeeded(pub Option<String>);

impl SignInNeeded {
    /// `None` if the error is about something else.
    pub(super) fn of(error: &anyhow::Error) -> Option<Self> {
        let (transport, is_required) = match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
            (Some(Self(challenge)), ..) => return Some(Self(challenge.clone())),
            (_, Some::<&ClientInitializeError>(refusal), _) => {
                return refusal.is_authorization_required().then(|| Self(refusal.auth_challenge().map(str::to_owned)));
            }
            (.., Some(refusal @ ServiceError::TransportSend(error))) => (error, refusal.is_authorization_required()),
            _ => return None,
        };
        let mut causes = std::iter::successors(Some(transport.error.as_ref() as &dyn Error), |cause| (*cause).source());
        let challenge = causes.find_map(|cause| match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(AuthRequiredError { www_authenticate_header: header, .. }), _)
            | (_, Some(InsufficientScopeError { www_authenticate_header: header, .. })) => Some(header.clone()),
            _ => None,
        });
        (is_required || challenge.is_some()).then_some(Self(challenge))
    }

    /// Keeps the challenge for the sign-in, which may be another process. It says where to sign in, and for what.
    pub(super) async fn remember(self, definition: &Definition, config: &Config) {
        if let (Some(challenge), Ok((address, _))) = (self.0, remote(definition, config)) {
            let path = TokenStore::of(&address, config).challenge_file();
            let _ = sys::blocking(move || files::save(&path, challenge.as_bytes())).await;
        }
    }
}

/// What the server answers to a request without a token.
async fn fresh_challenge(address: &Url, config: &Config) -> Option<String> {
    let client = http::Http::new(config.env.clone()).client(address).await.ok()?;
    let ping = serde_json::json!({ "jsonrpc": "2.0", "id": 0, "method": "ping" });
    let request = client.post(address.clone()).header("accept", "application/json, text/event-stream").json(&ping);
    let response = request.timeout(CHALLENGE_TIMEOUT).send().await.ok()?;
    Some(response.headers().get("www-authenticate")?.to_str().ok()?.to_owned())
}

/// A server of 2025-03-26 keeps its metadata at its root, whichever path of its own the issuer has. Any other `error`
/// is returned.
async fn older_metadata(error: AuthError, address: &Url, config: &Config) -> Result<AuthorizationMetadata> {
    let is_own = |issuer: &str| Url::parse(issuer).is_ok_and(|issuer| issuer.origin() == address.origin());
    match &error {
        AuthError::AuthorizationServerMismatch { expected_issuer, received_issuer }
            if is_own(expected_issuer) && is_own(received_issuer) => {}
        _ => return Err(error.into()),
    }
    let client = http::Http::new(config.env.clone()).client(address).await?;
    let request = client.get(address.join("/.well-known/oauth-authorization-server")?).timeout(CHALLENGE_TIMEOUT);
    let document = http::read_up_to(&mut request.send().await?.error_for_status()?, MAX_METADATA_BYTES).await?;
    let metadata: AuthorizationMetadata = serde_json::from_slice(&document)?;
    ensure!(metadata.issuer.as_deref().is_some_and(is_own), "its metadata names another issuer");
    Ok(metadata)
}

/// `None` unless the user has signed in to this address.
pub(super) async fn stored(address: &Url, oauth: &OAuth, config: &Config) -> Result<Option<AuthorizationManager>> {
    if TokenStore::of(address, config).load().await?.is_none() {
        return Ok(None);
    }
    let mut manager = manager(address, config).await?;
    let has_token = match manager.initialize_from_store().await {
        Ok(has_token) => has_token,
        Err(error) => {
            manager.set_metadata(older_metadata(error, address, config).await?);
            manager.initialize_from_store().await?
        }
    };
    if !has_token {
        return Ok(None);
    }
    if let (Some(id), Some(secret)) = (&oauth.client_id, &oauth.client_secret) {
        manager.configure_client(OAuthClientConfig::new(id, address.as_str()).with_client_secret(secret))?;
    }
    Ok(Some(manager))
}

async fn manager(address: &Url, config: &Config) -> Result<AuthorizationManager> {
    http::install_cryptography();
    let mut manager = AuthorizationManager::new(address.clone()).await?;
    manager.set_credential_store(TokenStore::of(address, config));
    Ok(manager)
}

fn remote(definition: &Definition, config: &Config) -> Result<(Url, OAuth)> {
    match Endpoint::expanded(&definition.written, &config.env)? {
        Endpoint::Http { url, oauth, .. } => Ok((endpoint::address(&url)?, oauth)),
        Endpoint::Stdio { .. } | Endpoint::Program { .. } => bail!("it runs on this machine, and has no sign-in"),
    }
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// One private file for each server address, so that a server cannot get another's tokens by taking its name.
struct TokenStore(PathBuf);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    credentials: T,
}

impl TokenStore {
    fn of(address: &Url, config: &Config) -> Self {
        let digest = blake3::hash(address.as_str().as_bytes()).to_hex();
        // The `.key` extension makes the permission gate and the sandbox treat the file as a secret.
        Self(config.paths.config.join(format!("mcp-tokens/{:.32}.key", digest.as_str())))
    }

    fn challenge_file(&self) -> PathBuf {
        self.0.with_extension("challenge")
    }

    fn store_error(&self, error: impl std::fmt::Display) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.0.display()))
    }
}

#[async_trait]
impl CredentialStore for TokenStore {
    /// A damaged file only means signing in again.
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let content = files::read_text_file(&self.0).map_err(|error| self.store_error(error))?.unwrap_or_default();
        match serde_json::from_str::<Stored<serde_json::Value>>(&content).ok() {
            Some(stored) if stored.version > FORMAT_VERSION => {
                Err(self.store_error("a newer longrein wrote it; upgrade"))
            }
            stored => Ok(stored.and_then(|stored| serde_json::from_value(stored.credentials).ok())),
        }
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let bytes = serde_json::to_vec(&Stored { version: FORMAT_VERSION, credentials });
        let bytes = bytes.map_err(|error| self.store_error(error))?;
        let path = self.0.clone();
        crate::sys::blocking(move || files::save(&path, &bytes)).await.map_err(|error| self.store_error(error))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        if self.0.exists() { std::fs::remove_file(&self.0).map_err(|error| self.store_error(error)) } else { Ok(()) }
    }

    /// A refresh token may be good for one use, so two processes must not spend it at once.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let path = self.0.with_extension("lock");
        let lock = sys::blocking(move || files::lock_file(&path)).await.map_err(|error| self.store_error(error))?;
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn stored_tokens_open_and_newer_ones_are_refused() {
        let fixture = include_str!("../../tests/fixtures/mcp/tokens-v1.json");
        let folder = tempfile::tempdir().unwrap();
        let tokens = TokenStore(folder.path().join("tokens"));
        std::fs::write(&tokens.0, fixture).unwrap();
        assert!(tokens.load().await.unwrap().unwrap().token_response.is_some());
        std::fs::write(&tokens.0, fixture.replace("\"version\":1", "\"version\":2")).unwrap();
        assert!(tokens.load().await.unwrap_err().to_string().contains("newer longrein"));
    }
}
