//! Which run a token stands for. Only signed claims count, so that logging in again cannot find new money.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Login;
use super::claims::{Claims, NAMESPACE, SERVICE_ACCOUNT};

pub(crate) const GITHUB: &str = "https://token.actions.githubusercontent.com";
/// Starts the id of a scope that may be a person, and so is not named where no token is asked for.
pub const PERSON_PREFIX: &str = "subject:";
/// GitLab's claims that name a project, never a person.
const PROJECT_CLAIMS: [&str; 2] = ["project_path", "project_id"];

/// A job has one budget for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    #[default]
    Agent,
    Detection,
}

impl Purpose {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Detection => "detection",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The same for every token of one job or pod.
    pub key: String,
    /// The repository or namespace, which survives a rename.
    pub scope: String,
    pub labels: BTreeMap<String, String>,
    /// The person or account that set the job going.
    pub actor: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the claim {0} is missing")]
pub struct MissingClaim(String);

impl Identity {
    pub fn of(login: &Login, claims: &Claims, purpose: Purpose) -> Result<Self, MissingClaim> {
        let need = |name: &str| claims.one(name).ok_or_else(|| MissingClaim(name.to_owned()));
        let issuer = need("iss")?;
        let subject = login.subject.as_deref().map(need).transpose()?;
        let (scope, job, labels) = if let Some(subject) = subject {
            // GitLab names its job. Otherwise each token is a run, and the daily and monthly caps bound their sum.
            let job = match claims.one("job_id").or(claims.one("jti")) {
                Some(id) => vec![id],
                None => Vec::from(["iat", "exp", "at_hash"].map(|name| claims.one(name).unwrap_or_default())),
            };
            let labels = [
                ("repository", Some(subject)),
                ("subject", Some(subject)),
                ("run_id", claims.one("pipeline_id")),
                ("run_attempt", claims.one("job_id")),
            ];
            let id =
                if login.subject.as_deref() == Some("email") { subject.to_lowercase() } else { subject.to_owned() };
            let is_project = login.subject.as_deref().is_some_and(|claim| PROJECT_CLAIMS.contains(&claim));
            (format!("{}{id}", if is_project { "project:" } else { PERSON_PREFIX }), job, labels)
        } else if let Some(namespace) = claims.one(NAMESPACE) {
            // A token that is bound to no pod shares one run with all of its service account's.
            let holder = need("kubernetes.io.pod.uid").or_else(|_| need("kubernetes.io.serviceaccount.uid"))?;
            let labels = [
                ("repository", Some(namespace)),
                ("workflow", claims.one(SERVICE_ACCOUNT)),
                ("namespace", Some(namespace)),
                ("pod", claims.one("kubernetes.io.pod.name")),
            ];
            (format!("namespace:{namespace}"), vec![holder], labels)
        } else {
            let job = vec![need("run_id")?, need("run_attempt")?, claims.one("check_run_id").unwrap_or_default()];
            let labels = [
                ("repository", claims.one("repository")),
                ("workflow", claims.one("workflow_ref").and_then(workflow_file).or(claims.one("workflow"))),
                ("run_id", claims.one("run_id")),
                ("run_attempt", claims.one("run_attempt")),
            ];
            (format!("repository:{}", need("repository_id")?), job, labels)
        };
        let scope = if issuer == GITHUB { scope } else { format!("{scope}@{issuer}") };
        let labels = labels.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        let actor =
            claims.one("user_login").or(subject).or(claims.one("actor")).or(claims.one("sub")).map(str::to_owned);
        Ok(Self { actor, key: serde_json::json!([scope, job, purpose]).to_string(), scope, labels: labels.collect() })
    }
}

/// `triage.lock.yml` of `acme/widgets/.github/workflows/triage.lock.yml@refs/heads/main`.
fn workflow_file(reference: &str) -> Option<&str> {
    reference.split_once("/.github/workflows/")?.1.split('@').next()
}
