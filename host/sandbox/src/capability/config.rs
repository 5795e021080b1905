//! `wasi:config`: the settings under a plugin's `config`.

use wasmtime::component::{HasSelf, Linker};

use self::wasi::config::store::{self, Error, Host};
use super::{InstanceState, Use};

wasmtime::component::bindgen!({ path: "../../wit", world: "wasi:config/imports" });

/// The draft has the same functions and types, and `runtime` was its first name for `store`.
const DRAFTS: [&str; 2] = ["wasi:config/store@0.2.0-draft", "wasi:config/runtime@0.2.0-draft"];

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    for name in DRAFTS {
        store::add_to_linker_instance::<_, HasSelf<_>>(&mut linker.instance(name)?, |state| state)?;
    }
    store::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl Host for InstanceState {
    // A refused setting reads as absent: libraries probe for settings that they can do without.
    fn get(&mut self, key: String) -> Result<Option<String>, Error> {
        let value =
            self.plugin.access.config_value(&key).map_err(|refusal| self.call.effects.refuse(refusal));
        if value.is_ok() {
            self.plugin.observe(|| Use::Config(Some(key.clone())));
        }
        Ok(value.ok().flatten().map(str::to_owned))
    }

    fn get_all(&mut self) -> Result<Vec<(String, String)>, Error> {
        self.plugin.observe(|| Use::Config(None));
        Ok(self.plugin.access.config().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }
}
