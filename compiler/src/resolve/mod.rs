//! Follows `imports`, and merges what they bring into one frontmatter.

mod inputs;
mod locate;
mod merge;
mod old_names;

use std::collections::VecDeque;

use serde_json::Value;

use self::locate::Origin;
pub(crate) use self::merge::FOREIGN;
use crate::host::Workspace;
use crate::plan::{Prompt, PromptImport};
use crate::report::{Report, Span};
use crate::source::Source;
use crate::yaml::{Field, Node, map};
use crate::{expression, prompt};

const MAX_IMPORTS: usize = 200;

pub(crate) struct Resolved {
    pub frontmatter: Node,
    /// The imported `engine` maps that have `behaviors`.
    pub definitions: Vec<Node>,
    pub prompt: Prompt,
}

struct Import {
    origin: Origin,
    /// In the repository. For a remote file, its cached copy.
    path: String,
    section: Option<String>,
    given: Value,
    settings: Node,
    /// Where it was first asked for.
    span: Span,
    imports: Vec<usize>,
}

/// `is_strict` is the flag `--strict`.
pub(crate) fn resolve(
    path: &str,
    mut frontmatter: Node,
    is_strict: bool,
    workspace: &Workspace<'_>,
    report: &Report,
) -> Resolved {
    old_names::rewrite(&mut frontmatter, is_strict, report);
    let root = Import {
        origin: Origin::Local(path.into()),
        path: path.into(),
        section: None,
        given: Value::Null,
        settings: frontmatter,
        span: Span::default(),
        imports: Vec::new(),
    };
    let mut walk = Walk { workspace, report, is_strict, files: vec![root], prompt: Prompt::default() };
    let mut queue = VecDeque::from([0]);
    while let Some(importer) = queue.pop_front() {
        let known = walk.files.len();
        let list = Node::from_iter(walk.files[importer].settings.remove("imports").map(|list| ("imports", list)));
        let list = Field::root(&list, report).child("imports");
        let entries = if list.child("aw").is_set() { list.table().get("aw").items() } else { list.items() };
        for entry in entries {
            let found = walk.follow(importer, &entry);
            walk.files[importer].imports.extend(found);
        }
        queue.extend(known..walk.files.len());
    }
    walk.finish()
}

struct Walk<'a> {
    workspace: &'a Workspace<'a>,
    report: &'a Report,
    is_strict: bool,
    /// The workflow, then its imports breadth first.
    files: Vec<Import>,
    prompt: Prompt,
}

