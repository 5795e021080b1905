//! All the calls of one model turn.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolcell_policy::{Caller, ToolSearch};
use toolcell_wire::{Answer, Call, Format, Room, Turn, write_answers_within};

use crate::approval::Refusal;
use crate::catalog::Tool;
use crate::conversation::{LIMIT_REACHED, Offer, Scene};
use crate::pipeline::CallOptions;
use crate::runtime::Runtime;
use crate::seal::{ErrorCode, ToolError, ToolResult};
use crate::unrun::{Asked, full_name};

/// Calls past this many in one turn are answered with `overloaded`.
pub const MAX_CALLS_PER_TURN: usize = 128;

/// Of one plugin, so that one turn does not crowd out other clients.
const MAX_AT_ONCE: usize = 16;

/// No API takes a request with more, so more is not held in memory either.
const MAX_MEDIA_BYTES: usize = 24 << 20;

pub(crate) enum Step<'a> {
    Run(&'a Tool, Option<&'a Offer>, Asked<'a>),
    Search(Asked<'a>),
    /// It is on record already.
    Refuse(ErrorCode, String),
}

/// What a call's name stands for.
pub(crate) enum Target<'a> {
    Tool(&'a Tool, Option<&'a Offer>),
    Search,
}

pub(crate) enum Outcome {
    Ran(Box<ToolResult>),
    NotRun(ToolError, [String; 1]),
}

impl Outcome {
    fn not_run(code: ErrorCode, message: &str) -> Self {
        Self::NotRun(ToolError { code, message: message.to_owned() }, [code.note(message)])
    }
}

/// Answers each of `calls` with the same error. It records none: see [`Runtime::record_unrun_calls`].
pub fn answer_unrun(format: Format, calls: &[Call], code: ErrorCode, advice: &str) -> Value {
    let outcomes: Vec<_> = calls.iter().map(|_| Outcome::not_run(code, advice)).collect();
    answers(format, calls, &outcomes, &mut Room::default())
}

pub(crate) fn answers(format: Format, calls: &[Call], outcomes: &[Outcome], room: &mut Room) -> Value {
    let answers = calls.iter().zip(outcomes).map(|(call, outcome)| match outcome {
        Outcome::Ran(result) => result.answer(call),
        Outcome::NotRun(_, notes) => Answer { call, blocks: &[], is_error: true, fence: None, notes },
    });
    write_answers_within(format, &answers.collect::<Vec<_>>(), room)
}

impl Runtime {
    /// Whether `call` is for one of the tools that `caller` may use here.
    pub fn has_tool_for(&self, caller: &Caller, call: &Call) -> bool {
        self.target_of(caller, call).is_some()
    }

