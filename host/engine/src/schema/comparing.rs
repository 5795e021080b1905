//! What the validator's comparisons cost. It works on 64-bit integers directly, and makes exact fractions of
//! other numbers anew for each comparison.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

use serde_json::{Number, Value};
use toolcell_wire::Decimal;

use super::cost::{Result, StepsLeft};

/// JSON writers give any `f64` in at most `F64_CHARACTERS` characters, with an exponent up to `F64_EXPONENT`.
const F64_CHARACTERS: usize = 25;
const F64_EXPONENT: usize = 324;
/// The steps that it takes to make an exact fraction of even the shortest number.
const FRACTION_STEPS: usize = 32;
/// For `uniqueItems`, the validator compares every pair of up to this many items, and hashes more.
const MAX_UNHASHED: usize = 15;

/// The steps for exact arithmetic on `number`, which are quadratic in its digits.
fn exact_steps(number: &Number) -> usize {
    let size = Decimal::of(number).size();
    FRACTION_STEPS + size.saturating_mul(size.saturating_add(128)) / 64
}

/// The steps that any keyword may take on a number with more digits than an `f64` has.
pub(super) fn long_number_steps(number: &Number) -> usize {
    let length = number.as_str().len();
    let is_short = length <= F64_CHARACTERS && Decimal::of(number).size() - length <= F64_EXPONENT;
    if is_short { 0 } else { exact_steps(number) }
}

pub(super) fn wholeness_steps(number: &Number) -> usize {
    if number.is_i64() || number.is_u64() { 0 } else { exact_steps(number) }
}

fn equality_steps(left: &Number, right: &Number) -> usize {
    if left.is_i64() && right.is_i64() { 0 } else { exact_steps(left) + exact_steps(right) }
}

pub(super) fn division_steps(number: &Number, divisor: &Number) -> usize {
    equality_steps(number, divisor).max(FRACTION_STEPS)
}

pub(super) fn limit_steps(number: &Number, limit: &Number) -> usize {
    let is_integer = |number: &Number| number.is_i64() || number.is_u64();
    // An integer limit is compared with the number's `f64`, unless that equals the limit or exceeds 64 bits.
    let rounds_clear =
        || number.as_f64().is_some_and(|it| it.abs() < i64::MAX as f64 && Some(it) != limit.as_f64());
    if is_integer(limit) && (is_integer(number) || rounds_clear()) {
        return 0;
    }
    exact_steps(number) + exact_steps(limit)
}

/// Spends what the comparisons of `enum` and `const` take. Reading the options is charged separately.
pub(super) fn of_choosing(options: &[Value], value: &Value, budget: &mut StepsLeft) -> Result<()> {
    if !value.is_string() {
        for option in options {
            if may_be_equal(value, option, budget)? && value == option {
                break;
            }
        }
    }
    Ok(())
}

/// Spends what the comparisons of `uniqueItems` take. They are quadratic only among items with equal hashes.
pub(super) fn of_finding_duplicates(items: &[Value], budget: &mut StepsLeft) -> Result<()> {
    if items.len() <= MAX_UNHASHED {
        for (index, item) in items.iter().enumerate() {
            items[..index].iter().try_for_each(|earlier| may_be_equal(earlier, item, budget).map(drop))?;
        }
        return Ok(());
    }
    let (keys, mut by_hash) = (RandomState::new(), HashMap::<u64, Vec<&Value>>::new());
    for item in items {
        let mut hasher = keys.build_hasher();
        hash(item, &keys, &mut hasher, budget)?;
        let (alike, mut is_duplicate) = (by_hash.entry(hasher.finish()).or_default(), false);
        for earlier in &*alike {
            is_duplicate |= may_be_equal(earlier, item, budget)? && *earlier == item;
        }
        if is_duplicate {
            break;
        }
        alike.push(item);
    }
    Ok(())
}

/// A hash that collides wherever the validator's does: it rounds numbers, and marks neither types nor array ends.
fn hash(value: &Value, keys: &RandomState, hasher: &mut impl Hasher, budget: &mut StepsLeft) -> Result<()> {
    match value {
        Value::Null => hasher.write_u64(0xC000_0001),
        Value::Bool(flag) => hasher.write_u64(u64::from(*flag)),
        Value::Number(number) => {
            // About one item in eight is compared with another by chance.
            budget.spend(wholeness_steps(number) / 4)?;
            if let Some(rounded) = number.as_f64() {
                hasher.write_u64(if rounded == 0.0 { 0 } else { rounded.to_bits() });
            }
        }
        Value::String(text) => text.hash(hasher),
        Value::Array(items) => items.iter().try_for_each(|item| hash(item, keys, hasher, budget))?,
        Value::Object(fields) => {
            let mut in_any_order = 0;
            for (key, field) in fields {
                let mut of_field = keys.build_hasher();
                key.hash(&mut of_field);
                hash(field, keys, &mut of_field, budget)?;
                in_any_order ^= of_field.finish();
            }
            hasher.write_u64(in_any_order);
        }
    }
    Ok(())
}

/// Spends what the validator takes to compare two values. Like it, this stops at the first difference.
fn may_be_equal(left: &Value, right: &Value, budget: &mut StepsLeft) -> Result<bool> {
    budget.spend(1)?;
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => {
            budget.spend(equality_steps(left, right))?;
            Ok(left.as_f64() == right.as_f64())
        }
        (Value::String(left), Value::String(right)) => {
            budget.spend(left.len().min(right.len()) / 16)?;
            Ok(left == right)
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            all_may_be_equal(left.iter().zip(right.iter().map(Some)), budget)
        }
        (Value::Object(left), Value::Object(right)) if left.len() == right.len() => {
            budget.spend(left.keys().map(|key| 1 + key.len() / 16).sum())?;
            let in_step = left.keys().zip(right.keys()).take_while(|(left, right)| left == right).count();
            // If the keys' order differs, the validator starts again, which doubles the work at each level.
            let again =
                left.iter().filter(|_| in_step < left.len()).map(|(key, field)| (field, right.get(key)));
            all_may_be_equal(left.values().zip(right.values().map(Some)).take(in_step).chain(again), budget)
        }
        _ => Ok(left == right),
    }
}

fn all_may_be_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, Option<&'a Value>)>,
    budget: &mut StepsLeft,
) -> Result<bool> {
    for (left, right) in pairs {
        if !right.map_or(Ok(false), |right| may_be_equal(left, right, budget))? {
            return Ok(false);
        }
    }
    Ok(true)
}
