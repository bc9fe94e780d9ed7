//! How each job gets Tollgate: it downloads a binary, or takes from the cache one that was built from a commit.

use super::graph::add_needs;
use super::{Emitter, steps};
use crate::check::action;
use crate::expression::{self, wrap};
use crate::plan::scatter;
use crate::setup::{SETUP_FILE, Setup};
use crate::yaml::{Kind, Node, map};

const BUILD_JOB: &str = "build_tollgate";

pub(super) fn variables(setup: &Setup, may_run_on_arm: bool) -> Node {
    let script = include_str!("install.sh").split_inclusive('\n').filter(|line| !line.starts_with('#'));
    let for_arm = || (may_run_on_arm && setup.source.is_none()).then(|| wrap("vars.TOLLGATE_SOURCE_ARM64"));
    map![
        "TOLLGATE_SOURCE" => setup.source.clone().unwrap_or_else(|| wrap("vars.TOLLGATE_SOURCE")),
        "TOLLGATE_SOURCE_ARM64" => setup.arm64_source.clone().or_else(for_arm),
        "TOLLGATE_INSTALL" => String::from_iter(script),
    ]
}

/// What names the build in the cache's key, and in its folder. An expression cannot take the commit out of a variable.
fn cached_build(setup: &Setup) -> Option<(String, &str)> {
    let of_variable = || setup.caches_variable.then(|| (wrap("vars.TOLLGATE_SOURCE"), "*"));
    setup.commit().map(|commit| (commit.into(), commit)).or_else(of_variable)
}

/// With `saves`, a binary that had to be built is cached before any other step can touch it.
pub(super) fn steps_for(setup: &Setup, runner: &Node, saves: bool) -> Vec<Node> {
    let install = map!["run" => "bash -c \"$TOLLGATE_INSTALL\""];
    let Some((commit, folder)) = cached_build(setup) else { return vec![install] };
    // A binary needs about the system that built it.
    let key = format!("tollgate-{commit}-{:x}", scatter(&runner.to_json().to_string(), 0, 1 << 32));
    let cache = |verb: &str| {
        let path = format!("{}/tollgate-{folder}/bin", wrap("runner.temp"));
        action(&format!("actions/cache/{verb}"), map!["path" => path, "key" => key.as_str()])
    };
    let save = steps::when("steps.tollgate-cache.outputs.cache-hit != 'true'", &cache("save"));
    let restore = map!["id" => saves.then_some("tollgate-cache")].with(&cache("restore"));
    [restore, install].into_iter().chain(saves.then_some(save)).collect()
}

/// zizmor objects to any job that may write the cache on an outsider's event.
pub(super) fn cache_mode(mode: &str, why_safe: &str) -> Node {
    Kind::Noted(mode.into(), format!("zizmor: ignore[cache-poisoning] {why_safe}")).into()
}

fn is_arm(runner: &Node) -> bool {
    let labels = runner.to_json().to_string().to_lowercase();
    labels.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| matches!(word, "arm" | "arm64" | "aarch64"))
}

impl Emitter<'_> {
    pub(super) fn install(&self, settings: &Node) -> Vec<Node> {
        let (setup, runner) = (self.setup, settings.get("runs-on").cloned().unwrap_or_default());
        let is_for_x86 = |source: &String| setup.commit().is_none() && !is_arm(&source.as_str().into());
        if is_arm(&runner) && setup.arm64_source.is_none() && setup.source.as_ref().is_some_and(is_for_x86) {
            let hint = format!("add `url` and `sha256` for it under [install.arm64] in {SETUP_FILE}");
            self.report.error(runner.span, "this runner needs a binary for arm64", &hint);
        }
        steps_for(setup, &runner, false)
    }

    pub(super) fn may_run_on_arm(&self) -> bool {
        let workflow = self.workflow;
        let others = workflow.detection.iter().map(|job| &job.settings).chain([&workflow.outputs.settings]);
        let runners = others.chain([&workflow.agent.settings]).filter_map(|settings| settings.get("runs-on"));
        runners
            .chain([&workflow.small_runner])
            .any(|runner| is_arm(runner) || runner.text().is_none_or(|label| !label.starts_with("ubuntu-")))
    }

    /// For a commit, one job for each kind of runner builds it if the cache lacks it. It runs nothing of the event's, so
    /// it may write the cache on any event.
    pub(super) fn add_builds(&self, jobs: &mut Node) {
        let installs = |job: &&Node| {
            job.items_of("steps").iter().any(|step| step.to_json().to_string().contains("$TOLLGATE_INSTALL"))
        };
        let installing = jobs.entries().iter().map(|job| &job.value).filter(installs);
        let mut runners: Vec<Node> = Vec::new();
        for runner in installing.filter_map(|job| job.get("runs-on")).filter(|_| cached_build(self.setup).is_some()) {
            if expression::jobs(runner).is_empty() && runners.iter().all(|known| known.to_json() != runner.to_json()) {
                runners.push(runner.clone());
            }
        }
        let first = if jobs.get("pre_activation").is_some() { "pre_activation" } else { "activation" };
        for (runner, number) in runners.iter().zip(1..) {
            let name = if number == 1 { BUILD_JOB.into() } else { format!("{BUILD_JOB}_{number}") };
            let job = map![
                "if" => expression::all(&self.workflow.triggers.conditions),
                "runs-on" => runner.clone(),
                "permissions" => Node::empty_map(),
                "cache-mode" => cache_mode("write", "it runs nothing of the event's"),
                "steps" => steps_for(self.setup, runner, true),
            ];
            jobs.set(&name, job);
            add_needs(jobs.slot(first), [name.as_str()]);
        }
    }
}
