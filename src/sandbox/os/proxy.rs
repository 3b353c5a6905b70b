//! The one way out of the sandbox: an HTTP proxy that connects to granted hosts, and notes which others were wanted.
//!
//! It runs in longrein and listens on the sandbox's loopback. It looks at the first request's address and nothing else.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use base64::Engine;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::network::{self, Listening, Side};
use crate::protocol::Grant;
use crate::sandbox::direct::Variables;
use crate::sandbox::holes::Holes;
use crate::sys::env::Env;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HOST_BYTES: usize = 253;

/// Each command has its own, so that a grant for once reaches no other.
pub struct Proxy {
    pub port: u16,
    gate: Arc<Gate>,
    _listening: Listening,
}

struct Gate {
    holes: Arc<Holes>,
    once: Vec<Grant>,
    /// The user's, for a proxy that this machine itself must go through.
    env: Env,
    refused: OnceLock<Grant>,
}

impl Proxy {
    pub fn start(side: &Side, holes: Arc<Holes>, once: Vec<Grant>, env: Env) -> io::Result<Self> {
        let listener = side.listen(Ipv4Addr::LOCALHOST.into(), 0)?;
        let port = listener.local_addr()?.port();
        let gate = Arc::new(Gate { holes, once, env, refused: OnceLock::new() });
        let shared = gate.clone();
        let listening = network::serve(listener, move |client| shared.clone().handle(client));
        Ok(Self { port, gate, _listening: listening })
    }

    /// Points a command at this proxy.
    pub fn announce(&self, variables: &mut Variables) {
        let address = format!("http://127.0.0.1:{}", self.port);
        let settings = [("http", &*address), ("https", &address), ("all", &address), ("no", "localhost,127.0.0.1,::1")];
        for (scheme, value) in settings {
            let name = format!("{scheme}_proxy");
            variables.extend([name.to_uppercase(), name].map(|name| (name, value.to_owned())));
        }
    }

    /// What would have let the first refused request through.
    pub fn refused(&self) -> Option<Grant> {
        self.gate.refused.get().cloned()
    }
}

impl Gate {
    async fn handle(self: Arc<Self>, mut client: TcpStream) {
        let Some(request) = Request::read(&mut client).await else {
            return answer(client, "400 Bad Request", "This is the sandbox's HTTP proxy.").await;
        };
        let grants = self.holes.with(&self.once);
        let is_local = request.host == "localhost" || request.host.parse().is_ok_and(is_this_machine);
        if !(grants.opens(&request.host) || is_local && grants.ports().any(|port| port == request.port)) {
            let is_usual_name = matches!(&*request.host, "localhost" | "127.0.0.1" | "::1");
            let wanted = if is_usual_name { Grant::Port(request.port) } else { Grant::Host(request.host.clone()) };
            let _ = self.refused.set(wanted);
            return answer(client, "403 Forbidden", &format!("403: the sandbox blocks {}.", request.host)).await;
        }
        match self.open(&request, is_local, &mut client).await {
            Ok(server) => network::join(client, server).await,
            Err(error) => answer(client, "502 Bad Gateway", &format!("Cannot reach {}: {error}.", request.host)).await,
        }
    }

    /// Connects, and passes on what the client has sent so far.
    async fn open(&self, request: &Request, is_local: bool, client: &mut TcpStream) -> io::Result<TcpStream> {
        let upstream = self.upstream(request).filter(|_| !is_local);
        let mut server = match &upstream {
            Some(url) => {
                TcpStream::connect((bare_host(url).unwrap_or_default(), url.port_or_known_default().unwrap_or(80)))
                    .await?
            }
            None => {
                // A granted name must not be a way to this machine's own services, or to a cloud's metadata.
                let is_literal = is_local || request.host.parse::<IpAddr>().is_ok();
                let is_fine =
                    |address: &SocketAddr| is_literal || !is_this_machine(address.ip()) && !is_link_local(address.ip());
                let addresses: Vec<_> =
                    tokio::net::lookup_host((&*request.host, request.port)).await?.filter(is_fine).collect();
                TcpStream::connect(&*addresses).await?
            }
        };
        if request.is_tunnel() && upstream.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        } else {
            server.write_all(request.head_for(upstream.as_ref()).as_bytes()).await?;
        }
        server.write_all(&request.early_body).await?;
        Ok(server)
    }

    fn upstream(&self, request: &Request) -> Option<Url> {
        let setting = |scheme: &str| {
            let name = format!("{scheme}_proxy");
            self.env.get(&name).or_else(|| self.env.get(&name.to_uppercase()))
        };
        let exempts = |entry: &str| {
            let domain = entry.trim().trim_start_matches(['*', '.']);
            entry.trim() == "*"
                || request.host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        if setting("no").is_some_and(|list| list.split(',').any(exempts)) {
            return None;
        }
        let address = setting(if request.is_tunnel() { "https" } else { "http" }).or_else(|| setting("all"))?;
        let url = if address.contains("://") { Url::parse(address) } else { Url::parse(&format!("http://{address}")) };
        url.ok().filter(|url| url.scheme() == "http")
    }
}

