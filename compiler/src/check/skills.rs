//! `skills` and `plugins`: folders of the repository, or of another at a fixed commit.

use super::checkout::relative_path;
use super::{Checker, CheckoutStep, Token, Workflow};
use crate::expression::wrap;
use crate::host::Remote;
use crate::yaml::{Field, Node, map};

/// `actions/checkout` writes only to the workspace. Left there, the files would end up in the agent's patch.
pub(crate) const LANDING: &str = "tollgate-fetched";

impl Checker<'_> {
    /// The folders that `list` names. `key` holds the name in an entry that is a map.
    pub(super) fn folders(&self, list: &Field<'_>, key: &'static str, workflow: &mut Workflow) -> Vec<String> {
        let folder = |item: &Field<'_>| {
            let table = item.table_or_shorthand();
            let (named, token) =
                (if item.is_map() { table.get(key).required() } else { item.clone() }, Token::read(&table));
            if !named.text()?.contains('@') {
                return relative_path(&named);
            }
            let Some(remote) = Remote::parse(&named.text()?).filter(|it| key == "plugin" || !it.path.is_empty()) else {
                return named.expected("a folder of this repository, or `owner/repository/folder@ref`");
            };
            let checkouts = &mut workflow.agent.checkouts;
            let name = format!("{LANDING}-{}", checkouts.len());
            let with = map![
                "repository" => remote.repository.as_str(),
                "ref" => self.commit_of(&remote, &named),
                "path" => LANDING,
                "sparse-checkout" => Some(remote.path.as_str()).filter(|path| !path.is_empty()),
            ];
            // First, while the workspace holds nothing that a pull request could have put there.
            checkouts.insert(0, CheckoutStep { with, token, token_variable: None, set_aside_as: Some(name.clone()) });
            Some(format!("{}/{name}/{}", wrap("runner.temp"), remote.path))
        };
        list.items().iter().filter_map(folder).collect()
    }

    fn commit_of(&self, remote: &Remote, named: &Field<'_>) -> Node {
        let commit = self.workspace.commit(&remote.repository, &remote.reference).unwrap_or_else(|why| {
            let (severity, hint) = self.workspace.unpinned();
            named.add(severity, format!("this is not pinned, since it cannot be looked up: {why}"), &hint);
            remote.reference.clone()
        });
        commit.into()
    }
}
