//! `wasi:config`: the settings under a plugin's `config`.

use wasmtime::component::{HasSelf, Linker};

use self::wasi::config::store::{self, Error};
use crate::state::State;

wasmtime::component::bindgen!({ path: "../../wit", world: "wasi:config/imports" });

pub(super) fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    store::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

impl store::Host for State {
    // A refused setting reads as absent: libraries probe for settings that they can do without.
    fn get(&mut self, key: String) -> Result<Option<String>, Error> {
        let value = self.scope.access.config_value(&key).map_err(|refusal| self.trail.refuse(refusal));
        Ok(value.ok().flatten().map(str::to_owned))
    }

    fn get_all(&mut self) -> Result<Vec<(String, String)>, Error> {
        Ok(self.scope.access.config().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }
}
