//! Finds matching lines, at a known cost in fuel.
//!
//! The lazy DFA is cheap, but gives up on `\b` beside non-ASCII text and on patterns with too many
//! states. The PikeVM always answers, at a hundred times the cost. `regex` would switch between them
//! unseen and for a whole file; here the slow engine gets single lines, and is charged for them.

use std::error::Error as _;
use std::ops::Range;

use memchr::{memchr, memrchr};
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::syntax;
use regex_automata::{Input, MatchErrorKind, MatchKind};
use regex_syntax::hir::{Class, ClassBytes, ClassBytesRange, Hir, HirKind};
use toolcell_sdk::{Error, Result, escapes};

use crate::budget::{Budget, Stop};
use crate::page::without_ending;

const MAX_NFA_BYTES: usize = 2 * 1024 * 1024;
const DFA_CACHE_BYTES: usize = 4 * 1024 * 1024;

/// The start of a private-use range. A byte that is not UTF-8 is matched as this code point plus its value.
const STAND_INS: u32 = 0x10_FF00;

const FUEL_PER_CANDIDATE: u64 = 3000;
const FUEL_PER_CANDIDATE_BYTE: u64 = 60;
const SLOW_FUEL_PER_BYTE: u64 = 1200;
const SLOW_FUEL_PER_BYTE_AND_THREAD: u64 = 700;

pub(super) struct Matcher {
    fast: DFA,
    fast_cache: dfa::Cache,
    slow: PikeVM,
    slow_cache: pikevm::Cache,
    slow_fuel_per_byte: u64,
    /// For a pattern with stray bytes, which must not match inside a character. This one then judges
    /// each candidate line, with stand-ins for its stray bytes.
    exact: Option<Box<Matcher>>,
}

pub(super) struct Hit {
    /// The line, with its ending.
    pub(super) line: Range<usize>,
    /// Where in the line the match ends.
    pub(super) column: usize,
}

impl Matcher {
    pub(super) fn new(pattern: &str, ignore_case: bool) -> Result<Self> {
        let syntax =
            syntax::Config::new().case_insensitive(ignore_case).multi_line(true).crlf(true).utf8(false);
        let pattern = escapes::read(pattern);
        let hir = syntax::parse_with(&with_stand_ins(&pattern), &syntax).map_err(|error| {
            Error::invalid_input(format!("{error}\nTo match punctuation literally, put `\\` before it."))
        })?;
        let exact = Self::compile(&hir)?;
        if str::from_utf8(&pattern).is_ok() {
            return Ok(exact);
        }
        let beyond_ascii = Hir::class(Class::Bytes(ClassBytes::new([ClassBytesRange::new(0x80, 0xFF)])));
        let candidates = Self::compile(&Hir::alternation(vec![hir, beyond_ascii]))?;
        Ok(Self { exact: Some(Box::new(exact)), ..candidates })
    }

    fn compile(hir: &Hir) -> Result<Self> {
        let too_large = |cause: String| {
            Error::invalid_input(format!("The pattern is too complex ({cause}). Use fewer repetitions."))
        };
        let nfa = thompson::Config::new()
            .utf8(false)
            .which_captures(WhichCaptures::Implicit)
            .nfa_size_limit(Some(MAX_NFA_BYTES));
        let nfa = thompson::Compiler::new().configure(nfa).build_from_hir(hir);
        let nfa = nfa.map_err(|error| too_large(error.to_string()))?;

        let prefilter = Prefilter::from_hir_prefix(MatchKind::LeftmostFirst, hir).filter(Prefilter::is_fast);
        let fast = DFA::config()
            .prefilter(prefilter)
            .unicode_word_boundary(true)
            .cache_capacity(DFA_CACHE_BYTES)
            // Building DFA states is not charged to the budget, so the DFA gives up when its cache is full.
            .minimum_cache_clear_count(Some(0));
        let fast = DFA::builder().configure(fast).build_from_nfa(nfa.clone());
        let fast = fast.map_err(|error| too_large(error.source().unwrap_or(&error).to_string()))?;
        let slow = PikeVM::new_from_nfa(nfa).map_err(|error| too_large(error.to_string()))?;

        let slow_fuel_per_byte = SLOW_FUEL_PER_BYTE + SLOW_FUEL_PER_BYTE_AND_THREAD * threads(hir);
        Ok(Self {
            fast_cache: fast.create_cache(),
            slow_cache: slow.create_cache(),
            fast,
            slow,
            slow_fuel_per_byte,
            exact: None,
        })
    }

