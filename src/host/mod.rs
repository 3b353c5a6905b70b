//! Builds the services, supervises the agents and fans out their events. Front ends reach it only through [`Server`].

mod add_folder;
mod agent_spec;
mod agents;
mod archive;
mod bus;
mod comments;
mod cost;
mod device_access;
mod doctor;
mod extensions;
mod files;
mod goal;
mod grants;
mod language_servers;
mod memory;
mod mentions;
mod modes;
mod overview;
mod permissions;
mod presence;
mod project;
mod reports;
mod restore;
mod revision;
mod server;
mod session;
mod sessions;
mod status_line;
mod subscription;
#[cfg(test)]
mod tests;
mod transport;

pub use memory::DigestWriter;
pub use presence::Presence;
pub use project::{Audience, Observer, Project};
pub use server::{ProjectSource, Server};
