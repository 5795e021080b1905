//! A function's WIT types, written out in full and within bounds.
//!
//! Types share their parts, so a few bytes of component can stand for a tree of any size.

use std::sync::Arc;

use wasmtime::component::Type;

use super::docs::{Docs, TypeDocs};
use super::exports::Export;
use super::names::json_name;

const MAX_DEPTH: usize = 24;
/// For one function, in about the bytes that its two schemas take.
const MAX_SIZE: usize = 128 << 10;
const TYPE_SIZE: usize = 32;
const MEMBER_SIZE: usize = 4;
/// Past this, a function's schemas go without docs, so that docs never cost it its place.
const MAX_DOCS_BYTES: usize = 16 << 10;

/// Why a function cannot be a tool.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unfit {
    #[error("it takes or returns a resource, which cannot outlive a call; export a function of plain values")]
    Resource,
    #[error("it is async, or uses a type that WASI 0.2 does not have; export a function of plain values")]
    Unsupported,
    #[error("its types are nested deeper than {MAX_DEPTH} levels; flatten them")]
    TooDeep,
    #[error("its types are too large to write as a schema; use fewer fields and cases")]
    TooLarge,
}

pub(super) struct Shape {
    pub(super) kind: Kind,
    pub(super) docs: Option<Arc<str>>,
}

pub(super) enum Kind {
    Bool,
    Integer(Integer),
    Float32,
    Float64,
    Char,
    String,
    Bytes,
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Vec<Member<Shape>>),
    Flags(Vec<Member<()>>),
    Option(Box<Shape>),
    /// Enums and results are variants too, except to wasmtime.
    Choice(Choice, Vec<Member<Option<Shape>>>),
}

#[derive(Clone, Copy)]
pub(super) enum Choice {
    Variant,
    Enum,
    Result,
}

#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub(super) is_signed: bool,
    pub(super) bits: u32,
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
    Json(Shape),
}

pub(super) struct Signature {
    pub(super) parameters: Vec<Member<Shape>>,
    pub(super) ok: Returns,
    /// None unless the function returns a `result`.
    pub(super) err: Option<Returns>,
    pub(super) has_docs: bool,
    pub(super) size: usize,
}

impl Integer {
    /// The largest integer that JavaScript tells from the next one.
    pub(super) const MAX_SAFE: i128 = (1 << 53) - 1;

    pub(super) fn bounds(self) -> (i128, i128) {
        let span = 1 << (self.bits - u32::from(self.is_signed));
        (if self.is_signed { -span } else { 0 }, span - 1)
    }
}

impl Shape {
    pub(super) fn is_option(&self) -> bool {
        matches!(self.kind, Kind::Option(_))
    }

    pub(super) fn is_record(&self) -> bool {
        matches!(self.kind, Kind::Record(_))
    }
}

impl Signature {
    pub(super) fn of(export: &Export, docs: &Docs) -> Result<Self, Unfit> {
        if export.ty.async_() {
            return Err(Unfit::Unsupported);
        }
        let mut reader = Reader { export, docs, depth: 0, size: 0, docs_bytes: 0 };
        let parameters = reader.members(export.ty.params(), |reader, ty| reader.shape(&ty))?;
        let (ok, err) = match export.ty.results().next() {
            Some(Type::Result(result)) => (reader.returns(result.ok())?, Some(reader.returns(result.err())?)),
            other => (reader.returns(other)?, None),
        };
        Ok(Self { parameters, ok, err, has_docs: reader.docs_bytes <= MAX_DOCS_BYTES, size: reader.size })
    }
}

struct Reader<'a> {
    export: &'a Export,
    docs: &'a Docs,
    depth: usize,
    size: usize,
    docs_bytes: usize,
}

