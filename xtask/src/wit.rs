//! Tests that all of `wit/` is documented, and that nothing in it changes once it is released.

use std::collections::BTreeSet;

use wit_parser::{Docs, Function, Handle, Resolve, Type, TypeDefKind};

/// Returns each item of the interface as one line that spells out its shape, with its comment.
fn items() -> Vec<(String, Docs)> {
    let mut wit = Resolve::new();
    wit.push_dir(crate::root().join("wit")).unwrap();
    let mut items = Vec::new();
    for (_, interface) in &wit.interfaces {
        let name = interface.name.as_deref().unwrap();
        items.push((format!("interface {name}"), interface.docs.clone()));
        for (type_name, id) in &interface.types {
            // What comes in by `use` is described where it is defined.
            if !matches!(wit.types[*id].kind, TypeDefKind::Type(Type::Id(_))) {
                items.push((
                    format!(
                        "{name}: type {type_name} = {}",
                        shape(&wit, &wit.types[*id].kind)
                    ),
                    wit.types[*id].docs.clone(),
                ));
            }
        }
        items.extend(
            interface
                .functions
                .values()
                .map(|it| (format!("{name}: {}", signature(&wit, it)), it.docs.clone())),
        );
    }
    for (_, world) in &wit.worlds {
        let exports =
            Vec::from_iter(world.exports.keys().filter_map(|it| {
                Some(wit.name_world_key(it).split(['/', '@']).nth(1)?.to_owned())
            }));
        items.push((
            format!("world {} {exports:?}", world.name),
            world.docs.clone(),
        ));
    }
    items
}

fn signature(wit: &Resolve, function: &Function) -> String {
    let params = Vec::from_iter(
        function
            .params
            .iter()
            .map(|it| format!("{}: {}", it.name, named(wit, Some(it.ty)))),
    );
    format!(
        "{}({}) -> {}",
        function.name,
        params.join(", "),
        named(wit, function.result)
    )
}

/// Returns a type's name, or its shape if it has none.
fn named(wit: &Resolve, kind: Option<Type>) -> String {
    match kind {
        None => "_".to_owned(),
        Some(Type::Id(id)) => wit.types[id]
            .name
            .clone()
            .unwrap_or_else(|| shape(wit, &wit.types[id].kind)),
        Some(plain) => format!("{plain:?}").to_lowercase(),
    }
}

/// Spells out a type's definition, such as `record<id: string>`.
fn shape(wit: &Resolve, kind: &TypeDefKind) -> String {
    let of = |it: &Type| named(wit, Some(*it));
    let parts: Vec<_> = match kind {
        TypeDefKind::Record(record) => record
            .fields
            .iter()
            .map(|field| format!("{}: {}", field.name, of(&field.ty)))
            .collect(),
        TypeDefKind::Variant(variant) => variant
            .cases
            .iter()
            .map(|case| format!("{}: {}", case.name, named(wit, case.ty)))
            .collect(),
        TypeDefKind::Enum(plain) => plain.cases.iter().map(|case| case.name.clone()).collect(),
        TypeDefKind::Tuple(it) => it.types.iter().map(of).collect(),
        TypeDefKind::Result(it) => vec![named(wit, it.ok), named(wit, it.err)],
        TypeDefKind::Option(it) | TypeDefKind::List(it) | TypeDefKind::Type(it) => vec![of(it)],
        TypeDefKind::Handle(Handle::Own(it) | Handle::Borrow(it)) => vec![of(&Type::Id(*it))],
        _ => Vec::new(),
    };
    format!("{}<{}>", kind.as_str(), parts.join(", "))
}

#[test]
fn every_item_is_documented() {
    let bare = Vec::from_iter(
        items()
            .into_iter()
            .filter(|it| it.1.contents.is_none())
            .map(|it| it.0),
    );
    assert!(bare.is_empty(), "{bare:#?}");
}

#[test]
fn no_released_item_has_changed_and_no_released_export_has_grown() {
    let now = BTreeSet::from_iter(items().into_iter().map(|it| it.0));

    let released = BTreeSet::from_iter(
        include_str!("../../tests/plugins/1.0.0/interface.txt")
            .lines()
            .map(String::from),
    );
    let lost = Vec::from_iter(released.difference(&now));
    assert!(lost.is_empty(), "built plugins need these: {lost:#?}");
    let is_export = |item: &&String| {
        ["adapter", "parser", "policy", "router", "guard", "tracker"]
            .iter()
            .any(|it| item.starts_with(&format!("{it}:")))
    };
    let added = Vec::from_iter(now.difference(&released).filter(is_export));
    assert!(
        added.is_empty(),
        "built plugins lack these, so they need a new interface: {added:#?}"
    );
}
