//! Connecting to a granted host on a command's behalf: directly, or through the user's own proxy.

use std::io;
use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sys::env::Env;
use crate::sys::http;

pub const MAX_HEADERS: usize = 256;
const MAX_REPLY_BYTES: usize = 16 << 10;

pub async fn direct(host: &str, port: u16) -> io::Result<TcpStream> {
    // A granted name must not be a way to this machine's own services, or to a cloud's metadata.
    let is_literal = host == "localhost" || host.parse::<IpAddr>().is_ok();
    let is_fine = |address: &SocketAddr| is_literal || !is_this_machine(address.ip()) && !is_link_local(address.ip());
    let addresses: Vec<_> = tokio::net::lookup_host((host, port)).await?.filter(is_fine).collect();
    TcpStream::connect(&*addresses).await
}

/// The HTTP proxy that this machine itself must go through.
pub struct Upstream(pub Url);

impl Upstream {
    /// The one that the user's environment names for `host`.
    pub fn of(env: &Env, scheme: &str, host: &str) -> Option<Self> {
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        let (_, address) = http::proxy_for(env, &Url::parse(&format!("{scheme}://{host}")).ok()?)?;
        let url = if address.contains("://") { Url::parse(address) } else { Url::parse(&format!("http://{address}")) };
        url.ok().filter(|url| url.scheme() == "http").map(Self)
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        TcpStream::connect((bare_host(&self.0).unwrap_or_default(), self.0.port_or_known_default().unwrap_or(80))).await
    }

    /// A connection to `authority`, which is a host and a port.
    pub async fn tunnel(&self, authority: &str) -> io::Result<TcpStream> {
        let mut stream = self.connect().await?;
        let login = self.authorization().map(|line| line + "\r\n").unwrap_or_default();
        stream
            .write_all(format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n").as_bytes())
            .await?;
        let mut reply = Vec::new();
        // By the byte, since what follows is the server's.
        while reply.len() < MAX_REPLY_BYTES {
            reply.push(stream.read_u8().await?);
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut response = httparse::Response::new(&mut headers);
            match (response.parse(&reply).map_err(io::Error::other)?.is_complete(), response.code) {
                (true, Some(200..300)) => return Ok(stream),
                (true, _) => break,
                (false, _) => {}
            }
        }
        Err(io::Error::other("the proxy refused"))
    }

    /// The header that signs in, if the address has a login.
    pub fn authorization(&self) -> Option<String> {
        let login = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
        let encoded = base64::prelude::BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<_>>());
        (!self.0.username().is_empty()).then(|| format!("Proxy-Authorization: Basic {encoded}"))
    }
}

pub fn bare_host(url: &Url) -> Option<&str> {
    Some(url.host_str()?.trim_matches(['[', ']']))
}

pub fn is_this_machine(address: IpAddr) -> bool {
    address.to_canonical().is_loopback() || address.to_canonical().is_unspecified()
}

pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}
