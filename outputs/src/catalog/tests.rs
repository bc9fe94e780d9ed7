//! The tables in the docs, which a test keeps current.

use std::fs;

use super::keys::{self, Key, Shape};
use super::{COMMON_KEYS, ITEM_KEYS, REPOSITORY_KEYS, Reach, Type, types};
use crate::{Access, Config};

const UPDATE: &str = "UPDATE_DOCS=1 cargo test --lib the_docs_have_the_current_tables";

#[test]
fn the_docs_have_the_current_tables() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/safe-outputs.md");
    let mark = format!("<!-- The rest is generated: {UPDATE} -->\n\n");
    let fresh = format!("{}{mark}{}", fs::read_to_string(path).unwrap().split_once(&mark).unwrap().0, reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &fresh).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == fresh, "run: {UPDATE}");
}

/// Every type and key, as Markdown.
fn reference() -> String {
    let mut text = String::from(
        "| Type | `max` | Writes | Target | Arguments (* required) | Own keys |\n|---|---|---|---|---|---|\n",
    );
    text.extend(types().map(type_row));

    let shared = [COMMON_KEYS, REPOSITORY_KEYS, ITEM_KEYS].concat();
    let mut own: Vec<Key> = types().flat_map(|r#type| r#type.own_keys.concat()).collect();
    own.retain(|key| !shared.iter().any(|other| other.name == key.name));
    own.sort_by_key(|key| (key.name, key.about));
    own.dedup_by_key(|key| (key.name, key.about));
    let sections = [
        ("Keys of `safe-outputs`", keys::GLOBAL),
        ("Keys of every type", COMMON_KEYS),
        ("Keys of types that target a repository or an item", REPOSITORY_KEYS),
        ("Keys of types that target an item", ITEM_KEYS),
        ("Own keys", &own),
    ];
    for (heading, keys) in sections {
        text += &format!("\n### {heading}\n\n| Key | Meaning |\n|---|---|\n");
        text.extend(keys.iter().map(key_row));
    }
    text
}

fn type_row(r#type: &Type) -> String {
    let settings = serde_json::Map::from_iter([(r#type.name.to_owned(), true.into())]);
    let mut permissions = Config::from_frontmatter(&settings.into()).0.permissions();
    permissions.retain(|_, access| *access == Access::Write);
    let writes: Vec<&str> = permissions.into_keys().collect();
    let target = match r#type.reach {
        Reach::Run => "",
        Reach::Repository => "repository",
        Reach::Item(..) => "item",
    };
    let mut arguments = r#type.arguments();
    arguments.retain(|argument| !argument.internal && argument.name != "repo");
    let arguments: Vec<String> = arguments
        .iter()
        .map(|argument| format!("`{}{}`", argument.name, if argument.required { "*" } else { "" }))
        .collect();
    let keys: Vec<String> = r#type.own_keys.concat().iter().map(|key| format!("`{}`", key.name)).collect();
    format!(
        "| `{}` | {} | {} | {target} | {} | {} |\n",
        r#type.name,
        r#type.max,
        writes.join(", "),
        arguments.join(" "),
        keys.join(" ")
    )
}

fn key_row(key: &Key) -> String {
    let default = if let Shape::Flag(default) = key.shape { format!(" ({default})") } else { String::new() };
    let words = match key.shape {
        Shape::Choice([default, others @ ..]) => format!(": `{default}` (default), `{}`", others.join("`, `")),
        Shape::Choices(words) => format!(": `{}`", words.join("`, `")),
        _ => String::new(),
    };
    let alias = key.alias.map(|alias| format!(" or `{alias}`")).unwrap_or_default();
    format!("| `{}`{alias} | {}{default}{words} |\n", key.name, key.about)
}
