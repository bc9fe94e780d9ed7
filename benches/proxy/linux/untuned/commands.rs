//! Commands that are timed from start to exit.

use std::{
    fs::{self, File, Permissions},
    io::{BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tollgate_standin::provider::Provider;

use super::grid::{Against::Sibling, Grid, growth};
use crate::{
    common::api::Api,
    linux::{
        proxies::Proxy,
        scene::{CONNECTIONS, Scene},
        timing::{Plan, Samples, millis, run_to_end, thousands},
    },
    support::Tollgate,
};

const RULES: [usize; 3] = [10, 1000, 10_000];
const RECORDS: [usize; 2] = [100_000, 1_000_000];
const STARTS: usize = 11;

fn median_millis(project: &Tollgate, arguments: &[&str]) -> f64 {
    let mut command = project.command();
    command.args(arguments);
    Samples::take(STARTS, || millis(|| run_to_end(&mut command))).median()
}

pub(super) fn rules(plan: &Plan) {
    let mut grid = Grid::new("Host rules", ["Start-up, wall ms", "Short tunnel, CPU µs", "Memory, MiB"]);
    for count in RULES {
        let policy = host_rules(count);
        let project = Tollgate::new().file("../policy.toml", &policy);
        let start = median_millis(&project, &["run", "--policy", "../policy.toml", "--", "true"]);
        let tunnels = Proxy::Run.measure(&Scene { policy, ..Scene::downloads(plan, CONNECTIONS, 1024) });
        grid.row(thousands(count), [start, tunnels.micros, tunnels.warm_mib]);
    }
    grid.print(|row, column| [if column == 1 { Sibling(0, 1) } else { growth(&RULES, row, column) }]);
}

/// A fifth each of domains, exact names, patterns, blocks, and rules by method and path. None names the load's host.
fn host_rules(count: usize) -> String {
    let each = |form: &str| String::from_iter((0..count / 5).map(|number| form.replace('#', &number.to_string())));
    format!(
        "[network]\nallow = [{}]\nblock = [{}]\n{}",
        each("'site#.example.com', '=cdn#.example.com', 'api-*.zone#.example.com', "),
        each("'uploads.site#.example.com', "),
        each("[[network.rules]]\nhost = 'api.site#.example.com'\nmethods = ['GET']\npaths = ['/v1/*']\n"),
    )
}

pub(super) fn report(plan: &Plan) {
    let project = Tollgate::new().flags(["--mock-provider"]);
    let question = Api::Anthropic.question("Hello", 100, false);
    let run = project.sh(&format!("curl -s $ANTHROPIC_BASE_URL/v1/messages -d '{question}' && curl -s site.example"));
    let run = run.succeeded();
    let refusal = run.audit().into_iter().find(|record| record["host"] == "site.example:80").unwrap();

    let forms: [&[&str]; 2] = [&["--format", "json"], &["--suggest"]];
    let mut grid = Grid::new("Records, wall ms", ["report", "report --suggest"]);
    for records in RECORDS {
        let logs = project.workspace().join("logs");
        multiply(&run.usage()[0], records / 2, &logs.join("api-proxy-logs/token-usage.jsonl"));
        multiply(&refusal, records / 2, &logs.join("audit.jsonl"));
        let report = |flags: &[&str]| run_to_end(project.command().args(["report", "logs"]).args(flags));
        let totals: Value = serde_json::from_str(&report(forms[0])).unwrap();
        let refused = totals["hosts_refused"].as_object().unwrap().values().map(|row| row["count"].as_u64().unwrap());
        assert_eq!(totals["turns"].as_u64().unwrap() + refused.sum::<u64>(), records as u64);
        grid.row(thousands(records), forms.map(|flags| plan.median(|| millis(|| report(flags)))));
    }
    grid.print(|row, column| [growth(&RECORDS, row, column), Sibling(row, 0)]);
}

/// Writes a real record `count` times, a few milliseconds apart and for a thousand hosts.
fn multiply(record: &Value, count: usize, file: &Path) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let (line, stamp) = (record.to_string(), record["timestamp"].as_str().unwrap());
    let lines = Vec::from_iter((0..1000).map(|host| line.replace("site.example", &format!("site{host}.example"))));
    let halves = Vec::from_iter(lines.iter().map(|line| line.split_once(stamp).unwrap()));
    let (mut file, mut time) = (BufWriter::new(File::create(file).unwrap()), stamp.parse::<Timestamp>().unwrap());
    for (before, after) in halves.iter().cycle().take(count) {
        time += SignedDuration::from_millis(7);
        writeln!(file, "{before}{time:.3}{after}").unwrap();
    }
    file.flush().unwrap();
}

/// A script stands in for the engine, so that only Tollgate's part is timed.
pub(super) fn agent(_: &Plan) {
    let provider = Provider::start(Default::default()).unwrap();
    let project = Tollgate::new().provider(&provider).file("engine", "#!/bin/sh\necho Done.\n");
    fs::set_permissions(project.workspace().join("engine"), Permissions::from_mode(0o755)).unwrap();
    let policy = project.policy_file();
    let time = |subcommand, rest: &[&str]| {
        [median_millis(&project, &[&[subcommand, "--policy", policy.to_str().unwrap()], rest].concat())]
    };
    let mut grid = Grid::new("Start to exit", ["Wall ms"]);
    grid.row("run", time("run", &["--", "./engine"]));
    for engine in ["copilot", "claude", "codex", "gemini", "pi"] {
        let arguments = ["--engine", engine, "--command", "./engine", "--prompt", "Hello"];
        grid.row(format!("agent --engine {engine}"), time("agent", &arguments));
    }
    grid.print(|_, _| [Sibling(0, 0)]);
}
