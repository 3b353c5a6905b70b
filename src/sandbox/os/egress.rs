//! All of one command's ways out of the sandbox's network.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::admission::Admission;
use super::network::{Listening, Side};
use super::proxy::Proxy;
use super::session::Session;
use super::{Shared, procfs};
use crate::protocol::Grant;
use crate::sandbox::direct::Variables;
use crate::sandbox::{Access, Launch};
use crate::sys::lock;

pub struct Egress {
    pub admission: Arc<Admission>,
    is_open: bool,
    /// The ports that Landlock lets it connect to. `None` without a proxy.
    pub ports: Option<Vec<u16>>,
    _listening: Vec<Listening>,
}

impl Egress {
    /// Adds what leads the command there to `variables`. It blocks.
    pub fn start(shared: &Shared, session: &Arc<Session>, launch: &Launch, variables: &mut Variables) -> Result<Self> {
        let admission = Admission::new(shared.holes.clone(), launch.grants.clone(), launch.asker.clone());
        let is_rehearsal = launch.access == Access::Rehearsal;
        if is_rehearsal || shared.holes.network {
            return Ok(Self { admission, is_open: !is_rehearsal, ports: None, _listening: Vec::new() });
        }
        let side = Side::Sandbox(session.clone());
        let proxy = Arc::new(Proxy { admission: admission.clone(), env: shared.env.clone() });
        let (proxy_port, serving) = proxy.start(&side, variables).context("cannot start the sandbox's proxy")?;
        let mut ports: Vec<_> = shared.holes.with(&launch.grants).ports().collect();
        let to_carry = ports.iter().filter(|_| session.has_own_network);
        let listening = to_carry.flat_map(|port| side.carry(*port, &Side::Host)).chain([serving]).collect();
        ports.extend(lock(&session.served_ports).iter().copied().chain([proxy_port]));
        Ok(Self { admission, is_open: false, ports: Some(ports), _listening: listening })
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
        procfs::listeners().map(|(port, _)| port).filter(|port| !is_open(*port)).collect()
    }
}

impl Drop for Egress {
    fn drop(&mut self) {
        self.admission.close();
    }
}