struct Request {
    method: String,
    url: Url,
    /// In lower case, without brackets.
    host: String,
    port: u16,
    headers: Vec<String>,
    early_body: Vec<u8>,
}

impl Request {
    async fn read(client: &mut TcpStream) -> Option<Self> {
        let mut bytes = Vec::with_capacity(4096);
        loop {
            if let Some(end) = bytes.windows(4).position(|four| four == b"\r\n\r\n") {
                return Self::parse(&String::from_utf8_lossy(&bytes[..end]), bytes[end + 4..].to_vec());
            }
            if bytes.len() > MAX_HEAD_BYTES || client.read_buf(&mut bytes).await.ok()? == 0 {
                return None;
            }
        }
    }

    fn parse(head: &str, early_body: Vec<u8>) -> Option<Self> {
        let mut lines = head.lines();
        let mut words = lines.next()?.split(' ');
        let (method, target) = (words.next()?.to_owned(), words.next()?);
        let url = if method == "CONNECT" { Url::parse(&format!("https://{target}")) } else { Url::parse(target) };
        let url = url.ok().filter(|url| method == "CONNECT" || url.scheme() == "http")?;
        // The host may be shown in a question and saved as a setting, so it cannot be a pattern.
        let is_plain = |host: &&str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        let host = bare_host(&url).filter(is_plain).filter(|host| host.len() <= MAX_HOST_BYTES)?.to_owned();
        let is_passed_on = |line: &&str| {
            let line = line.to_ascii_lowercase();
            !line.starts_with("proxy-") && (!line.starts_with("connection:") || line.contains("upgrade"))
        };
        let headers = lines.filter(is_passed_on).map(str::to_owned).collect();
        Some(Self { method, port: url.port_or_known_default()?, url, host, headers, early_body })
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    /// The head as the server, or the user's own proxy, expects it.
    fn head_for(&self, upstream: Option<&Url>) -> String {
        let target = match upstream {
            Some(_) if self.is_tunnel() => format!("{}:{}", self.url.host_str().unwrap_or_default(), self.port),
            Some(_) => self.url.to_string(),
            None => self
                .url
                .query()
                .map_or_else(|| self.url.path().to_owned(), |query| format!("{}?{query}", self.url.path())),
        };
        let mut lines = vec![format!("{} {target} HTTP/1.1", self.method)];
        lines.extend(self.headers.iter().cloned());
        // The next request may be for another host, so it must come on a connection of its own.
        lines.extend((!self.is_tunnel()).then(|| "Connection: close".to_owned()));
        if let Some(url) = upstream.filter(|url| !url.username().is_empty()) {
            let login = unescape(&format!("{}:{}", url.username(), url.password().unwrap_or_default()));
            lines.push(format!("Proxy-Authorization: Basic {}", base64::prelude::BASE64_STANDARD.encode(login)));
        }
        lines.join("\r\n") + "\r\n\r\n"
    }
}

fn unescape(escaped: &str) -> Vec<u8> {
    let mut pieces = escaped.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(code, rest)| Some((u8::from_str_radix(code, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    bytes
}

fn bare_host(url: &Url) -> Option<&str> {
    Some(url.host_str()?.trim_matches(['[', ']']))
}

fn is_this_machine(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

async fn answer(mut client: TcpStream, status: &str, text: &str) {
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}\n", text.len() + 1);
    let _ = client.write_all(reply.as_bytes()).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_the_one_that_would_be_reached() {
        let cases = [
            ("CONNECT PyPI.test:443 HTTP/1.1", Some(("pypi.test", 443))),
            ("CONNECT [::1]:22 HTTP/1.1", Some(("::1", 22))),
            ("GET http://granted.test@other.test:81/a HTTP/1.1", Some(("other.test", 81))),
            ("GET http://2130706433/ HTTP/1.1", Some(("127.0.0.1", 80))),
            ("CONNECT *.test:443 HTTP/1.1", None),
            ("GET /a HTTP/1.1", None),
            ("", None),
        ];
        for (head, expected) in cases {
            let request = Request::parse(head, Vec::new());
            assert_eq!(request.as_ref().map(|request| (&*request.host, request.port)), expected, "{head}");
        }
    }

    #[test]
    fn a_head_is_rewritten_for_whoever_gets_it() {
        let head = "GET http://a.test/x?y HTTP/1.1\r\nHost: a.test\r\nProxy-Connection: x\r\nConnection: keep-alive";
        let request = Request::parse(head, Vec::new()).unwrap();
        assert_eq!(request.head_for(None), "GET /x?y HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n");
        let onward = request.head_for(Some(&Url::parse("http://me:p%40ss@proxy.test").unwrap()));
        assert!(onward.starts_with("GET http://a.test/x?y ") && onward.contains("Basic bWU6cEBzcw==\r\n"), "{onward}");
    }
}
