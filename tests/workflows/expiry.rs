//! `tollgate workflow expire`, as `agentics-maintenance.yml` runs it.

use tollgate_standin::github::{BOT, GitHub, Kind, TOKEN};

use super::scene::assert_holds;
use crate::support::Tollgate;

#[test]
fn only_what_the_job_s_own_account_opened_and_is_past_its_date_is_closed() {
    let github = GitHub::start().unwrap();
    let until = |year| format!("> - [x] expires <!-- gh-aw-expires: {year}-01-01T00:00:00.000Z --> on a day");
    {
        let mut repository = github.repository();
        let pull =
            Kind::PullRequest { head: "main".into(), base: "main".into(), head_repository: repository.name.clone() };
        for kind in [Kind::Issue, pull, Kind::Discussion { category: "General".into() }] {
            repository.add(kind, BOT, "Expired", &until(2020));
        }
        repository.add_issue(BOT, "Not yet", &until(2999));
        repository.add_issue("stranger", "A copy of the marker", &until(2020));
    }
    let project =
        github.environment().into_iter().fold(Tollgate::new(), |project, (name, value)| project.env(name, value));
    assert_holds(&project.cli(["workflow", "expire"]).exited(2).stderr, &["TOLLGATE_OUTPUTS_TOKEN"]);

    let run = project.env("TOLLGATE_OUTPUTS_TOKEN", TOKEN).cli(["workflow", "expire"]).succeeded();
    assert_holds(&run.stderr, &["closed #1", "closed #2", "closed #3"]);
    let open = Vec::from_iter(github.repository().items.values().map(|item| item.is_open()));
    assert_eq!(open, [false, false, false, true, true]);
}
