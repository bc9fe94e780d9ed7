//! The chart, before it meets a cluster.

use std::fs;

use serde_json::Value;

use super::{in_repository, words};
use crate::support::{Outcome, Tollgate, tool};

pub(crate) const HELM_3: &str = "clients/bin/helm";
pub(crate) const HELM_4: &str = "kubernetes/bin/helm";

/// `arguments` are followed by the chart.
pub(crate) fn helm(project: &Tollgate, version: &str, arguments: &str) -> Outcome {
    let chart = in_repository("charts/tollgate");
    project.finish(tool(version), &[&words(arguments)[..], &[chart.to_str().unwrap()]].concat())
}

pub(crate) fn with_full_values() -> Tollgate {
    Tollgate::new().file("full.yaml", include_str!("full-values.yaml"))
}

#[test]
fn the_chart_has_the_version_of_the_program() {
    let (chart, version) = (fs::read_to_string(in_repository("charts/tollgate/Chart.yaml")), env!("CARGO_PKG_VERSION"));
    assert!(chart.unwrap().contains(&format!("\nversion: {version}\nappVersion: \"{version}\"\n")));
}

#[test]
#[ignore = "needs helm"]
fn the_chart_passes_a_strict_lint() {
    for version in [HELM_3, HELM_4] {
        helm(&with_full_values(), version, "lint --strict").succeeded();
        helm(&with_full_values(), version, "lint --strict --values full.yaml").succeeded();
    }
}

#[test]
#[ignore = "needs helm"]
fn values_that_would_break_a_promise_are_refused_with_the_cause() {
    let project =
        Tollgate::new().file("broken.toml", "[network\n").file("ledger.toml", "[server]\nledger = 'redis://valkey'\n");
    for (values, cause) in [
        ("--set replicaCount=2", "needs a shared ledger"),
        ("--set autoscaling.enabled=true", "needs a shared ledger"),
        ("--set replicaCount=2,ledger.url=sqlite:/data/x.db", "url"),
        ("--set ledger.url=redis://:hunter2@valkey", "must not hold a password"),
        ("--set service.type=LoadBalancer", "in the clear"),
        ("--set ingress.enabled=true", "ingress.host"),
        ("--set replicas=2", "replicas"),
        ("--set-file policy=broken.toml", "must be TOML"),
        ("--set-file policy=ledger.toml", "see the value ledger.url"),
    ] {
        let refused = helm(&project, HELM_4, &format!("template {values}")).exited(1);
        assert!(refused.stderr.contains(cause), "{values}: {refused}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_policy_saved_on_windows_renders_like_a_clean_one() {
    let clean = fs::read_to_string(in_repository("examples/shared-policy.toml")).unwrap();
    let rendered = [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean].map(|policy| {
        let arguments = "template --set-file policy=p.toml --show-only templates/configmap.yaml";
        helm(&Tollgate::new().file("p.toml", policy), HELM_4, arguments).succeeded().stdout
    });
    assert!(rendered[0].contains("max-turns = 200\n"), "{}", rendered[0]);
    assert_eq!(rendered[0], rendered[1]);
}

#[test]
#[ignore = "needs helm and promtool"]
fn every_alert_threshold_is_a_value_whose_default_is_that_of_the_rules_file() {
    let rules = |values: &str| {
        let arguments =
            format!("template --set prometheusRule.enabled=true{values} --show-only templates/monitoring.yaml");
        let rendered = helm(&Tollgate::new(), HELM_4, &arguments).succeeded().stdout;
        serde_saphyr::from_str::<Value>(&rendered).unwrap()["spec"].take()
    };
    let read = |file| serde_saphyr::from_str::<Value>(&fs::read_to_string(in_repository(file)).unwrap()).unwrap();
    assert_eq!(rules(""), read("charts/tollgate/rules/alerts.yaml"));
    for name in read("charts/tollgate/values.yaml")["prometheusRule"]["thresholds"].as_object().unwrap().keys() {
        let value = if name.ends_with("For") { "77m" } else { "0.77" };
        let changed = rules(&format!(",prometheusRule.thresholds.{name}={value}")).to_string();
        assert_eq!(changed.matches(value).count(), 1, "{name}");
        Tollgate::new().file("rules.yaml", changed).finish("promtool", &words("check rules rules.yaml")).succeeded();
    }
}
