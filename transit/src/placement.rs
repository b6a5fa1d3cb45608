//! Where on the map a phantom stands.

use gridward_wire::region::{CELL, Footprint};

/// OpenSimulator refuses to register a region in these rows (`GridService.RegisterRegion`), so
/// they are free on every grid, wherever the traveller is.
const ROWS: std::ops::RangeInclusive<u32> = 1..=16;

/// Each slot has rows of its own, and at least two of them.
pub const MAX_SLOTS: u8 = 8;

/// A place for transit region `slot` of `slots`, clear of `target`, which may be a phantom too.
///
/// Different slots never share a place. `salt` varies the row, so that asking again gets round
/// a phantom of another gateway.
pub fn place(target: &Footprint, slot: u8, slots: u8, salt: u8) -> Footprint {
    let slots = slots.clamp(1, MAX_SLOTS);
    let rows = ROWS.skip(usize::from(slot % slots)).step_by(slots.into());
    let count = rows.clone().count();
    let rows = rows.cycle().skip(usize::from(salt) % count).take(count);

    // The target's column keeps the second jump short. The others serve when a far grid claims
    // a region that covers every row.
    let column = target.x - target.x % CELL;
    let beside = column.checked_sub(CELL).unwrap_or(target.size_x.saturating_add(2 * CELL) / CELL * CELL);
    [column, beside]
        .into_iter()
        .flat_map(|x| rows.clone().map(move |row| Footprint::cell(x, row * CELL)))
        .find(|place| !place.overlaps(target))
        .unwrap_or(Footprint::cell(beside, CELL))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Regions of any size, crowded around the map's edge where the phantoms are.
    fn region(first_row: u32) -> impl Strategy<Value = Footprint> {
        let cell = |first: u32| prop_oneof![first..first + 20, first..1 << 23];
        (cell(0), cell(first_row), 1..=64u32, 1..=64u32).prop_map(|(x, y, wide, high)| Footprint {
            x: x * CELL,
            y: y * CELL,
            size_x: wide * CELL,
            size_y: high * CELL,
        })
    }

    #[test]
    fn a_phantom_stands_in_the_targets_column() {
        let target = Footprint::cell(256_000, 256_000);
        assert_eq!(place(&target, 1, 2, 3), Footprint::cell(256_000, 8 * CELL));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4096, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn no_source_and_target_make_a_trip_impossible(
            source in region(17), target in region(0), same: bool, slot: u8, slots in 2..=MAX_SLOTS, salt: u8,
        ) {
            let target = if same { source } else { target };
            let phantom = place(&target, slot, slots, salt);
            prop_assert!(!phantom.overlaps(&source) && !phantom.overlaps(&target));
            prop_assert!(ROWS.contains(&(phantom.y / CELL)));
        }

        #[test]
        fn the_next_slot_is_clear_of_this_one(
            first in region(0), second in region(0), slot in 0..MAX_SLOTS, slots in 2..=MAX_SLOTS, salts: (u8, u8),
        ) {
            prop_assert!(!place(&first, slot, slots, salts.0).overlaps(&place(&second, slot + 1, slots, salts.1)));
        }
    }
}
