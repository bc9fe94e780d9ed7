//! An import's inputs: checked against its `import-schema`, and put into its frontmatter.

use crate::expression::{self, Expression, descend, to_text};
use crate::source::MAX_FILE_BYTES;
use crate::yaml::{Field, Kind, Node, map};

const TYPES: [&str; 6] = ["string", "number", "boolean", "choice", "array", "object"];

/// Returns the inputs with their defaults. `importer` is where a missing one is reported.
pub(super) fn apply(settings: &mut Node, importer: &Field<'_>, given: &Field<'_>) -> Node {
    let schema = map!["import-schema" => settings.remove("import-schema").or_else(|| settings.remove("inputs"))];
    let schema = Field::root(&schema, given.report).child("import-schema");
    let values = if schema.is_set() { complete(&schema, importer, given) } else { given.cloned().unwrap_or_default() };
    let json = values.to_json();
    let mut room = 4 * MAX_FILE_BYTES;
    settings.visit_mut(&mut |node| {
        let Kind::Text(text) = &node.kind else { return };
        let mut value_of = |source: &str| {
            let value = descend(&json, &input_path(source)?);
            room = room.saturating_sub(to_text(&value).len());
            (room > 0).then_some(value)
        };
        let kind = match expression::whole(text).and_then(&mut value_of) {
            Some(value) => Node::from(&value).kind,
            None => Kind::Text(expression::replace(text, |source| value_of(source).as_ref().map(to_text))),
        };
        let span = node.span;
        node.kind = kind;
        node.visit_mut(&mut |inner| inner.span = span);
    });
    if room == 0 {
        importer.error("the inputs make this import larger than 4 MiB", "");
    }
    values
}

fn input_path(source: &str) -> Option<Vec<String>> {
    let is_input = source.starts_with("github.aw.import-inputs.") || source.starts_with("github.aw.inputs.");
    match Expression::parse(source) {
        Ok(Expression::Path(path)) if is_input => Some(path[3..].to_vec()),
        _ => None,
    }
}

fn complete(schema: &Field<'_>, importer: &Field<'_>, given: &Field<'_>) -> Node {
    let declared = schema.entries();
    for (name, value) in given.entries().iter().filter(|(name, _)| !schema.child(name).is_set()) {
        let names = Vec::from_iter(declared.iter().map(|(name, _)| *name)).join(", ");
        value.error(format!("the import has no input `{name}`"), &format!("its inputs are {names}"));
    }
    let mut values = Node::empty_map();
    for (name, declaration) in declared {
        let (table, value) = (declaration.table(), given.child(name));
        let (kind, default, options) = (table.get("type").choice(&TYPES), table.get("default"), table.get("options"));
        let (item_kind, properties) = (table.get("items").child("type").choice(&TYPES), table.get("properties"));
        table.get("description");
        if table.get("required").flag() == Some(true) && !value.is_set() && !default.is_set() {
            importer.error(format!("the import needs the input `{name}`"), "give it under `with`");
        }
        check_type(&value, kind, &options.texts());
        value.items().iter().filter(|_| value.is_list()).for_each(|item| check_type(item, item_kind, &[]));
        let completed = (properties.is_set() && value.is_map()).then(|| complete(&properties, importer, &value));
        values.set_some(name, completed.or_else(|| value.or(default).cloned()));
    }
    values
}

fn check_type(value: &Field<'_>, kind: Option<&str>, options: &[String]) {
    let (Some(node), Some(kind)) = (value.value(), kind) else { return };
    let (fits, wanted) = match (kind, &node.kind) {
        (_, Kind::Text(text)) if expression::is_in(text) => return,
        ("number", found) => (matches!(found, Kind::Number(..)), "a number".into()),
        ("boolean", found) => (matches!(found, Kind::Bool(_)), "`true` or `false`".into()),
        ("array", _) => (node.is_list(), "a list".into()),
        ("object", _) => (node.is_map(), "a map".into()),
        ("choice", _) => {
            (options.iter().any(|it| Some(&**it) == node.text()), format!("one of {}", options.join(", ")))
        }
        _ => (node.text().is_some(), "text".into()),
    };
    if !fits {
        value.expected::<()>(&wanted);
    }
}
