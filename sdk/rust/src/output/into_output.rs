//! The types that a tool may return.

use crate::{Content, Error, Output, Result};

/// What a tool may return: text, a number, a `bool`, `()`, [`Content`], a `Vec` of it, an
/// [`Output`], [`Json`](crate::Json), [`Counted`](crate::Counted), or a `Result` of any of those.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return `String`, `Content` or `Output`, or wrap a `#[toolcell_sdk::data]` type in `Json`"
)]
pub trait IntoOutput {
    /// Turns the value into the call's result.
    fn into_output(self) -> Result<Output>;

    /// The output schema. It is hidden because only this crate's types are sure to match theirs.
    #[doc(hidden)]
    fn output_schema() -> Option<String> {
        None
    }
}

impl IntoOutput for Output {
    fn into_output(self) -> Result<Output> {
        Ok(self)
    }
}

impl IntoOutput for () {
    fn into_output(self) -> Result<Output> {
        Ok(Output::new())
    }
}

impl IntoOutput for String {
    fn into_output(self) -> Result<Output> {
        Ok(Output::text(self))
    }
}

impl IntoOutput for Content {
    fn into_output(self) -> Result<Output> {
        Ok(Output::new().with(self))
    }
}

impl IntoOutput for Vec<Content> {
    fn into_output(self) -> Result<Output> {
        Ok(self.into_iter().fold(Output::new(), Output::with))
    }
}

impl<T: IntoOutput, E: Into<Error>> IntoOutput for Result<T, E> {
    fn into_output(self) -> Result<Output> {
        self.map_err(Into::into)?.into_output()
    }

    fn output_schema() -> Option<String> {
        T::output_schema()
    }
}

macro_rules! as_text {
    ($($ty:ty),*) => {$(
        impl IntoOutput for $ty {
            fn into_output(self) -> Result<Output> {
                Ok(Output::text(self.to_string()))
            }
        }
    )*};
}

as_text!(&str, bool, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
