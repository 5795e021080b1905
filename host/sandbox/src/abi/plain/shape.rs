//! A function's WIT types, written out in full and within bounds.
//!
//! Types share their parts, so a few bytes of component can stand for a tree of any size.

use std::sync::Arc;

use wasmtime::component::{Type, Val};

use super::docs::{Docs, TypeDocs};
use super::exports::Export;
use super::names::json_name;

const MAX_DEPTH: usize = 24;
/// The limit on one function's types, in roughly the bytes that its two schemas take.
const MAX_SIZE: usize = 128 << 10;
const TYPE_SIZE: usize = 32;
const MEMBER_SIZE: usize = 4;
/// A function with more docs than this gets schemas without docs, so that long docs never get it skipped.
const MAX_DOCS_BYTES: usize = 16 << 10;

/// Why a function cannot be a tool.
#[derive(Debug, thiserror::Error)]
pub(super) enum SkipReason {
    #[error("it takes or returns a resource, which cannot outlive a call; export a function of plain values")]
    Resource,
    #[error("it is async, or uses a type that WASI 0.2 does not have; export a function of plain values")]
    Unsupported,
    #[error("its types are nested deeper than {MAX_DEPTH} levels; flatten them")]
    TooDeep,
    #[error("its types are too large to write as a schema; use fewer fields and cases")]
    TooLarge,
}

pub(super) struct WitType {
    pub(super) kind: Form,
    pub(super) docs: Option<Arc<str>>,
}

pub(super) enum Form {
    Bool,
    Integer(Integer),
    Float32,
    Float64,
    Char,
    String,
    Bytes,
    List(Box<WitType>),
    Tuple(Vec<WitType>),
    Record(Vec<Member<WitType>>),
    Flags(Vec<Member<()>>),
    Option(Box<WitType>),
    /// A variant, an enum or a result. They are alike in JSON, but wasmtime has a `Val` for each.
    Choice(Choice, Vec<Member<Option<WitType>>>),
}

#[derive(Clone, Copy)]
pub(super) enum Choice {
    Variant,
    Enum,
    Result,
}

#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub(super) least: i128,
    pub(super) most: i128,
    /// Converts a number that is within the bounds.
    pub(super) to_val: fn(i128) -> Val,
}

/// A parameter, field, case or flag.
pub(super) struct Member<T> {
    pub(super) wit_name: String,
    pub(super) name: String,
    pub(super) docs: Option<Arc<str>>,
    pub(super) holds: T,
}

/// How one side of a function's result reaches the model.
pub(super) enum Returns {
    Nothing,
    Text,
    Json(WitType),
}

pub(super) struct Signature {
    pub(super) parameters: Vec<Member<WitType>>,
    pub(super) ok: Returns,
    /// None unless the function returns a `result`.
    pub(super) err: Option<Returns>,
    pub(super) has_docs: bool,
    pub(super) size: usize,
}

impl Integer {
    /// JavaScript's `Number.MAX_SAFE_INTEGER`.
    pub(super) const MAX_SAFE: i128 = (1 << 53) - 1;
}

impl WitType {
    pub(super) fn is_option(&self) -> bool {
        matches!(self.kind, Form::Option(_))
    }

    pub(super) fn is_record(&self) -> bool {
        matches!(self.kind, Form::Record(_))
    }
}

impl Signature {
    pub(super) fn of(export: &Export, docs: &Docs) -> Result<Self, SkipReason> {
        if export.ty.async_() {
            return Err(SkipReason::Unsupported);
        }
        let mut reader = TypeReader { export, docs, depth: 0, size: 0, docs_bytes: 0 };
        let parameters = reader.members(export.ty.params(), |reader, ty| reader.shape(&ty))?;
        let (ok, err) = match export.ty.results().next() {
            Some(Type::Result(result)) => (reader.returns(result.ok())?, Some(reader.returns(result.err())?)),
            other => (reader.returns(other)?, None),
        };
        Ok(Self { parameters, ok, err, has_docs: reader.docs_bytes <= MAX_DOCS_BYTES, size: reader.size })
    }
}

struct TypeReader<'a> {
    export: &'a Export,
    docs: &'a Docs,
    depth: usize,
    size: usize,
    docs_bytes: usize,
}

