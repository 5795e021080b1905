//! Counters of what a call used up.

use std::collections::BTreeMap;

use crate::bindings::types::Counter;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage(BTreeMap<String, u32>);

impl Usage {
    pub(crate) fn add(&mut self, name: String, amount: u32) {
        let total = self.0.entry(name).or_default();
        *total = total.saturating_add(amount);
    }

    pub(crate) fn totals(&self) -> &BTreeMap<String, u32> {
        &self.0
    }

    pub(crate) fn into_wit(self) -> Vec<Counter> {
        self.0.into_iter().map(|(name, amount)| Counter { name, amount }).collect()
    }
}
