//! Reads a tool's signature, and refuses what cannot be called with JSON.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Error, FnArg, Ident, Pat, PatIdent, PatType, Result, ReturnType, Type, parse_quote};

const NOT_GENERIC: &str = "a tool cannot be generic: its schema comes from concrete types";

pub(super) struct Signature {
    pub(super) arguments: Vec<Argument>,
    pub(super) returns: Type,
}

pub(super) enum Argument {
    /// A property of the model's input.
    Input { attributes: Vec<Attribute>, name: Ident, ty: Type },
    /// The `Context<P>` of a `&Context<P>`.
    Context(Type),
}

impl Signature {
    /// Reads the signature, and removes from its arguments the attributes that rustc would refuse there.
    pub(super) fn take_from(signature: &mut syn::Signature) -> Result<Self> {
        if let Some(token) = signature.asyncness {
            return refuse(token, "a tool cannot be async: each call has its own instance, so just block");
        }
        if let Some(token) = signature.unsafety {
            return refuse(token, "a tool cannot be unsafe: its input comes from a model");
        }
        if !signature.generics.params.is_empty() {
            return refuse(&signature.generics, NOT_GENERIC);
        }
        let returns = match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) if mentions(ty, is_impl) => return refuse(ty, NOT_GENERIC),
            ReturnType::Type(_, ty) => (**ty).clone(),
        };

        let mut taken = Self { arguments: Vec::new(), returns };
        for input in &mut signature.inputs {
            let FnArg::Typed(input) = input else {
                return refuse(input, "a tool cannot take `self`: make it a free function");
            };
            let argument = Argument::take_from(input)?;
            if matches!(argument, Argument::Context(_)) && taken.context().is_some() {
                return refuse(input, "a tool takes at most one `&Context`");
            }
            taken.arguments.push(argument);
        }
        Ok(taken)
    }

    pub(super) fn context(&self) -> Option<&Type> {
        self.arguments.iter().find_map(|argument| match argument {
            Argument::Context(ty) => Some(ty),
            Argument::Input { .. } => None,
        })
    }
}

impl Argument {
    fn take_from(input: &mut PatType) -> Result<Self> {
        let describes_property = |a: &mut Attribute| a.path().is_ident("doc") || super::shapes_json(a);
        let attributes = input.attrs.extract_if(.., describes_property).collect();

        let ty = &*input.ty;
        if let Type::Reference(reference) = ty
            && is_context(&reference.elem)
        {
            return match reference.mutability {
                Some(token) => refuse(token, "the context is read-only: take `&Context`"),
                None => Ok(Self::Context((*reference.elem).clone())),
            };
        }
        if mentions(ty, is_impl) {
            return refuse(ty, NOT_GENERIC);
        }
        if mentions(ty, is_borrow) {
            return refuse(
                ty,
                "a tool's arguments cannot be borrowed: take `String` for `&str`, `Vec<T>` for `&[T]`",
            );
        }
        match &*input.pat {
            Pat::Ident(PatIdent { by_ref: None, subpat: None, ident, .. }) => {
                Ok(Self::Input { attributes, name: ident.clone(), ty: ty.clone() })
            }
            pattern => {
                refuse(pattern, "a tool's argument needs a plain name, not a pattern: it names a property")
            }
        }
    }
}

fn refuse<T>(culprit: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(culprit, message))
}

fn is_context(ty: &Type) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == "Context"))
}

fn is_impl(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == "impl")
}

fn is_borrow(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == '&')
}

/// Whether a type holds a wanted token at any depth, so that `Option<&str>` is caught as well as `&str`.
fn mentions(ty: &Type, wanted: fn(&TokenTree) -> bool) -> bool {
    fn search(tokens: TokenStream, wanted: fn(&TokenTree) -> bool) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Group(group) => search(group.stream(), wanted),
            token => wanted(&token),
        })
    }
    search(ty.to_token_stream(), wanted)
}
