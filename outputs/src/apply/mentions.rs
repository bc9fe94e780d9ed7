//! Mentions that only GitHub can vouch for.

use std::collections::BTreeSet;

use tollgate_github::encode;

use super::Run;
use super::step::MAX_LISTED;
use crate::catalog::keys;

const MAX_LOOK_UPS: usize = 50;

impl Run<'_> {
    /// Lets those of `silenced` be notified who can write to the repository, or are in an allowed team. The list is
    /// from the agent's job, so it says only whom to ask about. A name that cannot be confirmed stays silent.
    pub(super) async fn release_mentions(&mut self, silenced: &BTreeSet<String>) {
        let rules = self.config.global().section(&keys::MENTIONS);
        let Ok(github) = self.clients.general() else { return };
        if silenced.is_empty() || !rules.flag(&keys::ENABLED) {
            return;
        }
        let repository = &self.context.repository;
        let mut members = BTreeSet::new();
        for team in rules.list(&keys::ALLOWED_TEAMS) {
            let (organisation, team) =
                team.split_once('/').unwrap_or((repository.split('/').next().unwrap_or_default(), team));
            let listed = github
                .list(&format!("/orgs/{}/teams/{}/members", encode(organisation), encode(team)), MAX_LISTED)
                .await;
            members.extend(listed.iter().flatten().filter_map(|user| Some(user["login"].as_str()?.to_lowercase())));
        }
        let is_login = |name: &&String| {
            (1..=39).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        for name in silenced.iter().filter(is_login).take(MAX_LOOK_UPS) {
            let can_write = async {
                let access = github.get(&format!("/repos/{repository}/collaborators/{name}/permission")).await;
                access.is_ok_and(|access| {
                    matches!(access["permission"].as_str(), Some("admin" | "write")) && access["user"]["type"] != "Bot"
                })
            };
            if members.contains(name) || (rules.flag(&keys::COLLABORATORS) && can_write.await) {
                self.released.push(name.clone());
            }
        }
        self.sanitizer.allow_mentions(self.released.iter().map(String::as_str));
    }
}
