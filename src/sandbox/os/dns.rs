//! Answering a command's name look-ups with a loopback address for each name.
//!
//! Nothing is looked up for real, so a name carries no data out. The address only tells, when the command connects to
//! it, which host is wanted.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Mutex;
use std::{fs, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sandbox::direct::Variables;
use crate::sys::lock;

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
/// In one session. Further names are not found.
const MAX_NAMES: usize = 16_384;
const MAX_NAME_BYTES: usize = 253;
const HEADER_BYTES: usize = 12;
/// The type and class of a question for an IPv4 address.
const IPV4: [u8; 4] = [0, 1, 0, 1];
/// The C library then asks over TCP, which can be intercepted, and for the name as it was given.
const RESOLVER_OPTIONS: &str = "use-vc ndots:0";

#[derive(Default)]
pub struct FakeDns(Mutex<Table>);

#[derive(Default)]
struct Table {
    names: Vec<String>,
    indices: HashMap<String, usize>,
}

pub fn set_variables(variables: &mut Variables) {
    let options = variables.entry("RES_OPTIONS".to_owned()).or_default();
    if !options.ends_with(RESOLVER_OPTIONS) {
        *options = format!("{options} {RESOLVER_OPTIONS}").trim_start().to_owned();
    }
}

/// Whether the C library would send its look-ups there.
pub fn is_name_server(target: SocketAddr) -> bool {
    let names_it = |line: &str| {
        let address = line.strip_prefix("nameserver").and_then(|rest| rest.trim().split(['%', ' ', '\t']).next());
        address.is_some_and(|address| address.parse() == Ok(target.ip()))
    };
    let is_listed = || fs::read_to_string("/etc/resolv.conf").is_ok_and(|text| text.lines().any(names_it));
    target.port() == 53 && (target.ip().is_loopback() || is_listed())
}

impl FakeDns {
    pub fn name_at(&self, address: IpAddr) -> Option<String> {
        let IpAddr::V4(address) = address else { return None };
        lock(&self.0).names.get(address.to_bits().checked_sub(FIRST_ADDRESS.to_bits())? as usize).cloned()
    }

    /// Answers one connection's questions.
    pub async fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        loop {
            let mut query = vec![0; client.read_u16().await?.into()];
            client.read_exact(&mut query).await?;
            let reply = self.reply(&query).ok_or(io::ErrorKind::InvalidData)?;
            client.write_all(&[&(reply.len() as u16).to_be_bytes(), &*reply].concat()).await?;
        }
    }

    fn reply(&self, query: &[u8]) -> Option<Vec<u8>> {
        let mut labels = Vec::new();
        let mut at = HEADER_BYTES;
        while let length @ 1.. = usize::from(*query.get(at)?) {
            labels.push(String::from_utf8_lossy(query.get(at + 1..=at + length)?));
            at += length + 1;
        }
        let question = query.get(HEADER_BYTES..at + 5).filter(|question| question.len() <= MAX_NAME_BYTES + 6)?;
        let address = self.address_of(&labels.join(".").to_ascii_lowercase());
        let answer = address.filter(|_| question.ends_with(&IPV4));
        let status = if address.is_some() { 0 } else { 3 };
        let mut reply = vec![query[0], query[1], 0x81, 0x80 | status, 0, 1, 0, answer.is_some().into(), 0, 0, 0, 0];
        reply.extend(question);
        if let Some(address) = answer {
            let the_name_above = [0xc0, HEADER_BYTES as u8];
            let seconds_to_live = 60u32.to_be_bytes();
            reply.extend([&the_name_above[..], &IPV4, &seconds_to_live, &[0, 4], &address.octets()].concat());
        }
        Some(reply)
    }

    fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        // The name may be shown in a question and saved as a setting, so it cannot be a pattern.
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let domain = name.rsplit('.').next()?;
        if !is_plain || matches!(domain, "" | "invalid" | "arpa") {
            return None;
        }
        if domain == "localhost" || rustix::system::uname().nodename().to_bytes().eq_ignore_ascii_case(name.as_bytes())
        {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let Table { names, indices } = &mut *lock(&self.0);
        if !indices.contains_key(name) && names.len() < MAX_NAMES {
            indices.insert(name.to_owned(), names.len());
            names.push(name.to_owned());
        }
        Some(Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + *indices.get(name)? as u32))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn query(name: &str) -> Vec<u8> {
        let labels = name.split('.').flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes()));
        [0; HEADER_BYTES].into_iter().chain(labels).chain([0]).chain(IPV4).collect()
    }

    #[test]
    fn an_address_leads_back_to_its_name() {
        let names = FakeDns::default();
        let found = |name| {
            let reply = names.reply(&query(name)).unwrap();
            (reply[7] == 1).then(|| IpAddr::from(*reply.last_chunk::<4>().unwrap()))
        };
        assert_eq!(found("a.test"), found("A.test"));
        assert_eq!(names.name_at(found("b.test").unwrap()).as_deref(), Some("b.test"));
        assert_eq!((found("a.invalid"), found("*.test")), (None, None));
        assert_eq!(found("app.localhost"), Some(Ipv4Addr::LOCALHOST.into()));
    }

    proptest! {
        #[test]
        fn a_reply_to_any_bytes_keeps_their_id(bytes in prop::collection::vec(0u8..8, 0..64)) {
            prop_assert!(FakeDns::default().reply(&bytes).is_none_or(|reply| reply[..2] == bytes[..2]));
        }
    }
}
