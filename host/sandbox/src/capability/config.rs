//! `wasi:config`: the settings under a plugin's `config`.

use crate::capability::Use;
use wasmtime::StoreContextMut;
use wasmtime::component::{HasSelf, Linker};

use self::wasi::config::store::{self, Error, Host};
use crate::capability::InstanceState;

wasmtime::component::bindgen!({ path: "../../wit", world: "wasi:config/imports" });

/// The draft has the same functions and types, and `runtime` was its first name for `store`.
const DRAFTS: [&str; 2] = ["wasi:config/store@0.2.0-draft", "wasi:config/runtime@0.2.0-draft"];

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    for name in DRAFTS {
        let mut draft = linker.instance(name)?;
        draft.func_wrap("get", |mut store: StoreContextMut<'_, InstanceState>, (key,): (String,)| {
            Ok((store.data_mut().get(key),))
        })?;
        draft.func_wrap("get-all", |mut store: StoreContextMut<'_, InstanceState>, (): ()| {
            Ok((store.data_mut().get_all(),))
        })?;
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
