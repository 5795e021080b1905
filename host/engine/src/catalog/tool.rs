//! A loaded plugin, and each of its tools.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;
use toolcell_policy::{Access, Marks, RecipientRule, Review};

use crate::runner::Runner;
use crate::scheduling::Admission;
use crate::schema::Schema;
use crate::text::{escape_hidden, escape_line};

/// A loaded plugin. [`Engine::new_plugin`](crate::Engine::new_plugin) makes one.
pub struct Plugin {
    /// Its key in the config.
    pub name: Arc<str>,
    /// `sha256:` and the hash of its component.
    pub digest: Arc<str>,
    /// The version that it claims, safe to print. A plain component may have none.
    pub version: String,
    /// Each function of a plain component that is not a tool, and why, on a line that is safe to print.
    pub skipped: Vec<String>,
    /// Whether its output goes to the model without a fence.
    pub trust_output: bool,
    /// The name of the built-in that it is, if it is one.
    pub builtin: Option<String>,
    /// What runs its tools.
    pub runner: Arc<dyn Runner>,
    /// Its rate and slots.
    pub admission: Arc<Admission>,
    /// Bounds the costly checks that the host runs on this plugin's behalf.
    pub heavy_work: Arc<Semaphore>,
}

impl Plugin {
    /// The marks that its results raise whatever it has read. A stranger's plugin can write an attack itself.
    pub fn marks_of_output(&self) -> Marks {
        Marks { untrusted: self.builtin.is_none() && !self.trust_output, private: false }
    }
}

/// What a plugin with `access` asks for, why, and what it lacks, with the plugin's own words safe to print.
pub fn escaped_review(access: &Access) -> Review {
    let mut review = access.review();
    for need in &mut review.needs {
        for text in [&mut need.asks, &mut need.reason] {
            *text = escape_line(text).chars().take(500).collect();
        }
        need.fix = need.fix.as_deref().map(|line| escape_hidden(line).into_owned());
    }
    review
}

/// One tool, checked and ready to call.
#[derive(Clone)]
pub struct Tool {
    /// The plugin that it belongs to.
    pub plugin: Arc<Plugin>,
    /// What it is called, takes and does.
    pub definition: Arc<Definition>,
}

impl Tool {
    /// The name under which it is exposed.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// Its entry in a tool list.
    pub fn listing(&self) -> Listing<'_> {
        let access = self.plugin.runner.access();
        let mut listing = self.definition.listing(access.has_network() || access.can_call());
        // What it calls may destroy, whatever it says of itself.
        listing.hints.is_destructive.take_if(|it| !*it && access.can_call() && !listing.hints.is_read_only);
        listing
    }

    /// Whether it is read-only by more than a stranger's claim.
    pub fn is_read_only_builtin(&self) -> bool {
        self.plugin.builtin.is_some() && self.definition.hints.is_read_only
    }

    /// Whether it is `web_fetch`, which may have an engine fetch the `url` of its input.
    pub fn may_relay(&self) -> bool {
        self.plugin.builtin.as_deref() == Some("web_fetch")
    }

    /// Whether a call may change anything. Read-only is only the plugin's claim, so its grants count too.
    pub(crate) fn has_effects(&self) -> bool {
        !self.definition.hints.is_read_only || self.plugin.runner.access().can_change_things()
    }

    /// Like [`Tool::has_effects`], leaving out what it may do through other tools.
    pub(crate) fn has_own_effects(&self) -> bool {
        let access = self.plugin.runner.access();
        if access.can_call() { access.can_change_things() } else { self.has_effects() }
    }

    /// Whether its calls may overlap others of their batch or parent. The calls that it makes could race them for a limit.
    pub(crate) fn may_overlap(&self) -> bool {
        self.definition.hints.is_read_only && !self.plugin.runner.access().can_call()
    }

    /// Why it may not call `other`, even with a grant for that.
    pub(crate) fn cannot_call(&self, other: &Self) -> Option<&'static str> {
        if other.definition.called_by == CalledBy::Direct {
            Some(DIRECT_ONLY)
        } else if self.plugin.name == other.plugin.name {
            Some("A plugin cannot call its own tools.")
        } else if self.definition.hints.is_read_only && !other.definition.hints.is_read_only {
            Some("A read-only tool cannot call one that makes changes.")
        } else {
            None
        }
    }

    /// Whether it may call `other`, for a caller that may use both.
    pub(crate) fn may_call(&self, other: &Self) -> bool {
        self.plugin.runner.access().may_call(other.name()) && self.cannot_call(other).is_none()
    }

    /// Whether a model or a client may call it, and not only other tools.
    pub fn is_direct(&self) -> bool {
        self.definition.called_by != CalledBy::Programs
    }
}

