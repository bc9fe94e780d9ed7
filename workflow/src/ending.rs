//! Whether a run counts as a success.

use serde_json::Value;
use tollgate_engines::exit::{OUT_OF_BUDGET, TIMED_OUT};
use tollgate_outputs::{Config, Outputs};

use crate::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// As `report-failure-as-issue` names it.
    pub cause: &'static str,
    pub message: String,
}

const CAUSES: [(&str, &str); 5] = [
    ("timed_out", "the agent was stopped at the time limit"),
    ("max_ai_credits_exceeded", "the agent ran out of budget"),
    ("report_incomplete", "the agent reported that it could not finish"),
    ("missing_safe_outputs", "the agent ended without a result"),
    ("agent_failure", "the agent failed"),
];

impl Fault {
    /// A name that is not known is `agent_failure`.
    pub fn named(cause: &str) -> Self {
        let [.., other] = CAUSES;
        let (cause, message) = CAUSES.into_iter().find(|(known, _)| *known == cause).unwrap_or(other);
        Self { cause, message: message.into() }
    }

    fn because(mut self, detail: &str) -> Self {
        self.message = format!("{}: {detail}", self.message);
        self
    }
}

/// `status` is that of `tollgate agent`.
pub fn of_agent(status: u8, answer: Option<&str>, config: Option<&Config>, outputs: &Outputs) -> Option<Fault> {
    let must_ask = config.is_some_and(Config::has_actions);
    let nothing = || Fault::named("missing_safe_outputs");
    match (status, outputs.incomplete()) {
        (TIMED_OUT, _) => Some(Fault::named("timed_out")),
        (OUT_OF_BUDGET, _) => Some(Fault::named("max_ai_credits_exceeded")),
        (1.., _) => Some(Fault::named("agent_failure")),
        (0, Some(reason)) => Some(Fault::named("report_incomplete").because(reason)),
        _ if !outputs.items.is_empty() => None,
        _ if !outputs.errors.is_empty() => Some(nothing().because("every request that it made was refused")),
        _ if must_ask => Some(nothing().because("it called no safe output, not even `noop`")),
        _ => answer.is_none_or(|answer| answer.trim().is_empty()).then(nothing),
    }
}

/// From the `needs` context of the last job.
pub fn of_jobs(needs: &Value) -> Option<Fault> {
    let jobs = || needs.as_object().into_iter().flatten();
    let fault = |cause, message: String| Some(Fault { cause, message });
    let (agent, detection) = (&needs["agent"], &needs["detection"]);
    if agent["result"] == "failure" {
        Some(Fault::named(text(&agent["outputs"]["failure"])))
    } else if detection["result"] == "failure" && detection["outputs"]["reason"] == crate::verdict::THREAT {
        fault(crate::verdict::THREAT, "threat detection blocked the outputs".into())
    } else if let Some((name, _)) = jobs().find(|(_, job)| job["result"] == "failure") {
        fault("job_failure", format!("the job `{name}` failed"))
    } else {
        jobs()
            .find(|(_, job)| job["result"] == "cancelled")
            .and_then(|_| fault("cancelled", "the run was cancelled".into()))
    }
}

/// A finding that `continue-on-error` let through.
pub fn tolerated_threat(needs: &Value) -> Option<Fault> {
    let found = needs["detection"]["outputs"]["reason"] == crate::verdict::THREAT;
    found.then(|| Fault { cause: crate::verdict::THREAT, message: "threat detection had a finding".into() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_run_with_a_result_succeeds() {
        let config = Config::from_frontmatter(&json!({"add-comment": null})).0;
        let cause = |status, config, outputs: Value| {
            of_agent(status, Some("Done."), config, &serde_json::from_value(outputs).unwrap()).map(|fault| fault.cause)
        };
        let noop = || json!({"items": [{"type": "noop"}]});
        assert_eq!(cause(0, Some(&config), noop()), None);
        assert_eq!(cause(0, None, json!({"items": []})), None);
        assert_eq!(cause(3, Some(&config), noop()), Some("max_ai_credits_exceeded"));
        assert_eq!(cause(124, Some(&config), noop()), Some("timed_out"));
        assert_eq!(cause(0, Some(&config), json!({"items": []})), Some("missing_safe_outputs"));
        assert_eq!(
            cause(0, Some(&config), json!({"items": [{"type": "report_incomplete", "reason": "x"}]})),
            Some("report_incomplete")
        );
        assert!(of_agent(0, Some(" "), None, &Outputs::default()).is_some());
    }

    #[test]
    fn detection_that_broke_is_not_called_a_threat() {
        let cause = |reason| {
            of_jobs(&json!({"detection": {"result": "failure", "outputs": {"reason": reason}}})).unwrap().cause
        };
        assert_eq!((cause("threat_detected"), cause("no_verdict")), ("threat_detected", "job_failure"));
        assert_eq!(of_jobs(&json!({"agent": {"result": "success"}, "safe_outputs": {"result": "skipped"}})), None);
    }
}
