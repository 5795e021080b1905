//! The services that fetch a page on the tool's behalf, and the choice between them.

mod exa;
mod firecrawl;
mod parallel;
mod service;

use toolcell_sdk::{Error, Result, config};
use url::Url;

use self::service::Api;
pub(crate) use self::service::Service;
use crate::parameters::Engine;

const APIS: [&Api; 3] = [&exa::API, &parallel::API, &firecrawl::API];

pub(crate) struct Engines {
    /// The engines that callers may choose, in the operator's order. `direct` is always among them.
    offered: Vec<Engine>,
    /// Every service, including those that are not offered, since the operator may have set a key for any.
    services: Vec<Service>,
    usual_addresses: Vec<Url>,
}

impl Engines {
    pub(crate) fn configured() -> Result<Self> {
        let listed = config::get("engines").unwrap_or_default();
        let names = listed.split([',', ' ']).filter(|name| !name.is_empty());
        let mut offered = names.map(named).collect::<Result<Vec<_>>>()?;
        if !offered.contains(&Engine::Direct) {
            offered.push(Engine::Direct);
        }
        Ok(Self {
            offered,
            services: APIS.into_iter().map(locate).collect::<Result<_>>()?,
            usual_addresses: APIS.iter().map(|api| Url::parse(api.address)).collect::<Result<_, _>>()?,
        })
    }

    /// `None` for `direct`.
    pub(crate) fn choose(&self, asked: Engine) -> Result<Option<&Service>> {
        let engine = if asked == Engine::Auto { self.offered[0] } else { asked };
        if !self.offered.contains(&engine) {
            let names: Vec<_> = self.offered.iter().map(|engine| engine.name()).collect();
            return Err(Error::new(format!(
                "The engine `{}` is not available here. The application must set `engine` to one of these: auto, {}.",
                engine.name(),
                names.join(", ")
            )));
        }
        Ok(self.services.iter().find(|service| service.api.engine == engine))
    }

    /// Every address to which the host may add an engine's key.
    pub(crate) fn addresses(&self) -> impl Iterator<Item = &Url> {
        self.services.iter().map(|service| &service.address).chain(&self.usual_addresses)
    }
}

fn named(name: &str) -> Result<Engine> {
    let mut known = APIS.iter().map(|api| api.engine).chain([Engine::Direct]);
    known.find(|engine| engine.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::new(format!(
            "The setting `engines` lists {name:?}. Ask the operator to choose from direct, exa, parallel and firecrawl."
        ))
    })
}

fn locate(api: &'static Api) -> Result<Service> {
    let key = format!("{}_url", api.engine.name());
    match Url::parse(config::get(&key).as_deref().unwrap_or(api.address)) {
        Ok(address) if matches!(address.scheme(), "http" | "https") => Ok(Service { api, address }),
        _ => Err(Error::new(format!(
            "The setting `{key}` is not an HTTP URL. Ask the operator to correct it."
        ))),
    }
}
