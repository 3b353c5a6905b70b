//! The TCP sockets that are listening.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const LISTENING: u8 = 10;

#[derive(Debug, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    pub inode: u64,
}

impl Listener {
    /// Whether a connection to `target`, an address of this machine, may arrive here.
    pub fn accepts(&self, target: SocketAddr) -> bool {
        let own = self.address.ip().to_canonical();
        let is_wildcard = own.is_unspecified() && (own.is_ipv6() || target.is_ipv4());
        self.address.port() == target.port() && (own == target.ip() || is_wildcard)
    }
}

/// Those of this process's network.
pub fn here() -> Vec<Listener> {
    // The tables in /proc take milliseconds, and this is asked for each connection of a test.
    let asked = ask_kernel(libc::AF_INET).zip(ask_kernel(libc::AF_INET6));
    asked.map_or_else(|| of_process("self"), |(v4, v6)| v4.into_iter().chain(v6).collect())
}

/// Those of the network that a process is in.
pub fn of_process(process: impl std::fmt::Display) -> Vec<Listener> {
    let listener = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        u8::from_str_radix(fields.get(3)?, 16).ok().filter(|state| *state == LISTENING)?;
        let (ip, port) = fields.get(1)?.split_once(':')?;
        let word = |digits| Some(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes());
        let bytes = ip.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
        let address = SocketAddr::new(ip_from(&bytes)?, u16::from_str_radix(port, 16).ok()?);
        Some(Listener { address, inode: fields.get(9)?.parse().ok()? })
    };
    let tables = ["tcp", "tcp6"].into_iter().flat_map(|name| fs::read_to_string(format!("/proc/{process}/net/{name}")));
    tables.flat_map(|table| table.lines().filter_map(listener).collect::<Vec<_>>()).collect()
}

/// By sock_diag(7), whose structures these offsets follow.
fn ask_kernel(family: libc::c_int) -> Option<Vec<Listener>> {
    const BY_FAMILY: u16 = 20;
    const HEADER_BYTES: usize = 16;
    const REQUEST_BYTES: usize = HEADER_BYTES + 56;
    let protocol = Some(netlink::SOCK_DIAG);
    let socket =
        rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    let mut request = [0; REQUEST_BYTES];
    request[..4].copy_from_slice(&(REQUEST_BYTES as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16..18].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
    request[20..24].copy_from_slice(&(1u32 << LISTENING).to_ne_bytes());
    rustix::net::send(&socket, &request, SendFlags::empty()).ok()?;

    let number = |bytes: &[u8], at: usize| Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?));
    let ip_bytes = if family == libc::AF_INET { 4 } else { 16 };
    let mut listeners = Vec::new();
    let mut buffer = vec![0; 32 << 10];
    loop {
        let (length, _) = rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty()).ok()?;
        let mut messages = buffer.get(..length)?;
        while !messages.is_empty() {
            let (message, rest) = messages.split_at_checked((number(messages, 0)? as usize).next_multiple_of(4))?;
            let body = message.get(HEADER_BYTES..)?;
            match u16::from_ne_bytes([message[4], message[5]]) {
                BY_FAMILY => {}
                kind => return (i32::from(kind) == libc::NLMSG_DONE && number(body, 0)? == 0).then_some(listeners),
            }
            let port = u16::from_be_bytes(*body.get(4..)?.first_chunk()?);
            let address = SocketAddr::new(ip_from(body.get(8..8 + ip_bytes)?)?, port);
            listeners.push(Listener { address, inode: number(body, 68)?.into() });
            messages = rest;
        }
    }
}

pub fn ip_from(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(|bytes| Ipv4Addr::from(bytes).into());
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(|bytes| Ipv6Addr::from(bytes).into())).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sources_know_a_listener() {
        let socket = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
        let address = socket.local_addr().unwrap();
        let expected = Listener { address, inode: rustix::fs::fstat(&socket).unwrap().st_ino };
        assert!(here().contains(&expected) && of_process("self").contains(&expected));
        assert!(expected.accepts(address) && !expected.accepts((Ipv4Addr::LOCALHOST, address.port()).into()));
    }
}
