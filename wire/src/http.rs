//! What says where an HTTP call goes and whose it is.

pub mod heads;
pub mod proxy_protocol;
pub mod routes;
