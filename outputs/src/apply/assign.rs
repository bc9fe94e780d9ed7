//! Assignees, the coding agent and milestones.

use http::Method;
use serde_json::{Value, json};
use tollgate_github::Error;

use super::Status;
use super::step::{ItemRef, MAX_LISTED, Step, each, has_name, text};
use super::text::MAX_BODY;
use crate::catalog::keys;
use crate::check::is_listed;
use crate::error::refuse;
use crate::item::quoted;

const CODING_AGENT: &str = "copilot-swe-agent[bot]";

impl Step<'_> {
    pub(super) async fn assign_to_user(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let wanted = self.item.names("assignees");
        let mut others = each(&target.data["assignees"], "login");
        others.retain(|login| !has_name(&wanted, login));
        self.assign_people(&target.id, &wanted).await?;
        self.note(format!("assigned {} to #{}", wanted.join(", "), target.id.number));
        if self.output.flag(&keys::UNASSIGN_FIRST) && !others.is_empty() {
            self.unassign(&target.id, &others).await?;
        }
        Ok(Status::Applied)
    }

    pub(super) async fn unassign_from_user(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let mut present = each(&target.data["assignees"], "login");
        present.retain(|login| has_name(&self.item.names("assignees"), login));
        if present.is_empty() {
            return Ok(Status::Skipped);
        }
        self.unassign(&target.id, &present).await?;
        self.note(format!("took {} off #{}", present.join(", "), target.id.number));
        Ok(Status::Applied)
    }

    async fn unassign(&self, place: &ItemRef, logins: &[&str]) -> Result<Value, Error> {
        self.github.write(Method::DELETE, &place.issue_path("/assignees"), json!({"assignees": logins})).await
    }

    pub(super) async fn assign_to_agent(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        self.assign_coding_agent(&target.id, &target.data).await
    }

    pub(super) async fn create_agent_session(&mut self) -> Result<Status, Error> {
        // The token that starts Copilot need not be able to read logs.
        if self.was_sent(self.run.clients.general()?, &format!("the agent sessions of {}", self.repository)).await? {
            self.note("an earlier attempt started it");
            return Ok(Status::Already);
        }
        let (context, prompt) =
            (self.run.context, self.agent_text(self.item.text("body").unwrap_or_default(), MAX_BODY));
        let mut task = json!({"prompt": prompt, "create_pull_request": true});
        let own_base = context.base_branch().filter(|_| context.is_own(&self.repository));
        if let Some(base) = self.output.text(&keys::SESSION_BASE).or(own_base) {
            task["base_ref"] = base.into();
        }
        let task = match self.post_logged(&format!("/agents{}", self.path("/tasks")), task).await {
            Err(error) if matches!(error.status(), Some(401 | 403 | 404)) => {
                return refuse!("{error}; starting Copilot needs a person's token in GH_AW_AGENT_TOKEN");
            }
            result => result?,
        };
        self.link(&task);
        self.note("started a session");
        self.publish(["session_number", "session_url"], text(&task["id"])?);
        Ok(Status::Applied)
    }

    /// The workflow's own list for a new item, in which `copilot` is the coding agent.
    pub(super) async fn assign(&self, place: &ItemRef, issue: &Value, names: Vec<&str>) -> Result<(), Error> {
        let (agents, people): (Vec<&str>, Vec<&str>) =
            names.into_iter().partition(|name| name.eq_ignore_ascii_case("copilot"));
        if !people.is_empty() {
            self.assign_people(place, &people).await?;
        }
        if !agents.is_empty() {
            self.assign_coding_agent(place, issue).await?;
        }
        Ok(())
    }

    /// GitHub passes over someone who cannot be assigned, and still reports success.
    async fn assign_people(&self, place: &ItemRef, logins: &[&str]) -> Result<(), Error> {
        let issue = self.github.post(&place.issue_path("/assignees"), json!({"assignees": logins})).await?;
        match logins.iter().find(|login| !has_name(&each(&issue["assignees"], "login"), login)) {
            Some(login) => refuse!("GitHub did not assign {}, who may lack access", quoted(login)),
            None => Ok(()),
        }
    }

    async fn assign_coding_agent(&self, place: &ItemRef, issue: &Value) -> Result<Status, Error> {
        const ASSIGN: &str = "mutation AssignAgent($id: ID!, $logins: [String!], $agent: AgentAssignmentInput) {
            replaceActorsForAssignable(input: {assignableId: $id, actorLogins: $logins, agentAssignment: $agent}) { clientMutationId } }";
        let mut logins = each(&issue["assignees"], "login");
        if has_name(&logins, "copilot") || has_name(&logins, CODING_AGENT) {
            return Ok(Status::Already);
        }
        logins.push(CODING_AGENT);
        let setting = |key| self.output.text(&key);
        let github = self.run.clients.for_coding_agent(&self.output)?;
        let home = match setting(keys::PULL_REQUEST_REPO) {
            Some(name) => github.get(&format!("/repos/{name}")).await?,
            None => Value::Null,
        };
        let agent = json!({
            "targetRepositoryId": home["node_id"],
            "baseRef": setting(keys::BASE_BRANCH),
            "customAgent": setting(keys::CUSTOM_AGENT),
            "customInstructions": setting(keys::CUSTOM_INSTRUCTIONS),
        });
        match github.graphql(ASSIGN, json!({"id": issue["node_id"], "logins": logins, "agent": agent})).await {
            Err(error) if matches!(error.status(), Some(403 | 404 | 422)) => {
                refuse!("{error}; assigning Copilot to #{} needs a person's token in GH_AW_AGENT_TOKEN", place.number)
            }
            result => result.map(|_| Status::Applied),
        }
    }

    pub(super) async fn assign_milestone(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let (title, number) = (self.item.text("milestone_title"), self.item.number("milestone_number"));
        let milestones = self.github.list(&self.path("/milestones?state=all"), MAX_LISTED).await?;
        let is_meant = |milestone: &Value| match title {
            Some(title) => has_name(&[title], milestone["title"].as_str().unwrap_or_default()),
            None => milestone["number"].as_u64() == number,
        };
        let may_create =
            |title: &&str| self.output.flag(&keys::AUTO_CREATE) && self.output.list(&keys::ALLOWED).contains(title);
        let milestone = match (milestones.into_iter().find(is_meant), title.filter(may_create)) {
            (Some(milestone), _) => milestone,
            (None, Some(title)) => self.post("/milestones", json!({"title": title})).await?,
            (None, None) => return Err("the repository has no such milestone".into()),
        };
        let title = milestone["title"].as_str().unwrap_or_default();
        if ![title, &milestone["number"].to_string()].iter().any(|name| is_listed(&self.output, &keys::ALLOWED, name)) {
            return refuse!("the milestone {} is not allowed", quoted(title));
        }
        self.github.patch(&target.id.issue_path(""), json!({"milestone": milestone["number"]})).await?;
        self.note(format!("put #{} in {title}", target.id.number));
        Ok(Status::Applied)
    }
}
