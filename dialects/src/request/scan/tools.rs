//! Tools that the client runs stay. All others are hosted, and are taken out with what depends on them.

use std::borrow::Cow;
use std::collections::HashMap;

use super::options::type_of;
use super::{Scan, model_name, word};
use crate::Dialect;
use crate::json::splice::Splice;
use crate::json::{Field, Keys, Reader, Result, Span};

/// The hidden description of a predefined tool. The largest that was recorded is 1,349 tokens.
const PREDEFINED_TOOL_TOKENS: u64 = 4096;
/// The same for a set of some thirty tools.
pub(super) const TOOLSET_TOKENS: u64 = 16_384;
const CITATION_TOKENS: u64 = 2048;

/// What can only be judged once the whole request is read.
#[derive(Default)]
pub(super) struct Toolbox<'a> {
    /// The names of the client's tools, with the most tokens that each definition takes.
    kept: Vec<(Cow<'a, str>, u64)>,
    removed: usize,
    /// Members that a provider rejects in a request without tools.
    pub(super) dependents: Vec<Span>,
    /// `defer_loading` members, which would hide their tools for good without the provider's tool search.
    deferrals: Vec<Span>,
    search_removed: bool,
    /// The model must call some tool.
    pub(super) required: bool,
    /// The model must call this tool.
    forced_name: Option<Cow<'a, str>>,
    forced_type: Option<Cow<'a, str>>,
    /// Names that the provider expands to their definitions.
    pub(super) referenced: Vec<Cow<'a, str>>,

    pub(super) cites: bool,
}

impl Toolbox<'_> {
    pub(super) fn count(&mut self, kept: bool) {
        if kept {
            self.kept.push(("".into(), 0));
        } else {
            self.removed += 1;
        }
    }
}

#[derive(Default)]
pub(super) struct ToolList {
    span: Span,
    kept: usize,
    removed: usize,
}

impl ToolList {
    pub(super) fn emptied(&self) -> bool {
        self.kept == 0 && self.removed > 0
    }
}

#[derive(Default)]
struct Tool<'a> {
    span: Span,
    kind: Cow<'a, str>,
    name: Cow<'a, str>,
    has_function: bool,
    client_execution: bool,
    remote_environment: bool,
    members: ToolList,
}

impl<'a> Scan<'a> {
    pub(super) fn top_level_tools(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        let list = self.tools(reader, field)?;
        if list.emptied() {
            self.found.strip(Splice::Remove(field.start..list.span.end));
        }
        Ok(())
    }

    pub(super) fn tools(&mut self, reader: &mut Reader<'a>, field: Field) -> Result<ToolList> {
        if reader.peek() != b'[' {
            return Err(field.bad());
        }
        let mut list = ToolList::default();
        list.span = reader.elements(|reader| {
            let tool = self.tool(reader, field)?;
            if tool.kind == "namespace" && tool.members.emptied() {
                self.found.strip(Splice::Remove(tool.span));
                list.removed += 1;
            } else if self.keep(&tool) {
                list.kept += 1;
            } else {
                self.toolbox.removed += 1;
                self.toolbox.search_removed |= tool.kind.starts_with("tool_search");
                self.found.remove_hosted(if tool.kind.is_empty() { "untyped tool" } else { &tool.kind }, tool.span);
                list.removed += 1;
            }
            Ok(())
        })?;
        Ok(list)
    }

    /// A tool that is defined in the middle of the conversation, which must not be changed afterwards.
    pub(super) fn inline_tool(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        let tool = self.tool(reader, field)?;
        if !self.keep(&tool) {
            self.found.require_hosted(&tool.kind);
        }
        Ok(())
    }

