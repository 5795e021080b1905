//! The markers that tell a model where untrusted output starts and ends.

/// A pair of markers around one result's guest output.
///
/// The closing marker repeats the id, so a guest that cannot predict the id cannot end the fence early.
#[derive(Clone, Debug)]
pub struct Fence {
    pub(crate) open: String,
    pub(crate) close: String,
}

impl Fence {
    /// A fence that names `tool`. Its id is the low 64 bits of `nonce`, which must be random and new for each call.
    pub fn new(tool: &str, nonce: u128) -> Self {
        let tool = tool.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let id = format!("{:016x}", nonce as u64);
        Self {
            open: ["<untrusted_output tool=\"", &tool, "\" id=\"", &id, "\">"].concat(),
            close: ["</untrusted_output id=\"", &id, "\">"].concat(),
        }
    }
}
