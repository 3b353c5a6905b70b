//! An HTTP proxy that connects a command to the hosts that it is granted.
//!
//! It runs in longrein and listens on the command's loopback. It looks at the first request's address and nothing else.

use std::io;
use std::sync::Arc;

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::admission::Admission;
use super::dial::{self, MAX_HEADERS, Upstream, bare_host};
use super::{Listening, has_hung_up, join, serve};
use crate::sandbox::direct::Variables;
use crate::sys::env::Env;

const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_HOST_BYTES: usize = 253;

/// Each command has its own.
pub struct Proxy {
    pub admission: Arc<Admission>,
    /// The user's, for a proxy that this machine itself must go through.
    pub env: Env,
}

impl Proxy {
    /// Points a command's `variables` at the proxy, and returns its port. `listener` is on 127.0.0.1.
    pub fn start(self: Arc<Self>, listener: TcpListener, variables: &mut Variables) -> io::Result<(u16, Listening)> {
        let port = listener.local_addr()?.port();
        let address = format!("http://127.0.0.1:{port}");
        let settings = [("http", &*address), ("https", &address), ("all", &address), ("no", "localhost,127.0.0.1,::1")];
        for (scheme, value) in settings {
            let name = format!("{scheme}_proxy");
            variables.extend([name.to_uppercase(), name].map(|name| (name, value.to_owned())));
        }
        Ok((port, serve(listener, move |client| self.clone().handle(client))))
    }

    async fn handle(self: Arc<Self>, mut client: TcpStream) {
        let Some(request) = ProxyRequest::read(&mut client, "").await else {
            return answer(client, "400 Bad Request", "This is the sandbox's HTTP proxy.").await;
        };
        let wanted = self.admission.grant_for(&request.host, request.port);
        let is_held = self.admission.known(&wanted).is_none();
        if !self.admission.admit(&wanted).await {
            return answer(client, "403 Forbidden", &format!("403: the sandbox blocks {}.", request.host)).await;
        }
        // A client that gave up during the question has reported a failure, or tried again on another connection.
        if is_held && has_hung_up(&client) {
            return;
        }
        match self.open(&request, &mut client).await {
            Ok(server) => join(client, server).await,
            Err(error) => answer(client, "502 Bad Gateway", &format!("Cannot reach {}: {error}.", request.host)).await,
        }
    }

    /// Connects, and passes on what the client has sent so far.
    async fn open(&self, request: &ProxyRequest, client: &mut TcpStream) -> io::Result<TcpStream> {
        let upstream = Upstream::of(&self.env, if request.is_tunnel() { "https" } else { "http" }, &request.host);
        let mut server = match &upstream {
            Some(upstream) => upstream.connect().await?,
            None => dial::direct(&request.host, request.port).await?,
        };
        if request.is_tunnel() && upstream.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        } else {
            server.write_all(request.head_for(upstream.as_ref()).as_bytes()).await?;
        }
        server.write_all(&request.early_body).await?;
        Ok(server)
    }

    /// Connects for a program that did not come to the proxy. The user's own proxy is used for the web's two ports.
    pub async fn dial(&self, host: &str, port: u16) -> io::Result<ServerConnection> {
        let authority = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        match (port, Upstream::of(&self.env, if port == 80 { "http" } else { "https" }, host)) {
            (80, Some(upstream)) => {
                Ok(ServerConnection { stream: upstream.connect().await?, through: Some((upstream, authority)) })
            }
            (443, Some(upstream)) => {
                Ok(ServerConnection { stream: upstream.tunnel(&format!("{authority}:443")).await?, through: None })
            }
            _ => Ok(ServerConnection { stream: dial::direct(host, port).await?, through: None }),
        }
    }
}

pub struct ServerConnection {
    stream: TcpStream,
    /// Set if the stream leads to the user's own proxy, which must be told the host in the request.
    through: Option<(Upstream, String)>,
}

impl ServerConnection {
    pub async fn join(mut self, mut client: TcpStream) {
        if let Some((upstream, host)) = self.through {
            let origin = format!("http://{host}");
            let Some(request) = ProxyRequest::read(&mut client, &origin).await else { return };
            let start = [request.head_for(Some(&upstream)).as_bytes(), &request.early_body].concat();
            if self.stream.write_all(&start).await.is_err() {
                return;
            }
        }
        join(client, self.stream).await;
    }
}

