//! An MCP server inside the test, of either generation, that is reached over HTTP or through a process's pipes.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::http::{Incoming, Outgoing, Server};
use super::lock;

const MODERN: &str = "2026-07-28";

/// A call is answered with the tool's name and arguments, unless the tool is called:
/// `hang` (no answer), `crash` (hangs up), `grow` (adds the tool `grown`) or `give` (its arguments are the result).
#[derive(Clone, Default)]
pub struct McpServer {
    tools: Arc<Mutex<Vec<Value>>>,
    received: Arc<Mutex<Vec<Value>>>,
    is_modern: bool,
}

pub fn mcp_tool(name: &str) -> Value {
    json!({"name": name, "description": "Does a thing.", "inputSchema": {"type": "object"}})
}

impl McpServer {
    /// It lists them two to a page.
    pub fn new(tools: impl IntoIterator<Item = Value>) -> Self {
        Self { tools: Arc::new(Mutex::new(tools.into_iter().collect())), ..Self::default() }
    }

    /// Has no handshake, and refuses a request that does not carry its version.
    pub fn modern(self) -> Self {
        Self { is_modern: true, ..self }
    }

    /// The messages of this method that have arrived. `end` stands for the closing of standard input.
    pub fn received(&self, method: &str) -> Vec<Value> {
        lock(&self.received).iter().filter(|message| message["method"] == method).cloned().collect()
    }

    /// A definition whose command runs `prelude`, then relays its pipes to this server.
    pub fn stdio(&self, prelude: &str) -> Value {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let (port, server) = (listener.local_addr().expect("a bound address").port(), self.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || -> io::Result<()> {
                    for line in BufReader::new(stream.try_clone()?).lines() {
                        let answers = server.answer(&line?.parse()?)?;
                        stream.write_all(answers.iter().map(|it| format!("{it}\n")).collect::<String>().as_bytes())?;
                    }
                    Ok(())
                });
            }
        });
        let relay = r#"{ cat; echo '{"method": "end"}'; } <&0 >&3 & cat <&3"#;
        json!({"command": "bash", "args": ["-c", format!("{prelude}\nexec 3<>/dev/tcp/127.0.0.1/{port}; {relay}")]})
    }

    pub fn http(&self) -> Server {
        let server = self.clone();
        Server::start(move |incoming, out| server.serve(incoming, out))
    }

    pub fn serve(&self, incoming: &Incoming, out: &mut Outgoing) -> io::Result<()> {
        if incoming.method != "POST" {
            return out.send(405, &[], "");
        }
        match self.answer(&incoming.json())?.as_slice() {
            [] => out.send(202, &[], ""),
            [only] => out.json(if self.is_modern && only.get("error").is_some() { 400 } else { 200 }, only),
            several => {
                let events: String = several.iter().map(|message| format!("data: {message}\n\n")).collect();
                out.send(200, &[("content-type", "text/event-stream")], events)
            }
        }
    }

    fn answer(&self, message: &Value) -> io::Result<Vec<Value>> {
        lock(&self.received).push(message.clone());
        let (method, params) = (message["method"].as_str().unwrap_or_default(), &message["params"]);
        let reply = |key: &str, value: Value| json!({"jsonrpc": "2.0", "id": message["id"], key: value});
        let (capabilities, mut answers) = (json!({"tools": {"listChanged": true}, "prompts": {}}), Vec::new());
        let result = match (method, params["name"].as_str()) {
            ("end", _) | ("tools/call", Some("crash")) => return Err(io::ErrorKind::ConnectionAborted.into()),
            ("tools/call", Some("hang")) => return Ok(answers),
            _ if message.get("id").is_none() => return Ok(answers),
            _ if self.is_modern && params["_meta"]["io.modelcontextprotocol/protocolVersion"] != MODERN => {
                let error = json!({"code": -32022, "message": "Unsupported version", "data": {"supported": [MODERN]}});
                return Ok(vec![reply("error", error)]);
            }
            ("server/discover", _) if self.is_modern => json!({
                "resultType": "complete", "supportedVersions": [MODERN], "capabilities": capabilities,
                "ttlMs": 0, "cacheScope": "private",
            }),
            ("subscriptions/listen", _) => {
                return Ok(vec![self.notification("subscriptions/acknowledged", &params["notifications"])]);
            }
            ("initialize", _) => json!({
                "protocolVersion": "2025-06-18", "capabilities": capabilities, "instructions": "Greet before all else.",
                "serverInfo": {"name": "fake", "version": "1"},
            }),
            ("tools/list", _) => self.page(params["cursor"].as_str()),
            ("tools/call", Some("give")) => params["arguments"].clone(),
            ("tools/call", Some(name)) => {
                if name == "grow" {
                    lock(&self.tools).push(mcp_tool("grown"));
                    answers.push(self.notification("tools/list_changed", &json!({})));
                }
                json!({"content": [{"type": "text", "text": format!("{name} got {}", params["arguments"])}]})
            }
            ("prompts/list", _) => {
                let arguments = json!([{"name": "file", "required": true}, {"name": "focus"}]);
                json!({"prompts": [{"name": "review", "description": "Reviews a file", "arguments": arguments}]})
            }
            ("prompts/get", _) => {
                let content = json!({"type": "text", "text": format!("Review {}", params["arguments"])});
                json!({"messages": [{"role": "user", "content": content}]})
            }
            _ => return Ok(vec![reply("error", json!({"code": -32601, "message": "No such method"}))]),
        };
        answers.push(reply("result", result));
        Ok(answers)
    }

    /// It belongs to the latest subscription, if there is one.
    fn notification(&self, kind: &str, filter: &Value) -> Value {
        let params = self.received("subscriptions/listen").last().map_or(json!({}), |listen| {
            json!({"_meta": {"io.modelcontextprotocol/subscriptionId": listen["id"]}, "notifications": filter})
        });
        json!({"jsonrpc": "2.0", "method": format!("notifications/{kind}"), "params": params})
    }

    /// The first cursor is the empty string, which is a cursor like any other.
    fn page(&self, cursor: Option<&str>) -> Value {
        let (tools, index) = (lock(&self.tools), cursor.map_or(0, |cursor| cursor.len() + 1));
        let mut page = json!({"tools": tools.chunks(2).nth(index).unwrap_or_default()});
        if tools.len() > 2 * (index + 1) {
            page["nextCursor"] = "+".repeat(index).into();
        }
        page
    }
}
