//! `#[data]`: the three derives, for a crate that depends on neither serde nor schemars.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Item, Result};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[data]` takes no options; put `#[serde(..)]` below it"));
    }
    let item: Item = syn::parse2(item)?;
    if !matches!(item, Item::Struct(_) | Item::Enum(_)) {
        return Err(Error::new_spanned(item, "`#[data]` goes on a struct or an enum"));
    }
    let input_derives = input_derives();
    Ok(quote! {
        #[derive(::toolcell_sdk::serde::Serialize)]
        #input_derives
        #item
    })
}

/// What a type needs to be read from JSON and described by a schema.
pub(crate) fn input_derives() -> TokenStream {
    quote! {
        #[derive(::toolcell_sdk::serde::Deserialize, ::toolcell_sdk::schemars::JsonSchema)]
        #[serde(crate = "::toolcell_sdk::serde")]
        #[schemars(crate = "::toolcell_sdk::schemars")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_structs_and_enums_are_data() {
        let error = expand(quote!(), quote! { fn f() {} }).unwrap_err();
        assert!(error.to_string().contains("a struct or an enum"));
    }

    #[test]
    fn options_are_refused() {
        let error = expand(quote!(untagged), quote! { struct S; }).unwrap_err();
        assert!(error.to_string().contains("takes no options"));
    }
}