struct ProxyRequest {
    method: String,
    url: Url,
    /// In lower case, without brackets.
    host: String,
    port: u16,
    headers: Vec<String>,
    early_body: Vec<u8>,
}

impl ProxyRequest {
    /// With an `origin`, the request is one for that server, and must give a path alone.
    async fn read(client: &mut TcpStream, origin: &str) -> Option<Self> {
        let mut bytes = Vec::with_capacity(4096);
        loop {
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(length) = head.parse(&bytes).ok()? {
                return Self::of(&head, origin, bytes[length..].to_vec());
            }
            if bytes.len() > MAX_HEAD_BYTES || client.read_buf(&mut bytes).await.ok()? == 0 {
                return None;
            }
        }
    }

    fn of(head: &httparse::Request, origin: &str, early_body: Vec<u8>) -> Option<Self> {
        let method = head.method?.to_owned();
        let target = head.path?;
        if !origin.is_empty() && (method == "CONNECT" || !target.starts_with('/')) {
            return None;
        }
        let url = Url::parse(&format!("{}{target}", if method == "CONNECT" { "https://" } else { origin }));
        let url = url.ok().filter(|url| method == "CONNECT" || url.scheme() == "http")?;
        // The host may be shown in a question and saved as a setting, so it cannot be a pattern.
        let is_plain = |host: &&str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        let host = bare_host(&url).filter(is_plain).filter(|host| host.len() <= MAX_HOST_BYTES)?.to_owned();
        let is_passed_on = |line: &String| {
            let line = line.to_ascii_lowercase();
            !line.starts_with("proxy-") && (!line.starts_with("connection:") || line.contains("upgrade"))
        };
        let lines =
            head.headers.iter().map(|header| format!("{}: {}", header.name, String::from_utf8_lossy(header.value)));
        let headers = lines.filter(is_passed_on).collect();
        Some(Self { method, port: url.port_or_known_default()?, url, host, headers, early_body })
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    /// The head as the server, or the user's own proxy, expects it.
    fn head_for(&self, upstream: Option<&Upstream>) -> String {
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
        lines.extend(upstream.and_then(Upstream::authorization));
        lines.join("\r\n") + "\r\n\r\n"
    }
}

async fn answer(mut client: TcpStream, status: &str, text: &str) {
    let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}\n", text.len() + 1);
    let _ = client.write_all(reply.as_bytes()).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(head: &str, origin: &str) -> Option<ProxyRequest> {
        let bytes = format!("{head}\r\n\r\n");
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        head.parse(bytes.as_bytes()).ok()?;
        ProxyRequest::of(&head, origin, Vec::new())
    }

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
            let request = parse(head, "");
            assert_eq!(request.as_ref().map(|request| (&*request.host, request.port)), expected, "{head}");
        }
    }

    #[test]
    fn a_request_for_a_granted_server_names_no_other() {
        let host = |line| parse(line, "http://a.test").map(|request| request.host);
        let lines = [
            "GET //b.test/ HTTP/1.1",
            "GET @b.test/ HTTP/1.1",
            "GET http://b.test/ HTTP/1.1",
            "CONNECT /b.test HTTP/1.1",
        ];
        assert_eq!(lines.map(host), [Some("a.test".to_owned()), None, None, None]);
    }

    #[test]
    fn a_head_is_rewritten_for_whoever_gets_it() {
        let head = "GET http://a.test/x?y HTTP/1.1\r\nHost: a.test\r\nProxy-Connection: x\r\nConnection: keep-alive";
        let request = parse(head, "").unwrap();
        assert_eq!(request.head_for(None), "GET /x?y HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n");
        let onward = request.head_for(Some(&Upstream(Url::parse("http://me:p%40ss@proxy.test").unwrap())));
        assert!(onward.starts_with("GET http://a.test/x?y ") && onward.contains("Basic bWU6cEBzcw==\r\n"), "{onward}");
    }
}
