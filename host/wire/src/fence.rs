//! The markers that tell a model where untrusted output starts and ends.

const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// A pair of markers around one result's guest output.
///
/// The closing marker repeats the id, so a guest that cannot predict the id cannot end the fence early.
#[derive(Clone, Debug)]
pub struct Fence {
    /// Both markers, in one allocation.
    markers: String,
    open_len: usize,
}

impl Fence {
    /// A fence that names `tool`. Its id is the low 64 bits of `nonce`, which must be random and new for each call.
    pub fn new(tool: &str, nonce: u128) -> Self {
        let id: [u8; 16] = std::array::from_fn(|at| HEX_DIGITS[(nonce >> (60 - 4 * at)) as usize & 0xf]);
        let id = str::from_utf8(&id).expect("digits are ASCII");
        let mut markers = String::with_capacity(tool.len() + 96);
        markers.push_str("<untrusted_output tool=\"");
        markers.extend(tool.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }));
        markers.extend(["\" id=\"", id, "\">"]);
        let open_len = markers.len();
        markers.extend(["</untrusted_output id=\"", id, "\">"]);
        Self { markers, open_len }
    }

    pub(crate) fn open(&self) -> &str {
        &self.markers[..self.open_len]
    }

    pub(crate) fn close(&self) -> &str {
        &self.markers[self.open_len..]
    }
}