impl Reader<'_> {
    fn returns(&mut self, ty: Option<Type>) -> Result<Returns, Unfit> {
        Ok(match ty {
            None => Returns::Nothing,
            Some(Type::String) => Returns::Text,
            Some(ty) => Returns::Json(self.shape(&ty)?),
        })
    }

    fn shape(&mut self, ty: &Type) -> Result<Shape, Unfit> {
        self.grow(TYPE_SIZE)?;
        if self.depth == MAX_DEPTH {
            return Err(Unfit::TooDeep);
        }
        self.depth += 1;
        let mut kind = self.kind(ty)?;
        self.depth -= 1;
        // Only now, when `ty` is known to be small enough to compare.
        let Some(docs) = self.docs.of_type(ty, self.export) else { return Ok(Shape { kind, docs: None }) };
        self.docs_bytes += docs.docs.as_deref().map_or(0, str::len);
        self.docs_bytes += match &mut kind {
            Kind::Record(fields) => document(fields, docs),
            Kind::Flags(flags) => document(flags, docs),
            Kind::Choice(_, cases) => document(cases, docs),
            _ => 0,
        };
        Ok(Shape { kind, docs: docs.docs.clone() })
    }

    fn kind(&mut self, ty: &Type) -> Result<Kind, Unfit> {
        let integer = |is_signed, bits| Kind::Integer(Integer { is_signed, bits });
        Ok(match ty {
            Type::Bool => Kind::Bool,
            Type::S8 => integer(true, 8),
            Type::U8 => integer(false, 8),
            Type::S16 => integer(true, 16),
            Type::U16 => integer(false, 16),
            Type::S32 => integer(true, 32),
            Type::U32 => integer(false, 32),
            Type::S64 => integer(true, 64),
            Type::U64 => integer(false, 64),
            Type::Float32 => Kind::Float32,
            Type::Float64 => Kind::Float64,
            Type::Char => Kind::Char,
            Type::String => Kind::String,
            Type::List(list) if matches!(list.ty(), Type::U8) => Kind::Bytes,
            Type::List(list) => Kind::List(self.shape(&list.ty())?.into()),
            Type::Option(option) => Kind::Option(self.shape(&option.ty())?.into()),
            Type::Tuple(tuple) => {
                Kind::Tuple(tuple.types().map(|ty| self.shape(&ty)).collect::<Result<_, _>>()?)
            }
            Type::Record(record) => {
                let fields = record.fields().map(|field| (field.name, field.ty));
                Kind::Record(self.members(fields, |reader, ty| reader.shape(&ty))?)
            }
            Type::Flags(flags) => {
                Kind::Flags(self.members(flags.names().map(|name| (name, ())), |_, ()| Ok(()))?)
            }
            Type::Enum(cases) => self.choice(Choice::Enum, cases.names().map(|name| (name, None)))?,
            Type::Variant(variant) => {
                self.choice(Choice::Variant, variant.cases().map(|case| (case.name, case.ty)))?
            }
            Type::Result(result) => {
                self.choice(Choice::Result, [("ok", result.ok()), ("err", result.err())].into_iter())?
            }
            Type::Own(_) | Type::Borrow(_) => return Err(Unfit::Resource),
            Type::Future(_)
            | Type::Stream(_)
            | Type::ErrorContext
            | Type::Map(_)
            | Type::FixedLengthList(_) => {
                return Err(Unfit::Unsupported);
            }
        })
    }

    fn choice<'n>(
        &mut self,
        choice: Choice,
        cases: impl Iterator<Item = (&'n str, Option<Type>)>,
    ) -> Result<Kind, Unfit> {
        let cases = self.members(cases, |reader, ty| ty.map(|ty| reader.shape(&ty)).transpose())?;
        Ok(Kind::Choice(choice, cases))
    }

    fn members<'n, From, To>(
        &mut self,
        members: impl Iterator<Item = (&'n str, From)>,
        read: impl Fn(&mut Self, From) -> Result<To, Unfit>,
    ) -> Result<Vec<Member<To>>, Unfit> {
        let member = |(name, holds): (&str, From)| {
            self.grow(MEMBER_SIZE + name.len())?;
            let holds = read(self, holds)?;
            Ok(Member { wit_name: name.to_owned(), name: json_name(name), docs: None, holds })
        };
        members.map(member).collect()
    }

    fn grow(&mut self, size: usize) -> Result<(), Unfit> {
        self.size += size;
        if self.size > MAX_SIZE { Err(Unfit::TooLarge) } else { Ok(()) }
    }
}

/// Gives the bytes of docs that it added.
fn document<T>(members: &mut [Member<T>], docs: &TypeDocs) -> usize {
    let add = |member: &mut Member<T>| {
        member.docs = docs.items.get(&member.wit_name).cloned();
        member.docs.as_deref().map_or(0, str::len)
    };
    members.iter_mut().map(add).sum()
}