    fn tool(&mut self, reader: &mut Reader<'a>, owner: Field) -> Result<Tool<'a>> {
        static KEYS: Keys = Keys::new(&[
            "allowed_callers",
            "cache_control",
            "copilot_cache_control",
            "defer_loading",
            "environment",
            "execution",
            "function",
            "model",
            "name",
            "tools",
            "type",
        ]);
        let mut tool = Tool::default();
        tool.span = reader.fields(owner, &KEYS, |reader, field| {
            match field.name {
                "execution" => tool.client_execution = word(reader, field)? == "client",
                "environment" if reader.peek() == b'{' => {
                    tool.remote_environment = type_of(reader, field)?.0 != "local"
                }
                "environment" => tool.remote_environment = true,
                "type" => tool.kind = word(reader, field)?,
                "name" => tool.name = word(reader, field)?,
                "function" => tool.has_function = true,
                "model" => self.found.add_other_model(model_name(reader, field)?.value),
                "tools" => tool.members = self.tools(reader, field)?,
                "defer_loading" => self.toolbox.deferrals.push(reader.skip_member(field)?),
                "allowed_callers" => {
                    // The other callers are hosted code runners.
                    if reader.raw()?.trim_matches(['[', ']', ' ', '\n', '\r', '\t']) != r#""direct""# {
                        self.found.strip(Splice::Remove(field.start..reader.position()));
                    }
                }
                _ => self.cache_marker(reader, field)?,
            }
            Ok(())
        })?;
        Ok(tool)
    }

    fn keep(&mut self, tool: &Tool<'a>) -> bool {
        let Some(hidden) = hidden_tokens(self.dialect, tool) else { return false };
        self.found.has_tools = true;
        self.found.tally.hidden_tokens += hidden;
        // Twice the bytes leaves room for the spaces with which a provider writes a schema out.
        self.toolbox.kept.push((tool.name.clone(), hidden + 2 * tool.span.len() as u64));
        true
    }

    pub(super) fn tool_choice(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        if reader.peek() == b'"' {
            self.choose(word(reader, field)?, None);
        } else {
            self.choice_object(reader, field)?;
        }
        self.toolbox.dependents.push(field.start..reader.position());
        Ok(())
    }

