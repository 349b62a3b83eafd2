//! The JSON Schema of manifests, with the workloads and policies of a registry.

use fgpu_core::{Params, Profile};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::policy_command::COMMAND;
use super::syntax;
use crate::Registry;

/// A table whose keys [`schema`] fills in.
pub type Any = Map<String, Value>;

/// Types that stand for sets of words in the derived part of the schema.
pub mod names {
    use std::borrow::Cow;

    use fgpu_core::{BackendKind, Confinement, Mechanism, Pages, Profile, Submission};
    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    use crate::manifest::microbenchmark::KINDS;

    macro_rules! stand_ins {
        ($($name:ident = $schema:tt)*) => {$(
            pub struct $name;

            impl JsonSchema for $name {
                fn schema_name() -> Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    json_schema!($schema)
                }
            }
        )*};
    }

    stand_ins! {
        Backends = { "enum": BackendKind::ALL }
        Confinements = { "enum": Confinement::ALL }
        Mechanisms = { "enum": Mechanism::ALL }
        PageKinds = { "enum": Pages::ALL }
        Microbenchmarks = { "enum": KINDS }
        Devices = { "anyOf": [{ "enum": Profile::BUILT_IN }, { "type": "string" }] }
        // The registry's names go in place of these two.
        Workloads = { "type": "string" }
        Policies = { "type": "string" }
        Cuda = {
            "type": "object",
            "properties": {
                "submission": { "enum": Submission::ALL, "description": "How jobs reach the GPU." },
                "architecture": { "type": "integer", "description": "An older card's, such as 61." },
            },
            "additionalProperties": false,
        }
    }
}

/// A kind of workload or policy.
struct Kind<'a> {
    name: &'a str,
    about: &'a str,
    defaults: Params,
    /// Of the parameters of a kind that the key of its name implies.
    own_schema: Option<&'a Value>,
}

pub fn schema(registry: &Registry) -> Value {
    let workloads = Vec::from_iter(registry.workloads.kinds().iter().map(|it| Kind {
        name: it.name(),
        about: it.about(),
        defaults: it.defaults().clone(),
        own_schema: it.own_schema(),
    }));
    let mut policies = Vec::from_iter(registry.policies.kinds().iter().map(|it| {
        let mut defaults = it.defaults().clone();
        defaults.insert("mechanism".into(), json!(it.mechanism()));
        Kind {
            name: it.name(),
            about: it.about(),
            defaults,
            own_schema: None,
        }
    }));
    let command = json!({
        "type": "object",
        "properties": {
            "command": { "type": "array", "minItems": 1, "description": "The executable and its arguments." },
            "files": { "type": "array", "description": "Further files that its plans depend on." },
            "mechanism": { "$ref": "#/definitions/Mechanisms" },
            "period": { "type": "string", "description": "How often it looks at the run." },
            "timeout": { "type": "string", "description": "How long it may take for each line." },
        },
        "additionalProperties": true,
    });
    policies.push(Kind {
        name: COMMAND,
        about: "A program that exchanges lines of JSON. Any other key is a parameter of its own",
        defaults: Params::new(),
        own_schema: Some(&command),
    });
    // Editors of TOML know no later draft.
    let generator = SchemaSettings::draft07().into_generator();
    let mut schema = generator
        .into_root_schema_for::<syntax::Manifest>()
        .to_value();
    let mut axes = json!({ "profile": profile_axes() });
    for key in ["seed", "repeats"] {
        axes[key] = json!({ "type": "array", "items": { "type": "integer" } });
    }
    for key in ["sampling", "sweep", "scenario", "task_sets"] {
        axes[key] = json!({ "type": "object" });
    }
    for (key, list, kinds) in [
        ("workload", "Workloads", workloads),
        ("policy", "Policies", policies),
    ] {
        let built_in = kinds.iter().filter(|kind| kind.own_schema.is_none());
        let names = Vec::from_iter(built_in.clone().map(|kind| kind.name));
        schema["definitions"][list] = json!({ "anyOf": [{ "enum": names }, { "type": "string" }] });
        let tables = &mut schema["properties"][key];
        tables["additionalProperties"] = table_with_kind(&kinds);
        for kind in built_in {
            tables["properties"][kind.name] = json!({
                "description": kind.about,
                "if": says_its_kind(&kinds),
                "then": { "$ref": format!("#/properties/{key}/additionalProperties") },
                "else": table_of(kind),
            });
            axes[key]["properties"][kind.name] = lists_for(&kind.defaults);
        }
    }
    schema["properties"]["axes"]["properties"] = axes;
    schema["properties"]["axes"]["additionalProperties"] = false.into();
    schema
}

/// Sizes take a number or text with a unit, so a default does not tell a parameter's type.
fn table_of(kind: &Kind<'_>) -> Value {
    let property = |(key, default): (&String, &Value)| (key.clone(), json!({ "default": default }));
    let mut table = kind.own_schema.cloned().unwrap_or_else(|| {
        json!({ "type": "object", "properties": Any::from_iter(kind.defaults.iter().map(property)) })
    });
    table["description"] = kind.about.into();
    table["properties"]["kind"] = json!({});
    table["additionalProperties"] = (table["additionalProperties"] == true).into();
    table
}

/// Whether a table has `kind`, or a key that implies one.
fn says_its_kind(kinds: &[Kind<'_>]) -> Value {
    let own = kinds.iter().filter(|kind| kind.own_schema.is_some());
    has_any(own.map(|kind| kind.name).chain(["kind"]))
}

fn has_any<'a>(keys: impl IntoIterator<Item = &'a str>) -> Value {
    json!({ "anyOf": Vec::from_iter(keys.into_iter().map(|key| json!({ "required": [key] }))) })
}

fn table_with_kind(kinds: &[Kind<'_>]) -> Value {
    let mut stronger_keys = vec!["kind"];
    let mut cases = vec![says_its_kind(kinds)];
    for kind in kinds {
        let mut is_kind =
            json!({ "required": ["kind"], "properties": { "kind": { "const": kind.name } } });
        if kind.own_schema.is_some() {
            let is_implied =
                json!({ "required": [kind.name], "not": has_any(stronger_keys.clone()) });
            is_kind = json!({ "anyOf": [is_kind, is_implied] });
            stronger_keys.push(kind.name);
        }
        cases.push(json!({ "if": is_kind, "then": table_of(kind) }));
    }
    json!({
        "type": "object",
        "properties": { "kind": { "enum": Vec::from_iter(kinds.iter().map(|kind| kind.name)) } },
        "allOf": cases,
    })
}

/// A list in place of each value. Other keys are allowed, since a profile may leave some out.
fn lists_for(values: &Any) -> Value {
    let property = |(key, value): (&String, &Value)| {
        let nested = value
            .as_object()
            .filter(|table| !table.is_empty())
            .map(lists_for);
        (
            key.clone(),
            nested.unwrap_or(json!({ "type": "array", "minItems": 1 })),
        )
    };
    json!({ "type": "object", "properties": Any::from_iter(values.iter().map(property)) })
}

/// The newest built-in profile has every part.
fn profile_axes() -> Value {
    let newest = Profile::BUILT_IN
        .last()
        .and_then(|name| Profile::built_in(name).ok());
    let mut keys = json!(newest);
    // A profile that has been read keeps only the ways and sets that follow from its size.
    keys["l2"]["size"] = json!(0);
    keys.as_object().map_or(json!({}), lists_for)
}
