//! Gathers tools into a plugin and exports it.

use crate::bindings::types;
use crate::{Error, Need, Output, Result, Tool};

/// Exports tools as a plugin. Use it once in a crate.
///
/// `name` defaults to the package's name, and `needs` to none. A [`finder`](crate::discovery) adds tools that
/// are found at load. The keys come in this order. The version and description are the package's.
///
/// ```
/// use toolcell_sdk::{Need, Result, plugin, tool};
///
/// /// Reads today's menu.
/// #[tool(read_only)]
/// fn menu() -> Result<String> {
///     Ok(std::fs::read_to_string("/data/menu.txt")?)
/// }
///
/// plugin! {
///     name: "canteen",
///     tools: [menu],
///     needs: [Need::read_dir("/data", "The menu is kept there")],
/// }
/// ```
#[macro_export]
macro_rules! plugin {
    (tools: $($rest:tt)*) => {
        $crate::plugin! { name: ::core::env!("CARGO_PKG_NAME"), tools: $($rest)* }
    };
    (
        name: $name:expr,
        tools: [$($tool:path),* $(,)?]
        $(, needs: [$($need:expr),* $(,)?])?
        $(, finder: $finder:ty)?
        $(,)?
    ) => {
        const _: () = {
            use $crate::__private::bindings::exports::toolcell::plugin::provider as __provider;

            const __PLUGIN: $crate::__private::Plugin = $crate::__private::Plugin {
                name: $name,
                version: ::core::env!("CARGO_PKG_VERSION"),
                description: ::core::env!("CARGO_PKG_DESCRIPTION"),
                tools: &[$($crate::__private::Entry::of::<$tool>()),*],
                needs: || ::std::vec![$($($need),*)?],
            };

            struct __Provider;

            impl __provider::Guest for __Provider {
                fn describe() -> __provider::Manifest {
                    __PLUGIN.describe()
                }

                fn call(
                    name: ::std::string::String,
                    input: ::std::string::String,
                    context: __provider::Context,
                ) -> ::core::result::Result<__provider::Output, __provider::Failure> {
                    $(if $crate::discovery::__is_found(&context) {
                        return $crate::discovery::__call::<$finder>(&name, &input, context);
                    })?
                    __PLUGIN.call(&name, &input, context)
                }
            }

            $(
                use $crate::__private::discovery_bindings::exports::toolcell::discovery::finder as __finder;

                impl __finder::Guest for __Provider {
                    fn discover(
                        request: __finder::Request,
                    ) -> ::core::result::Result<__finder::Found, __finder::Failure> {
                        $crate::discovery::__discover::<$finder>(request)
                    }
                }

                #[cfg(target_arch = "wasm32")]
                $crate::__private::discovery_bindings::export_finder!(
                    __Provider with_types_in $crate::__private::discovery_bindings
                );
            )?

            // Nothing is exported natively, and without this every tool would be dead code there.
            let _ = <__Provider as __provider::Guest>::describe;

            #[cfg(target_arch = "wasm32")]
            $crate::__private::bindings::export_provider!(
                __Provider with_types_in $crate::__private::bindings
            );
        };
    };
}

/// Constant data with the costly parts behind functions, so that a call builds no manifest.
#[doc(hidden)]
pub struct Plugin {
    pub name: &'static str,
    pub version: &'static str,
    pub description: &'static str,
    pub tools: &'static [Entry],
    pub needs: fn() -> Vec<Need>,
}

/// One tool of a plugin.
#[doc(hidden)]
pub struct Entry {
    name: &'static str,
    definition: fn() -> types::Tool,
    call: fn(&str, types::Context) -> Result<Output>,
}

impl Entry {
    pub const fn of<T: Tool>() -> Self {
        Self { name: T::NAME, definition: T::definition, call: T::call }
    }
}

impl Plugin {
    pub fn describe(&self) -> types::Manifest {
        types::Manifest {
            name: self.name.into(),
            version: self.version.into(),
            description: self.description.into(),
            tools: self.tools.iter().map(|tool| (tool.definition)()).collect(),
            needs: (self.needs)().into_iter().map(Need::into_wit).collect(),
            extensions: Vec::new(),
        }
    }

