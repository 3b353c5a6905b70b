//! Names that every model service accepts.

const MAX_BYTES: usize = 64;
const DIGEST_BYTES: usize = 8;

/// Anything but ASCII letters, digits and `-` becomes `_`, as in the rules that users have written for other agents.
pub fn plain(name: &str) -> String {
    let plain: String = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if plain.is_empty() { "_".into() } else { plain }
}

/// `mcp__SERVER__NAME`. One that is too long, or `is_taken`, ends in a digest of the server's own spelling.
pub fn qualified(server: &str, name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let whole = format!("mcp__{server}__{}", plain(name));
    if whole.len() <= MAX_BYTES && !is_taken(&whole) {
        return whole;
    }
    let digest = blake3::hash(format!("{server}\n{name}").as_bytes()).to_hex();
    format!("{whole:.0$}_{1:.DIGEST_BYTES$}", MAX_BYTES - DIGEST_BYTES - 1, digest.as_str())
}
