//! `checkout`: the repositories in the workspace.

use super::{Checker, Token, Workflow};
use crate::plan::{Amount, Repository};
use crate::source::join;
use crate::yaml::{Field, Node, map};

#[derive(Default)]
pub(crate) struct CheckoutStep {
    pub with: Node,
    pub token: Option<Token>,
    /// Set if `prepare` needs the token too.
    pub token_variable: Option<String>,
    /// The folder of the runner's temporary one that it is then moved to.
    pub set_aside_as: Option<String>,
}

impl Checker<'_> {
    pub(super) fn checkout(&self, workflow: &mut Workflow) {
        let field = self.top.get("checkout");
        let is_root =
            |item: &Field<'_>| item.child("path").text().is_none_or(|path| join("", &path).as_deref() == Some(""));
        let mut items = Vec::from_iter(field.items().into_iter().filter(|item| !item.is(false) && !item.is(true)));
        // Checking out the root empties it, so that goes first.
        items.sort_by_key(|item| !is_root(item));
        let root = items.first().filter(|item| is_root(item));
        let has_default = root.is_none() && !field.is(false) && workflow.agent.permissions.contains_key("contents");
        workflow.agent.checkouts.extend(has_default.then(CheckoutStep::default));

        let plan = &mut workflow.plan.checkout;
        let is_own = |item: &Field<'_>| {
            item.child("repository").or(item.child("repo")).text().is_none_or(|it| it == "${{ github.repository }}")
        };
        plan.none = !has_default && !root.is_some_and(is_own);
        // With `pull_request_target` the job has secrets, and the pull request is a stranger's.
        plan.keep_ref = root.is_some_and(|item| item.child("ref").is_set())
            || items.iter().any(|item| item.child("pull-request").is(false))
            || (!plan.none && workflow.triggers.events.get("pull_request_target").is_some());
        for folder in self.top.get("ambient-folders").items() {
            plan.ambient_folders.extend(relative_path(&folder));
        }
        for (index, item) in items.iter().enumerate() {
            let (step, repository) = one(item, index);
            workflow.agent.checkouts.push(step);
            if repository.repository.is_some() || repository.path.is_some() || !repository.fetch.is_empty() {
                plan.repositories.push(repository);
            }
        }
    }
}

fn one(field: &Field<'_>, index: usize) -> (CheckoutStep, Repository) {
    let table = field.table();
    let mut repository = table.get("repository").or(table.get("repo")).text();
    if table.get("wiki").flag() == Some(true) {
        let name = repository.as_deref().unwrap_or("${{ github.repository }}");
        repository = Some(format!("{}.wiki", name.trim_end_matches(".wiki")));
    }
    let path = relative_path(&table.get("path")).filter(|path| !path.is_empty());
    let with = map!["repository" => repository.clone(), "path" => path.clone()]
        .with(&table.pass(&["ref", "fetch-depth", "submodules", "lfs", "allow-unsafe-pr-checkout"]))
        .with(&map!["sparse-checkout" => table.get("sparse-checkout").lines()]);
    // No checkout keeps its credentials.
    table.get("force-clean-git-credentials").flag();
    table.get("pull-request").flag();
    table.ignore("pull-request-floating-head", "a pull request's branch is fetched when the job starts");
    if table.get("multi").flag() == Some(true) {
        table.refuse("multi", "list each repository as an entry of its own");
    }
    table.ignore("allowed-repos allow-private-repos max-repos", "it is for `multi: true`");
    let token = Token::read(&table).or(Token::expression(&table.get("token")));
    let fetch = table.get("fetch").texts();
    let token_variable =
        (token.is_some() && !fetch.is_empty()).then(|| format!("TOLLGATE_CHECKOUT_TOKEN_{}", index + 1));
    let fetch_depth = table.get("fetch-depth").text().map(Amount::from);
    let current = table.get("current").flag() == Some(true);
    let step = CheckoutStep { with, token, token_variable: token_variable.clone(), set_aside_as: None };
    (step, Repository { repository, path, fetch, fetch_depth, token_variable, current })
}

pub(super) fn relative_path(field: &Field<'_>) -> Option<String> {
    let text = field.text()?;
    let text = text.strip_prefix("${{ github.workspace }}").map_or(&*text, |rest| rest.trim_start_matches('/'));
    join("", text).filter(|_| !text.starts_with('/')).or_else(|| field.expected("a path within the workspace"))
}
