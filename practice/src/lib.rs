//! Practice grids and a headless traveller, for Gridward's demo and tests.
//!
//! A practice [`Grid`] imitates stock OpenSimulator 0.9.3 on the wire, faults included, and a
//! [`Traveller`] imitates a viewer at its strictest. Both are tested against recorded traffic and
//! share no agent-call code with the gateway, so that they cannot drift toward what it expects.
//!
//! They speak plain HTTP on ephemeral loopback ports, accept any password, run no scripts, and stop
//! when dropped.
//!
//! ```
//! use gridward_practice::{Builder, Kind, Traveller};
//!
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! let alpha = Builder::new(Kind::Robust)?.region(("Alpha Plaza", 1000, 1000)).start()?;
//! let beta = Builder::new(Kind::Standalone)?.region(("Beta Docks", 2000, 2000)).start()?;
//! let resident = alpha.add_resident("Test", "Traveller");
//!
//! let mut traveller = Traveller::login(alpha.url(), &resident).await?;
//! let hops = traveller.teleport(&beta.address("Beta Docks")).await?;
//! assert_eq!(hops[0].region, "Beta Docks");
//! assert_eq!(beta.whereabouts(resident.id).unwrap().wearing(), ["Hat", "Counter HUD"]);
//!
//! traveller.teleport_home().await?;
//! traveller.logout().await?;
//! # Ok(())
//! # }
//! ```
//!
//! To put a gateway in front, point it at [`Builder::inner_url`], which is known from the start,
//! and give the gateway's own URL to [`Builder::public_url`].

mod grid;
mod link;
mod outfit;
mod packets;
mod scope;
mod traveller;
mod udp;
mod web;

pub use grid::{Builder, Fault, Grid, Kind, Listener, Received, Region, Resident, Whereabouts};
pub use outfit::{Attachment, Script};
pub use packets::InstantMessage;
pub use traveller::{Error, Hop, Options, Quirk, Traveller};
pub use udp::Weather;