    /// The first matching line of `text` from the line that starts at `from`.
    pub(super) fn next(
        &mut self,
        text: &[u8],
        mut from: usize,
        budget: &mut Budget,
    ) -> Result<Option<Hit>, Stop> {
        while from < text.len() {
            // One pass over many lines is far cheaper than one for each. But what it finds may span
            // lines, so the line in which it stopped is then tried alone.
            let stopped_at = match self.try_fast(&text[from..]) {
                Ok(None) => break,
                Ok(Some(offset)) | Err(offset) => (from + offset).min(text.len() - 1),
            };
            let start = memrchr(b'\n', &text[from..stopped_at]).map_or(from, |newline| from + newline + 1);
            let end =
                memchr(b'\n', &text[stopped_at..]).map_or(text.len(), |newline| stopped_at + newline + 1);
            if let Some(column) = self.match_line(without_ending(&text[start..end]), budget)? {
                return Ok(Some(Hit { line: start..end, column }));
            }
            from = end;
        }
        Ok(None)
    }

    fn match_line(&mut self, line: &[u8], budget: &mut Budget) -> Result<Option<usize>, Stop> {
        budget.spend(1, FUEL_PER_CANDIDATE + FUEL_PER_CANDIDATE_BYTE * line.len() as u64)?;
        if let Some(exact) = &mut self.exact {
            let line = with_stand_ins(line);
            return Ok(exact.match_line(line.as_bytes(), budget)?.map(|end| original_offset(&line, end)));
        }
        if let Ok(answer) = self.try_fast(line) {
            return Ok(answer);
        }
        budget.spend(line.len(), self.slow_fuel_per_byte)?;
        Ok(self.slow.find(&mut self.slow_cache, Input::new(line).earliest(true)).map(|found| found.end()))
    }

    /// Where the first match ends, or as the error, where the DFA gave up.
    fn try_fast(&mut self, text: &[u8]) -> Result<Option<usize>, usize> {
        match self.fast.try_search_fwd(&mut self.fast_cache, &Input::new(text).earliest(true)) {
            Ok(found) => Ok(found.map(|found| found.offset())),
            Err(error) => match *error.kind() {
                MatchErrorKind::Quit { offset, .. } | MatchErrorKind::GaveUp { offset } => Err(offset),
                _ => Err(0),
            },
        }
    }
}

/// `bytes` with a stand-in for each that is not part of valid UTF-8.
fn with_stand_ins(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(STAND_INS + u32::from(byte))));
    }
    text
}

/// Where `offset` was before `text` got its stand-ins.
fn original_offset(text: &str, offset: usize) -> usize {
    let before = text[..text.floor_char_boundary(offset)].chars();
    before.map(|it| if u32::from(it) >= STAND_INS { 1 } else { it.len_utf8() }).sum()
}

/// About how many partial matches the PikeVM follows at once. Plain sequences add next to none.
fn threads(hir: &Hir) -> u64 {
    match hir.kind() {
        HirKind::Concat(parts) => parts.iter().map(threads).sum(),
        HirKind::Alternation(branches) => branches.iter().map(|branch| threads(branch).max(1)).sum(),
        HirKind::Repetition(repeat) => {
            u64::from(repeat.max.unwrap_or(repeat.min).max(1)) * threads(&repeat.sub).max(1)
        }
        HirKind::Capture(group) => threads(&group.sub),
        _ => 0,
    }
}
