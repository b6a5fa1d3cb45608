//! Holds the practice grids and the traveller to what stock OpenSimulator and a viewer do.

mod calls;
mod recording;
mod replies;
mod services;
mod trips;
