//! The bytes of a cookie's claims. Every field has a fixed size or a length before it, so no two
//! sets of claims share their bytes.

use gridward_wire::GridUrl;
use uuid::Uuid;

use super::{Berth, Claims, from_seconds, seconds};
use crate::audit::Direction;

const DIRECT: u8 = u8::MAX;

pub(super) fn write(claims: &Claims, out: &mut Vec<u8>) {
    out.push(match claims.direction {
        Direction::Arrival => 0,
        Direction::Homecoming => 1,
        Direction::Departure => 2,
    });
    for id in [claims.trip, claims.avatar.unwrap_or_default(), claims.region] {
        out.extend(id.as_bytes());
    }
    let Berth { slot, x, y } = claims.berth.unwrap_or(Berth { slot: DIRECT, x: 0, y: 0 });
    out.push(slot);
    out.extend(x.to_be_bytes());
    out.extend(y.to_be_bytes());
    out.extend(seconds(claims.expires).to_be_bytes());
    for grid in [Some(&claims.issuer), claims.asker.as_ref(), claims.home.as_ref(), Some(&claims.grid)] {
        write_grid(grid, out);
    }
}

pub(super) fn write_grid(grid: Option<&GridUrl>, out: &mut Vec<u8>) {
    let Some(grid) = grid else { return out.push(0) };
    // A host name is 1 to 253 bytes.
    out.push(grid.host().len() as u8);
    out.extend(grid.host().as_bytes());
    out.extend(grid.port().to_be_bytes());
    out.push(grid.tls().into());
}

pub(super) fn read(mut bytes: &[u8]) -> Option<Claims> {
    let bytes = &mut bytes;
    let direction = match take(bytes)? {
        [0] => Direction::Arrival,
        [1] => Direction::Homecoming,
        [2] => Direction::Departure,
        _ => return None,
    };
    let [trip, avatar, region] = [take(bytes)?, take(bytes)?, take(bytes)?].map(Uuid::from_bytes);
    let [slot] = take(bytes)?;
    let [x, y] = [take(bytes)?, take(bytes)?].map(u32::from_be_bytes);
    let claims = Claims {
        trip,
        direction,
        avatar: Some(avatar).filter(|avatar| !avatar.is_nil()),
        region,
        berth: (slot != DIRECT).then_some(Berth { slot, x, y }),
        expires: from_seconds(u64::from_be_bytes(take(bytes)?))?,
        issuer: read_grid(bytes)??,
        asker: read_grid(bytes)?,
        home: read_grid(bytes)?,
        grid: read_grid(bytes)??,
    };
    bytes.is_empty().then_some(claims)
}

fn read_grid(bytes: &mut &[u8]) -> Option<Option<GridUrl>> {
    let [length @ 1..=u8::MAX] = take(bytes)? else { return Some(None) };
    let host = str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?;
    let [high, low, tls] = take(bytes)?;
    GridUrl::new(host, u16::from_be_bytes([high, low]), tls != 0).ok().map(Some)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
