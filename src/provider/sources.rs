//! The pages that a service's own web search found or cited.

use serde_json::Value;

use crate::protocol::Block;
use crate::sys::text::one_line;

const MAX_SOURCES: usize = 30;

/// Each dialect puts them somewhere else in its events, but always as an object with an address and a title.
#[derive(Default)]
pub struct Sources(Vec<(String, String)>);

impl Sources {
    pub fn read(&mut self, event: &[u8]) {
        if let Ok(event) = serde_json::from_slice(event) {
            self.collect(&event);
        }
    }

    fn collect(&mut self, value: &Value) {
        if let (Some(url), Some(title)) = (value["url"].as_str().or(value["uri"].as_str()), value["title"].as_str()) {
            let url = one_line(url, 2_000);
            if self.0.len() < MAX_SOURCES && self.0.iter().all(|(known, _)| *known != url) {
                self.0.push((url, one_line(title, 200)));
            }
        }
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.collect(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.collect(field)),
            _ => {}
        }
    }

    /// A line for each source: its address, a space and its title.
    pub fn into_block(self) -> Block {
        Block::text(self.0.iter().map(|(url, title)| format!("{url} {title}\n")).collect::<String>())
    }
}
