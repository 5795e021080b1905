//! Calls an exported function, and turns its result into the outcome that a native plugin would give.

use std::sync::Arc;

use toolcell_engine::output::{Content, Failure, FailureKind, Output};
use toolcell_policy::Limits;
use wasmtime::Store;
use wasmtime::component::Val;

use super::schema::RESULT;
use super::shape::{Form, Returns, WitType};
use super::{Function, Plain, from_json, to_json};
use crate::capability::{Copies, InstanceState};
use crate::instance::{Job, Linked};

/// The bytes that the `String` of one name takes in the host, with its allocation.
const NAME_BYTES: usize = 56;

/// The bytes that a byte of the guest's, or of JSON, can take in the host as part of a list.
const LIST_EXPANSION: u64 = size_of::<Val>() as u64;

/// The bytes that a byte of text can take in JSON.
const ESCAPE_EXPANSION: u64 = 6;

impl Plain {
    /// A call of the function that `tool` stands for.
    pub(crate) fn prepare(&self, tool: &str, input: String) -> Result<Invocation, Failure> {
        let unknown = || failure(FailureKind::InvalidInput, format!("there is no function `{tool}`"));
        Ok(Invocation { function: Arc::clone(self.functions.get(tool).ok_or_else(unknown)?), input })
    }
}

pub(crate) struct Invocation {
    function: Arc<Function>,
    input: String,
}

impl Job for Invocation {
    type Output = Result<Output, Failure>;

    // The result must take no more of the host's memory than the guest may have of its own.
    fn copies(&self, limits: &Limits) -> Copies {
        let signature = &self.function.signature;
        let shapes = || {
            let sides = signature.err.iter().chain([&signature.ok]);
            sides.filter_map(|side| if let Returns::Json(shape) = side { Some(shape) } else { None })
        };
        let undercount = shapes().map(|shape| undercount(shape, false)).max().unwrap_or(1) as u64;
        let expansion = |shape| if has_list(shape) { LIST_EXPANSION * undercount } else { ESCAPE_EXPANSION };
        Copies {
            max: limits.memory / undercount,
            expansion: shapes().map(expansion).max().unwrap_or(1),
            arguments: (self.input.len() as u64 * LIST_EXPANSION).min(limits.memory),
        }
    }

    async fn run(self, code: &Linked, store: &mut Store<InstanceState>) -> wasmtime::Result<Self::Output> {
        let Self { function, input } = self;
        let (signature, limit) = (&function.signature, store.data().plugin.limits.memory);
        let arguments = match from_json::arguments(&signature.parameters, &{ input }, limit) {
            Ok(arguments) => arguments,
            Err(error) => return Ok(Err(failure(FailureKind::InvalidInput, error.to_string()))),
        };
        let instance = code.instance.instantiate_async(&mut *store).await?;
        store.data_mut().note_started();
        let below = |parent: Option<_>, name: &Arc<str>| {
            code.instance.component().get_export_index(parent.as_ref(), &**name).map(Some)
        };
        let index = function.path.iter().try_fold(None, below).flatten();
        let callee = index.and_then(|index| instance.get_func(&mut *store, index));
        let callee = callee.ok_or_else(|| wasmtime::format_err!("the export is not a function"))?;
        let has_result = signature.err.is_some() || !matches!(signature.ok, Returns::Nothing);
        let mut results = vec![Val::Bool(false); usize::from(has_result)];
        callee.call_async(store, &arguments, &mut results).await?;
        drop(arguments);
        Ok(match (results.pop(), &signature.err) {
            (Some(Val::Result(Err(error))), Some(err)) => {
                Err(failure(FailureKind::Failed, message(err, error.map(|it| *it), limit)?))
            }
            (Some(Val::Result(Ok(value))), Some(_)) => Ok(output(&signature.ok, value.map(|it| *it), limit)?),
            (value, _) => Ok(output(&signature.ok, value, limit)?),
        })
    }
}

fn output(returns: &Returns, value: Option<Val>, limit: u64) -> wasmtime::Result<Output> {
    let (content, structured) = match (returns, value) {
        (Returns::Json(shape), Some(value)) => {
            let key = (!shape.is_record()).then_some(RESULT);
            (Vec::new(), Some(to_json::text(key, shape, &value, limit)?))
        }
        (_, Some(Val::String(text))) => (vec![Content::Text(text)], None),
        _ => (Vec::new(), None),
    };
    Ok(Output { content, structured, usage: Vec::new() })
}

fn message(returns: &Returns, value: Option<Val>, limit: u64) -> wasmtime::Result<String> {
    match (returns, value) {
        (Returns::Json(shape), Some(value)) => to_json::text(None, shape, &value, limit),
        (_, Some(Val::String(text))) => Ok(text),
        _ => Ok(String::new()),
    }
}

fn failure(kind: FailureKind, message: String) -> Failure {
    Failure { kind, message, usage: Vec::new() }
}

fn has_list(shape: &WitType) -> bool {
    match &shape.kind {
        Form::List(_) | Form::Bytes => true,
        Form::Option(inner) => has_list(inner),
        Form::Tuple(items) => items.iter().any(has_list),
        Form::Record(fields) => fields.iter().any(|field| has_list(&field.holds)),
        Form::Choice(_, cases) => cases.iter().flat_map(|case| &case.holds).any(has_list),
        _ => false,
    }
}

/// The most bytes that a value can take in the host for each byte that wasmtime counts against a copy.
///
/// wasmtime counts a name's letters, but not its `String` or any spare capacity. That matters only in a list.
fn undercount(shape: &WitType, is_in_list: bool) -> usize {
    let with_names =
        |count: usize| 1 + usize::from(is_in_list) * (count * NAME_BYTES).div_ceil(size_of::<Val>());
    // `collect` starts a vector with a capacity of four, and then doubles it.
    let with_room = |count: usize, each: usize| {
        let taken = (count.next_power_of_two().max(4) + 1) * each;
        if is_in_list { taken.div_ceil(count.max(1) * size_of::<Val>()) } else { 1 }
    };
    let of = |shape| undercount(shape, is_in_list);
    match &shape.kind {
        Form::List(item) => undercount(item, true),
        Form::Option(inner) => of(inner),
        Form::Tuple(items) => items.iter().map(of).fold(with_room(items.len(), size_of::<Val>()), usize::max),
        Form::Record(fields) => {
            let own = with_room(fields.len(), size_of::<Val>() + NAME_BYTES);
            fields.iter().map(|field| of(&field.holds)).fold(own, usize::max)
        }
        Form::Choice(_, cases) => {
            cases.iter().flat_map(|case| &case.holds).map(of).fold(with_names(1), usize::max)
        }
        Form::Flags(flags) => with_names(flags.len()),
        Form::String => 1 + usize::from(is_in_list),
        Form::Bool | Form::Integer(_) | Form::Float32 | Form::Float64 | Form::Char | Form::Bytes => 1,
    }
}
