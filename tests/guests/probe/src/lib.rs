//! A plugin that misbehaves on request.

mod limits;

toolcell_sdk::plugin! { name: "probe", tools: [limits::spin, limits::sleep, limits::hog, limits::panic] }
