//! Which system this is. Code that differs takes it as a value, so that each side can be tested on the other.

use std::path::{Path, PathBuf};

use super::env::Env;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Linux,
    MacOs,
    /// Linux under Windows, with Windows' drives and programs in reach.
    Wsl,
}

impl Platform {
    /// The system that the program was built for. Only [`Self::of`] can tell WSL from Linux.
    pub const BUILT: Self = if cfg!(target_os = "macos") { Self::MacOs } else { Self::Linux };

    pub fn of(env: &Env) -> Self {
        // The variable is missing under sshd or sudo, and the kernel's name if the user has built it.
        let has_their_kernel = || rustix::system::uname().release().to_string_lossy().contains("microsoft");
        let is_wsl = Self::BUILT == Self::Linux && (env.get("WSL_DISTRO_NAME").is_some() || has_their_kernel());
        if is_wsl { Self::Wsl } else { Self::BUILT }
    }

    /// `path` by its usual name. On macOS `/etc`, `/tmp` and `/var` are links into `/private`.
    pub fn usual_name(self, path: &Path) -> PathBuf {
        let is_linked = |rest: &&Path| ["etc", "tmp", "var"].iter().any(|name| rest.starts_with(name));
        match path.strip_prefix("/private").ok().filter(|rest| self == Self::MacOs && is_linked(rest)) {
            Some(rest) => Path::new("/").join(rest),
            None => path.to_owned(),
        }
    }

    /// Where `/tmp` leads.
    pub const fn real_tmp(self) -> &'static str {
        if matches!(self, Self::MacOs) { "/private/tmp" } else { "/tmp" }
    }

    /// The user's home folder on Windows. WSL passes on Windows' `PATH`, which names folders in it.
    pub fn windows_home(self, env: &Env) -> Option<PathBuf> {
        let folders = env.get("PATH").filter(|_| self == Self::Wsl)?.split(':');
        let mut homes = folders.filter_map(|folder| Some(Path::new(folder.split_once("/AppData/")?.0)));
        homes.find(|home| home.is_absolute()).map(Path::to_owned)
    }

    /// For a model, which would otherwise write for GNU tools and a recent bash.
    pub fn description(self) -> String {
        let note = match self {
            Self::Linux => "",
            Self::MacOs => " (write for bash 3.2 and BSD tools)",
            Self::Wsl => " (WSL)",
        };
        format!("{} {}{note}", std::env::consts::OS, std::env::consts::ARCH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_linked_folders_of_macos_lose_their_prefix() {
        for (platform, path, usual) in [
            (Platform::MacOs, "/private/tmp/a", "/tmp/a"),
            (Platform::MacOs, "/private/etc", "/etc"),
            (Platform::MacOs, "/private/tmpfs", "/private/tmpfs"),
            (Platform::Linux, "/private/tmp/a", "/private/tmp/a"),
        ] {
            assert_eq!(platform.usual_name(Path::new(path)), Path::new(usual));
        }
    }

    #[test]
    fn the_windows_home_is_found_on_path() {
        let path = "/usr/bin:/mnt/c/Windows:/mnt/c/Users/A B/AppData/Local/Microsoft/WindowsApps";
        let env: Env = [("PATH", path)].into_iter().collect();
        assert_eq!(Platform::Wsl.windows_home(&env), Some("/mnt/c/Users/A B".into()));
        assert_eq!(Platform::Linux.windows_home(&env), None);
    }
}
