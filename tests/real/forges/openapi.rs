//! Checks requests against GitHub's OpenAPI description.

use ralph_testkit::WebRequest;
use serde_json::{Value, json};

use crate::support::servers::server_tool;

/// The description of `api.github.com`.
pub(super) struct Description(Value);

impl Description {
    pub(super) fn read() -> Self {
        let file = "github/node_modules/@octokit/openapi/generated/api.github.com.json";
        Self(serde_json::from_slice(&std::fs::read(server_tool(file)).unwrap()).unwrap())
    }

    /// Returns the id of a request's operation, or what is wrong with the request.
    pub(super) fn check(&self, request: &WebRequest) -> Result<String, String> {
        let failed = |why: String| format!("`{}`: {why}", request.line());
        let target = request.target.trim_start_matches("/api/v3");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let (template, operation) = self
            .operation(&request.method, path)
            .ok_or_else(|| failed("no such operation".to_owned()))?;

        let segments = template.split('/').zip(path.split('/'));
        let in_path = segments.filter(|it| it.0.starts_with('{'));
        let in_path = in_path.map(|(name, value)| (name.trim_matches(['{', '}']), value));
        let given =
            Vec::from_iter(in_path.chain(query.split('&').filter_map(|it| it.split_once('='))));
        let known = operation["parameters"].as_array().into_iter().flatten();
        let mut schema = json!({"properties": {}, "required": []});
        let mut values = json!({});
        for parameter in known.map(|it| self.resolved(it)) {
            let name = parameter["name"].as_str().unwrap();
            schema["properties"][name] = self.resolved(&parameter["schema"]).clone();
            if parameter["required"] == true {
                schema["required"].as_array_mut().unwrap().push(name.into());
            }
        }
        for (name, value) in given {
            let is_number = schema["properties"][name]["type"] == "integer";
            let number = value.parse::<u64>().ok().filter(|_| is_number);
            values[name] = number.map_or(json!(value), Value::from);
        }
        validate(schema, &values).map_err(failed)?;

        let body = &operation["requestBody"]["content"]["application/json"]["schema"];
        match self.resolved(body) {
            Value::Null if request.json.is_null() => {}
            Value::Null => return Err(failed("it takes no body".to_owned())),
            schema => validate(schema.clone(), &request.json).map_err(failed)?,
        }
        Ok(operation["operationId"].as_str().unwrap().to_owned())
    }

    /// Finds the operation whose path fits with the fewest parameters.
    fn operation(&self, method: &str, path: &str) -> Option<(&str, &Value)> {
        let fits = |template: &str| {
            let mut segments = template.split('/').zip(path.split('/'));
            template.matches('/').count() == path.matches('/').count()
                && segments.all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
        };
        let paths = self.0["paths"].as_object()?.iter().filter(|it| fits(it.0));
        let method = method.to_lowercase();
        let operations = paths.filter_map(|(template, it)| Some((&**template, it.get(&method)?)));
        operations.min_by_key(|it| it.0.matches('{').count())
    }

    fn resolved<'a>(&'a self, value: &'a Value) -> &'a Value {
        let pointer = value["$ref"].as_str().map(|it| &it[1..]);
        pointer.map_or(value, |it| self.0.pointer(it).unwrap())
    }
}

/// Validates an object, which may have no key that its schema lacks.
fn validate(mut schema: Value, object: &Value) -> Result<(), String> {
    schema["additionalProperties"] = false.into();
    jsonschema::validate(&schema, object).map_err(|error| error.to_string())
}
