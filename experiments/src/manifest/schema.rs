//! The JSON Schema of manifests, with the workloads and policies of a registry.

use fgpu_core::{Mechanism, Params, Profile};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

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

/// A kind of workload or policy: its name, what it does, and its parameters with their defaults.
type Kind<'a> = (&'a str, &'a str, Params);

pub fn schema(registry: &Registry) -> Value {
    let workloads = registry.workloads.kinds().iter();
    let workloads =
        Vec::from_iter(workloads.map(|it| (it.name(), it.about(), it.defaults().clone())));
    let policies = Vec::from_iter(registry.policies.kinds().iter().map(|it| {
        let mut keys = it.defaults().clone();
        keys.insert("mechanism".into(), json!(Mechanism::SmColor));
        (it.name(), it.about(), keys)
    }));
    // Editors of TOML know no later draft.
    let generator = SchemaSettings::draft07().into_generator();
    let mut schema = generator
        .into_root_schema_for::<syntax::Manifest>()
        .to_value();
    let mut axes = json!({ "profile": profile_axes() });
    for (key, list, kinds) in [
        ("workload", "Workloads", workloads),
        ("policy", "Policies", policies),
    ] {
        let names = Vec::from_iter(kinds.iter().map(|(name, ..)| name));
        schema["definitions"][list] = json!({ "anyOf": [{ "enum": names }, { "type": "string" }] });
        let tables = &mut schema["properties"][key];
        tables["additionalProperties"] = table_with_kind(&kinds);
        for kind @ (name, _, params) in &kinds {
            tables["properties"][name] = json!({
                "description": kind.1,
                "if": { "required": ["kind"] },
                "then": { "$ref": format!("#/properties/{key}/additionalProperties") },
                "else": table_of(kind),
            });
            axes[key]["properties"][name] = lists_for(params);
        }
    }
    schema["properties"]["axes"]["properties"] = axes;
    schema["properties"]["axes"]["additionalProperties"] = false.into();
    schema
}

/// Sizes take a number or text with a unit, so a default does not tell a parameter's type.
fn table_of((_, about, params): &Kind<'_>) -> Value {
    let property = |(key, default): (&String, &Value)| (key.clone(), json!({ "default": default }));
    let mut properties = Any::from_iter(params.iter().map(property));
    properties.insert("kind".into(), json!({}));
    json!({ "description": about, "type": "object", "properties": properties, "additionalProperties": false })
}

fn table_with_kind(kinds: &[Kind<'_>]) -> Value {
    let case = |kind: &Kind<'_>| {
        let is_kind =
            json!({ "required": ["kind"], "properties": { "kind": { "const": kind.0 } } });
        json!({ "if": is_kind, "then": table_of(kind) })
    };
    json!({
        "type": "object",
        "required": ["kind"],
        "properties": { "kind": { "enum": Vec::from_iter(kinds.iter().map(|(name, ..)| name)) } },
        "allOf": Vec::from_iter(kinds.iter().map(case)),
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
    json!(newest).as_object().map_or(json!({}), lists_for)
}
