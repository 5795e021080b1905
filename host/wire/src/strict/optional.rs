//! Decides how the model leaves out each optional field: by omitting it, or by writing `null`.
//!
//! The host reads both as absent, so a field never needs both, and never costs both kinds of budget.

use super::shape::{Field, InputShape, Requirement, ShapeNode, Type, ValueKind, Variant};

/// Leaves at most `slots` fields optional, and makes the rest required and nullable.
pub(super) fn settle(shape: &mut InputShape, mut slots: usize) {
    for node in &mut shape.roots {
        settle_node(node, &mut slots);
    }
}

fn settle_node(node: &mut ShapeNode, slots: &mut usize) {
    for variant in &mut node.variants {
        match &mut variant.kind {
            ValueKind::Array(items) => settle_node(items, slots),
            ValueKind::Object(fields) => {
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
        variants.push(Variant::new(ValueKind::Scalar(Type::Null)));
        field.requirement = Requirement::NullWhenAbsent;
    }
}
