//! The build caches that commands may write. Only downloads and compiled objects: no programs, no settings.

use std::path::{Path, PathBuf};

use crate::sandbox::direct::Variables;

/// The variable that moves a folder, the folder in the home folder otherwise, and the caches in it.
const CACHES: [(&str, &str, &[&str]); 7] = [
    ("CARGO_HOME", ".cargo", &["registry", "git", ".package-cache", ".package-cache-mutate"]),
    (
        "XDG_CACHE_HOME",
        ".cache",
        &[
            "pip", "uv", "pypoetry", "go-build", "yarn", "pnpm", "node-gyp", "deno", "ccache", "sccache", "composer",
            "zig",
        ],
    ),
    ("XDG_DATA_HOME", ".local/share", &["pnpm/store"]),
    ("npm_config_cache", ".npm", &[""]),
    ("GOPATH", "go", &["pkg/mod", "pkg/sumdb"]),
    ("GRADLE_USER_HOME", ".gradle", &["caches", "daemon", "native", "wrapper", ".tmp"]),
    ("", "", &[".m2/repository", ".bun/install/cache", ".nuget/packages", ".yarn/berry/cache"]),
];

/// Programs that give up when they cannot create their cache: the variable that moves it, and its usual name.
const NEEDED: [(&str, &str); 3] = [("npm_config_cache", ".npm"), ("GOCACHE", "go-build"), ("UV_CACHE_DIR", "uv")];

/// Those that exist.
pub fn existing(variables: &Variables, home: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (variable, usual, names) in CACHES {
        let moved = variables.get(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let base = moved.unwrap_or_else(|| home.join(usual));
        let caches = names.iter().map(|name| base.join(name)).filter(|path| path.exists());
        found.extend(caches.filter_map(|path| path.canonicalize().ok()).filter(|path| !home.starts_with(path)));
    }
    found
}

/// Sends the needed caches that cannot be written to the temp folder.
pub fn redirect(variables: &mut Variables, writable: &[PathBuf], temp: &Path) {
    for (variable, name) in NEEDED {
        let is_writable = match variables.get(variable) {
            Some(chosen) => writable.iter().any(|folder| Path::new(chosen).starts_with(folder)),
            None => writable.iter().any(|folder| folder.ends_with(name)),
        };
        if !is_writable {
            variables.insert(variable.to_owned(), temp.join(".cache").join(name).to_string_lossy().into_owned());
        }
    }
}
