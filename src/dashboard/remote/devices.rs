//! This machine's key, and the devices that are paired with it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::noise::KeyPair;
use crate::config::Paths;
use crate::protocol::{DeviceAccess, SessionId};
use crate::sys::{files, text};

const FORMAT_VERSION: u32 = 1;
const MAX_NAME_CHARS: usize = 32;

#[derive(Clone)]
pub struct Devices(PathBuf);

/// One device's access to one session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    /// Its public key, in base64.
    pub(super) key: String,
    pub session: SessionId,
    pub access: DeviceAccess,
    pub(super) gateway: String,
    pub(super) room: String,
    pub paired: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    version: u32,
    host: Option<KeyPair>,
    devices: Vec<Device>,
}

impl Devices {
    pub fn of(paths: &Paths) -> Self {
        Self(paths.private().join("devices.json"))
    }

    pub fn list(&self) -> Result<Vec<Device>> {
        Ok(self.load()?.devices)
    }

    /// Returns whether there was one of that name.
    pub fn revoke(&self, name: &str) -> Result<bool> {
        self.update(|stored| {
            Ok(stored.devices.extract_if(.., |it| it.name.eq_ignore_ascii_case(name.trim())).count() > 0)
        })
    }

    /// It is made on first use.
    pub(super) fn host_key(&self) -> Result<KeyPair> {
        match self.load()?.host {
            Some(known) => Ok(known),
            None => self.update(|stored| Ok(stored.host.get_or_insert(KeyPair::generate()?).clone())),
        }
    }

    /// A key keeps the name that it has. Returns the name, which is one word that no other key has.
    pub(super) fn add(&self, device: Device) -> Result<String> {
        self.update(|stored| {
            let words = text::head(&device.name, MAX_NAME_CHARS).to_lowercase();
            let words: Vec<_> = words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
            let stem = if words.is_empty() { "device".to_owned() } else { words.join("-") };
            let mut names = [stem.clone()].into_iter().chain((2..=u32::MAX).map(|number| format!("{stem}-{number}")));
            let known = stored.devices.iter().find(|it| it.key == device.key).map(|it| it.name.clone());
            let name = known
                .or_else(|| names.find(|name| stored.devices.iter().all(|it| it.name != *name)))
                .unwrap_or_default();
            stored.devices.retain(|it| it.key != device.key || it.session != device.session);
            stored.devices.push(Device { name: name.clone(), ..device });
            Ok(name)
        })
    }

    fn load(&self) -> Result<Stored> {
        let name = self.0.display();
        let content = files::read_text_file(&self.0).with_context(|| format!("cannot read {name}"))?;
        let stored: Stored = serde_json::from_str(content.as_deref().unwrap_or("{}"))
            .with_context(|| format!("{name} is damaged. Delete it, and pair your devices again"))?;
        ensure!(stored.version <= FORMAT_VERSION, "{name} was written by a newer longrein. Upgrade");
        Ok(stored)
    }

    fn update<T>(&self, change: impl FnOnce(&mut Stored) -> Result<T>) -> Result<T> {
        self.0.parent().map(files::create_private_dir).transpose()?;
        let _lock = files::lock_file(&self.0.with_extension("lock"))?;
        let mut stored = Stored { version: FORMAT_VERSION, ..self.load()? };
        let outcome = change(&mut stored)?;
        files::save(&self.0, &serde_json::to_vec_pretty(&stored)?)
            .with_context(|| format!("cannot save {}", self.0.display()))?;
        Ok(outcome)
    }
}
