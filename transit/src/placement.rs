//! Where on the map a phantom stands.

use gridward_wire::region::{CELL, Footprint};

/// OpenSimulator refuses to register a region in these rows (`GridService.RegisterRegion`), so
/// they are free on every grid, wherever the traveller is.
const ROWS: std::ops::RangeInclusive<u32> = 1..=16;

/// Each slot has rows of its own, and at least two of them.
pub const MAX_SLOTS: u8 = 8;

/// In cells. After a longer jump Firestorm drops all that it knew of other regions, and what the
/// avatar wears with it (`process_agent_movement_complete`).
const LONGEST_JUMP: u32 = 2048;
/// The longest that is planned, which leaves room for the rows and for a large region.
const PLANNED_JUMP: u32 = 2000;
/// In cells. A viewer holds the regions around its own, as far as it can see.
const SIGHT: u32 = 4;
/// In cells. OpenSimulator puts a new region at 1000,1000, and people choose other round numbers.
const ROUND: u32 = 1000;

/// Whether a viewer in `source` may hold a region where `target` stands.
pub fn is_near(source: &Footprint, target: &Footprint) -> bool {
    let margin = SIGHT * CELL;
    let [x, y] = [source.x, source.y].map(|edge| edge.saturating_sub(margin));
    let [size_x, size_y] = [source.size_x, source.size_y].map(|size| size.saturating_add(2 * margin));
    Footprint { x, y, size_x, size_y }.overlaps(target)
}

/// Whether many grids have a region at this place, or beside it.
pub(crate) fn is_popular(target: &Footprint) -> bool {
    [target.x, target.y].iter().all(|metres| (metres / CELL + SIGHT) % ROUND <= 2 * SIGHT)
}

/// Whether the jump is too far for a viewer, and two halves of it are not.
pub(crate) fn needs_stopover(source: &Footprint, target: &Footprint) -> bool {
    (LONGEST_JUMP..2 * PLANNED_JUMP).contains(&jump(source, target))
}

/// The transit slot for an avatar. A viewer may still know its last transit region, and tells
/// regions apart by port, so it gets the next one.
pub fn next_slot(last: Option<u8>, chance: u8, slots: u8) -> u8 {
    last.map_or(chance, |last| last.wrapping_add(1)) % slots.max(1)
}

/// A place for transit region `slot` of `slots`, clear of `target`, which may be a phantom too.
///
/// It is in the rows that no region has, unless those are too far from `source` or `target`. Then it is
/// half a jump south of the target, or halfway, where a region is unlikely.
///
/// Different slots never share a place. `salt` varies the row, so that asking again gets round
/// a phantom of another gateway.
pub fn place(source: Option<&Footprint>, target: &Footprint, slot: u8, slots: u8, salt: u8) -> Footprint {
    let source = source.unwrap_or(target);
    let usual = Footprint::cell(target.x, target.y.saturating_sub(LONGEST_JUMP / 2 * CELL));
    let halfway = Footprint::cell(source.x.midpoint(target.x), source.y.midpoint(target.y));
    let anchors = [Footprint::cell(target.x, 0), Footprint::cell(source.x, 0), usual, halfway];
    let is_in_reach = |anchor: &Footprint| jump(source, anchor).max(jump(anchor, target)) <= PLANNED_JUMP;
    let Footprint { x, y, .. } = anchors.into_iter().find(is_in_reach).unwrap_or(usual);
    let south = y / CELL;
    let south = south - south % ROWS.end();
    let slots = slots.clamp(1, MAX_SLOTS);
    let rows = ROWS.skip(usize::from(slot % slots)).step_by(slots.into());
    let count = rows.clone().count();
    let rows = rows.cycle().skip(usize::from(salt) % count).take(count);

    // The target's column keeps the second jump short. The others serve when a far grid claims
    // a region that covers every row.
    let column = x - x % CELL;
    let beside = column.checked_sub(CELL).unwrap_or(target.size_x.saturating_add(2 * CELL) / CELL * CELL);
    [column, beside]
        .into_iter()
        .flat_map(|x| rows.clone().map(move |row| Footprint::cell(x, (south + row) * CELL)))
        .find(|place| !place.overlaps(target))
        .unwrap_or(Footprint::cell(beside, CELL))
}

/// In cells.
fn jump(from: &Footprint, to: &Footprint) -> u32 {
    (f64::from(from.x.abs_diff(to.x)).hypot(from.y.abs_diff(to.y).into()) / f64::from(CELL)) as u32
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
    fn nobody_gets_the_same_slot_twice_running() {
        for slots in 2..=8 {
            assert!((0..slots).all(
                |last| next_slot(Some(last), last, slots) != last && next_slot(None, 255, slots) < slots
            ));
        }
    }

    #[test]
    fn a_phantom_stands_in_the_targets_column() {
        let target = Footprint::cell(256_000, 256_000);
        assert_eq!(place(None, &target, 1, 2, 3), Footprint::cell(256_000, 8 * CELL));
    }

    #[test]
    fn neither_hop_is_too_far_where_that_can_be_helped() {
        let at = |x: u32, y: u32| Footprint::cell(x * CELL, y * CELL);
        for [source, target] in
            [[9000, 9000], [1000, 3800], [2000, 1000]].map(|ends| ends.map(|end| at(end, end)))
        {
            let phantom = place(Some(&source), &target, 0, 2, 7);
            assert!(jump(&source, &phantom).max(jump(&phantom, &target)) < LONGEST_JUMP);
        }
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
            let phantom = place(None, &target, slot, slots, salt);
            prop_assert!(!phantom.overlaps(&source) && !phantom.overlaps(&target));
            prop_assert!(ROWS.contains(&(phantom.y / CELL)) || target.y / CELL > PLANNED_JUMP);
        }

        #[test]
        fn the_next_slot_is_clear_of_this_one(
            first in region(0), second in region(0), slot in 0..MAX_SLOTS, slots in 2..=MAX_SLOTS, salts: (u8, u8),
        ) {
            prop_assert!(!place(None, &first, slot, slots, salts.0).overlaps(&place(None, &second, slot + 1, slots, salts.1)));
        }
    }
}
