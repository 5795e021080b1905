//! A case's mocks as they are used up, in order.

use http::{HeaderMap, Response};
use parking_lot::Mutex;
use toolcell_policy::Target;

use crate::cases::{Mock, shown};

pub(super) struct Script {
    mocks: Vec<Mock>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    used: usize,
    /// The first request that no mock answered. Later ones are not kept, since they follow from its failure.
    unmatched: Option<String>,
}

impl Script {
    pub(super) fn new(mocks: Vec<Mock>) -> Self {
        Self { mocks, progress: Mutex::default() }
    }

    /// The request that no mock answered, or else the mocks that no request used.
    pub(super) fn failures(&self) -> Vec<String> {
        let progress = self.progress.lock();
        let unused =
            |mock: &Mock| format!("http: the mock at {} was never used: {}", mock.place, shown(&mock.target));
        match &progress.unmatched {
            Some(failure) => vec![failure.clone()],
            None => self.mocks[progress.used..].iter().map(unused).collect(),
        }
    }

    pub(super) fn answer(
        &self,
        target: &Target,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Response<Vec<u8>>> {
        let mut progress = self.progress.lock();
        let failure =
            match self.mocks.get(progress.used).map(|mock| (mock, mock.objection(target, headers, body))) {
                Some((mock, None)) => {
                    progress.used += 1;
                    return Some(mock.response.clone());
                }
                Some((mock, Some(objection))) => {
                    format!(
                        "http: {} does not match the next mock, at {}: {objection}",
                        shown(target),
                        mock.place
                    )
                }
                None => format!("http: no mock is left for {}; add a [[case.http]] for it", shown(target)),
            };
        progress.unmatched.get_or_insert(failure);
        None
    }
}