    // A toolset's member may share its name with one of our tools, and is not that tool.
    fn target_of(&self, caller: &Caller, call: &Call) -> Option<Target<'_>> {
        self.target(caller, &call.name, None).filter(|_| call.toolset.is_none())
    }

    pub(crate) fn target<'a>(
        &'a self,
        caller: &Caller,
        name: &str,
        offer: Option<&'a Offer>,
    ) -> Option<Target<'a>> {
        // A `toolcell_call` that is still one could not be unwrapped, and is refused for its input.
        if self.is_for_search(name) {
            return Some(Target::Search);
        }
        Some(Target::Tool(self.tool(caller, name)?, offer))
    }

    /// Answers every call of `turn`, and gives what to append to the conversation.
    ///
    /// Read-only calls run side by side. Any other waits for all before it, and all after it wait
    /// for it, so that a turn can write a file and then read it.
    pub async fn execute(
        &self,
        caller: &Caller,
        format: Format,
        mut turn: Turn,
        options: CallOptions,
    ) -> Value {
        self.unwrap_calls(caller, None, &mut turn.calls).await;
        let steps = self.plan(caller, &mut turn, &[], |_, call| Ok(self.target_of(caller, call)));
        let outcomes = self.run_steps(caller, steps, options, None).await;
        answers(format, &turn.calls, &outcomes, &mut Room::default())
    }

    /// Decides what to do with each call, and takes its input. `find` is given each call with its index.
    pub(crate) fn plan<'a>(
        &'a self,
        caller: &'a Caller,
        turn: &mut Turn,
        offers: &[Offer],
        find: impl Fn(usize, &Call) -> Result<Option<Target<'a>>, Refusal>,
    ) -> Vec<Step<'a>> {
        let (halt, count) = (turn.halt, turn.calls.len());
        let steps = turn.calls.iter_mut().enumerate().map(|(index, call)| {
            let (code, advice) = match (find(index, call), halt) {
                (Err(refusal), _) => refusal,
                (_, Some(halt)) => (ErrorCode::InvalidInput, halt.advice().to_owned()),
                _ if index >= MAX_CALLS_PER_TURN => (
                    ErrorCode::Overloaded,
                    format!(
                        "Only the first {MAX_CALLS_PER_TURN} calls of a turn are run. Make this one again."
                    ),
                ),
                (Ok(None), _) => {
                    (ErrorCode::InvalidInput, self.unknown(caller, &full_name(call)).to_string())
                }
                (Ok(Some(target)), _) => match (target, &mut call.input) {
                    (_, Err(reason)) => (ErrorCode::InvalidInput, reason.clone()),
                    (Target::Tool(tool, offer), Ok(input)) => {
                        let mut input = input.take();
                        offer.inspect(|offer| offer.remove_command(&mut input));
                        return Step::Run(tool, offer, Asked::new(self, caller, tool.name(), input));
                    }
                    (Target::Search, Ok(input)) => {
                        return Step::Search(Asked::new(self, caller, ToolSearch::SEARCH, input.take()));
                    }
                },
            };
            if index < MAX_CALLS_PER_TURN {
                self.record_unrun_calls(caller, offers, std::slice::from_ref(call), code, &advice);
            } else if index == MAX_CALLS_PER_TURN {
                self.record_count(caller, count - index, Some((code, &advice)));
            }
            Step::Refuse(code, advice)
        });
        steps.collect()
    }

    pub(crate) async fn run_steps(
        &self,
        caller: &Caller,
        steps: Vec<Step<'_>>,
        options: CallOptions,
        scene: Option<&Scene<'_>>,
    ) -> Vec<Outcome> {
        // A turn waits for its own calls here. In the host's queues they would time out.
        let (mut shares, is_alone) = (HashMap::new(), steps.len() == 1);
        for step in steps.iter().filter(|_| !is_alone) {
            if let Step::Run(Tool { plugin, .. }, ..) = step {
                let share = plugin.sandboxed.concurrency().min(MAX_AT_ONCE);
                shares.entry(plugin.name()).or_insert_with(|| Semaphore::new(share));
            }
        }
        let (shares, slots, media_bytes) =
            (&shares, &Semaphore::new(self.host.concurrency), &AtomicUsize::new(0));
        let run = |step| async move {
            match step {
                Step::Refuse(code, message) => Outcome::not_run(code, &message),
                Step::Search(asked) => {
                    Outcome::Ran(Box::new(Box::pin(self.search(caller, asked.hand_over())).await))
                }
                Step::Run(tool, offer, asked) => {
                    let _place = match scene.zip(offer) {
                        Some((scene, offer)) => scene.wait_in_line(offer).await,
                        None => None,
                    };
                    let _turn = match shares.get(tool.plugin.name()) {
                        Some(share) => Some((share.acquire().await, slots.acquire().await)),
                        None => None,
                    };
                    let particulars = match scene.zip(offer) {
                        Some((scene, _)) if Instant::now() >= scene.deadline => {
                            asked.refuse(ErrorCode::Timeout, LIMIT_REACHED);
                            return Outcome::not_run(ErrorCode::Timeout, LIMIT_REACHED);
                        }
                        Some((scene, offer)) => scene.particulars(tool, offer),
                        None => self.particulars(caller, tool, options),
                    };
                    let mut result = self.call_tool(caller, tool, asked.hand_over(), particulars).await;
                    if let Some((scene, offer)) = scene.zip(offer) {
                        scene.count(offer, &result);
                    }
                    if media_bytes.fetch_add(result.media_bytes(), Relaxed) > MAX_MEDIA_BYTES {
                        result.drop_media();
                    }
                    Outcome::Ran(Box::new(result))
                }
            }
        };
        let (mut outcomes, mut side_by_side) = (Vec::with_capacity(steps.len()), Vec::new());
        for step in steps {
            if is_alone || matches!(&step, Step::Run(tool, ..) if !tool.is_read_only()) {
                outcomes.extend(join_all(std::mem::take(&mut side_by_side)).await);
                outcomes.push(run(step).await);
            } else {
                side_by_side.push(run(step));
            }
        }
        outcomes.extend(join_all(side_by_side).await);
        outcomes
    }
}
