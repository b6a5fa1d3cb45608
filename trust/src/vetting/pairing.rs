//! Matches two lists by one key after another, in linear time.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

pub(super) struct Pairing<'l, T> {
    pub(super) pairs: Vec<(&'l T, &'l T)>,
    pub(super) removed: Vec<&'l T>,
    pub(super) added: Vec<&'l T>,
}

impl<'l, T> Pairing<'l, T> {
    pub(super) fn new(old: impl IntoIterator<Item = &'l T>, new: impl IntoIterator<Item = &'l T>) -> Self {
        Self { pairs: Vec::new(), removed: old.into_iter().collect(), added: new.into_iter().collect() }
    }

    /// Pairs whatever is still unmatched and has equal keys, in order.
    pub(super) fn by<K: Eq + Hash>(&mut self, key: impl Fn(&'l T) -> K) {
        if self.removed.is_empty() || self.added.is_empty() {
            return;
        }
        let mut unmatched: Vec<_> = self.removed.drain(..).map(Some).collect();
        let mut waiting = HashMap::<K, VecDeque<usize>>::with_capacity(unmatched.len());
        for (index, old) in unmatched.iter().flatten().enumerate() {
            waiting.entry(key(old)).or_default().push_back(index);
        }
        self.added.retain(|&new| {
            let index = waiting.get_mut(&key(new)).and_then(VecDeque::pop_front);
            let old = index.and_then(|index| unmatched.get_mut(index)?.take());
            self.pairs.extend(old.map(|old| (old, new)));
            old.is_none()
        });
        self.removed.extend(unmatched.into_iter().flatten());
    }
}