    fn choice_object(&mut self, reader: &mut Reader<'a>, field: Field) -> Result {
        static KEYS: Keys = Keys::new(&["mode", "name", "tools", "type"]);
        let (mut kind, mut name, mut required, mut among) = ("".into(), None, false, ToolList::default());
        let span = reader.fields(field, &KEYS, |reader, field| {
            match field.name {
                "type" => kind = word(reader, field)?,
                "name" => name = Some(word(reader, field)?),
                "mode" => required = word(reader, field)? == "required",
                _ if reader.peek() != b'[' => return Err(field.bad()),
                _ => {
                    reader.elements(|reader| {
                        let (kind, span) = type_of(reader, field)?;
                        if may_be_local(&kind) {
                            among.kept += 1;
                        } else {
                            among.removed += 1;
                            self.found.remove_hosted(&kind, span);
                        }
                        Ok(())
                    })?;
                }
            }
            Ok(())
        })?;
        self.toolbox.required |= required;
        if among.emptied() && required {
            self.found.require_hosted("a required tool");
        } else if among.emptied() {
            self.found.strip(Splice::Replace(span, r#""none""#.to_owned()));
        }
        self.choose(kind, name);
        Ok(())
    }

    fn choose(&mut self, kind: Cow<'a, str>, name: Option<Cow<'a, str>>) {
        match &*kind {
            "" | "auto" | "none" | "allowed_tools" => {}
            "any" | "required" | "function" | "custom" => self.toolbox.required = true,
            "tool" => self.toolbox.forced_name = name,
            local if may_be_local(local) => self.toolbox.forced_type = Some(kind),
            hosted => self.found.require_hosted(hosted),
        }
    }

    /// Asking for the results of a hosted tool that is not there is an error.
    pub(super) fn include(&mut self, reader: &mut Reader<'a>) -> Result {
        if reader.peek() != b'[' {
            return Ok(());
        }
        let span = reader.elements(|reader| {
            let start = reader.position();
            let entry = reader.raw()?.trim_start_matches('"');
            if ["web_search_call.", "file_search_call.", "code_interpreter_call."]
                .iter()
                .any(|call| entry.starts_with(call))
            {
                self.found.strip(Splice::Remove(start..reader.position()));
            }
            Ok(())
        });
        span.map(drop)
    }

    pub(super) fn settle_tools(&mut self) {
        self.found.tally.hidden_tokens += self.toolbox.expansions();
        let (toolbox, found) = (&mut self.toolbox, &mut self.found);
        if toolbox.removed == 0 {
            return;
        }
        let none_left = toolbox.kept.is_empty();
        let forced_name =
            toolbox.forced_name.as_ref().is_some_and(|name| toolbox.kept.iter().all(|(kept, _)| kept != name));
        let forced_type =
            toolbox.forced_type.as_ref().is_some_and(|kind| found.hosted.iter().any(|hosted| hosted == kind));
        // Agents search by a side call of this shape. Without the tool, the model would make the results up.
        let side_call = found.instructions && found.item_count - found.system_items == 1;
        if forced_name || forced_type || (none_left && (toolbox.required || side_call)) {
            found.needs_hosted.get_or_insert(found.hosted.join(", "));
        }
        if none_left {
            found.without_hosted.extend(toolbox.dependents.drain(..).map(Splice::Remove));
        }
        if toolbox.search_removed {
            found.without_hosted.extend(toolbox.deferrals.drain(..).map(Splice::Remove));
        }
    }
}

impl Toolbox<'_> {
    /// Every reference to a tool is billed as its whole definition again.
    fn expansions(&self) -> u64 {
        let citations = if self.cites { CITATION_TOKENS } else { 0 };
        if self.referenced.is_empty() {
            return citations;
        }
        let mut sizes = HashMap::new();
        for (name, tokens) in &self.kept {
            sizes.entry(&**name).and_modify(|size: &mut u64| *size += tokens).or_insert(*tokens);
        }
        let largest = sizes.values().copied().max().unwrap_or(0);
        let referenced = self.referenced.iter().map(|name| sizes.get(&**name).copied().unwrap_or(largest));
        referenced.fold(citations, u64::saturating_add).min(u64::MAX / 4)
    }
}

/// Whether a Responses tool of this type can be the client's.
fn may_be_local(kind: &str) -> bool {
    let tool = Tool { kind: kind.into(), client_execution: true, ..Tool::default() };
    kind == "computer_use" || hidden_tokens(Dialect::Responses, &tool).is_some()
}

/// The allowlist: `None` unless the client runs the tool.
fn hidden_tokens(dialect: Dialect, tool: &Tool) -> Option<u64> {
    match (dialect, &*tool.kind) {
        (_, "function" | "custom") => Some(0),
        (_, "") => (tool.has_function || !tool.name.is_empty()).then_some(0),
        (Dialect::Responses, "namespace") => Some(0),
        (Dialect::Responses, "local_shell" | "apply_patch" | "computer" | "computer_use_preview") => {
            Some(PREDEFINED_TOOL_TOKENS)
        }
        (Dialect::Responses, "shell") => (!tool.remote_environment).then_some(PREDEFINED_TOOL_TOKENS),
        (Dialect::Responses, "tool_search" | "video_read") => tool.client_execution.then_some(PREDEFINED_TOOL_TOKENS),
        (Dialect::Messages, dated) => {
            let (family, _) =
                dated.rsplit_once('_').filter(|(_, date)| date.len() == 8 && date.parse::<u32>().is_ok())?;
            match family {
                "bash" | "text_editor" | "computer" | "memory" | "wait" => Some(PREDEFINED_TOOL_TOKENS),
                "computer_toolset" | "browser_toolset" => Some(TOOLSET_TOKENS),
                _ => None,
            }
        }
        _ => None,
    }
}
