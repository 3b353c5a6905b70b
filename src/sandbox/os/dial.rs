//! Connecting to a granted host on a command's behalf: directly, or through the user's own proxy.

use std::io;
use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sys::env::Env;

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
        let setting = |scheme: &str| {
            let name = format!("{scheme}_proxy");
            env.get(&name).or_else(|| env.get(&name.to_uppercase()))
        };
        let exempts = |entry: &str| {
            let domain = entry.trim().trim_start_matches(['*', '.']);
            entry.trim() == "*" || host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let is_local = host == "localhost" || host.parse().is_ok_and(is_this_machine);
        if is_local || setting("no").is_some_and(|list| list.split(',').any(exempts)) {
            return None;
        }
        let address = setting(scheme).or_else(|| setting("all"))?;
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
        while !reply.ends_with(b"\r\n\r\n") && reply.len() < MAX_REPLY_BYTES {
            reply.push(stream.read_u8().await?);
        }
        let is_open = reply.split(|byte| *byte == b' ').nth(1).is_some_and(|status| status.starts_with(b"2"));
        if is_open { Ok(stream) } else { Err(io::Error::other("the proxy refused")) }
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
