//! The order in which items are applied, and which go together.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::Kind;
use crate::catalog::arguments::Form;
use crate::item::Item;
use crate::{Config, Context, check};

type Batch<'a> = Vec<(usize, &'a Item)>;

/// The agent's order, except that uploads come first, and an item waits for those whose temporary ids it uses.
pub(super) fn batches<'a>(config: &Config, context: &Context, mut items: Batch<'a>) -> Vec<Batch<'a>> {
    let kind = |item: &Item| config.output_for(&item.tool).map(|output| output.r#type.kind);
    items.sort_by_cached_key(|(_, item)| kind(item) != Some(Kind::UploadAsset));

    let mut batches: Vec<Batch<'a>> = Vec::new();
    let mut open: BTreeMap<_, usize> = BTreeMap::new();
    for (index, item) in items {
        let group = config.output_for(&item.tool).and_then(|output| match output.r#type.kind {
            Kind::ReviewComment | Kind::SubmitReview => {
                Some((Kind::SubmitReview, check::target(&output, item, context).ok()))
            }
            kind => (kind == Kind::CodeScanningAlert || output.r#type.is_report()).then_some((kind, None)),
        });
        let is_verdict = |item: &Item| kind(item) == Some(Kind::SubmitReview);
        match group.as_ref().and_then(|group| batches.get_mut(*open.get(group)?)) {
            Some(batch) if !is_verdict(item) => batch.push((index, item)),
            Some(batch) if !batch.iter().any(|(_, other)| is_verdict(other)) => batch.insert(0, (index, item)),
            _ => {
                open.extend(group.map(|group| (group, batches.len())));
                batches.push(vec![(index, item)]);
            }
        }
    }
    by_dependency(config, batches)
}

/// An id in an argument must have its number first. One in text should, but can be filled in afterwards.
fn by_dependency<'a>(config: &Config, batches: Vec<Batch<'a>>) -> Vec<Batch<'a>> {
    let defined = |batch: &Batch<'a>| -> Vec<&'a str> {
        batch.iter().filter_map(|(_, item)| item.text("temporary_id")).collect()
    };
    let mut pending: BTreeSet<&str> = batches.iter().flat_map(defined).collect();
    let needs = |batch: Batch<'a>| {
        let required: Vec<&str> = batch.iter().flat_map(|(_, item)| ids_in_arguments(config, item)).collect();
        let wanted: Vec<String> =
            batch.iter().flat_map(|(_, item)| ids_in_text(item)).filter(|id| pending.contains(id.as_str())).collect();
        (batch, required, wanted)
    };
    let mut waiting: Vec<_> = batches.into_iter().map(needs).collect();
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let can_run = |required: &[&str]| !required.iter().any(|id| pending.contains(id));
        let ready = waiting.iter().position(|(_, required, wanted)| {
            can_run(required) && !wanted.iter().any(|id| pending.contains(id.as_str()))
        });
        let unblocks =
            || waiting.iter().position(|(batch, required, _)| can_run(required) && !defined(batch).is_empty());
        let (batch, ..) = waiting.remove(ready.or_else(unblocks).unwrap_or(0));
        for id in defined(&batch) {
            pending.remove(id);
        }
        ordered.push(batch);
    }
    ordered
}

fn ids_in_arguments<'a>(config: &Config, item: &'a Item) -> Vec<&'a str> {
    let arguments = config.output_for(&item.tool).map(|output| output.r#type.arguments()).unwrap_or_default();
    let references = arguments.iter().filter(|argument| matches!(argument.form, Form::Reference));
    references.filter_map(|argument| item.text(argument.name)).collect()
}

pub(super) fn ids_in_text(item: &Item) -> BTreeSet<String> {
    item.text("body").unwrap_or_default().split('#').skip(1).filter_map(leading_id).collect()
}

/// The temporary id that `text` starts with, in lower case.
pub(super) fn leading_id(text: &str) -> Option<String> {
    let length = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    Some(text[..length].to_ascii_lowercase()).filter(|id| id.starts_with("aw_"))
}
