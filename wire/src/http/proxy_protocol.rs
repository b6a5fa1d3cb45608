//! The PROXY protocol, versions 1 and 2, in which a TCP balancer says whose connection it passes on.

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
};

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The longest line of version 1.
const MAX_LINE_BYTES: usize = 107;
/// Of version 2, which ends with the length of the rest. The shortest line has 15.
const FIXED_BYTES: usize = 16;
/// Cloud balancers add some hundred bytes about themselves.
const MAX_REST_BYTES: usize = 4096;
/// For the balancer's own calls, such as health checks. No list of hosts has it.
const NOBODY: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// Reads the header and not a byte more, since TLS or HTTP starts right behind it.
pub async fn caller(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<IpAddr> {
    let mut header = vec![0; v2::PROTOCOL_PREFIX.len()];
    stream.read_exact(&mut header).await?;
    let address = if header == v2::PROTOCOL_PREFIX {
        binary(stream, header).await?
    } else if header.starts_with(v1::PROTOCOL_PREFIX.as_bytes()) {
        line(stream, header).await?
    } else {
        return Err(io::Error::other("it sent none"));
    };
    Ok(address.to_canonical())
}

async fn binary(stream: &mut (impl AsyncRead + Unpin), mut header: Vec<u8>) -> io::Result<IpAddr> {
    header.extend(stream.read_u16().await?.to_be_bytes());
    let length = stream.read_u16().await?;
    header.extend(length.to_be_bytes());
    if usize::from(length) > MAX_REST_BYTES {
        return Err(io::Error::other("it is too long"));
    }
    header.resize(FIXED_BYTES + usize::from(length), 0);
    stream.read_exact(header.get_mut(FIXED_BYTES..).unwrap_or_default()).await?;
    let header = v2::Header::try_from(header.as_slice()).map_err(io::Error::other)?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(ends)) => ends.source_address.into(),
        (v2::Command::Proxy, v2::Addresses::IPv6(ends)) => ends.source_address.into(),
        _ => NOBODY,
    })
}

async fn line(stream: &mut (impl AsyncRead + Unpin), mut header: Vec<u8>) -> io::Result<IpAddr> {
    while !header.ends_with(b"\n") && header.len() < MAX_LINE_BYTES {
        header.push(stream.read_u8().await?);
    }
    Ok(match v1::Header::try_from(header.as_slice()).map_err(io::Error::other)?.addresses {
        v1::Addresses::Tcp4(ends) => ends.source_address.into(),
        v1::Addresses::Tcp6(ends) => ends.source_address.into(),
        v1::Addresses::Unknown => NOBODY,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(header: &[u8]) -> Option<String> {
        let bytes = [header, b"GET / HTTP/1.1\r\n"].concat();
        let mut rest = bytes.as_slice();
        let address = caller(&mut rest).await.ok()?;
        assert_eq!(rest, b"GET / HTTP/1.1\r\n");
        Some(address.to_string())
    }

    fn binary(rest: &[u8]) -> Vec<u8> {
        [v2::PROTOCOL_PREFIX, rest].concat()
    }

    #[tokio::test]
    async fn both_versions_name_the_caller_and_leave_the_request_unread() {
        for (header, address) in [
            (b"PROXY TCP4 192.0.2.7 10.0.0.1 5000 8002\r\n".to_vec(), "192.0.2.7"),
            (b"PROXY TCP6 ::ffff:192.0.2.7 ::1 5000 8002\r\n".to_vec(), "192.0.2.7"),
            (b"PROXY UNKNOWN\r\n".to_vec(), "0.0.0.0"),
            (binary(&[0x21, 0x11, 0, 12, 192, 0, 2, 7, 10, 0, 0, 1, 1, 1, 2, 2]), "192.0.2.7"),
            (binary(&[0x21, 0x11, 0, 16, 192, 0, 2, 7, 10, 0, 0, 1, 1, 1, 2, 2, 4, 0, 1, 0]), "192.0.2.7"),
            (binary(&[0x20, 0x11, 0, 12, 127, 0, 0, 1, 10, 0, 0, 1, 1, 1, 2, 2]), "0.0.0.0"),
            (binary(&[0x20, 0, 0, 0]), "0.0.0.0"),
        ] {
            assert_eq!(read(&header).await.as_deref(), Some(address), "{header:?}");
        }
    }

    #[tokio::test]
    async fn a_missing_broken_or_endless_header_is_refused() {
        for header in [
            Vec::new(),
            b"PROXY TCP4 192.0.2 10.0.0.1 5000 8002\r\n".to_vec(),
            b"PROXY UNKNOWN\r\xc3\xa9\n".to_vec(),
            [b"PROXY UNKNOWN".as_slice(), &[b' '; 200]].concat(),
            binary(&[0x21, 0x11, 0, 2, 192, 0]),
            binary(&[0x21, 0x11, 0xff, 0xff]),
        ] {
            assert_eq!(read(&header).await, None, "{header:?}");
        }
    }
}
