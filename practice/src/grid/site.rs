//! A region together with how to reach it (`GridRegion`).

use std::net::SocketAddrV4;

use gridward_wire::{Malformed, xmlrpc::Struct};

use super::{Region, builder::CELL};

#[derive(Clone)]
pub(super) struct Site {
    pub(super) region: Region,
    pub(super) host: String,
    pub(super) udp_port: u16,
    pub(super) http_port: u16,
    /// Ends in a slash, and may have a path.
    pub(super) server_uri: String,
}

impl Site {
    /// Reads the reply to `get_region` or `get_home_region`.
    pub(super) fn read(reply: &Struct) -> Result<Self, Malformed> {
        if !reply.is_true("result") {
            return Err(Malformed::new(reply.text("message").unwrap_or("")));
        }
        let region = Region {
            name: reply.parsed("region_name")?,
            id: reply.id("uuid")?,
            cell: [reply.parsed::<u32>("x")? / CELL, reply.parsed::<u32>("y")? / CELL],
            size: ["size_x", "size_y"].map(|side| reply.parsed(side).unwrap_or(CELL)),
        };
        let (host, http_port): (String, u16) = (reply.parsed("hostname")?, reply.parsed("http_port")?);
        let server = reply.parsed("server_uri").unwrap_or_else(|_| format!("http://{host}:{http_port}"));
        let server_uri = format!("{}/", server.trim_end_matches('/'));
        Ok(Self { region, host, udp_port: reply.parsed("internal_port")?, http_port, server_uri })
    }

    pub(super) fn write(&self) -> Struct {
        let ([x, y], [size_x, size_y]) = (self.region.corner(), self.region.size);
        Struct::default()
            .with("result", "true")
            .with("uuid", self.region.id)
            .with("x", x)
            .with("y", y)
            .with("size_x", size_x)
            .with("size_y", size_y)
            .with("region_name", &self.region.name)
            .with("hostname", &self.host)
            .with("http_port", self.http_port)
            .with("server_uri", &self.server_uri)
            .with("internal_port", self.udp_port)
    }

    /// Where viewers send datagrams. Their protocol has room for IPv4 only.
    pub(super) async fn endpoint(&self) -> Option<SocketAddrV4> {
        tokio::net::lookup_host((self.host.as_str(), self.udp_port)).await.ok()?.find_map(|found| match found
        {
            std::net::SocketAddr::V4(address) => Some(address),
            std::net::SocketAddr::V6(_) => None,
        })
    }

    pub(super) fn seed(&self, caps_path: &str) -> String {
        format!("{}CAPS/{caps_path}0000/", self.server_uri)
    }

    /// The same point counted from this region's corner, if it lies inside (`CompareRegionHandles`).
    pub(super) fn locate(&self, handle: u64, [x, y, z]: [f32; 3]) -> Option<[f32; 3]> {
        let ([west, south], [width, depth]) = (self.region.corner(), self.region.size);
        let along = |start: u32, offset: f32, edge: u32, size: u32| {
            let inside = f64::from(start) + f64::from(offset) - f64::from(edge);
            (0.0..f64::from(size)).contains(&inside).then_some(inside as f32)
        };
        Some([along((handle >> 32) as u32, x, west, width)?, along(handle as u32, y, south, depth)?, z])
    }
}