impl Walk<'_> {
    fn follow(&mut self, importer: usize, entry: &Field<'_>) -> Option<usize> {
        let table = entry.table_or_shorthand();
        let (named, with) = (table.get("path").or(table.get("uses")), table.get("with").or(table.get("inputs")));
        let named = if entry.is_map() { named.required() } else { entry.clone() };
        let text = named.text()?;
        let (text, is_optional) = text.trim().strip_suffix('?').map_or((text.trim(), false), |text| (text, true));
        let (name, section) = text.split_once('#').map_or((text, None), |(name, title)| (name, Some(title.to_owned())));
        if self.files.len() > MAX_IMPORTS {
            self.report.error(Span::default(), format!("a workflow can have at most {MAX_IMPORTS} imports"), "");
            return None;
        }
        let found = self.files[importer].origin.locate(name, &self.files[0].path, self.workspace);
        let (origin, path, bytes) = found.map_err(|why| named.error(why, "")).ok()?;
        let Some(bytes) = bytes else {
            match origin {
                Origin::Local(_) if is_optional => self.prompt.also_from.push(path),
                _ if is_optional => {}
                _ => named.error(format!("there is no file {origin}"), "add `?` to its name if it is optional"),
            }
            return None;
        };
        let given = with.value().map_or(Value::Null, Node::to_json);
        if let Some(index) = self.files.iter().position(|known| known.path == path) {
            if self.files[index].given != given {
                named.error(format!("{origin} is imported twice, with different inputs"), "");
            }
            if index > 0 && self.files[index].section != section {
                self.prompt.imports.push(PromptImport { file: path, section });
            }
            return Some(index);
        }
        let source = Source::new(&path, &bytes, self.report).map_err(|why| named.error(why, "")).ok()?;
        if let Some(title) = section.as_ref().filter(|it| prompt::section(&source.text[source.body()], it).is_none()) {
            named.error(format!("{origin} has no heading `{title}`"), "");
        }
        let settings = self.settings_of(&path, &source, section.clone(), &named, &with)?;
        self.files.push(Import { origin, path, section, given, settings, span: named.span(), imports: Vec::new() });
        Some(self.files.len() - 1)
    }

    fn settings_of(
        &mut self,
        path: &str,
        source: &Source,
        section: Option<String>,
        named: &Field<'_>,
        with: &Field<'_>,
    ) -> Option<Node> {
        if path.ends_with("copilot-setup-steps.yml") || path.ends_with("copilot-setup-steps.yaml") {
            self.prompt.also_from.push(path.into());
            let workflow = source.parse_map(source.body(), self.report)?;
            let steps = Field::root(&workflow, self.report).child("jobs").child("copilot-setup-steps").child("steps");
            return Some(map!["steps" => steps.required().cloned()]);
        }
        if !path.ends_with(".md") {
            named.error("an import is a Markdown file, or `copilot-setup-steps.yml`", "");
            return None;
        }
        self.prompt.imports.push(PromptImport { file: path.into(), section });
        let mut settings = Node::clone(&*source.frontmatter(self.report)?);
        if path.contains(".github/agents/") || path.ends_with(".agent.md") || path.ends_with("/SKILL.md") {
            for key in ["tools", "allowed-tools", "model", "mcp-servers"] {
                Field::root(&settings, self.report).child(key).ignore("only this file's text is imported");
            }
            return Some(Node::empty_map());
        }
        let values = inputs::apply(&mut settings, named, with);
        // A secret is for the import's steps and servers, never for its prompt.
        let open = values.entries().iter().filter(|input| !expression::reads_a_credential(&input.value));
        if let Some(values) = Node::from_iter(open.map(|input| (&*input.key, input.value.clone()))).filled() {
            self.prompt.inputs.insert(path.into(), values.to_json());
        }
        old_names::rewrite(&mut settings, self.is_strict, self.report);
        Some(settings)
    }

    /// Puts each file after those that it imports, and reports cycles.
    fn order(&self, index: usize, within: &mut Vec<usize>, order: &mut Vec<usize>) {
        if let Some(start) = within.iter().position(|outer| *outer == index) {
            let names = within[start..].iter().chain([&index]).map(|file| self.files[*file].origin.to_string());
            let span = self.files[within[within.len() - 1]].span;
            self.report.error(span, format!("imports form a cycle: {}", Vec::from_iter(names).join(" → ")), "");
        } else if !order.contains(&index) {
            within.push(index);
            self.files[index].imports.iter().for_each(|inner| self.order(*inner, within, order));
            within.pop();
            order.push(index);
        }
    }

    fn finish(mut self) -> Resolved {
        let mut order = Vec::new();
        self.order(0, &mut Vec::new(), &mut order);
        order.pop();
        order.sort_by_key(|index| !self.files[*index].path.contains("copilot-setup-steps"));
        let mut definitions = Vec::new();
        for import in &mut self.files[1..] {
            if import.settings.get("engine").is_some_and(|engine| engine.get("behaviors").is_some()) {
                definitions.extend(import.settings.remove("engine"));
            }
        }
        let mut frontmatter = std::mem::take(&mut self.files[0].settings);
        let imported = Vec::from_iter(self.files[1..].iter().map(|import| &import.settings));
        let ordered = Vec::from_iter(order.iter().map(|index| &self.files[*index].settings));
        merge::merge(&mut frontmatter, &imported, &ordered, self.report);
        Resolved { frontmatter, definitions, prompt: self.prompt }
    }
}

/// Checks the keys of a file that has no trigger. Their values are checked in each workflow that imports it.
pub(crate) fn check_component(mut settings: Node, report: &Report) {
    for key in ["imports", "import-schema", "inputs"] {
        settings.remove(key);
    }
    old_names::rewrite(&mut settings, false, report);
    merge::check_keys(&settings, report);
}

pub(crate) fn has_trigger(frontmatter: &Node) -> bool {
    let is_shared = |on: &Node| on.is_map() && on.entries().iter().all(|it| merge::SHARED_GATES.contains(&&*it.key));
    frontmatter.get("on").is_some_and(|on| on.entries().is_empty() || !is_shared(on))
}
