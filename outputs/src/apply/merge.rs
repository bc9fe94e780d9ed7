//! Merging a pull request. The token may be able to bypass a branch's rules, so they are checked here too.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tollgate_github::Error;

use super::Status;
use super::discussions::within;
use super::step::Step;
use crate::catalog::keys;
use crate::error::refuse;
use crate::glob;

const STATE: &str =
    "query Mergeable($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
    defaultBranchRef { name }
    pullRequest(number: $number) { state isDraft mergeStateStatus reviewDecision baseRefName headRefName headRefOid
        reviewThreads(first: 100) { nodes { isResolved } pageInfo { hasNextPage } } } } }";

impl Step<'_> {
    pub(super) async fn merge(&mut self) -> Result<Status, Error> {
        let place = self.target().await?.id;
        let read =
            async || self.github.graphql(STATE, within(&place.repository, json!({"number": place.number}))).await;
        let mut data = read().await?;
        // GitHub starts to work this out only when it is first asked.
        for seconds in [2, 4, 8, 16] {
            let pull = &data["repository"]["pullRequest"];
            if pull["state"] == "OPEN" && pull["mergeStateStatus"] == "UNKNOWN" {
                self.github.pause(Duration::from_secs(seconds)).await;
                data = read().await?;
            }
        }
        let (repository, pull) = (&data["repository"], &data["repository"]["pullRequest"]);
        if pull["state"] == "MERGED" {
            return Ok(Status::Already);
        }
        if let Some(why) = obstacle(repository, self.output.restriction(&keys::ALLOWED_BRANCHES)) {
            return refuse!("#{} cannot be merged: {why}", place.number);
        }
        // GitHub refuses if the branch has moved past `sha`.
        let mut request = json!({"sha": self.commit_seen(&place, &pull["headRefOid"]).await?});
        for name in ["merge_method", "commit_title", "commit_message"] {
            if let Some(text) = self.item.text(name) {
                request[name] = text.into();
            }
        }
        self.github.write(Method::PUT, &place.pull_path("/merge"), request).await?;
        self.note(format!("merged #{}", place.number));
        Ok(Status::Applied)
    }
}

fn obstacle(repository: &Value, allowed_branches: Option<Vec<&str>>) -> Option<&'static str> {
    let pull = &repository["pullRequest"];
    let (threads, text) = (&pull["reviewThreads"], |name: &str| pull[name].as_str().unwrap_or_default());
    let has_open_thread = threads["pageInfo"]["hasNextPage"] != false
        || threads["nodes"].as_array().into_iter().flatten().any(|thread| thread["isResolved"] != true);
    let obstacles = [
        (text("state") != "OPEN" || pull["isDraft"] != false, "it is closed, or a draft"),
        (repository["defaultBranchRef"]["name"] == pull["baseRefName"], "its base is the default branch"),
        (
            allowed_branches.is_some_and(|it| !glob::any_path(&it, text("headRefName"))),
            "its branch is not in `allowed-branches`",
        ),
        (!matches!(text("reviewDecision"), "" | "APPROVED"), "a review is missing, or asks for changes"),
        (has_open_thread, "a review thread is open, or there are more than 100"),
        // UNSTABLE is about checks that are not required, such as this very run.
        (!matches!(text("mergeStateStatus"), "CLEAN" | "HAS_HOOKS" | "UNSTABLE"), "GitHub does not report it as ready"),
    ];
    obstacles.into_iter().find_map(|(holds, why)| holds.then_some(why))
}
