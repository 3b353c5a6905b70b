//! The paths, hosts and ports that the user has granted, in settings, by answering "always" or in `/sandbox`.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Value;

use super::plan::{find_devices, is_device, is_dotenv};
use crate::config::{self, Config, Paths, Source};
use crate::protocol::{Grant, Row, Tone};
use crate::sys::{lock, paths, text};

pub struct SandboxGrants {
    /// The whole network is open.
    pub network: bool,
    grants: Mutex<Vec<PersistentGrant>>,
    /// The paths of the project in whose settings new grants are saved.
    paths: Paths,
}

/// A grant for every command.
#[derive(Clone)]
pub struct PersistentGrant {
    pub grant: Grant,
    pub source: String,
    /// The item in the local settings, if the grant comes from there.
    local_item: Option<Value>,
}

impl SandboxGrants {
    pub fn new(config: &Config) -> Result<Self> {
        let settings = &config.settings.sandbox;
        let paths = config.paths.clone();
        let lists: [(_, Vec<String>); 4] = [
            ("writable", settings.writable.clone()),
            ("readable", settings.readable.clone()),
            ("hosts", settings.hosts.clone()),
            ("ports", settings.ports.iter().map(u16::to_string).collect()),
        ];
        let mut grants = Vec::new();
        for (list, items) in &lists {
            let key = format!("sandbox.{list}");
            for (written, source) in config.with_sources(&key, items) {
                let grant = parse(list, written, &paths)?;
                let is_local = matches!(source, Source::File(name, _) if **name == *local_file(&paths));
                let item = if let Grant::Port(port) = grant { i64::from(port).into() } else { written.as_str().into() };
                grants.push(PersistentGrant {
                    grant,
                    source: source.to_string(),
                    local_item: is_local.then_some(item),
                });
            }
        }
        Ok(Self { network: settings.network, grants: Mutex::new(grants), paths })
    }

    /// The persistent grants, plus `once`.
    pub fn with(&self, once: &[Grant]) -> Grants {
        Grants(lock(&self.grants).iter().map(|persistent| &persistent.grant).chain(once).cloned().collect())
    }

    pub fn persistent(&self) -> Vec<PersistentGrant> {
        lock(&self.grants).clone()
    }

    /// Remembers what the user has typed for a list of `[sandbox]`. It blocks.
    pub fn add(&self, list: &str, written: &str) -> Result<Grant> {
        ensure!(!written.is_empty(), "Nothing was given, so nothing was added.");
        let grant = parse(list, written, &self.paths)?;
        ensure!(grant != Grant::Port(0), "No server has port 0.");
        if let Grant::Write(path) = &grant {
            // Or every later command would fail on it.
            let can_be_made = path.exists() || is_device(path) || std::fs::create_dir_all(path).is_ok();
            ensure!(can_be_made, "{} does not exist, and cannot be created.", path.display());
        }
        self.remember(&grant).map(|()| grant)
    }

    /// Adds a grant for all later commands, and saves it for later sessions. It blocks.
    pub fn remember(&self, grant: &Grant) -> Result<()> {
        if let Grant::Hosts { hosts, .. } = grant {
            return hosts.iter().try_for_each(|host| self.remember(&Grant::Host(host.clone())));
        }
        // One new file in the home folder takes a grant of all of it, shell start-up files included.
        let home = paths::resolve(&self.paths.home);
        let opens_home = matches!(grant, Grant::Write(path) if home.starts_with(path));
        ensure!(!opens_home, "the whole home folder is opened for one command at a time");
        let (key, items) = grant.setting();
        for item in items {
            let item = Value::try_from(item)?;
            config::save_local_item(&self.paths, key, item.clone())?;
            let mut grants = lock(&self.grants);
            grants.retain(|known| known.local_item.as_ref() != Some(&item) || known.grant != *grant);
            grants.push(PersistentGrant {
                grant: grant.clone(),
                source: local_file(&self.paths),
                local_item: Some(item),
            });
        }
        Ok(())
    }

    /// Revokes a grant, and removes it from the local settings. Returns any other source that still has it. It blocks.
    pub fn forget(&self, grant: &Grant) -> Result<Option<String>> {
        let found: Vec<_> = self.persistent().into_iter().filter(|known| known.grant == *grant).collect();
        ensure!(!found.is_empty(), "That is not granted.");
        for item in found.iter().filter_map(|known| known.local_item.as_ref()) {
            config::remove_local_item(&self.paths, grant.setting().0, item)?;
        }
        lock(&self.grants).retain(|known| known.grant != *grant);
        Ok(found.into_iter().find(|known| known.local_item.is_none()).map(|known| known.source))
    }

    pub fn doctor(&self) -> Vec<Row> {
        let row = |grant: &Grant| match grant {
            Grant::Write(path) => Row::new("Sandbox", "Also writable", path.display().to_string()),
            Grant::Host(name) | Grant::Hosts { name, .. } => Row::new("Sandbox", "Open host", name),
            Grant::Read(path) => Row::new("Sandbox", "Readable, masked", path.display().to_string()),
            Grant::Port(port) => Row::new("Sandbox", "Open port", port.to_string()),
        };
        lock(&self.grants).iter().map(|persistent| row(&persistent.grant)).collect()
    }

    /// `closed` says how far it is closed, unless it is open.
    pub fn network_row(&self, tone: Tone, closed: &str) -> Row {
        match self.network {
            true => doctor_row(Tone::Warning, "Network", "open, by sandbox.network"),
            false => doctor_row(tone, "Network", closed),
        }
    }
}

fn local_file(paths: &Paths) -> String {
    paths.shown(&paths.checkout.join(config::LOCAL_FILE))
}

/// An item of a list of `[sandbox]`.
fn parse(list: &str, written: &str, paths: &Paths) -> Result<Grant> {
    let path = || paths::resolve(&paths::absolute(written, &paths.root, &paths.home));
    let shown = text::one_line(written, 100);
    match list {
        "hosts" => {
            let name = written.strip_prefix("*.").unwrap_or(written);
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
            ensure!(
                is_name || name.parse::<std::net::IpAddr>().is_ok(),
                "sandbox.hosts cannot hold {shown:?}, which is not a host. Write it as in \"pypi.org\" or \"*.example.com\""
            );
            Ok(Grant::Host(written.to_ascii_lowercase()))
        }
        "ports" => written
            .parse()
            .ok()
            .map(Grant::Port)
            .with_context(|| format!("{shown:?} is not a port. Write a number up to 65535")),
        "writable" => {
            let path = path();
            if is_device(&path) {
                find_devices(&path).map_err(|why| anyhow!("sandbox.writable cannot hold {}: {why}", path.display()))?;
            }
            Ok(Grant::Write(path))
        }
        "readable" => {
            let path = path();
            ensure!(
                is_dotenv(&path),
                "sandbox.readable takes .env files only. For {}, use permissions.secret_exceptions",
                path.display()
            );
            Ok(Grant::Read(path))
        }
        _ => bail!("Grants go in hosts, ports, writable or readable, and not in {:?}", text::one_line(list, 40)),
    }
}

/// A row of `doctor`.
pub fn doctor_row(tone: Tone, label: &str, value: impl Into<String>) -> Row {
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
        let grants = SandboxGrants::new(&config).unwrap();
        assert!(grants.remember(&Grant::Write(paths::resolve(&config.paths.home))).is_err());
        assert_eq!(grants.with(&[]).paths().count(), 0);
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
