//! What the user has opened in the sandbox, by settings or by answering "always".

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, anyhow, bail, ensure};

use super::plan::{find_devices, is_device, is_dotenv};
use crate::config::{self, Config, Places};
use crate::protocol::{Grant, Row, Tone};
use crate::sys::{lock, paths};

pub struct Holes {
    /// The whole network is open.
    pub network: bool,
    grants: Mutex<Vec<Grant>>,
    /// Those of the project whose settings take new grants.
    places: Places,
}

impl Holes {
    pub fn new(config: &Config) -> Result<Self> {
        let (settings, places) = (&config.settings.sandbox, config.places.clone());
        for host in &settings.hosts {
            let name = host.strip_prefix("*.").unwrap_or(host);
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
            ensure!(
                is_name || name.parse::<std::net::IpAddr>().is_ok(),
                "sandbox.hosts holds {host:?}, which is not a host. Write it as in \"pypi.org\" or \"*.example.com\""
            );
        }
        let from_root = |written| paths::resolve(&paths::absolute(written, &places.root, &places.home));
        for path in settings.writable.iter().map(from_root).filter(|path| is_device(path)) {
            find_devices(&path).map_err(|why| anyhow!("sandbox.writable cannot hold {}: {why}", path.display()))?;
        }
        if let Some(other) = settings.readable.iter().map(from_root).find(|path| !is_dotenv(path)) {
            bail!("sandbox.readable takes .env files only. For {}, use permissions.secret_exceptions", other.display());
        }
        let grants = (settings.writable.iter().map(from_root).map(Grant::Write))
            .chain(settings.readable.iter().map(from_root).map(Grant::Read))
            .chain(settings.hosts.iter().map(|host| Grant::Host(host.to_ascii_lowercase())))
            .chain(settings.ports.iter().copied().map(Grant::Port));
        Ok(Self { network: settings.network, grants: Mutex::new(grants.collect()), places })
    }

    /// The standing grants, and those of one command.
    pub fn with(&self, once: &[Grant]) -> Grants {
        Grants(lock(&self.grants).iter().chain(once).cloned().collect())
    }

    pub fn remember(&self, grant: &Grant) -> Result<()> {
        // One new file in the home folder takes a grant of all of it, shell start-up files included.
        let home = paths::resolve(&self.places.home);
        let opens_home = matches!(grant, Grant::Write(path) if home.starts_with(path));
        ensure!(!opens_home, "the whole home folder is opened for one command at a time");
        match grant {
            Grant::Hosts { hosts, .. } => lock(&self.grants).extend(hosts.iter().cloned().map(Grant::Host)),
            _ => lock(&self.grants).push(grant.clone()),
        }
        let (key, items) = grant.setting();
        items.into_iter().try_for_each(|item| config::save_local_item(&self.places, key, toml::Value::try_from(item)?))
    }

    pub fn doctor(&self) -> Vec<Row> {
        let row = |grant: &Grant| match grant {
            Grant::Write(path) => Row::new("Sandbox", "Also writable", path.display().to_string()),
            Grant::Host(name) | Grant::Hosts { name, .. } => Row::new("Sandbox", "Open host", name),
            Grant::Read(path) => Row::new("Sandbox", "Readable, masked", path.display().to_string()),
            Grant::Port(port) => Row::new("Sandbox", "Open port", port.to_string()),
        };
        lock(&self.grants).iter().map(row).collect()
    }

    /// `closed` says how far it is closed, unless it is open.
    pub fn network_row(&self, tone: Tone, closed: &str) -> Row {
        match self.network {
            true => finding(Tone::Warning, "Network", "open, by sandbox.network"),
            false => finding(tone, "Network", closed),
        }
    }
}

/// A row of `doctor`.
pub fn finding(tone: Tone, label: &str, value: impl Into<String>) -> Row {
    Row { tone, ..Row::new("Sandbox", label, value) }
}

pub struct Grants(Vec<Grant>);

impl Grants {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter_map(|grant| if let Grant::Write(path) = grant { Some(path) } else { None })
    }

    pub fn readable(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter_map(|grant| if let Grant::Read(path) = grant { Some(path) } else { None })
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.0.iter().filter_map(|grant| if let Grant::Port(port) = grant { Some(*port) } else { None })
    }

    pub fn covers(&self, wanted: &Grant) -> bool {
        self.0.iter().any(|grant| grant.covers(wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_folder_is_not_opened_for_good() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::for_test(folder.path());
        let holes = Holes::new(&config).unwrap();
        assert!(holes.remember(&Grant::Write(paths::resolve(&config.places.home))).is_err());
        assert_eq!(holes.with(&[]).paths().count(), 0);
    }

    #[test]
    fn a_host_is_matched_whole_or_by_its_parent_domain() {
        let grants = Grants(vec![Grant::Host("pypi.org".into()), Grant::Host("*.example.com".into())]);
        let hosts = ["pypi.org", "a.b.example.com", "notpypi.org", "pypi.org.test", "badexample.com", "example.com"];
        assert_eq!(
            hosts.map(|host| grants.covers(&Grant::Host(host.into()))),
            [true, true, false, false, false, false]
        );
    }
}
