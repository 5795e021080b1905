//! What stands between the brackets of `#[tool(..)]`.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Error, Ident, LitStr, Path, Result};

const MAX_NAME_LENGTH: usize = 64;

#[derive(Default)]
pub(super) struct Options {
    pub(super) read_only: bool,
    pub(super) idempotent: bool,
    pub(super) destructive: bool,
    pub(super) exclusive: bool,
    pub(super) check: Option<Path>,
    pub(super) examples: Vec<LitStr>,
    pub(super) answers: Vec<LitStr>,
    pub(super) name: Option<LitStr>,
}

impl Options {
    pub(super) fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        syn::meta::parser(|option| options.set(&option)).parse2(tokens)?;
        Ok(options)
    }

    fn set(&mut self, option: &ParseNestedMeta) -> Result<()> {
        match option.path.get_ident().map(Ident::to_string).as_deref() {
            Some("read_only") => self.read_only = true,
            Some("idempotent") => self.idempotent = true,
            Some("destructive") => self.destructive = true,
            Some("exclusive") => self.exclusive = true,
            Some("check") => self.check = Some(option.value()?.parse()?),
            Some("example") => self.examples.push(option.value()?.parse()?),
            Some("answers") => self.answers.push(option.value()?.parse()?),
            Some("name") if self.name.is_some() => return Err(option.error("`name` is given twice")),
            Some("name") => self.name = Some(option.value()?.parse()?),
            _ => {
                return Err(option.error(
                    "unknown option; expected `read_only`, `idempotent`, `destructive`, `exclusive`, `name`, \
                     `example`, `answers` or `check`",
                ));
            }
        }
        Ok(())
    }

    /// The `name` option, or else the function's name, if a model's API would accept it.
    pub(super) fn tool_name(&self, function: &Ident) -> Result<String> {
        let (name, span) = match &self.name {
            Some(name) => (name.value(), name.span()),
            None => (function.unraw().to_string(), function.span()),
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !name.chars().all(is_allowed) {
            let message =
                format!("a tool's name is 1 to {MAX_NAME_LENGTH} ASCII letters, digits, `_` or `-`");
            return Err(Error::new(span, message));
        }
        Ok(name)
    }
}
