//! The echo tool, for ACT.

use act_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Input {
    text: String,
}

#[act_component]
mod component {
    use super::*;

    #[act_tool(description = "Returns its text.", read_only)]
    fn echo(#[args] input: Input) -> ActResult<String> {
        Ok(input.text)
    }
}
