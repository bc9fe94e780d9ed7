//! Whose words the agent may read. What cannot be shown to be trusted has the lowest level.

use std::collections::BTreeSet;

use serde_json::Value;
use tollgate_plan::{GitHubTool, Integrity};

use crate::{is_among, items, text};

/// Only the repository's own workflows and settings make these write.
const PLATFORM_BOTS: [&str; 2] = ["github-actions", "dependabot"];

#[derive(Clone, Debug)]
pub struct Filter {
    pub(super) minimum: Integrity,
    /// In a public repository, only authors who can push.
    pub(super) lockdown: bool,
    blocked: Vec<String>,
    trusted: Vec<String>,
    labels: Vec<String>,
}

/// What is known of the repository that an item is in.
#[derive(Default)]
pub(super) struct RepositoryAccess {
    pub(super) is_private: bool,
    /// A stranger's, who can be its owner, and merge, label or run anything there.
    pub(super) is_foreign: bool,
    /// Those of the items' authors who can push. Looked up only under lockdown.
    pub(super) pushers: BTreeSet<String>,
}

impl Filter {
    /// `is_private` is about the workflow's own repository.
    pub fn new(settings: &GitHubTool, is_private: bool) -> Self {
        let split = |entries: &[String]| {
            let names = entries.iter().flat_map(|entry| entry.split([',', '\n'])).map(str::trim);
            names.filter(|name| !name.is_empty()).map(String::from).collect()
        };
        Self {
            minimum: settings.min_integrity.unwrap_or(if is_private { Integrity::None } else { Integrity::Approved }),
            lockdown: settings.lockdown == Some(true),
            blocked: split(&settings.blocked_users),
            trusted: split(&settings.trusted_users),
            labels: split(&settings.approval_labels),
        }
    }

    /// Whether it can withhold anything.
    pub fn is_on(&self) -> bool {
        self.minimum > Integrity::None || self.lockdown || !self.blocked.is_empty()
    }

    pub(super) fn admits(&self, item: &Value, access: &RepositoryAccess) -> bool {
        let login = author(item).unwrap_or_default();
        let is_locked_out = self.lockdown
            && !access.is_private
            && !access.pushers.contains(login)
            && !is_platform_bot(item)
            && !is_own_run(item);
        !is_among(&self.blocked, login) && !is_locked_out && self.level(item, access) >= self.minimum
    }

    fn level(&self, item: &Value, access: &RepositoryAccess) -> Integrity {
        let association =
            item["author_association"].as_str().or(item["authorAssociation"].as_str()).unwrap_or_default();
        let labels = item["labels"].get("nodes").unwrap_or(&item["labels"]);
        let is_trusted = author(item).is_some_and(|login| is_among(&self.trusted, login));
        if access.is_foreign && !access.is_private {
            if is_trusted { Integrity::Approved } else { Integrity::None }
        } else if item["merged_at"].is_string() || item["pull_request"]["merged_at"].is_string() {
            Integrity::Merged
        } else if access.is_private
            || matches!(association, "OWNER" | "MEMBER" | "COLLABORATOR")
            || is_same_repository(&item["head"]["repo"], &item["base"]["repo"])
            || is_own_run(item)
            || is_platform_bot(item)
            || is_trusted
            || items(labels).iter().any(|label| is_among(&self.labels, text(&label["name"])))
        {
            Integrity::Approved
        } else if matches!(association, "CONTRIBUTOR" | "FIRST_TIME_CONTRIBUTOR") {
            Integrity::Unapproved
        } else {
            Integrity::None
        }
    }

    /// Takes out every item that is not admitted, however deep, and gives their number. `value` itself may become null.
    pub(super) fn apply(&self, value: &mut Value, access: &RepositoryAccess) -> usize {
        if is_authored(value) && !self.admits(value, access) {
            *value = Value::Null;
            return 1;
        }
        match value {
            Value::Array(items) => {
                let withheld = items.iter_mut().map(|item| self.apply(item, access)).sum();
                items.retain(|item| !item.is_null());
                withheld
            }
            Value::Object(fields) => {
                // A run is titled after the issue that started it, whoever wrote that.
                fields.remove("display_title");
                fields.values_mut().map(|field| self.apply(field, access)).sum()
            }
            _ => 0,
        }
    }
}

