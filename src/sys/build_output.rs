//! Recognising build output and installed dependencies, which can be regenerated.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

const FOLDERS: &str = "__pycache__ __pypackages__ _build _site .angular .astro .build .bundle .cache .dart_tool .direnv \
    .docusaurus .eggs .expo .gradle .hypothesis .mypy_cache .next .nox .nuxt .nyc_output .output .parcel-cache .pixi \
    .pnpm-store .pytest_cache .ruff_cache .stack-work .svelte-kit .terraform .tox .turbo .vite .zig-cache autom4te.cache \
    bin bower_components build CMakeFiles coverage Debug deps DerivedData dist dist-newstyle elm-stuff htmlcov \
    node_modules obj out playwright-report Pods Release site-packages storybook-static target test-results vendor zig-out";
const FOLDER_PREFIXES: [&str; 3] = ["bazel-", "build-", "cmake-build-"];
const FOLDER_SUFFIXES: [&str; 3] = [".dist-info", ".dSYM", ".egg-info"];
/// A folder that holds one of these is build output, whatever its name.
const MARKER_FILES: [&str; 4] = ["CACHEDIR.TAG", "CMakeCache.txt", "conda-meta", "pyvenv.cfg"];

const FILES: &str = ".coverage .DS_Store .eslintcache .stylelintcache coverage.out coverage.xml junit.xml lcov.info";
const EXTENSIONS: &str = "a beam class d dll dylib exe gcda gcno gch hi la lo map o obj pch pdb profraw pyc pyd pyo \
    rlib so swp tsbuildinfo whl";
const PROGRAM_HEADERS: [&[u8; 4]; 2] = [b"\x7fELF", b"\xcf\xfa\xed\xfe"];

/// Whether `path` itself is such a folder or file. Ask only of a path that git ignores: a tracked `build` is source.
pub fn is_build_output(path: &Path, is_folder: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let lists = |list: &str, word: &str| list.split_ascii_whitespace().any(|listed| listed == word);
    if is_folder {
        return lists(FOLDERS, &name)
            || FOLDER_PREFIXES.iter().any(|start| name.starts_with(start))
            || FOLDER_SUFFIXES.iter().any(|end| name.ends_with(end))
            || MARKER_FILES.iter().any(|marker| path.join(marker).exists());
    }
    lists(FILES, &name)
        || name.starts_with(".coverage.")
        || name.rsplit_once('.').is_some_and(|(_, extension)| lists(EXTENSIONS, extension))
        || is_compiled_program(path)
}

fn is_compiled_program(path: &Path) -> bool {
    let mut header = [0; 4];
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o100 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && PROGRAM_HEADERS.contains(&&header)
}
