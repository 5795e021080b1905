//! Counts the model tokens that callers and users spend, and holds them to their budgets.
//!
//! The store is the authority. A caller with a budget is checked against it before each request to a model, and that
//! request is stored before its reply is used. So replicas overspend only by the requests that were under way.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use toolcell_policy::{Budget, Caller};
use toolcell_store::{Owner, Spent, Store, StoreError};

use crate::conversation::Requester;

/// What callers without a budget spend is written together, this long after the first of it.
const WRITE_DELAY: Duration = Duration::from_secs(1);
const HOUR: u64 = 3600;
/// No request takes this many tokens, and an upstream that says so must not make a sum overflow.
const MAX_TOKENS: u64 = 1_000_000_000;

/// What asked the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spender {
    /// A round of the gateway.
    Gateway,
    /// A plugin with a `models` grant.
    Plugin,
}

/// The tokens of one or more requests to a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct ModelTokens {
    /// Cached tokens included.
    pub input: u64,
    /// Thinking included.
    pub output: u64,
}

impl ModelTokens {
    pub(crate) fn add(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input.min(MAX_TOKENS));
        self.output = self.output.saturating_add(more.output.min(MAX_TOKENS));
    }

    pub(crate) fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

/// Why a model may not be asked.
#[derive(Debug)]
pub enum NoBudget {
    /// A budget is used up.
    Spent {
        /// Which one, as the subject of a sentence that starts in lower case.
        what: String,
        /// The time until its next period.
        wait: Duration,
    },
    /// The database failed, so nobody knows what is left.
    Unknown,
}

/// What one process has counted of a caller since it started.
#[derive(Clone, Debug, Default)]
pub struct CallerCounts {
    /// The tokens that it spent.
    pub tokens: BTreeMap<Spender, ModelTokens>,
    /// How often a budget kept it from asking a model.
    pub refusals: u64,
}

/// The spending of all callers.
pub struct Budgets {
    store: Arc<dyn Store>,
    /// By the hour's start, in seconds.
    unwritten: Mutex<HashMap<(Owner, u64), ModelTokens>>,
    /// Held during a write, so that whoever gets it next knows that all earlier spending is stored or still unwritten.
    writing: tokio::sync::Mutex<()>,
    is_write_planned: AtomicBool,
    counts: Mutex<BTreeMap<Arc<str>, CallerCounts>>,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn has_budget(caller: &Caller) -> bool {
    caller.budget().or(caller.user_budget()).is_some()
}

/// The start of the period that `now` is in, as the store takes it. Without a budget, no hour counts.
fn start(budget: Option<Budget>, now: u64) -> i64 {
    budget.map_or(i64::MAX, |budget| budget.period_at(now).start as i64 * 1000)
}

impl Budgets {
    /// Counts in `store`.
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        let (unwritten, writing, is_write_planned, counts) = Default::default();
        Arc::new(Self { store, unwritten, writing, is_write_planned, counts })
    }

    /// Whether the requester's caller and user both have tokens left.
    pub async fn check(self: &Arc<Self>, requester: &Requester) -> Result<(), NoBudget> {
        if has_budget(&requester.caller) { Box::pin(self.check_stored(requester)).await } else { Ok(()) }
    }

    async fn check_stored(self: &Arc<Self>, requester: &Requester) -> Result<(), NoBudget> {
        let (budgets, now) = ([requester.caller.budget(), requester.caller.user_budget()], now());
        if !self.write().await {
            return Err(NoBudget::Unknown);
        }
        let spent = self.store.spent(&requester.owner(), budgets.map(|budget| start(budget, now))).await;
        let spent = spent.inspect_err(|error| tracing::error!("cannot read a budget: {error}"));
        let each = budgets.into_iter().zip(spent.map_err(|_| NoBudget::Unknown)?).zip(["caller", "user"]);
        let used_up = each
            .filter_map(|((budget, spent), whose)| Some((budget.filter(|it| spent >= it.tokens)?, whose)));
        let Some((budget, whose)) = used_up.max_by_key(|(budget, _)| budget.period_at(now).end) else {
            return Ok(());
        };
        self.counts.lock().entry(requester.caller.name().into()).or_default().refusals += 1;
        let wait = Duration::from_secs(budget.period_at(now).end - now);
        Err(NoBudget::Spent { what: format!("this {whose}'s budget of {budget}"), wait })
    }

    /// Counts a request to a model. It does not wait, so a request that is cancelled can be counted too.
    pub fn spend(self: &Arc<Self>, requester: &Requester, spender: Spender, tokens: ModelTokens) {
        let (owner, now) = (requester.owner(), now());
        self.counts
            .lock()
            .entry(Arc::clone(&owner.caller))
            .or_default()
            .tokens
            .entry(spender)
            .or_default()
            .add(tokens);
        self.unwritten.lock().entry((owner, now - now % HOUR)).or_default().add(tokens);
        if has_budget(&requester.caller) {
            self.spawn(async |budgets| _ = budgets.write_now().await);
        } else {
            self.plan_write();
        }
    }

    /// Waits until other replicas can see what `caller` has spent, if it has a budget.
    pub async fn settle(self: &Arc<Self>, caller: &Caller) {
        if has_budget(caller) {
            self.write().await;
        }
    }

    /// Stores all that is counted so far, and says whether that worked. Call it before the process exits.
    pub async fn write(self: &Arc<Self>) -> bool {
        // On a task, since a write that is cancelled would lose what it has taken.
        tokio::spawn(Arc::clone(self).write_now()).await.unwrap_or(false)
    }

    async fn write_now(self: Arc<Self>) -> bool {
        let _writing = self.writing.lock().await;
        let taken = std::mem::take(&mut *self.unwritten.lock());
        if taken.is_empty() {
            return true;
        }
        let amounts = taken.iter().map(|((Owner { caller, user }, hour), &ModelTokens { input, output })| {
            let (caller, user) = (caller.to_string(), user.as_deref().map(str::to_owned));
            (*hour as i64 * 1000, Spent { caller, user, input, output })
        });
        let Err(error) = self.store.add_spending(amounts.collect()).await else { return true };
        tracing::error!("cannot store what callers have spent, and will try again: {error}");
        let mut unwritten = self.unwritten.lock();
        taken.into_iter().for_each(|(key, tokens)| unwritten.entry(key).or_default().add(tokens));
        self.plan_write();
        false
    }

    fn plan_write(self: &Arc<Self>) {
        if !self.is_write_planned.swap(true, SeqCst) {
            self.spawn(async |budgets| {
                tokio::time::sleep(WRITE_DELAY).await;
                budgets.is_write_planned.store(false, SeqCst);
                budgets.write_now().await;
            });
        }
    }

    /// A request that is dropped as the process exits has no runtime left.
    fn spawn<F: Future<Output = ()> + Send + 'static>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(work(Arc::clone(self)));
        }
    }

    /// What `caller` has spent in the current period of its `budget`, over all replicas.
    pub async fn spent_of_budget(&self, caller: &Caller) -> Result<u64, StoreError> {
        let owner = Owner { caller: caller.name().into(), user: None };
        Ok(self.store.spent(&owner, [start(caller.budget(), now()), i64::MAX]).await?[0])
    }

    /// What this process has counted, by caller.
    pub fn counts(&self) -> BTreeMap<Arc<str>, CallerCounts> {
        self.counts.lock().clone()
    }
}
