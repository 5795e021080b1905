use super::*;

const TICK: Duration = Duration::from_millis(1);

/// Lets calls spin for 6,000 ticks of a simulated clock, and returns how many ticks each ran.
fn spin(cores: usize, calls: &[(&str, &str)]) -> Vec<usize> {
    let (cores, mut now) = (Cores::new(cores), Instant::now());
    let claims: Vec<_> = calls.iter().map(|(caller, plugin)| cores.claim(caller, plugin, now)).collect();
    let (mut ticks, mut is_running) = (vec![0; calls.len()], vec![false; calls.len()]);
    for _ in 0..6000 {
        // Those that ran ask first, and those that they woke after them.
        for was_running in [true, false] {
            for (claim, is_running) in claims.iter().zip(&mut is_running).filter(|it| *it.1 == was_running) {
                if !was_running {
                    claim.resume(now);
                }
                *is_running = claim.poll_turn(Waker::noop(), now).is_ready();
            }
        }
        ticks.iter_mut().zip(&is_running).for_each(|(ticks, is_running)| *ticks += usize::from(*is_running));
        now += TICK;
    }
    ticks
}

#[track_caller]
fn assert_near(ticks: &[usize], each: usize) {
    assert!(ticks.iter().all(|ticks| ticks.abs_diff(each) <= each / 8), "{ticks:?}, and not {each}");
}

#[test]
fn time_is_split_among_callers_then_plugins_then_calls() {
    let calls = [&[("a", "spin"); 10][..], &[("b", "spin"); 3], &[("b", "files")]].concat();
    let ticks = spin(1, &calls);
    assert_near(&ticks[..10], 300);
    assert_near(&ticks[10..13], 500);
    assert_near(&ticks[13..], 1500);
}

#[test]
fn one_call_beside_many_of_another_plugin_gets_a_whole_core_and_no_core_idles() {
    let ticks = spin(4, &[&[("", "files")][..], &[("", "spin"); 30]].concat());
    assert_near(&ticks[..1], 6000);
    assert_near(&ticks[1..], 600);
}

#[test]
fn a_newcomer_goes_first_and_a_call_that_waits_blocks_or_ends_gives_up_its_core() {
    let (cores, mut now) = (Cores::new(1), Instant::now());
    let [first, second, third] = [(); 3].map(|()| cores.claim("", "spin", now));
    let runs = |claim: &CoreClaim, now| {
        claim.resume(now);
        claim.poll_turn(Waker::noop(), now).is_ready()
    };
    assert_eq!([&first, &second, &third].map(|claim| runs(claim, now)), [true, false, false]);
    first.suspend(now);
    assert!(runs(&second, now));
    now += BLOCKED_AFTER + TICK;
    cores.take_back_from_blocked(now);
    assert!(runs(&third, now) && !runs(&first, now));
    drop(third);
    assert!(runs(&first, now));
    assert!(first.poll_turn(Waker::noop(), now + MAX_CREDIT).is_ready());
    now += MAX_CREDIT;
    assert!(runs(&cores.claim("", "files", now), now));
}

#[test]
fn a_burst_starts_no_more_calls_than_can_make_progress_and_holds_back_nobody_else() {
    let (cores, mut now) = (Cores::new(1), Instant::now());
    let arrive = || {
        let claim = cores.claim_if_backlogged("a", "spin").unwrap_or_else(|| cores.claim("a", "spin", now));
        _ = claim.poll_turn(Waker::noop(), now);
        claim
    };
    let mut claims: Vec<_> = (0..50).map(|_| arrive()).collect();
    assert!(
        cores.claim_if_backlogged("a", "echo").is_none() && cores.claim_if_backlogged("b", "spin").is_none()
    );
    let mut those_that_run = |claims: &[CoreClaim]| {
        let mut has_run = vec![false; claims.len()];
        for _ in 0..500 {
            now += TICK;
            for (claim, has_run) in claims.iter().zip(&mut has_run) {
                *has_run |= claim.poll_turn(Waker::noop(), now).is_ready();
            }
        }
        has_run.iter().take_while(|has_run| **has_run).count()
    };
    assert_eq!(those_that_run(&claims), BACKLOG_PER_CORE + 1);
    claims.drain(..40);
    assert_eq!(those_that_run(&claims), 10);
}
