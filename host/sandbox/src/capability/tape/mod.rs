//! Records what one call gets from outside its sandbox, or gives that to the call again.
//!
//! A recording has two parts. Its case holds the input, HTTP replies, files and keys, which fit any version of the
//! plugin. Its events hold what only the same code asks for in the same order: each reading of a clock, how many bytes
//! each read gave, which of several things was ready first. With both, a guest takes the very same steps.

mod files;
mod hiding;
mod http;
mod io;
mod keeping;
mod recording;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toolcell_engine::Outcome;

pub(super) use self::files::Depth;
pub use self::http::{HTTP_ERRORS, NO_REPLY};
pub(super) use self::io::link;
pub use self::keeping::Recorder;
pub(super) use self::recording::Blob;
use self::recording::{CallMock, CaseDraft, Event};
pub use self::recording::{Ending, Recording};

/// The most that one recording holds.
const MAX_BYTES: usize = 4 << 20;
/// What each entry counts for, beside its content.
const ENTRY_BYTES: usize = 32;
/// The bucket that the SDKs use, and the only one that a case can fill.
const CASE_BUCKET: &str = "default";

/// Goes with one call that is recorded or replayed.
pub struct Tape {
    /// Where the guest's random numbers come from.
    pub(super) seed: [u8; 32],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// None in a replay, and once the recording is given up.
    draft: Option<Draft>,
    /// Why it was given up.
    loss: Option<&'static str>,
    to_replay: VecDeque<Event>,
    fuel: u64,
    ending: Option<Ending>,
}

#[derive(Default)]
struct Draft {
    case: CaseDraft,
    events: Vec<Event>,
    bytes: usize,
    /// The paths and keys whose earlier state is known, or no longer there to be seen.
    settled: HashSet<String>,
    /// The paths that are in the case without their content, each with its length at the time.
    glimpsed: HashMap<String, u64>,
}

impl Tape {
    fn recording(case: CaseDraft) -> Arc<Self> {
        let bytes = serde_json::to_vec(&case).map_or(0, |json| json.len());
        let state = State { draft: Some(Draft { case, ..Draft::default() }), ..State::default() };
        let tape = Self { seed: rand::random(), state: state.into() };
        tape.write(bytes, |_| ());
        Arc::new(tape)
    }

    /// Gives a guest the random numbers that follow from `seed`.
    pub fn seeded(seed: [u8; 32]) -> Arc<Self> {
        Arc::new(Self { seed, state: Mutex::default() })
    }

    /// Also gives it the events of `recording`, for as long as it asks for the same things in the same order.
    pub fn replaying(seed: [u8; 32], recording: &Recording) -> Arc<Self> {
        let state = State { to_replay: recording.events.clone().into(), ..State::default() };
        Arc::new(Self { seed, state: state.into() })
    }

    /// How the call ended, if it ran.
    pub fn ending(&self) -> Option<Ending> {
        self.state.lock().ending.clone()
    }

    pub(crate) fn note_fuel(&self, fuel: u64) {
        self.state.lock().fuel = fuel;
    }

    pub(crate) fn end(&self, outcome: &Outcome) {
        let ending = Ending::of(outcome, self.state.lock().fuel);
        self.write(ending.text.len() + ending.structured.as_ref().map_or(0, String::len), |_| ());
        self.state.lock().ending = Some(ending);
    }

    /// Changes the recording, which grows by about `bytes`. None if there is no recording, or no room in it.
    fn write<T>(&self, bytes: usize, change: impl FnOnce(&mut Draft) -> T) -> Option<T> {
        let mut state = self.state.lock();
        let draft = state.draft.as_mut()?;
        draft.bytes = draft.bytes.saturating_add(bytes).saturating_add(ENTRY_BYTES);
        if draft.bytes <= MAX_BYTES {
            return Some(change(draft));
        }
        drop(state);
        self.give_up("it read or gave more than the 4 MiB that a recording holds");
        None
    }

    fn give_up(&self, why: &'static str) {
        let mut state = self.state.lock();
        if state.draft.take().is_some() {
            state.loss = Some(why);
        }
    }

