//! A small HTTP/1.1 server on loopback, one thread a connection, that leaves every byte of the answer to its handler.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;

/// Stops listening when dropped.
pub struct Server {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Server {
    /// A handler that returns an error drops the connection.
    pub fn start(handler: impl Fn(&Incoming, &mut Outgoing) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let server = Self { address: listener.local_addr().expect("a bound address"), stopped: Arc::default() };
        let (stopped, handler) = (server.stopped.clone(), Arc::new(handler));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let handler = handler.clone();
                thread::spawn(move || -> io::Result<()> {
                    stream.set_nodelay(true)?;
                    let (mut reader, mut outgoing) = (BufReader::new(stream.try_clone()?), Outgoing(stream));
                    loop {
                        handler(&Incoming::read(&mut reader)?, &mut outgoing)?;
                    }
                });
            }
        });
        server
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Without a slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener, so that it sees the flag.
        drop(TcpStream::connect(self.address));
    }
}

/// Answers "heron" to anything over HTTP, and returns its port.
pub fn web_server(address: &str) -> u16 {
    let listener = TcpListener::bind((address, 0)).expect("a free port");
    let port = listener.local_addr().expect("a bound address").port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nheron");
        }
    });
    port
}

#[derive(Clone, Debug)]
pub struct Incoming {
    pub method: String,
    pub path: String,
    pub query: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Incoming {
    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn read(reader: &mut BufReader<TcpStream>) -> io::Result<Self> {
        let start = read_line(reader)?;
        let mut words = start.split(' ');
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = read_line(reader)?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        let mut body = Vec::new();
        if let Some(length) = headers.get("content-length") {
            reader.take(length.parse().map_err(io::Error::other)?).read_to_end(&mut body)?;
        } else if headers.contains_key("transfer-encoding") {
            while let size @ 1.. = u64::from_str_radix(&read_line(reader)?, 16).map_err(io::Error::other)? {
                reader.take(size).read_to_end(&mut body)?;
                read_line(reader)?;
            }
            read_line(reader)?;
        }
        Ok(Self { method: method.into(), path: path.into(), query: query.into(), headers, body })
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    reader.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

pub struct Outgoing(TcpStream);

impl Outgoing {
    pub fn send(&mut self, status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> io::Result<()> {
        let body = body.as_ref();
        let head = head(status, headers, &format!("content-length: {}", body.len()));
        self.0.write_all(&[head.as_bytes(), body].concat())
    }

    pub fn json(&mut self, status: u16, body: &Value) -> io::Result<()> {
        self.send(status, &[("content-type", "application/json")], body.to_string())
    }

    /// Starts a body that is sent in [`chunk`](Self::chunk)s.
    pub fn begin(&mut self, headers: &[(&str, &str)]) -> io::Result<()> {
        self.0.write_all(head(200, headers, "transfer-encoding: chunked").as_bytes())
    }

    /// An empty chunk ends the body.
    pub fn chunk(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }
}

fn head(status: u16, headers: &[(&str, &str)], framing: &str) -> String {
    let lines: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("HTTP/1.1 {status} Scripted\r\n{lines}{framing}\r\n\r\n")
}
