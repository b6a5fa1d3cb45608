//! What an OGP agent domain keeps in memory.

pub mod capabilities;
pub mod presence;
