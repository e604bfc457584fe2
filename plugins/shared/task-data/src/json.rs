//! Parses JSON as people type it, with comments and trailing commas.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast, parse_to_ast};

use crate::node::NESTING_LIMIT;
use crate::{Entry, Node, Remark, Value};

/// Anything looser than comments and trailing commas is a mistake.
const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Parses a whole file.
pub fn parse(source: &str) -> Result<Node, Remark> {
    parse_part(source, 0..source.len())
}

/// Parses a part of a file. Places count from the start of the file.
pub fn parse_part(source: &str, part: Range<usize>) -> Result<Node, Remark> {
    let base = part.start;
    let parsed = parse_to_ast(&source[part], &CollectOptions::default(), &OPTIONS);
    let parsed = parsed.map_err(|error| {
        let at = base + error.range().start;
        let reason = error.kind().to_string().to_lowercase();
        if reason.contains("nesting") {
            Remark::too_deep(at)
        } else {
            Remark::new(at, reason)
        }
    })?;
    let value = parsed.value.ok_or("it is empty")?;
    convert(value, base, 0)
}

fn convert(value: ast::Value, base: usize, depth: usize) -> Result<Node, Remark> {
    let span = base + value.start()..base + value.end();
    if depth > NESTING_LIMIT {
        return Err(Remark::too_deep(span.start));
    }
    let child = |value| convert(value, base, depth + 1);
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
        ast::Value::NumberLit(number) => Value::Text(number.value.to_owned()),
        ast::Value::StringLit(string) => Value::Text(string.value.into_owned()),
        ast::Value::Array(array) => {
            let elements = array.elements.into_iter().map(child);
            Value::List(elements.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(object) => {
            let entries = object.properties.into_iter().map(|property| {
                Ok(Entry {
                    key_span: base + property.name.start()..base + property.name.end(),
                    key: property.name.into_string(),
                    node: child(property.value)?,
                })
            });
            Value::Map(entries.collect::<Result<_, Remark>>()?)
        }
    };
    Ok(Node { span, value })
}