    fn is_recording(&self) -> bool {
        self.state.lock().draft.is_some()
    }

    /// What the recorded call got here. A guest that has gone another way gets no more events.
    pub(crate) fn replayed<T: DeserializeOwned>(&self, kind: &str) -> Option<T> {
        let events = &mut self.state.lock().to_replay;
        let next = events.pop_front().filter(|event| event.0 == kind);
        let value = next.and_then(|event| serde_json::from_value(event.1).ok());
        if value.is_none() {
            events.clear();
        }
        value
    }

    pub(crate) fn note(&self, kind: &str, value: &impl Serialize) {
        if self.is_recording() {
            let value = serde_json::to_value(value).unwrap_or_default();
            self.write(value.to_string().len(), |draft| draft.events.push(Event(kind.to_owned(), value)));
        }
    }

    /// What the guest gets in place of `live`.
    pub(crate) fn exact<T: Serialize + DeserializeOwned>(&self, kind: &str, live: T) -> T {
        self.note(kind, &live);
        self.replayed(kind).unwrap_or(live)
    }

    pub(super) fn note_time(&self, since_1970: std::time::Duration) {
        if let Some(draft) = &mut self.state.lock().draft {
            let time = std::time::UNIX_EPOCH + since_1970;
            draft.case.now.get_or_insert_with(|| humantime::format_rfc3339_nanos(time).to_string());
        }
    }

    /// Those of `keys` whose earlier value the recording still lacks. It is then taken to have them.
    pub(super) fn take_unseen_keys(&self, bucket: &str, keys: &[String]) -> Vec<String> {
        let unseen = |draft: &mut Draft| {
            let keys =
                keys.iter().filter(|key| bucket == CASE_BUCKET && draft.settled.insert(format!("kv:{key}")));
            keys.cloned().collect()
        };
        self.write(keys.iter().map(String::len).sum(), unseen).unwrap_or_default()
    }

    pub(super) fn note_stored(&self, key: String, value: Vec<u8>) {
        self.write(value.len(), |draft| draft.case.kv.insert(key, value.into()));
    }

    /// A listing tells only that the key is there. A read may add its value later.
    pub(super) fn note_listed(&self, bucket: &str, key: &str) {
        self.write(key.len(), |draft| {
            if bucket == CASE_BUCKET && !draft.settled.contains(&format!("kv:{key}")) {
                draft.case.kv.entry(key.to_owned()).or_default();
            }
        });
    }

    pub(super) fn note_call(&self, ticket: u32, tool: &str, input: &str) {
        // A case can have no mock for a call whose name or input the host refuses.
        let is_name = !tool.is_empty()
            && tool.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if is_name && toolcell_wire::parse_exact(input.as_bytes()).is_ok_and(|input| input.is_object()) {
            let mock = CallMock { ticket, tool: tool.into(), input: input.into(), ..CallMock::default() };
            self.write(tool.len() + input.len(), |draft| draft.case.calls.push(mock));
        }
    }

    /// `outcome` is the text and the structured output, or the error's code and message.
    pub(super) fn note_call_ended(&self, ticket: u32, outcome: Result<(&str, Option<&str>), (&str, &str)>) {
        let (text, structured, error) = match outcome {
            Ok((text, structured)) => (Some(text), structured, None),
            Err((code @ ("timeout" | "crashed"), _)) => (None, None, Some(code)),
            Err((code @ ("invalid_input" | "denied"), message)) => (Some(message), None, Some(code)),
            Err((_, message)) => (Some(message), None, Some("tool_error")),
        };
        self.write([text, structured].into_iter().flatten().map(str::len).sum(), |draft| {
            if let Some(mock) = draft.case.calls.iter_mut().rfind(|mock| mock.ticket == ticket) {
                [mock.text, mock.structured, mock.error] =
                    [text, structured, error].map(|it| it.map(Into::into));
            }
        });
    }
}

/// [`Tape::exact`], for a call that may have no tape.
pub(crate) fn exact<T: Serialize + DeserializeOwned>(tape: Option<&Tape>, kind: &str, live: T) -> T {
    match tape {
        Some(tape) => tape.exact(kind, live),
        None => live,
    }
}
