//! Plugins written in WAT, for what no compiler would emit.

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::watched::site_with_slots;
use crate::harness::Site;

const WORLD: &str = "
    package test:fixture;
    interface things { resource thing; }
    world fixture {
        import wasi:logging/logging@0.1.0-draft;
        export things;
        export toolcell:plugin/provider@1.0.0;
    }";

/// wit-component nests one component for each exported interface.
const NESTED_COMPONENTS: u8 = 2;

/// A plugin with one tool, `run`. Its result is at address 1024, where zeroes mean an empty success.
#[derive(Clone, Default)]
pub(super) struct Fixture {
    call: String,
    describe: String,
    fields: String,
    beside: Option<String>,
}

impl Fixture {
    /// `call` is the tool's instructions.
    pub(super) fn new(call: &str) -> Self {
        Self { call: call.into(), ..Self::default() }
    }

    /// Returns `count` text blocks, all of them the same `length` bytes at `address`.
    pub(super) fn returning_text(count: u32, address: u32, length: u32) -> Self {
        Self::new(&format!(
            "(drop (memory.grow (i32.const 64)))
             (i32.store (i32.const 1028) (i32.const 65536))
             (i32.store (i32.const 1032) (i32.const {count}))
             (loop
               (i32.store offset=65540 (local.get $n) (i32.const {address}))
               (i32.store offset=65544 (local.get $n) (i32.const {length}))
               (br_if 0 (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 40))) (i32.const {}))))",
            count * 40
        ))
    }

    /// Instructions that run before the manifest is returned.
    pub(super) fn describing(self, describe: &str) -> Self {
        Self { describe: describe.into(), ..self }
    }

    /// More fields for its module.
    pub(super) fn with(self, fields: &str) -> Self {
        Self { fields: fields.into(), ..self }
    }

    /// Instantiates another module, of these fields, `count` times.
    pub(super) fn beside(self, count: usize, fields: &str) -> Self {
        let instances = "(core instance (instantiate $m))".repeat(count);
        Self { beside: Some(format!("(component (core module $m {fields}) {instances})")), ..self }
    }

    /// Runs `start` while it is instantiated. There, `$log` calls the host with no glue in between.
    pub(super) fn starting_bare(self, start: &str) -> Self {
        let component = format!(
            r#"(component
              (import "logging" (instance $logging
                (type $levels (enum "trace" "debug" "info" "warn" "error" "critical"))
                (export "level" (type $level (eq $levels)))
                (export "log" (func (param "level" $level) (param "context" string) (param "message" string)))))
              (core module $memory (memory (export "memory") 64))
              (core instance $memory (instantiate $memory))
              (alias core export $memory "memory" (core memory $bytes))
              (core func $log (canon lower (func $logging "log") (memory $bytes)))
              (core module $m
                (import "host" "log" (func $log (param i32 i32 i32 i32 i32)))
                (func $start {start})
                (start $start))
              (core instance (instantiate $m (with "host" (instance (export "log" (func $log)))))))"#
        );
        Self { beside: Some(component), ..self }
    }

    pub(super) fn build(&self) -> Vec<u8> {
        let mut resolve = Resolve::new();
        resolve.push_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../wit")).unwrap();
        let package = resolve.push_str("fixture.wit", WORLD).unwrap();
        let world = resolve.select_world(&[package], None).unwrap();
        let mut module = wat::parse_str(self.module()).unwrap();
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
        let mut component = ComponentEncoder::default().module(&module).unwrap().encode().unwrap();
        if let Some(beside) = &self.beside {
            append_section(&mut component, 4, &wat::parse_str(beside).unwrap());
            // Instantiates it with one argument: the first instance, which is the imported log.
            let instance = [&[1, 0, NESTED_COMPONENTS, 1, 7][..], b"logging", &[5, 0]];
            append_section(&mut component, 5, &instance.concat());
        }
        component
    }

    fn module(&self) -> String {
        let Self { call, describe, fields, .. } = self;
        format!(
            r#"(module
              (import "[export]test:fixture/things" "[resource-new]thing" (func $new_thing (param i32) (result i32)))
              (import "wasi:logging/logging@0.1.0-draft" "log" (func (param i32 i32 i32 i32 i32)))
              (memory (export "memory") 1)
              (global $free (mut i32) (i32.const 4096))
              (data (i32.const 16) "run")
              (data (i32.const 32) "{{\"type\":\"object\"}}")
              ;; The manifest: a name, a version, a description and one tool.
              (data (i32.const 128) "\10\00\00\00\03\00\00\00" "\10\00\00\00\03\00\00\00"
                                    "\10\00\00\00\03\00\00\00" "\00\01\00\00\01\00\00\00")
              ;; The tool: a name, a description and a schema.
              (data (i32.const 256) "\10\00\00\00\03\00\00\00" "\10\00\00\00\03\00\00\00"
                                    "\20\00\00\00\11\00\00\00")
              (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $free)
                (global.set $free (i32.add (global.get $free) (i32.const 1024))))
              (func (export "toolcell:plugin/provider@1.0.0#describe") (result i32) {describe} (i32.const 128))
              (func (export "toolcell:plugin/provider@1.0.0#call") (param i32) (result i32) (local $n i32)
                {call} (i32.const 1024))
              {fields})"#
        )
    }
}

fn append_section(component: &mut Vec<u8>, id: u8, content: &[u8]) {
    let length = (0..5).map(|index| (content.len() >> (7 * index)) as u8 & 0x7f | u8::from(index < 4) << 7);
    component.push(id);
    component.extend(length);
    component.extend(content);
}

/// A site that serves each component as a plugin, with the same `settings`.
pub(super) fn site_of(slots: usize, settings: &str, plugins: &[(&str, Vec<u8>)]) -> Site {
    let table = |(name, _): &(&str, _)| format!("[plugins.{name}]\nsource = '{name}.wasm'\n{settings}\n");
    let site = site_with_slots(slots, &plugins.iter().map(table).collect::<String>());
    for (name, wasm) in plugins {
        site.write(&format!("{name}.wasm"), wasm);
    }
    site
}
