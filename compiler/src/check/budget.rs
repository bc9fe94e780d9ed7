//! Turns, credits and time.

use tollgate_policy::Document;

use super::{Checker, Workflow};
use crate::expression;
use crate::plan::{Amount, BadValue, Budget, DEFAULT_CREDITS, DEFAULT_DETECTION_CREDITS, DEFAULT_TURNS};
use crate::yaml::Field;

impl Checker<'_> {
    pub(super) fn budget(&self, workflow: &mut Workflow) {
        let top = self.top;
        let turns = top.get("max-turns").or(top.get("engine").child("max-turns"));
        let usual_turns =
            self.options.default_max_turns.clone().map(|text| Amount::from(text).turns("GH_AW_DEFAULT_MAX_TURNS"));
        let usual_turns = usual_turns.and_then(|it| it.map_err(|why| top.field.error(why.to_string(), "")).ok());
        let (limits, plan) = (&mut workflow.policy.budget, &mut workflow.plan);
        limits.max_turns = literal(&turns, Amount::turns).or(usual_turns).or(Some(DEFAULT_TURNS));
        limits.max_ai_credits = literal(&top.get("max-ai-credits"), Amount::credits).or(Some(DEFAULT_CREDITS));
        limits.max_turn_cache_misses =
            top.get("max-turn-cache-misses").count(1..=u32::MAX.into()).map(u64::cast_signed);
        plan.agent.budget = Budget {
            max_turns: at_run_time(&turns, "GH_AW_DEFAULT_MAX_TURNS"),
            max_ai_credits: at_run_time(&top.get("max-ai-credits"), "GH_AW_DEFAULT_MAX_AI_CREDITS"),
        };

        let table = top.get("max-daily-ai-credits").table_or_shorthand();
        table.ignore("github-app backend", "the last day's runs are read with the activation job's token");
        table.ignore("continue-on-error", "a total that cannot be added up stops the run");
        let daily = if table.field.is_map() { table.get("value").required() } else { table.field.clone() };
        literal(&daily, Amount::credits);
        plan.activation.max_daily_ai_credits =
            daily.text().map(Amount::from).or(at_run_time(&daily, "GH_AW_DEFAULT_MAX_DAILY_AI_CREDITS"));
        if plan.activation.daily_credits() != Ok(None) {
            plan.activation.agent_credits = for_daily_gate(&plan.agent.budget, limits.max_ai_credits);
            let detection = plan.detection.as_ref().filter(|it| !it.no_model).zip(workflow.detection.as_ref());
            plan.activation.detection_credits =
                detection.and_then(|(it, job)| for_daily_gate(&it.budget, job.policy.budget.max_ai_credits));
        }

        let timeout = top.get("timeout-minutes");
        literal(&timeout, Amount::count);
        plan.agent.timeout_minutes = timeout.text().map(Amount::from);
    }
}

pub(super) fn for_detection(credits: &Field<'_>, policy: &mut Document) -> Budget {
    policy.budget.max_ai_credits = literal(credits, Amount::credits).or(Some(DEFAULT_DETECTION_CREDITS));
    Budget { max_turns: None, max_ai_credits: at_run_time(credits, "GH_AW_DEFAULT_DETECTION_MAX_AI_CREDITS") }
}

/// A run's budget as `activate` can know it, which is before any other job has outputs.
fn for_daily_gate(budget: &Budget, literal: Option<f64>) -> Option<Amount> {
    match &budget.max_ai_credits {
        Some(Amount::Text(text)) if text.contains("needs.") || text.contains("steps.") => Some("-1".to_owned().into()),
        early => early.clone().or(literal.map(|credits| credits.to_string().into())),
    }
}

fn literal<T>(field: &Field<'_>, read: fn(&Amount, &str) -> Result<T, BadValue>) -> Option<T> {
    let text = field.text().filter(|text| !expression::is_in(text))?;
    read(&text.into(), &field.name).map_err(|why| field.error(why.to_string(), "")).ok()
}

/// The author's expression, or the repository's variable if the author is silent.
fn at_run_time(field: &Field<'_>, variable: &str) -> Option<Amount> {
    let text = field.text().unwrap_or_else(|| expression::wrap(&format!("vars.{variable}")));
    expression::is_in(&text).then_some(Amount::Text(text))
}
