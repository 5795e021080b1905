use super::Status::{Queued, Running, Stalled, TurnedAway};
use super::*;

fn bytes(memory: u64) -> Amount {
    Amount { memory, descriptors: 0 }
}

/// Three plugins that may each run `concurrency` calls, and 1,000 of each part in common.
fn shares(slots: usize, concurrency: usize, queue: usize, has_several_callers: bool) -> Shares {
    let mut shares = Shares::default();
    let common = Amount { memory: 1000, descriptors: 1000 };
    shares.set_capacity(Capacity { slots, queue, common, has_several_callers });
    for _ in 0..3 {
        let plugin = shares.add_plugin();
        shares.set_concurrency(plugin, concurrency, true);
    }
    shares
}

impl Shares {
    fn status(&self, key: usize) -> Status {
        self.calls[key].status
    }

    fn flood(&mut self, plugin: usize, caller: &str, count: usize, amount: Amount) -> Vec<usize> {
        (0..count).map(|_| self.arrive(plugin, caller, amount).0).collect()
    }

    fn count(&self, keys: &[usize], status: Status) -> usize {
        keys.iter().filter(|key| self.status(**key) == status).count()
    }
}

#[test]
fn a_sole_caller_gets_all_of_a_plugins_slots_and_one_of_several_leaves_a_few() {
    for (concurrency, has_several, running) in [(8, false, 8), (8, true, 7), (7, true, 7), (1024, true, 1008)]
    {
        let mut shares = shares(4096, concurrency, 4096, has_several);
        let calls = shares.flood(0, "a", 2000, bytes(0));
        assert_eq!([shares.count(&calls, Running), shares.most_of_one_caller(0)], [running; 2]);
        assert_eq!(shares.arrive(0, "b", bytes(0)).1, if running < concurrency { Running } else { Queued });
    }
}

#[test]
fn two_plugins_together_leave_a_slot_for_a_third() {
    let mut shares = shares(8, 4, 100, false);
    shares.flood(0, "", 10, bytes(0));
    shares.flood(1, "", 10, bytes(0));
    assert_eq!(shares.arrive(2, "", bytes(0)).1, Running);
}

#[test]
fn a_slot_that_comes_free_goes_to_the_caller_who_holds_least() {
    let mut shares = shares(100, 8, 100, true);
    let first = shares.flood(0, "a", 50, bytes(0));
    let second = shares.flood(0, "b", 50, bytes(0));
    first[..7].iter().for_each(|key| shares.remove(*key));
    assert_eq!([&first[7..], &second].map(|keys| shares.count(keys, Running)).map(|n| n.min(3)), [3, 3]);
}

#[test]
fn a_full_queue_is_split_evenly_by_turning_away_the_newest_of_the_longest() {
    let mut shares = shares(100, 1, 10, true);
    let first = shares.flood(0, "a", 20, bytes(0));
    let second = shares.flood(0, "b", 20, bytes(0));
    assert_eq!([shares.count(&first[1..6], Queued), shares.count(&first[6..], TurnedAway)], [5, 14]);
    assert_eq!(shares.count(&second, Queued), 5);
}

#[test]
fn a_caller_who_fills_the_memory_or_the_descriptors_leaves_some_for_another_plugin_and_caller() {
    for amount in [bytes(10), Amount { memory: 0, descriptors: 10 }] {
        let mut shares = shares(4096, 1000, 1000, true);
        let calls = shares.flood(0, "a", 200, amount);
        assert_eq!(shares.count(&calls, Running), 75);
        assert_eq!(shares.arrive(1, "a", amount).1, Running);
        shares.flood(1, "a", 200, amount);
        shares.flood(2, "a", 200, amount);
        assert_eq!(shares.load(0).running, 87);
        assert_eq!(shares.arrive(0, "b", amount).1, Running);
    }
}

#[test]
fn one_call_at_a_time_has_the_reserve_and_a_child_never_waits_for_its_parent() {
    let mut shares = shares(2, 2, 0, false);
    shares.set_concurrency(0, 2, false);
    let calls = shares.flood(0, "", 2, bytes(300));
    assert!(shares.grow(calls[0], bytes(900)));
    assert!(!shares.grow(calls[1], bytes(900)));
    let child = shares.add_helper(calls[0]);
    assert!(shares.grow(child, bytes(900)));
    shares.remove(child);
    assert_eq!(shares.status(calls[1]), Stalled);
    shares.remove(calls[0]);
    assert_eq!(shares.status(calls[1]), Running);
}

