//! Decides how the model leaves out each optional field: by omitting it, or by writing `null`.
//!
//! The host reads both as absent, so a field never needs both, and never costs both kinds of budget.

use super::shape::{Field, Kind, Node, Requirement, Shape, Variant};

/// Leaves at most `slots` fields optional, and makes the rest required and nullable.
pub(super) fn settle(shape: &mut Shape, mut slots: usize) {
    for node in std::iter::once(&mut shape.root).chain(&mut shape.definitions) {
        settle_node(node, &mut slots);
    }
}

fn settle_node(node: &mut Node, slots: &mut usize) {
    for variant in &mut node.variants {
        match &mut variant.kind {
            Kind::Array(items) => settle_node(items, slots),
            Kind::Object(fields) => {
                fields.iter_mut().for_each(|field| settle_field(field, slots));
                fields.iter_mut().for_each(|field| settle_node(&mut field.node, slots));
            }
            _ => {}
        }
    }
}

fn settle_field(field: &mut Field, slots: &mut usize) {
    if field.requirement != Requirement::Optional {
        return;
    }
    let variants = &mut field.node.variants;
    variants.retain(|variant| !variant.is_null());
    // A field that is a union anyway gains `null` for free, so it takes no slot.
    if variants.len() == 1 && *slots > 0 {
        *slots -= 1;
    } else {
        variants.push(Variant::new(Kind::Null));
        field.requirement = Requirement::NullWhenAbsent;
    }
}
