//! One command's network access: the proxy, forwarded ports and intercepted system calls.

use std::net::Ipv4Addr;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::intercept::{self, Intercepted};
use super::network::Side;
use super::router::Router;
use super::session::Session;
use super::{Shared, dns, listeners, wire};
use crate::protocol::Grant;
use crate::sandbox::direct::Variables;
use crate::sandbox::net::{Admission, Listening, Proxy};
use crate::sandbox::{Access, Launch};
use crate::sys::lock;

pub struct Egress {
    pub admission: Arc<Admission>,
    is_open: bool,
    /// The ports that Landlock lets it connect to. `None` without a proxy.
    pub ports: Option<Vec<u16>>,
    pub intercepted: Option<Intercepted>,
    _listening: Vec<Listening>,
}

impl Egress {
    /// Adds the proxy and resolver settings to `variables`. `calls` is the reaper's second socket. It blocks.
    pub fn start(
        shared: &Shared,
        session: &Arc<Session>,
        launch: &Launch,
        calls: UnixStream,
        variables: &mut Variables,
    ) -> Result<Self> {
        let admission = Admission::new(shared.grants.clone(), launch.grants.clone(), launch.prompter.clone());
        let is_try_run = launch.access == Access::TryRun;
        let is_open = shared.grants.network && !is_try_run;
        let mut egress = Self { admission, is_open, ports: None, intercepted: None, _listening: Vec::new() };
        let mut router = None;
        if !is_open && !is_try_run {
            let side = Side::Sandbox(session.clone());
            let proxy = Arc::new(Proxy { admission: egress.admission.clone(), env: shared.env.clone() });
            let listener = side.listen(Ipv4Addr::LOCALHOST.into(), 0);
            let (proxy_port, serving) = listener
                .and_then(|listener| proxy.clone().start(listener, variables))
                .context("cannot start the sandbox's proxy")?;
            dns::set_variables(variables);
            // Granted ports also work where calls cannot be intercepted.
            let mut ports: Vec<_> = shared.grants.with(&launch.grants).ports().collect();
            let forwarded = if session.has_own_network { ports.clone() } else { Vec::new() };
            egress._listening =
                forwarded.iter().flat_map(|port| side.forward(*port, &Side::Host)).chain([serving]).collect();
            ports.extend(lock(&session.served_ports).iter().copied().chain([proxy_port]));
            egress.ports = Some(ports);
            router = Some(Router::new(session.clone(), proxy, proxy_port, forwarded));
        }
        let intercepted = Intercepted { connects: router.is_some(), terminals: !shared.backend.has_namespaces() };
        if intercepted.connects || intercepted.terminals {
            let answering =
                std::thread::Builder::new().name("sandbox calls".into()).spawn(move || answer(calls, router));
            answering.context("cannot start a thread for the sandbox")?;
            egress.intercepted = Some(intercepted);
        }
        Ok(egress)
    }

    /// Whether a network error in the output needs no question: the network is open, or the user has said no.
    pub fn is_settled(&self) -> bool {
        self.is_open || self.admission.has_declined()
    }

    /// Whether the command may have sent something to a server.
    pub fn may_have_connected(&self) -> bool {
        self.is_open || self.admission.has_connected()
    }

    /// The ports that are served on this machine and closed to the command.
    pub fn closed_ports(&self) -> Vec<u16> {
        let is_open = |port: u16| {
            self.ports
                .as_ref()
                .is_some_and(|open| open.contains(&port) || self.admission.known(&Grant::Port(port)).is_some())
        };
        listeners::here().iter().map(|listener| listener.address.port()).filter(|port| !is_open(*port)).collect()
    }
}

/// Answers the command's paused calls, for as long as any of its processes lives.
fn answer(calls: UnixStream, router: Option<Arc<Router>>) {
    let Some(listener) = wire::receive(calls).ok().and_then(|(_, mut files)| files.pop()) else { return };
    intercept::serve(listener, |call| match &router {
        Some(router) if call.is_connect() => router.handle(call),
        _ => call.open_terminal(),
    });
}

impl Drop for Egress {
    fn drop(&mut self) {
        self.admission.close();
    }
}
