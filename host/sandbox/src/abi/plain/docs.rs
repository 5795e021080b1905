//! A component's WIT docs, from its `package-docs` sections.
//!
//! A section is a version byte and JSON. It is read here as plain data, because wit-parser's
//! decoder trusts it to match the component. If the docs are unreadable, the tools only lose their descriptions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::Deserialize;
use wasmparser::{Parser, Payload};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Type};

use super::exports::{Export, short_name};
use super::names;

const MAX_SECTION_BYTES: usize = 1 << 20;
const MAX_DESCRIPTION_BYTES: usize = 8 << 10;
/// The most types that are kept for one fingerprint, since a lookup compares each of them in full.
const MAX_LOOKALIKES: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    worlds: BTreeMap<String, Scope>,
    interfaces: BTreeMap<String, Scope>,
}

/// The docs of a world or an interface. An export is under `*_exports` only if an import has the same name.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Scope {
    docs: Option<String>,
    funcs: BTreeMap<String, FunctionDocs>,
    func_exports: BTreeMap<String, FunctionDocs>,
    interfaces: BTreeMap<String, Scope>,
    interface_exports: BTreeMap<String, Scope>,
    types: BTreeMap<String, Arc<TypeDocs>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FunctionDocs {
    Version0(Option<String>),
    Version1 { docs: Option<String> },
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TypeDocs {
    pub(super) docs: Option<Arc<str>>,
    /// The docs of the type's fields, cases or flags.
    pub(super) items: BTreeMap<String, Arc<str>>,
}

struct NamedType {
    interface: Option<Arc<str>>,
    ty: Type,
    docs: Arc<TypeDocs>,
}

#[derive(Default)]
pub(super) struct Docs {
    world: Scope,
    interfaces: BTreeMap<String, Scope>,
    /// The documented types, keyed by [`fingerprint`] because a function's type does not name the types in it.
    types: HashMap<u64, Vec<NamedType>>,
}

impl Docs {
    pub(super) fn read(plugin: &str, wasm: &[u8], component: &Component, exports: &[Export]) -> Self {
        let (mut docs, mut worlds, mut room) = (Self::default(), Vec::new(), MAX_SECTION_BYTES);
        for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
            let Payload::CustomSection(section) = payload else { continue };
            if section.name() != "package-docs" {
                continue;
            }
            match parse(section.data(), &mut room) {
                // A composed component has its parts' sections first, and its own last.
                Ok(package) => {
                    worlds.extend(package.worlds.into_values());
                    docs.interfaces.extend(package.interfaces);
                }
                Err(reason) => {
                    tracing::warn!(plugin, "its WIT docs are ignored: {reason}; set `descriptions` instead");
                    return Self::default();
                }
            }
        }
        docs.world = likeliest(worlds, exports);
        docs.forget_ambiguous(exports);
        docs.find_types(component);
        docs
    }

    /// Drops the docs of interfaces that share a short name, since a section does not say which package it is for.
    fn forget_ambiguous(&mut self, exports: &[Export]) {
        let mut seen = HashMap::new();
        let interfaces = exports.iter().filter_map(|export| export.interface.as_deref());
        for interface in interfaces.filter(|interface| interface.contains('/')) {
            if *seen.entry(short_name(interface)).or_insert(interface) != interface {
                self.interfaces.remove(short_name(interface));
            }
        }
    }

    fn find_types(&mut self, component: &Component) {
        let (engine, shape) = (component.engine(), component.component_type());
        for (name, item) in shape.exports(engine).chain(shape.imports(engine)) {
            match item.ty {
                ComponentItem::Type(ty) => self.add_type(None, name, ty),
                ComponentItem::ComponentInstance(instance) if !name.starts_with("wasi:") => {
                    let interface = Arc::from(name);
                    for (name, item) in instance.exports(engine) {
                        if let ComponentItem::Type(ty) = item.ty {
                            self.add_type(Some(&interface), name, ty);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn add_type(&mut self, interface: Option<&Arc<str>>, name: &str, ty: Type) {
        let Some(key) = fingerprint(&ty) else { return };
        let docs = self.scope(interface).and_then(|scope| scope.types.get(name)).cloned();
        let alike = self.types.entry(key).or_default();
        if let Some(docs) = docs.filter(|_| alike.len() < MAX_LOOKALIKES) {
            alike.push(NamedType { interface: interface.cloned(), ty, docs });
        }
    }

    fn scope(&self, interface: Option<&Arc<str>>) -> Option<&Scope> {
        match interface.map(|interface| &**interface) {
            None => Some(&self.world),
            Some(name) if name.contains('/') => self.interfaces.get(short_name(name)),
            Some(name) => self.world.interface_exports.get(name).or(self.world.interfaces.get(name)),
        }
    }

    /// The function's description. If it has no docs, one is made from its name.
    pub(super) fn of_function(&self, export: &Export) -> String {
        let scope = self.scope(export.interface.as_ref());
        let own =
            scope.and_then(|scope| scope.func_exports.get(&export.name).or(scope.funcs.get(&export.name)));
        if let Some(FunctionDocs::Version0(Some(text)) | FunctionDocs::Version1 { docs: Some(text) }) = own
            && !text.trim().is_empty()
        {
            return cut(text).to_owned();
        }
        let of = export.interface.as_ref().map(|name| format!(" of the interface `{name}`"));
        let around = scope.and_then(|scope| scope.docs.as_deref()).map(cut);
        let (name, of, around) = (names::bare(export), of.unwrap_or_default(), around.unwrap_or_default());
        format!("Calls the function `{name}`{of}. {around}").trim_end().to_owned()
    }

    /// The docs of `ty`. Among equal types, that of `user`'s interface wins; if several still differ, none does.
    pub(super) fn of_type(&self, ty: &Type, user: &Export) -> Option<&TypeDocs> {
        let mut equal: Vec<_> = self.types.get(&fingerprint(ty)?)?.iter().filter(|it| it.ty == *ty).collect();
        if equal.iter().any(|it| it.interface == user.interface) {
            equal.retain(|it| it.interface == user.interface);
        }
        let (first, others) = equal.split_first()?;
        others.iter().all(|other| Arc::ptr_eq(&other.docs, &first.docs)).then_some(&first.docs)
    }
}

fn parse(section: &[u8], room: &mut usize) -> Result<Package, &'static str> {
    *room = room.checked_sub(section.len()).ok_or("they are over 1 MiB")?;
    match section {
        [0 | 1, json @ ..] => serde_json::from_slice(json).map_err(|_| "they are damaged"),
        _ => Err("their format is of an unknown version"),
    }
}

/// Picks the world that best matches `exports`, since a component does not say which world it implements.
fn likeliest(worlds: Vec<Scope>, exports: &[Export]) -> Scope {
    let exported: HashSet<_> =
        exports.iter().map(|export| export.interface.as_deref().unwrap_or(&export.name)).collect();
    let fit = |world: &Scope| {
        let functions = world.funcs.keys().chain(world.func_exports.keys());
        let names = functions.chain(world.interfaces.keys()).chain(world.interface_exports.keys());
        let (ours, others): (Vec<_>, Vec<_>) = names.partition(|name| exported.contains(name.as_str()));
        (ours.len(), std::cmp::Reverse(others.len()))
    };
    worlds.into_iter().map(|world| (fit(&world), world)).max_by_key(|(fit, _)| *fit).unwrap_or_default().1
}

/// A cheap hash that equal types share. An alias such as `type id = u32` has none, or its docs
/// would describe every `u32`.
fn fingerprint(ty: &Type) -> Option<u64> {
    fn of<'a>(names: impl Iterator<Item = &'a str>) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        names.take(16).for_each(|name| name[..name.floor_char_boundary(32)].hash(&mut hasher));
        Some(hasher.finish())
    }
    match ty {
        Type::Record(record) => of(record.fields().map(|field| field.name)),
        Type::Variant(variant) => of(variant.cases().map(|case| case.name)),
        Type::Enum(cases) => of(cases.names()),
        Type::Flags(flags) => of(flags.names()),
        _ => None,
    }
}

fn cut(text: &str) -> &str {
    let text = text.trim();
    &text[..text.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
}