#[test]
fn modest_calls_pass_a_few_stalled_ones_and_a_call_that_shrinks_frees_the_reserve() {
    let mut shares = shares(100, 100, 100, false);
    let calls = shares.flood(0, "", 1 + MAX_STALLED, bytes(10));
    let grown: Vec<_> = calls[..MAX_STALLED].iter().map(|key| shares.grow(*key, bytes(900))).collect();
    assert_eq!((grown, shares.arrive(0, "", bytes(10)).1), (vec![true, false, false, false], Running));
    shares.grow(calls[MAX_STALLED], bytes(900));
    assert_eq!(shares.arrive(0, "", bytes(10)).1, Queued);
    shares.shrink(calls[0], bytes(20));
    assert_eq!([shares.status(calls[1]), shares.status(calls[2])], [Running, Stalled]);
}

#[test]
fn random_calls_stay_within_every_limit_and_all_end() {
    const MOST: u64 = 400;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (slots, concurrency, queue) = (random.usize(1..40), random.usize(1..20), random.usize(0..20));
        let (mut shares, mut keys) = (shares(slots, concurrency, queue, random.bool()), Vec::new());
        for _ in 0..500 {
            let amount = Amount { memory: random.u64(..MOST), descriptors: random.u64(..MOST) };
            match (random.u8(..5), random.choice(0..keys.len())) {
                (0, Some(at)) => shares.remove(keys.swap_remove(at)),
                (1, Some(at)) if shares.status(keys[at]) == Running => _ = shares.grow(keys[at], amount),
                (2, Some(at)) if shares.status(keys[at]) == Running => {
                    shares.shrink(keys[at], shares.calls[keys[at]].wanted - amount);
                }
                _ => {
                    let caller = ["a", "b", "c"][random.usize(..3)];
                    keys.push(shares.arrive(random.usize(..3), caller, bytes(amount.memory / 10)).0);
                }
            }
            let load = shares.load(0);
            assert!(load.memory_reserved <= 1000 + MOST && load.running <= slots, "seed {seed}");
            assert!(shares.total.amount.descriptors <= 1000, "seed {seed}");
            assert!(
                shares.plugins.iter().all(|it| it.slots <= concurrency && it.queued <= queue),
                "seed {seed}"
            );
        }
        // Only calls that are not waiting end here, so a call that waits for ever would be left over.
        while let Some(at) = keys.iter().position(|key| matches!(shares.status(*key), Running | TurnedAway)) {
            shares.remove(keys.swap_remove(at));
        }
        assert!(keys.is_empty(), "seed {seed}");
        assert_eq!(shares.load(0), Load { memory_budget: 0, memory_reserved: 0, running: 0, queued: 0 });
    }
}

#[test]
fn a_nested_call_starts_on_a_full_host_and_waits_only_for_its_own_plugin() {
    let mut shares = shares(2, 2, 1, false);
    shares.set_concurrency(0, 2, false);
    let parents = shares.flood(0, "a", 2, bytes(370));
    let (root, status) = shares.arrive(1, "a", bytes(1));
    assert_eq!((shares.count(&parents, Running), status), (2, Queued));

    let nested = [(); 5].map(|()| shares.arrive_nested(1, parents[0]).0);
    assert_eq!([Running, Queued, TurnedAway].map(|status| shares.count(&nested, status)), [2, 3, 0]);
    assert!(shares.grow(nested[0], bytes(900)), "it has a reserve of its own");
    shares.remove(nested[0]);
    assert_eq!([shares.status(nested[2]), shares.status(root)], [Running, Queued]);

    nested[1..].iter().chain(&parents).chain([&root]).for_each(|key| shares.remove(*key));
    assert_eq!(shares.load(0), Load { memory_budget: 0, memory_reserved: 0, running: 0, queued: 0 });
    assert_eq!((shares.plugins[1].slots, shares.plugins[1].queued), (0, 0));
}

#[test]
fn a_stalled_call_does_not_keep_a_slot_from_the_child_of_the_reserves_holder() {
    let mut shares = shares(10, 1, 10, false);
    let [parent, other] = [0, 1].map(|plugin| shares.arrive(plugin, "a", bytes(1)).0);
    assert_eq!([parent, other].map(|key| shares.grow(key, bytes(2000))), [true, false]);
    let (child, _) = shares.arrive_nested(1, parent);
    assert_eq!([shares.status(other), shares.status(child)], [Running, Queued]);
    let helper = shares.add_helper(parent);
    assert!(shares.grow(helper, bytes(2000)), "a helper has another reserve");
    shares.remove(other);
    assert_eq!(shares.status(child), Running);
}