impl TypeReader<'_> {
    fn returns(&mut self, ty: Option<Type>) -> Result<Returns, SkipReason> {
        Ok(match ty {
            None => Returns::Nothing,
            Some(Type::String) => Returns::Text,
            Some(ty) => Returns::Json(self.shape(&ty)?),
        })
    }

    fn shape(&mut self, ty: &Type) -> Result<WitType, SkipReason> {
        self.grow(TYPE_SIZE)?;
        if self.depth == MAX_DEPTH {
            return Err(SkipReason::TooDeep);
        }
        self.depth += 1;
        let mut kind = self.kind(ty)?;
        self.depth -= 1;
        // The docs are looked up last, because that compares types, and only now is `ty` known to be small.
        let Some(docs) = self.docs.of_type(ty, self.export) else { return Ok(WitType { kind, docs: None }) };
        self.docs_bytes += docs.docs.as_deref().map_or(0, str::len);
        self.docs_bytes += match &mut kind {
            Form::Record(fields) => document(fields, docs),
            Form::Flags(flags) => document(flags, docs),
            Form::Choice(_, cases) => document(cases, docs),
            _ => 0,
        };
        Ok(WitType { kind, docs: docs.docs.clone() })
    }

    fn kind(&mut self, ty: &Type) -> Result<Form, SkipReason> {
        let integer = |least, most, to_val: fn(i128) -> Val| Form::Integer(Integer { least, most, to_val });
        Ok(match ty {
            Type::Bool => Form::Bool,
            Type::S8 => integer(i8::MIN.into(), i8::MAX.into(), |it| Val::S8(it as i8)),
            Type::U8 => integer(0, u8::MAX.into(), |it| Val::U8(it as u8)),
            Type::S16 => integer(i16::MIN.into(), i16::MAX.into(), |it| Val::S16(it as i16)),
            Type::U16 => integer(0, u16::MAX.into(), |it| Val::U16(it as u16)),
            Type::S32 => integer(i32::MIN.into(), i32::MAX.into(), |it| Val::S32(it as i32)),
            Type::U32 => integer(0, u32::MAX.into(), |it| Val::U32(it as u32)),
            Type::S64 => integer(i64::MIN.into(), i64::MAX.into(), |it| Val::S64(it as i64)),
            Type::U64 => integer(0, u64::MAX.into(), |it| Val::U64(it as u64)),
            Type::Float32 => Form::Float32,
            Type::Float64 => Form::Float64,
            Type::Char => Form::Char,
            Type::String => Form::String,
            Type::List(list) if matches!(list.ty(), Type::U8) => Form::Bytes,
            Type::List(list) => Form::List(self.shape(&list.ty())?.into()),
            Type::Option(option) => Form::Option(self.shape(&option.ty())?.into()),
            Type::Tuple(tuple) => {
                Form::Tuple(tuple.types().map(|ty| self.shape(&ty)).collect::<Result<_, _>>()?)
            }
            Type::Record(record) => {
                let fields = record.fields().map(|field| (field.name, field.ty));
                Form::Record(self.members(fields, |reader, ty| reader.shape(&ty))?)
            }
            Type::Flags(flags) => {
                Form::Flags(self.members(flags.names().map(|name| (name, ())), |_, ()| Ok(()))?)
            }
            Type::Enum(cases) => self.choice(Choice::Enum, cases.names().map(|name| (name, None)))?,
            Type::Variant(variant) => {
                self.choice(Choice::Variant, variant.cases().map(|case| (case.name, case.ty)))?
            }
            Type::Result(result) => {
                self.choice(Choice::Result, [("ok", result.ok()), ("err", result.err())].into_iter())?
            }
            Type::Own(_) | Type::Borrow(_) => return Err(SkipReason::Resource),
            Type::Future(_)
            | Type::Stream(_)
            | Type::ErrorContext
            | Type::Map(_)
            | Type::FixedLengthList(_) => {
                return Err(SkipReason::Unsupported);
            }
        })
    }

    fn choice<'n>(
        &mut self,
        choice: Choice,
        cases: impl Iterator<Item = (&'n str, Option<Type>)>,
    ) -> Result<Form, SkipReason> {
        let cases = self.members(cases, |reader, ty| ty.map(|ty| reader.shape(&ty)).transpose())?;
        Ok(Form::Choice(choice, cases))
    }

    fn members<'n, From, To>(
        &mut self,
        members: impl Iterator<Item = (&'n str, From)>,
        read: impl Fn(&mut Self, From) -> Result<To, SkipReason>,
    ) -> Result<Vec<Member<To>>, SkipReason> {
        let member = |(name, holds): (&str, From)| {
            self.grow(MEMBER_SIZE + name.len())?;
            let holds = read(self, holds)?;
            Ok(Member { wit_name: name.to_owned(), name: json_name(name), docs: None, holds })
        };
        members.map(member).collect()
    }

    fn grow(&mut self, size: usize) -> Result<(), SkipReason> {
        self.size += size;
        if self.size > MAX_SIZE { Err(SkipReason::TooLarge) } else { Ok(()) }
    }
}

/// Gives each member its docs, and returns their total length.
fn document<T>(members: &mut [Member<T>], docs: &TypeDocs) -> usize {
    let add = |member: &mut Member<T>| {
        member.docs = docs.items.get(&member.wit_name).cloned();
        member.docs.as_deref().map_or(0, str::len)
    };
    members.iter_mut().map(add).sum()
}
