//! Parses URLs and classifies the addresses that they resolve to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Result, anyhow, ensure};
use reqwest::Url;

const MAX_URL_BYTES: usize = 8 << 10;

/// Ordered from least to most restricted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AddressClass {
    Public,
    Private,
    /// Link-local, cloud metadata, multicast and reserved addresses.
    Forbidden,
}

impl AddressClass {
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(v4) => match v4.octets() {
                [169, 254, ..] | [100, 100, 100, 200] | [224..=255, ..] => Self::Forbidden,
                [0 | 10 | 127, ..] | [100, 64..=127, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
                _ => Self::Public,
            },
            IpAddr::V6(v6) => match v6.segments() {
                // An IPv4 address behind NAT64.
                [0x64, 0xff9b, 0, 0, 0, 0, ..] => Self::of(Ipv4Addr::from_bits(v6.to_bits() as u32).into()),
                [0xfe80..=0xfebf | 0xff00..=0xffff, ..] | [0xfd00, 0xec2, ..] => Self::Forbidden,
                [0 | 0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Self::Private,
                _ => Self::Public,
            },
        }
    }
}

/// Without a scheme, `https` is meant.
pub fn parse(written: &str) -> Result<Url> {
    let written = written.trim();
    ensure!(written.len() <= MAX_URL_BYTES, "The address is over {MAX_URL_BYTES} bytes long. Use a shorter one.");
    let whole = if written.contains("://") { written.to_owned() } else { format!("https://{written}") };
    let mut url = Url::parse(&whole).map_err(|error| anyhow!("Invalid address: {error}. Write https://host/path."))?;
    ensure!(matches!(url.scheme(), "http" | "https"), "Only http and https are fetched. For a file, use Read.");
    // `https://trusted.example@other.example` reads as one host and is another.
    ensure!(url.username().is_empty() && url.password().is_none(), "Leave the user and password out of the address.");
    url.set_fragment(None);
    Ok(url)
}

/// The host as permission rules name it.
pub fn host(url: &Url) -> String {
    url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.').to_owned()
}

/// Whether the host is an IP address or a loopback name, so that the URL alone shows if it is private.
pub fn is_plainly_private(url: &Url) -> bool {
    url.domain().is_none() || crate::sys::http::is_loopback(url)
}

/// The same host and port, or the same host moving up to `https`.
pub fn is_same_site(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.host_str() == to.host_str() && (from.origin() == to.origin() || is_upgrade)
}

/// Empty if the name is unknown here. A proxy may still know it.
pub async fn look_up(url: &Url) -> Vec<SocketAddr> {
    let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    tokio::net::lookup_host((name, 0)).await.map(Iterator::collect).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_is_classed_alike() {
        let classes = [
            (AddressClass::Public, "203.0.113.9 172.32.0.1 [2001:db8::1] [64:ff9b::203.0.113.9]"),
            (
                AddressClass::Private,
                "127.1 0x7f000001 0.0.0.0 10.1.2.3 100.64.0.1 [::1] [fd12::1] [::ffff:192.168.0.1]",
            ),
            (AddressClass::Forbidden, "169.254.1.1 [::ffff:169.254.1.1] [64:ff9b::169.254.1.1] [fe80::1] 224.0.0.1"),
        ];
        for (class, spellings) in classes {
            for written in spellings.split(' ') {
                assert_eq!(AddressClass::of(host(&parse(written).unwrap()).parse().unwrap()), class, "{written}");
            }
        }
    }

    #[test]
    fn a_redirect_stays_only_on_its_host_and_port() {
        let cases = [
            ("http://a.example", "https://a.example/x", true),
            ("https://a.example", "http://a.example", false),
            ("https://a.example", "https://www.a.example", false),
            ("https://a.example", "https://a.example:8443", false),
        ];
        for (from, to, expected) in cases {
            assert_eq!(is_same_site(&parse(from).unwrap(), &parse(to).unwrap()), expected, "{from} {to}");
        }
    }
}
