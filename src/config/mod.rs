//! Layered settings, resolved once into plain data.

mod places;
mod settings;

pub use places::Places;
pub use settings::*;

use crate::sys::env::Env;

/// Everything that was decided before a session starts.
#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    pub places: Places,
    pub env: Env,
    /// Keys from the credentials file, by provider.
    pub credentials: std::collections::BTreeMap<String, String>,
    /// Whether the folder's own files may grant anything.
    pub trusted: bool,
}

#[cfg(test)]
impl Config {
    /// Default settings for `root/work`, with `root/home` as the home folder. Both are created.
    pub fn for_test(root: &std::path::Path) -> Self {
        let root = root.canonicalize().unwrap();
        let (work, home) = (root.join("work"), root.join("home"));
        for folder in [&work, &home] {
            std::fs::create_dir_all(folder).unwrap();
        }
        let env: Env = [("HOME", home.to_str().unwrap())].into_iter().collect();
        let places = Places::find(&work, &env).unwrap();
        Self { settings: Settings::default(), places, env, credentials: Default::default(), trusted: true }
    }
}
