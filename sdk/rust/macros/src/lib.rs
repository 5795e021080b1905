//! The macros of toolcell-sdk. Use them through that crate, which documents them.

mod data;
mod tool;

use proc_macro::TokenStream;

/// The expansion names `::toolcell_sdk`, so that dependency cannot be renamed.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The expansion names `::toolcell_sdk`, so that dependency cannot be renamed.
#[proc_macro_attribute]
pub fn data(options: TokenStream, item: TokenStream) -> TokenStream {
    data::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