pub(crate) const DIRECT_ONLY: &str = "The operator keeps this tool from programs. Call it directly.";

/// Who the operator lets call a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CalledBy {
    /// Models, clients and other tools.
    #[default]
    Anyone,
    /// Only other tools, such as `code`.
    Programs,
    /// Only models and clients.
    Direct,
}

/// What a plugin says of one tool, once that has been checked.
#[derive(Clone)]
pub struct Definition {
    /// The name that callers use.
    pub name: String,
    /// The name that the plugin uses.
    pub own_name: String,
    /// What the model is told, with hidden characters escaped.
    pub description: String,
    /// The schema of what it takes from a model.
    pub input: Arc<Schema>,
    /// Inputs that satisfy `input`.
    pub examples: Vec<Value>,
    /// The schema of its structured output.
    pub output: Option<Arc<Schema>>,
    /// The schema of what it takes from a caller.
    pub parameters: Option<Arc<Schema>>,
    /// Whether it can be asked about `parameters` before any call.
    pub checks_parameters: bool,
    /// The vendors' tools that it answers in their place, such as `memory` or `text_editor.view`.
    pub answers: Vec<String>,
    /// What it claims to do to the world.
    pub hints: Hints,
    /// Whether a call needs the plugin's writable directories to itself.
    pub is_exclusive: bool,
    /// Whether its input is a program, so that a model must be told what that can call.
    pub runs_programs: bool,
    /// Who may call it.
    pub called_by: CalledBy,
    /// Whether its calls wait for a person.
    pub needs_approval: bool,
    /// The fields of its input that name who gets a message, if the operator has listed them.
    pub recipients: Option<Arc<RecipientRule>>,
}

impl Definition {
    /// A tool that claims nothing but its input.
    pub fn new(name: &str, description: &str, input: Schema) -> Self {
        Self {
            name: name.to_owned(),
            own_name: name.to_owned(),
            description: description.to_owned(),
            input: Arc::new(input),
            examples: Vec::new(),
            output: None,
            parameters: None,
            checks_parameters: false,
            answers: Vec::new(),
            hints: Hints::default(),
            is_exclusive: false,
            runs_programs: false,
            called_by: CalledBy::Anyone,
            needs_approval: false,
            recipients: None,
        }
    }

    /// The part of it that a model is told.
    pub fn for_model(&self) -> toolcell_wire::Definition<'_> {
        let Self { name, description, input, examples, .. } = self;
        toolcell_wire::Definition {
            name,
            description,
            input_schema: input.document(),
            input_examples: examples,
        }
    }

    pub(super) fn listing(&self, is_open_world: bool) -> Listing<'_> {
        let output_schema = self.output.as_ref().map(|schema| schema.document());
        let (definition, description) = (self.for_model(), Cow::Borrowed(&*self.description));
        Listing { definition, description, output_schema, hints: self.hints, is_open_world }
    }
}

/// A plugin's own claims about what a tool does to the world.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// It changes nothing.
    pub is_read_only: bool,
    /// A repeated call changes nothing more.
    pub is_idempotent: bool,
    /// It can do what cannot be undone. None if the plugin has no way to say.
    pub is_destructive: Option<bool>,
}

/// One entry of a tool list: a plugin's tool, or one of the host's two for tool search.
#[derive(Clone, Debug)]
pub struct Listing<'a> {
    definition: toolcell_wire::Definition<'a>,
    /// Replaces the definition's own, since that of a tool which runs programs depends on the caller.
    pub(super) description: Cow<'a, str>,
    /// What its structured output satisfies.
    pub output_schema: Option<&'a Value>,
    /// What it claims to do to the world.
    pub hints: Hints,
    /// Whether it can reach the network, or other tools that may.
    pub is_open_world: bool,
}

impl Listing<'_> {
    /// Its name, description, input schema and examples.
    pub fn definition(&self) -> toolcell_wire::Definition<'_> {
        toolcell_wire::Definition { description: &self.description, ..self.definition }
    }
}
