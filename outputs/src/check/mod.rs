//! The checks on one request. They need no I/O, and run when the agent calls, when outputs are collected, and again
//! before anything is applied.

mod names;
mod rules;
mod target;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

pub(crate) use self::names::is_listed;
pub(crate) use self::rules::{branch_name, extension, full_ref};
pub(crate) use self::target::{Reference, Target, check_kind, repository, target};
use self::values::Values;
use crate::catalog::{Kind, Reach, keys};
use crate::config::Output;
use crate::error::{Refusal, refuse};
use crate::item::{Item, quoted};
use crate::sanitize::check_for_secrets;
use crate::{Config, Context, Sanitizer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The agent, or a custom step. It cannot give the arguments that the server fills in.
    Caller,
    Record,
}

pub(crate) struct Checker {
    pub(crate) config: Config,
    pub(crate) context: Context,
    sanitizer: Sanitizer,
    pub(crate) silenced: BTreeSet<String>,
    counts: BTreeMap<String, u64>,
    temporary_ids: BTreeSet<String>,
    /// The names of this run's artifacts, in lower case.
    artifact_names: BTreeSet<String>,
    /// The labels or people asked for so far, in lower case, by tool and target.
    names: BTreeMap<(String, Target), BTreeSet<String>>,
}

impl Checker {
    pub(crate) fn new(config: Config, context: Context) -> Self {
        Self {
            sanitizer: Sanitizer::new(&config, &context),
            config,
            context,
            silenced: BTreeSet::new(),
            counts: BTreeMap::new(),
            temporary_ids: BTreeSet::new(),
            artifact_names: BTreeSet::new(),
            names: BTreeMap::new(),
        }
    }

    /// The request in its sanitised form. A part that can be left out without harm to the rest goes to `dropped`.
    /// It counts towards the limits once it is [admitted](Self::admit).
    pub(crate) fn check(&mut self, raw: &Item, source: Source, dropped: &mut Vec<String>) -> Result<Item, Refusal> {
        // First, since other refusals quote the request.
        check_for_secrets(&json!(raw), &self.context)?;
        let tool = raw.tool.replace('-', "_");
        let (output, job) = (self.config.output_for(&tool), self.config.jobs.iter().find(|job| job.tool == tool));
        let Some(max) = output.map(|output| output.max()).or(job.map(|job| job.max)) else {
            let tools: Vec<String> = self.config.tools().into_iter().map(|tool| tool.name).collect();
            return refuse!("{} is not an output of this workflow; it has {}", quoted(&tool), tools.join(", "));
        };
        if self.counts.get(&tool).copied().unwrap_or(0) >= max {
            return Err(Refusal::InTool(tool, Refusal::LimitReached(max).into()));
        }
        let repository = output.and_then(|output| repository(&output, raw, &self.context).ok());
        let mut values = Values {
            sanitizer: &self.sanitizer,
            repository: repository.as_deref().unwrap_or(&self.context.repository),
            silenced: &mut self.silenced,
            dropped,
        };
        let checked = match (output, job) {
            (Some(output), _) => {
                values.built_in(&output, raw, source).and_then(|item| self.apply_rules(&output, item, dropped))
            }
            (_, job) => values.custom(job, raw),
        };
        dropped.iter_mut().for_each(|problem| *problem = format!("{tool}: {problem}"));
        // Sanitising can join the halves of one.
        match checked.and_then(|item| check_for_secrets(&json!(item), &self.context).map(|()| item)) {
            Ok(item) => Ok(Item { tool, ..item }),
            Err(problem) => Err(Refusal::InTool(tool, problem.into())),
        }
    }

    pub(crate) fn admit(&mut self, item: &Item) {
        *self.counts.entry(item.tool.clone()).or_default() += 1;
        self.temporary_ids.extend(item.text("temporary_id").map(String::from));
        self.artifact_names.extend(self.config.output_for(&item.tool).and_then(|output| artifact_name(&output, item)));
        if let Some(output) = self.config.output_for(&item.tool)
            && let Ok(target) = target(&output, item, &self.context)
        {
            let names = names::counted_lists(&output).iter().flat_map(|(list, _)| item.names(list));
            self.names.entry((item.tool.clone(), target)).or_default().extend(names.map(str::to_lowercase));
        }
    }

    fn apply_rules(&self, output: &Output<'_>, mut item: Item, dropped: &mut Vec<String>) -> Result<Item, Refusal> {
        repository(output, &item, &self.context)?;
        match item.text("temporary_id") {
            Some(id) if self.temporary_ids.contains(id) => return refuse!("the temporary id `{id}` is taken"),
            None if output.flag(&keys::REQUIRE_TEMPORARY_ID) => return Err(Refusal::Required("temporary_id".into())),
            _ => {}
        }
        if let Reach::Item(..) = output.r#type.reach {
            let target = target(output, &item, &self.context)?;
            names::limit(output, &mut item, self.names.get(&(output.r#type.tool(), target)), dropped)?;
        }
        rules::check(output, &mut item, &self.context, dropped)?;
        if let Some(name) = artifact_name(output, &item).filter(|name| self.artifact_names.contains(name)) {
            return refuse!("this run already has an artifact called `{name}`; choose another name");
        }
        Ok(item)
    }
}

fn artifact_name(output: &Output<'_>, item: &Item) -> Option<String> {
    item.text("name").filter(|_| output.r#type.kind == Kind::UploadArtifact && item.has("files")).map(str::to_lowercase)
}
