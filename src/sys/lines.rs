//! Messages that come one on a line.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Returns the line, which is empty at the end of the input, and whether it is whole. Of one that is longer than
/// `max_bytes` the rest is read and dropped.
pub async fn read_line(input: &mut (impl AsyncBufRead + Unpin), max_bytes: u64) -> io::Result<(Vec<u8>, bool)> {
    let is_whole = |line: &[u8]| (line.len() as u64) < max_bytes || line.ends_with(b"\n");
    let mut line = Vec::new();
    (&mut *input).take(max_bytes).read_until(b'\n', &mut line).await?;
    let mut rest = Vec::new();
    while !is_whole(&line) {
        rest.clear();
        (&mut *input).take(max_bytes).read_until(b'\n', &mut rest).await?;
        if is_whole(&rest) {
            return Ok((line, false));
        }
    }
    Ok((line, true))
}
