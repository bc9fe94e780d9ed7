//! Requests that can carry no stamp, such as a dispatch. The job's log tells a later attempt what became of each.

use serde_json::Value;
use tollgate_github::{Error, GitHub, encode};

use super::step::{MAX_LISTED, Step};
use crate::error::refuse;
use crate::item::Item;

/// Each is followed by the stamp's suffix. The stamp itself says that the request was carried out.
const INTENT: &str = "tollgate-sending: ";
const REFUSED: &str = "tollgate-not-sent: ";

impl Step<'_> {
    pub(super) async fn post_logged(&self, path: &str, body: Value) -> Result<Value, Error> {
        let (log, Item { tool, .. }, suffix) = (self.run.log, self.item, self.stamp.suffix());
        log(&format!("{tool}: {INTENT}{suffix}"));
        let result = self.github.post(path, body).await;
        match &result {
            Ok(_) => log(&format!("{tool}: {}", self.stamp.line())),
            // With no answer, or after a server's error, it may have been carried out.
            Err(error) if error.is_transient() => {}
            Err(_) => log(&format!("{tool}: {REFUSED}{suffix}")),
        }
        result
    }

    /// It is an error if the logs leave that open. `evidence` is where a person can find out.
    pub(super) async fn was_sent(&self, github: &GitHub, evidence: &str) -> Result<bool, Error> {
        let context = self.run.context;
        if context.run_attempt == 1 {
            return Ok(false);
        }
        let actions = format!("/repos/{}/actions", context.repository);
        let jobs = format!("{actions}/runs/{}/jobs?filter=all", encode(&context.run_id));
        let has_applied = |job: &&Value| {
            job["name"].as_str().is_some_and(|name| name.ends_with("safe_outputs"))
                && job["run_attempt"].as_u64() < Some(context.run_attempt)
                && job["conclusion"] != "skipped"
        };
        let mut doubt = None;
        for job in github.list(&jobs, MAX_LISTED).await?.iter().filter(has_applied) {
            let log = github.download(&format!("{actions}/jobs/{}/logs", job["id"])).await;
            let log = log.map(|log| String::from_utf8_lossy(&log).into_owned());
            let why = match log {
                Ok(log) if self.stamp.is_exactly_in(&log) => return Ok(true),
                Ok(log) if self.is_unanswered_in(&log) => "sent this request and logged no answer".into(),
                // A runner that is lost takes the end of its log with it.
                Ok(_) if was_cut_off(job) => "stopped within a step, so its log may lack this request".into(),
                Ok(_) => continue,
                Err(why) => format!("has a log that cannot be read ({why})"),
            };
            doubt = Some(format!("attempt {} {why}", job["run_attempt"]));
        }
        match doubt {
            Some(why) => refuse!("{why}. It is not sent again. Check {evidence}, and start a new run if it is missing"),
            None => Ok(false),
        }
    }

    fn is_unanswered_in(&self, log: &str) -> bool {
        let count = |mark: &str| log.matches(&format!("{mark}{}", self.stamp.suffix())).count();
        count(INTENT) > count(REFUSED)
    }
}

fn was_cut_off(job: &Value) -> bool {
    job["steps"].as_array().into_iter().flatten().any(|step| step["status"] == "in_progress")
}
