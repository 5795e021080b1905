//! `#[tool]`: keeps the function, and adds a type of the same name that implements `Tool`.
//!
//! Sharing the name means that any path or `use` that reaches the function reaches the tool too.

mod options;
mod signature;
#[cfg(test)]
mod tests;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, Ident, ItemFn, Lit, Meta, Result};

use self::options::Options;
use self::signature::{Argument, Signature};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(options)?;
    let mut function: ItemFn = syn::parse2(item)?;
    let signature = Signature::take_from(&mut function.sig)?;
    let input_attributes: Vec<_> = function.attrs.extract_if(.., |a| shapes_json(a)).collect();

    let (visibility, ident) = (&function.vis, &function.sig.ident);
    let name = options.tool_name(ident)?;
    let definition = definition(&function, &options, &signature)?;
    let call = call(ident, &options, &signature)?;
    let input_derives = crate::data::input_derives();
    let fields = signature.arguments.iter().filter_map(|argument| match argument {
        Argument::Input { attributes, name, ty } => Some(quote!(#(#attributes)* #name: #ty)),
        Argument::Context(_) => None,
    });

    Ok(quote! {
        #[allow(clippy::too_many_arguments)]
        #function

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        #visibility enum #ident {}

        const _: () = {
            #input_derives
            #[serde(expecting = "an object")]
            #(#input_attributes)*
            struct __ToolcellInput { #(#fields,)* }

            impl ::toolcell_sdk::Tool for #ident {
                const NAME: &'static str = #name;
                #definition
                #call
            }
        };
    })
}

fn definition(function: &ItemFn, options: &Options, signature: &Signature) -> Result<TokenStream> {
    let doc = doc_lines(function)?;
    let Options { read_only, idempotent, destructive, examples, answers, .. } = options;
    let parameters_schema = match signature.context() {
        Some(context) => quote!(<#context>::__parameters_schema()),
        None => quote!(::core::option::Option::None),
    };
    let flags = [("exclusive", options.exclusive), ("check", options.check.is_some())];
    let flags = flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name));
    let returns = &signature.returns;
    let output_schema =
        quote_spanned!(returns.span()=> <#returns as ::toolcell_sdk::IntoOutput>::output_schema());
    Ok(quote! {
        fn definition() -> ::toolcell_sdk::__private::Definition {
            ::toolcell_sdk::__private::Definition {
                name: <Self as ::toolcell_sdk::Tool>::NAME.into(),
                description: ::toolcell_sdk::__private::unwrap_lines(::core::concat!(#(#doc, "\n"),*)),
                input_schema: ::toolcell_sdk::__private::input_schema::<__ToolcellInput>(),
                input_examples: ::std::vec![#(#examples.into()),*],
                output_schema: #output_schema,
                parameters_schema: #parameters_schema,
                hints: ::toolcell_sdk::__private::Hints {
                    read_only: #read_only,
                    idempotent: #idempotent,
                    destructive: #destructive,
                },
                extensions: ::std::vec![
                    #(::toolcell_sdk::__private::answers(#answers),)*
                    #(::toolcell_sdk::__private::flag(#flags),)*
                ],
            }
        }
    })
}

fn call(function: &Ident, options: &Options, signature: &Signature) -> Result<TokenStream> {
    // These names are hygienic, so that a tool may itself be called `input` or `context`.
    let input = Ident::new("input", Span::mixed_site());
    let context = Ident::new("context", Span::mixed_site());
    let arguments = signature.arguments.iter().map(|argument| match argument {
        Argument::Input { name, .. } => quote!(#input.#name),
        Argument::Context(ty) => quote!(&<#ty>::__from_host(#context)?),
    });
    let check = options.check.as_ref().map(|check| {
        let message = "`check` is for a tool that takes a `&Context` with parameters";
        let ty = signature.context().ok_or_else(|| Error::new_spanned(check, message))?;
        Ok::<_, Error>(quote! {
            if ::toolcell_sdk::__private::is_check(&#context) {
                return ::toolcell_sdk::IntoOutput::into_output(#check(&<#ty>::__from_host(#context)?));
            }
        })
    });
    let check = check.transpose()?;
    Ok(quote! {
        fn call(
            #input: &str,
            #context: ::toolcell_sdk::__private::HostContext,
        ) -> ::toolcell_sdk::Result<::toolcell_sdk::Output> {
            #check
            let #input: __ToolcellInput = ::toolcell_sdk::__private::parse_input(#input)?;
            ::toolcell_sdk::IntoOutput::into_output(#function(#(#arguments),*))
        }
    })
}

/// The doc comment as arguments for `concat!`, which also covers `#[doc = include_str!(..)]`.
fn doc_lines(function: &ItemFn) -> Result<Vec<TokenStream>> {
    let mut lines = Vec::new();
    let mut is_blank = true;
    for attribute in function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        let Meta::NameValue(doc) = &attribute.meta else { continue };
        if let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &doc.value {
            let line = line.value();
            let line = line.strip_prefix(' ').unwrap_or(&line);
            is_blank &= line.trim().is_empty();
            lines.push(quote!(#line));
        } else {
            let expression = &doc.value;
            is_blank = false;
            lines.push(quote!(#expression));
        }
    }
    if is_blank {
        let message = "a tool needs a doc comment: it is how the model learns what the tool does";
        return Err(Error::new_spanned(&function.sig.ident, message));
    }
    Ok(lines)
}

/// Whether an attribute belongs on the generated input struct rather than on the function.
fn shapes_json(attribute: &Attribute) -> bool {
    attribute.path().is_ident("serde") || attribute.path().is_ident("schemars")
}
