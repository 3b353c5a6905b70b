//! Cuts a byte stream into server-sent events. Nothing is decoded until its event is whole, so the network may
//! split the stream anywhere, also inside a character or between CR and LF.

use super::ProviderError;

/// The last event of some services repeats the whole reply, with the system prompt and the tools.
const MAX_EVENT_MIB: usize = 16;

/// Its buffers are reused from one event to the next.
#[derive(Default)]
pub struct SseParser {
    /// The start of a line whose end is in a later chunk.
    partial_line: Vec<u8>,
    event: Event,
    after_return: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    /// The event is named `error`. Other names are not kept, since the data repeats them.
    pub named_error: bool,
    pub data: Vec<u8>,
    is_complete: bool,
}

impl SseParser {
    /// Consumes `input` up to the end of the next event, or all of it if no event ends there. Returns whether
    /// [`event`](Self::event) is now complete.
    pub fn advance(&mut self, input: &mut &[u8]) -> Result<bool, ProviderError> {
        self.event.clear_if_complete();
        while !input.is_empty() && !self.event.is_complete {
            if std::mem::take(&mut self.after_return) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = input.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(input.len());
            let (piece, rest) = input.split_at(end);
            if self.event.data.len() + self.partial_line.len() + piece.len() > MAX_EVENT_MIB << 20 {
                return Err(ProviderError::oversized(format!("an event of more than {MAX_EVENT_MIB} MiB")));
            }
            *input = rest;
            let Some((line_end, rest)) = rest.split_first() else {
                self.partial_line.extend_from_slice(piece);
                break;
            };
            self.after_return = *line_end == b'\r';
            *input = rest;
            self.end_line(piece);
        }
        Ok(self.event.is_complete)
    }

    /// Completes the last event of a stream that ends without a blank line. Returns whether there is one.
    pub fn finish(&mut self) -> bool {
        self.event.clear_if_complete();
        self.end_line(b"");
        !self.event.data.is_empty()
    }

    pub fn event(&self) -> &Event {
        &self.event
    }

    fn end_line(&mut self, last_piece: &[u8]) {
        if self.partial_line.is_empty() {
            self.event.add_line(last_piece);
        } else {
            self.partial_line.extend_from_slice(last_piece);
            self.event.add_line(&self.partial_line);
            self.partial_line.clear();
        }
    }
}

impl Event {
    fn add_line(&mut self, line: &[u8]) {
        if line.is_empty() {
            // An event without data is dropped, along with its name.
            self.is_complete = !self.data.is_empty();
            self.named_error &= self.is_complete;
            return;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if let Some(data) = line.strip_prefix(b"data:") {
            if !self.data.is_empty() {
                self.data.push(b'\n');
            }
            self.data.extend_from_slice(data.trim_ascii());
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.named_error = name.trim_ascii() == b"error";
        }
    }

    fn clear_if_complete(&mut self) {
        if std::mem::take(&mut self.is_complete) {
            self.named_error = false;
            self.data.clear();
        }
    }
}
