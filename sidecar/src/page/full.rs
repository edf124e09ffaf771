//! When each hostgroup was full: a request waited for it, or all its connections were held.

use std::collections::BTreeMap;

use holdtime_core::bucket::Bucket;
use holdtime_core::pool::Hostgroup;
use holdtime_core::time::{Intervals, Window};

/// A mean this far below the size is the size, but for rounding and the clocks' noise.
const NOISE: f32 = 0.02;

/// Those that never were full are left out.
pub(super) fn full_times(bucket: &Bucket) -> BTreeMap<Hostgroup, Intervals> {
    let mut full = BTreeMap::<Hostgroup, Intervals>::new();
    let mut held = BTreeMap::<&Hostgroup, BTreeMap<i64, f32>>::new();
    for ((_, pool), account) in bucket.accounts.iter().filter(|((_, it), _)| it.has_server()) {
        let slots = held.entry(&pool.hostgroup).or_default();
        for (number, slot) in account.timeline.iter().filter(|(_, slot)| slot.held > 0.0) {
            *slots.entry(number).or_default() += slot.held;
        }
    }
    let extent = bucket.covered.extent().unwrap_or(bucket.period);
    for (hostgroup, slots) in held {
        let mut times = bucket.queues.get(hostgroup).map(|it| it.full.clone()).unwrap_or_default();
        let size = bucket.hostgroup_size(hostgroup).map(|size| size as f32);
        times.extend(slots.into_iter().filter_map(|(number, held)| {
            let slot =
                extent.clip(Window::new(number * bucket.step, (number + 1) * bucket.step))?;
            // A mean well above the size is from before the pool was made smaller.
            let spare = size? - held / slot.length() as f32;
            (-1.0 < spare && spare <= NOISE).then_some(slot)
        }));
        let times: Intervals = times.within(extent).collect();
        if !times.is_empty() {
            full.insert(hostgroup.clone(), times);
        }
    }
    full
}