    pub fn call(
        &self,
        name: &str,
        input: &str,
        context: types::Context,
    ) -> Result<types::Output, types::Failure> {
        let result = match self.tools.iter().find(|tool| tool.name == name) {
            Some(tool) => (tool.call)(input, context),
            None => Err(Error::new(format!("This plugin has no tool named `{name}`."))),
        };
        result.map(Output::into_wit).map_err(Error::into_wit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::host_context;
    use crate::{Content, Context, tool};

    /// Reports its context.
    #[tool(name = "who")]
    fn report(context: &Context) -> Output {
        let said = &context.transcript().unwrap()[0].text;
        let used = context.prior_usage("asks");
        Output::text(format!("{} {} {said} {used}", context.call_id(), context.model().unwrap()))
            .with(Content::document("text/plain", "hi", ""))
            .count("asks", 1)
    }

    /// Refuses.
    #[tool]
    fn refuse() -> Result<()> {
        Err(Error::denied("No.").count("refusals", 2))
    }

    const PLUGIN: Plugin = Plugin {
        name: "sample",
        version: "1.2.3",
        description: "A sample",
        tools: &[Entry::of::<report>(), Entry::of::<refuse>()],
        needs: || {
            vec![
                Need::write_dirs("Saves").optional(),
                Need::http("*", "Asks").methods(["GET"]).paths(["/v1/*"]),
            ]
        },
    };

    #[test]
    fn the_manifest_lists_tools_and_needs_in_order() {
        let manifest = PLUGIN.describe();
        assert_eq!(manifest.tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["who", "refuse"]);
        let [dirs, http] = &manifest.needs[..] else { panic!("{:?}", manifest.needs) };
        assert_eq!((dirs.reason.as_str(), dirs.optional, http.optional), ("Saves", true, false));
        assert!(matches!(&dirs.capability, types::Capability::Directory(d) if d.write && d.path.is_none()));
        assert!(
            matches!(&http.capability, types::Capability::Http(h) if h.methods == ["GET"] && h.paths == ["/v1/*"])
        );
    }

    #[test]
    fn the_hosts_context_reaches_the_tool_and_its_output_returns() {
        let context = types::Context {
            call_id: "c1".into(),
            model: Some("m".into()),
            transcript: Some(r#"[{"role": "user", "text": "hello", "later_field": 1}]"#.into()),
            prior_usage: vec![types::Counter { name: "asks".into(), amount: 4 }],
            ..host_context(None)
        };
        let output = PLUGIN.call("who", "{}", context).unwrap();
        let [types::Content::Text(text), types::Content::Document(document)] = &output.content[..] else {
            panic!("{output:?}")
        };
        assert_eq!(text, "c1 m hello 4");
        assert_eq!((&document.data[..], &document.title), (&b"hi"[..], &None));
        assert_eq!((output.usage[0].name.as_str(), output.usage[0].amount), ("asks", 1));
    }

    #[test]
    fn a_failure_keeps_its_kind_and_counters() {
        let failure = PLUGIN.call("refuse", "{}", host_context(None)).unwrap_err();
        assert_eq!((failure.kind, failure.message.as_str()), (types::FailureKind::Denied, "No."));
        assert_eq!(failure.usage[0].amount, 2);
    }

    #[test]
    fn a_renamed_tool_does_not_answer_to_its_functions_name() {
        let failure = PLUGIN.call("report", "{}", host_context(None)).unwrap_err();
        assert_eq!(failure.message, "This plugin has no tool named `report`.");
    }

    #[test]
    fn calls_are_asked_for_as_a_json_array() {
        let need = Need::calls(["a", "b_*"], "Relays").into_wit();
        let types::Capability::Other(other) = need.capability else { panic!("{need:?}") };
        assert_eq!((other.name.as_str(), other.value.as_str()), ("calls", r#"["a","b_*"]"#));
    }

    #[test]
    #[should_panic = "only `Need::http`"]
    fn only_an_http_need_can_be_narrowed() {
        let _ = Need::secret("https://example.com", "Signs in").methods(["GET"]);
    }
}
