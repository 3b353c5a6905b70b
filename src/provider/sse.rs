//! Cuts a byte stream into server-sent events. Nothing is decoded until its event is whole, so the network may
//! split the stream anywhere, also inside a character or between CR and LF.

use super::Fault;

/// The last event of some services repeats the whole reply, with the system prompt and the tools.
const MAX_EVENT_MIB: usize = 16;

#[derive(Default)]
pub struct Framer {
    line: Vec<u8>,
    event: Event,
    after_return: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    /// Other names are repeated in the data.
    pub named_error: bool,
    pub data: Vec<u8>,
}

impl Framer {
    /// Consumes `input` up to the end of the next event, or all of it if no event ends there.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, Fault> {
        while !input.is_empty() {
            if std::mem::take(&mut self.after_return) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = input.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(input.len());
            let (piece, rest) = input.split_at(end);
            if self.event.data.len() + self.line.len() + piece.len() > MAX_EVENT_MIB << 20 {
                return Err(Fault::oversized(format!("an event of more than {MAX_EVENT_MIB} MiB")));
            }
            self.line.extend_from_slice(piece);
            *input = rest;
            let Some((line_end, rest)) = rest.split_first() else { break };
            (self.after_return, *input) = (*line_end == b'\r', rest);
            if let Some(event) = self.end_line() {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// The last event of a stream that ends without a blank line.
    pub fn finish(&mut self) -> Option<Event> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Event> {
        if self.line.is_empty() {
            return Some(std::mem::take(&mut self.event)).filter(|event| !event.data.is_empty());
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            if !self.event.data.is_empty() {
                self.event.data.push(b'\n');
            }
            self.event.data.extend_from_slice(data.trim_ascii());
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.event.named_error = name.trim_ascii() == b"error";
        }
        self.line.clear();
        None
    }
}
