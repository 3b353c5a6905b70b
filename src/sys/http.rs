//! HTTP clients that honour the proxy variables and the system's certificates, and cost nothing until used.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, Client, ClientBuilder, Proxy, Url, redirect};

use super::env::Env;

const EXTRA_ISSUERS_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Hands out the client for an address. Redirects are not followed, since they could take a key to another host.
pub struct Http {
    env: Env,
    clients: Mutex<HashMap<Route, Client>>,
}

/// Loading the certificates takes milliseconds and fails where there are none, so only routes with TLS do it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    /// The variable and its value.
    proxy: Option<(&'static str, String)>,
    tls: bool,
}

impl Http {
    pub fn new(env: Env) -> Self {
        Self { env, clients: Mutex::default() }
    }

    pub async fn client(&self, url: &Url) -> anyhow::Result<Client> {
        let route = self.route(url);
        if let Some(client) = super::lock(&self.clients).get(&route) {
            return Ok(client.clone());
        }
        let client = build(self.builder(&route)?, &route).await?;
        Ok(super::lock(&self.clients).entry(route).or_insert(client).clone())
    }

    /// A client for which the host of `url` has these addresses, whatever a name server says by now.
    pub async fn pinned_client(&self, url: &Url, addresses: &[SocketAddr]) -> anyhow::Result<Client> {
        let route = self.route(url);
        build(self.builder(&route)?.resolve_to_addrs(url.host_str().unwrap_or_default(), addresses), &route).await
    }

    /// A client whose connections can become WebSockets.
    pub async fn upgrading_client(&self, url: &Url) -> anyhow::Result<Client> {
        let route = self.route(url);
        build(self.builder(&route)?.http1_only(), &route).await
    }

    /// The variable that names a proxy for `url`, if one does.
    pub fn proxy_variable(&self, url: &Url) -> Option<&'static str> {
        self.route(url).proxy.map(|(variable, _)| variable)
    }

    fn route(&self, url: &Url) -> Route {
        let secure = url.scheme() == "https";
        let proxy = proxy_for(&self.env, url).map(|(variable, address)| (variable, address.to_owned()));
        Route { tls: secure || proxy.as_ref().is_some_and(|(_, address)| address.starts_with("https:")), proxy }
    }

    fn builder(&self, route: &Route) -> anyhow::Result<ClientBuilder> {
        install_cryptography();
        let mut builder = Client::builder()
            .user_agent(concat!("longrein/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(redirect::Policy::none())
            .no_proxy();
        if let Some((variable, address)) = &route.proxy {
            // The value may hold a password, so the message leaves it out.
            let proxy = Proxy::all(address).ok().filter(|_| !address.starts_with("socks"));
            let proxy =
                proxy.ok_or_else(|| anyhow!("{variable} is not an HTTP proxy; write it as http://host:port"))?;
            builder = builder.proxy(proxy);
        }
        Ok(if route.tls {
            builder.tls_certs_merge(self.extra_issuers().unwrap_or_default())
        } else {
            builder.tls_certs_only([])
        })
    }

    /// Those that are trusted as well as the system's. A file that cannot be read matters only once a certificate is refused.
    pub fn extra_issuers(&self) -> anyhow::Result<Vec<Certificate>> {
        let Some(path) = self.env.get(EXTRA_ISSUERS_VARIABLE) else { return Ok(Vec::new()) };
        let pem = std::fs::read(path).map_err(|error| anyhow!("{EXTRA_ISSUERS_VARIABLE} cannot be read: {error}"))?;
        let issuers = Certificate::from_pem_bundle(&pem).ok().filter(|issuers| !issuers.is_empty());
        issuers.with_context(|| format!("{EXTRA_ISSUERS_VARIABLE} holds no certificate in PEM format"))
    }
}

/// The variable that names the user's proxy for `url`, and its value. This machine is never reached through one.
pub fn proxy_for<'a>(env: &'a Env, url: &Url) -> Option<(&'static str, &'a str)> {
    let own = if url.scheme() == "https" { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let proxy = own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(|name| Some((name, env.get(name)?)))?;
    let exceptions = env.get("no_proxy").or_else(|| env.get("NO_PROXY")).unwrap_or_default();
    // The matcher is asked only about the exceptions. It knows `.example.com`, and people also write `*.example.com`.
    let matcher = Matcher::builder().all("proxy.invalid").no(exceptions.replace("*.", ".")).build();
    let is_exempt = exceptions == "*" || url.as_str().parse().is_ok_and(|uri| matcher.intercept(&uri).is_none());
    (!is_exempt && !is_loopback(url)).then_some(proxy)
}

async fn build(builder: ClientBuilder, route: &Route) -> anyhow::Result<Client> {
    let client = if route.tls { super::blocking(|| builder.build()).await } else { builder.build() };
    client.context("cannot load the system's certificates; install them or set SSL_CERT_FILE")
}

/// Must come before anything builds a TLS or HTTP client. Calling it again does nothing.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build than aws-lc")]
pub fn install_cryptography() {
    drop(rustls::crypto::ring::default_provider().install_default());
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// Reads a body up to `limit` bytes, and leaves the rest.
pub async fn read_up_to(response: &mut reqwest::Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    body.truncate(limit);
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_and_networks() {
        let env = [("ALL_PROXY", "proxy.invalid"), ("NO_PROXY", "a.test, *.b.test,10.0.0.0/8")].into_iter().collect();
        let hosts = ["a.test", "x.a.test", "xa.test", "x.b.test", "10.1.2.3", "11.1.2.3"];
        let is_proxied = |host| proxy_for(&env, &format!("https://{host}").parse().unwrap()).is_some();
        assert_eq!(hosts.map(is_proxied), [false, false, true, false, false, true]);
    }

    #[test]
    fn a_proxy_is_chosen_by_scheme_and_never_for_this_machine() {
        let variables = [("HTTPS_PROXY", "http://secure.invalid"), ("ALL_PROXY", "http://any.invalid")];
        let http = Http::new(variables.into_iter().collect());
        for (url, variable, tls) in [
            ("https://service.invalid", Some("HTTPS_PROXY"), true),
            ("http://service.invalid", Some("ALL_PROXY"), false),
            ("https://localhost:8080", None, true),
            ("http://127.0.0.2", None, false),
            ("http://[::1]:11434", None, false),
            ("http://0.0.0.0:11434", None, false),
        ] {
            let url = url.parse().unwrap();
            assert_eq!((http.proxy_variable(&url), http.route(&url).tls), (variable, tls), "{url}");
        }
    }
}
