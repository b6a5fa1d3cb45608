//! What each listener answers.
//!
//! | Listener | Module |
//! |---|---|
//! | `listen.public` | [`public`], which hands each route to its module; OpenSimulator's own go through [`services`] |
//! | `listen.departures` | [`departures`] |
//! | `listen.transit` | [`transit`] |
//! | `simulators.listen` | [`sealed`] |
//! | `node.listen` | [`nodes`] |

mod agents;
mod consent;
pub(crate) mod departures;
mod directory;
mod federation;
pub(crate) mod nodes;
mod page;
pub(crate) mod public;
pub(crate) mod sealed;
pub(crate) mod services;
pub(crate) mod transit;
mod travellers;
mod trips;
