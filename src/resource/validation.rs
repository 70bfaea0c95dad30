//! Checking a manifest without an API server, by the same schema and rules.

use std::collections::HashSet;

use kube::core::cel;
use serde_json::{Value, json};

use super::{ElasticCluster, definition::cluster_schema};
use crate::protocol::limits;

const NAMES: &str = "spec.shards.names";

/// What is wrong with a manifest: one line for each fault, beginning with the field.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct Invalid(Vec<String>);

pub struct Validator {
    schema: Value,
    structure: jsonschema::Validator,
}

/// Reads an object that has been validated already.
pub fn parse(object: &Value) -> Result<ElasticCluster, Invalid> {
    serde_path_to_error::deserialize(object).map_err(|error| Invalid(vec![error.to_string()]))
}

impl Default for Validator {
    fn default() -> Self {
        let mut schema = cluster_schema();
        // For `optionalOldSelf`, the library binds the object or null, where the API server binds an optional.
        for rule in schema["x-kubernetes-validations"].as_array_mut().into_iter().flatten() {
            let text = rule["rule"].as_str().unwrap_or_default();
            rule["rule"] = json!(text.replace("oldSelf.hasValue()", "oldSelf != null").replace(".value()", ""));
        }
        let mut strict = schema.clone();
        strict["properties"]["apiVersion"] = json!({"enum": ["elasticcluster.dev/v1"]});
        strict["properties"]["kind"] = json!({"enum": ["ElasticCluster"]});
        let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
        let name = json!({"type": "string", "pattern": format!("^{label}(\\.{label})*$")});
        strict["properties"]["metadata"] =
            json!({"required": ["name"], "properties": {"name": name}, "additionalProperties": true});
        strict["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
        forbid_unknown_fields(&mut strict);
        Self { structure: jsonschema::draft4::new(&strict).expect("the derived schema is valid"), schema }
    }
}

impl Validator {
    /// `previous` is the version that `object` replaces, for the fields that are immutable.
    pub fn check(&self, mut object: Value, previous: Option<&ElasticCluster>) -> Result<ElasticCluster, Invalid> {
        prune(&mut object);
        if let Value::Object(fields) = &mut object {
            fields.remove("status");
        }
        let field = |pointer: String| pointer.trim_start_matches('/').replace('/', ".");
        let faults = self.structure.iter_errors(&object);
        refuse(faults.map(|fault| {
            let field = field(fault.instance_path().to_string());
            let message = match fault.instance().as_str().filter(|_| field.starts_with(NAMES)) {
                Some(name) => format!("{:?} is not a DNS label, or is digits alone", limits::clip(name)),
                None => fault.masked_with("the value").to_string(),
            };
            (field, message)
        }))?;
        let (names, mut seen) = (object["spec"]["shards"]["names"].as_array().into_iter().flatten(), HashSet::new());
        refuse(names.filter(|name| !seen.insert(*name)).map(|name| (NAMES.into(), format!("{name} comes twice"))))?;

        let previous = previous.map(|cluster| json!(cluster));
        if let Err(faults) = cel::Validator::new().validate(&self.schema, &object, previous.as_ref()) {
            refuse(faults.into_vec().into_iter().map(|fault| (fault.field_path, fault.message)))?;
        }
        parse(&object)
    }
}

fn refuse(faults: impl Iterator<Item = (String, String)>) -> Result<(), Invalid> {
    let line = |(field, fault): (String, String)| if field.is_empty() { fault } else { format!("{field}: {fault}") };
    let lines: Vec<_> = faults.take(20).map(line).collect();
    if lines.is_empty() { Ok(()) } else { Err(Invalid(lines)) }
}

/// To the API server a null field is an absent one.
fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(prune);
        }
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => {}
    }
}

/// kubectl asks the API server for strict validation.
fn forbid_unknown_fields(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.values_mut().for_each(forbid_unknown_fields);
        keywords.entry("additionalProperties").or_insert(json!(false));
    }
    let nested =
        keywords.iter_mut().filter(|(keyword, _)| ["items", "additionalProperties"].contains(&keyword.as_str()));
    nested.for_each(|(_, schema)| forbid_unknown_fields(schema));
}
