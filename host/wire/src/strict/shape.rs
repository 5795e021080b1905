//! A schema in the normal form that both strict subsets can express.

use serde_json::Value;

use super::{Obstacle, Result};

const MAX_VARIANTS: usize = 128;
pub(super) const MAX_ENUM_VALUES: usize = 1000;

/// A tool's whole input.
pub(super) struct InputShape {
    /// First the input itself, which has exactly one variant, an object. Then each other schema that contains itself.
    pub(super) roots: Vec<ShapeNode>,
}

/// One place in the input, which holds any of `variants`. With none, nothing is allowed there.
#[derive(Clone, Default, PartialEq)]
pub(super) struct ShapeNode {
    pub(super) title: Option<String>,
    pub(super) description: Vec<String>,
    pub(super) default: Option<Value>,
    pub(super) variants: Vec<Variant>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Variant {
    pub(super) kind: ValueKind,
    pub(super) description: Vec<String>,
    /// Keywords that narrow `kind`. Each is written as it is, or described in words.
    pub(super) constraints: Vec<(&'static str, Value)>,
}

#[derive(Clone, PartialEq)]
pub(super) enum ValueKind {
    Scalar(Type),
    Enum(Type, Vec<Value>),
    Array(ShapeNode),
    Object(Vec<Field>),
    /// An index in [`InputShape::roots`].
    Recursion(usize),
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) node: ShapeNode,
    pub(super) requirement: Requirement,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Requirement {
    Required,
    Optional,
    /// Optional to the tool, but the model must write it, with `null` for absent.
    NullWhenAbsent,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Type {
    Object,
    Array,
    String,
    Number,
    Integer,
    Boolean,
    Null,
}

impl Type {
    pub(super) fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn admits(self, value: &Value) -> bool {
        match self {
            Self::Object => value.is_object(),
            Self::Array => value.is_array(),
            Self::String => value.is_string(),
            Self::Number => value.is_number(),
            Self::Integer => {
                value.as_number().is_some_and(|number| crate::Decimal::of(number).to_integer().is_some())
            }
            Self::Boolean => value.is_boolean(),
            Self::Null => value.is_null(),
        }
    }
}

impl InputShape {
    /// Every node, in no particular order.
    pub(super) fn nodes(&self) -> impl Iterator<Item = &ShapeNode> {
        let mut pending: Vec<_> = self.roots.iter().collect();
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(node.children());
            Some(node)
        })
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &ValueKind> {
        self.nodes().flat_map(|node| &node.variants).map(|variant| &variant.kind)
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.kinds().flat_map(ValueKind::fields)
    }

    pub(super) fn is_recursive(&self) -> bool {
        self.kinds().any(|kind| matches!(kind, ValueKind::Recursion(_)))
    }
}

impl ShapeNode {
    pub(super) fn children(&self) -> impl Iterator<Item = &ShapeNode> {
        self.variants.iter().flat_map(|variant| {
            let items = if let ValueKind::Array(items) = &variant.kind { Some(items) } else { None };
            variant.kind.fields().iter().map(|field| &field.node).chain(items)
        })
    }

    pub(super) fn non_null_variants(&self) -> impl Iterator<Item = &Variant> {
        self.variants.iter().filter(|variant| !variant.is_null())
    }

    pub(super) fn describe(&mut self, text: String) {
        if !self.description.contains(&text) {
            self.description.push(text);
        }
    }

    /// Adds an alternative. Constants of one type become one enum, which is not a union to a vendor's budget.
    pub(super) fn add(&mut self, new: Variant) -> Result<()> {
        for old in &mut self.variants {
            if old.constraints != new.constraints {
                continue;
            }
            match (&mut old.kind, &new.kind) {
                (ValueKind::Enum(old_type, values), ValueKind::Enum(new_type, more))
                    if old_type == new_type =>
                {
                    let unseen: Vec<_> =
                        more.iter().filter(|value| !values.contains(value)).cloned().collect();
                    values.extend(unseen);
                    if values.len() > MAX_ENUM_VALUES {
                        return Err(Obstacle::TooLarge);
                    }
                }
                (old, new) if old == new => {}
                _ => continue,
            }
            if old.description != new.description {
                old.description.extend(new.description);
            }
            return Ok(());
        }
        self.variants.push(new);
        if self.variants.len() > MAX_VARIANTS { Err(Obstacle::TooLarge) } else { Ok(()) }
    }
}

impl Variant {
    pub(super) fn new(kind: ValueKind) -> Self {
        Self { kind, description: Vec::new(), constraints: Vec::new() }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.kind, ValueKind::Scalar(Type::Null))
    }
}

impl ValueKind {
    fn fields(&self) -> &[Field] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }
}
