//! Builds the services, supervises the agents and fans out their events. Front ends reach it only through [`Server`].

mod add_folder;
mod agents;
mod archive;
mod comments;
mod cost;
mod doctor;
mod files;
mod grants;
mod hub;
mod knowledge;
mod memory;
mod mentions;
mod modes;
mod outfit;
mod overview;
mod permissions;
mod project;
mod reports;
mod restore;
mod revision;
mod server;
mod session;
mod sessions;
mod subscription;
#[cfg(test)]
mod tests;
mod transport;

pub use memory::Scribe;
pub use project::{Audience, Observer, Project};
pub use server::{ProjectSource, Server};