fn is_authored(value: &Value) -> bool {
    let has = |key| value.get(key).is_some();
    has("author_association")
        || has("authorAssociation")
        || has("head_repository")
        || (has("user") && (has("body") || has("title")))
}

fn account(item: &Value) -> &Value {
    ["user", "author", "actor"].iter().find_map(|key| item.get(key)).unwrap_or(&Value::Null)
}

fn author(item: &Value) -> Option<&str> {
    account(item)["login"].as_str()
}

/// The authors of every item in `value`.
pub(super) fn authors(value: &Value) -> BTreeSet<String> {
    let children = items(value).iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    children.flat_map(authors).chain(author(value).filter(|_| is_authored(value)).map(String::from)).collect()
}

fn is_platform_bot(item: &Value) -> bool {
    let (account, login) = (account(item), author(item).unwrap_or_default());
    // GraphQL leaves the suffix out.
    let bot = login.strip_suffix("[bot]").or((account["__typename"] == "Bot").then_some(login));
    bot.is_some_and(|name| PLATFORM_BOTS.contains(&name))
}

fn is_own_run(item: &Value) -> bool {
    is_same_repository(&item["head_repository"], &item["repository"])
}

fn is_same_repository(one: &Value, other: &Value) -> bool {
    one["full_name"].is_string() && one["full_name"] == other["full_name"]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kept(settings: &GitHubTool, access: &RepositoryAccess) -> String {
        let by = |login: &str, association: &str| json!({"title": login, "user": {"login": login}, "author_association": association});
        let mut issues = json!([
            by("member", "MEMBER"), by("earlier", "CONTRIBUTOR"), by("stranger", "NONE"), by("dependabot[bot]", "NONE"), by("dependabot", "NONE"),
            {"title": "labelled", "user": {"login": "stranger"}, "labels": [{"name": "vetted"}]},
            {"title": "merged", "user": null, "pull_request": {"merged_at": "2030-01-01T00:00:00Z"}},
            {"title": "deleted-fork", "user": {"login": "x"}, "head": {"repo": null}, "base": {"repo": null}},
        ]);
        Filter::new(settings, false).apply(&mut issues, access);
        Vec::from_iter(items(&issues).iter().map(|issue| text(&issue["title"]))).join(" ")
    }

    #[test]
    fn each_level_admits_its_own_and_those_above() {
        let at =
            |level| kept(&GitHubTool { min_integrity: level, ..GitHubTool::default() }, &RepositoryAccess::default());
        assert_eq!(at(Some(Integrity::Merged)), "merged");
        assert_eq!(at(None), "member dependabot[bot] merged");
        assert_eq!(at(Some(Integrity::Unapproved)), "member earlier dependabot[bot] merged");
        assert_eq!(at(Some(Integrity::None)).split(' ').count(), 8);
    }

    #[test]
    fn lists_promote_and_a_block_beats_them() {
        let settings = GitHubTool {
            trusted_users: vec!["a, Earlier".into()],
            approval_labels: vec!["vetted".into()],
            ..GitHubTool::default()
        };
        assert_eq!(kept(&settings, &RepositoryAccess::default()), "member earlier dependabot[bot] labelled merged");
        let settings = GitHubTool { blocked_users: vec!["stranger\nmember".into()], ..settings };
        assert_eq!(kept(&settings, &RepositoryAccess::default()), "earlier dependabot[bot] merged");
    }

    #[test]
    fn lockdown_asks_for_the_right_to_push() {
        let settings =
            GitHubTool { lockdown: Some(true), min_integrity: Some(Integrity::None), ..GitHubTool::default() };
        assert_eq!(
            kept(&settings, &RepositoryAccess { pushers: ["earlier".into()].into(), ..RepositoryAccess::default() }),
            "earlier dependabot[bot]"
        );
    }
}
