//! A workflow's `safe-outputs`, checked and normalised.

pub(crate) mod coerce;
mod custom;
mod grants;
mod instructions;
mod reader;
mod settings;
mod unsupported;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};
use tollgate_diagnostics::Diagnostic;

pub use self::custom::CustomJob;
pub(crate) use self::grants::{AGENT_TOKEN, CI_TOKEN};
pub use self::grants::{Access, DEFAULT_TOKEN, Permissions, Token};
use self::reader::{Origin, Reader};
pub(crate) use self::settings::{Output, Settings};
use crate::catalog::{Kind, keys, types};

/// Keys of `safe-outputs` that shape jobs. They pass unread, for the compiler to check and honour. So do the keys of
/// `jobs.NAME` other than `description`, `inputs`, `output` and `max`.
pub const COMPILER_KEYS: &[&str] = &[
    "threat-detection",
    "env",
    "steps",
    "needs",
    "runs-on",
    "environment",
    "concurrency-group",
    "timeout-minutes",
    "id-token",
    "require-agent-success",
];

/// It serialises to what the author wrote, less tokens and [`COMPILER_KEYS`]. Any string in that may hold Actions
/// expressions: put their values in place as text, then deserialise, which checks everything again and reads `"3"`,
/// `"true"` and `"a, b"` as the key requires.
#[derive(Clone, Debug, Default)]
pub struct Config {
    values: Map<String, Value>,
    pub jobs: Vec<CustomJob>,
    /// Known only to a configuration that was read from frontmatter.
    tokens: Vec<Token>,
}

impl Config {
    /// Reads the value of the `safe-outputs` key, with imports merged. `null` gives only the reporting tools.
    pub fn from_frontmatter(safe_outputs: &Value) -> (Self, Vec<Diagnostic>) {
        Reader::read(safe_outputs, Origin::Frontmatter)
    }

    /// Whether there is anything but `noop` and the other reports.
    pub fn has_actions(&self) -> bool {
        !self.jobs.is_empty() || self.outputs().any(|output| !output.r#type.is_report())
    }

    /// Whether the agent needs to edit files and run git.
    pub fn changes_code(&self) -> bool {
        self.outputs().any(|output| output.r#type.changes_code())
    }

    /// Whether created items expire, so that something should call `close_expired` regularly.
    pub fn expires(&self) -> bool {
        self.outputs().any(|output| output.get(&keys::EXPIRES).is_some_and(|value| value != false))
    }

    pub(crate) fn is_staged(&self) -> bool {
        self.global().flag(&keys::STAGED)
    }

    /// For a custom job's environment: `true`, or the expression that decides it.
    pub fn staged_text(&self) -> Option<String> {
        self.global().get(&keys::STAGED).filter(|value| *value != false).and_then(coerce::scalar)
    }

    /// Turns every output into a preview.
    pub fn stage(&mut self) {
        self.values.insert(keys::STAGED.name.into(), true.into());
    }

    /// The workflows of `call-workflow`. The job for one runs when the output `call_workflow_name` is its name, and
    /// finds its inputs, as JSON, in `call_workflow_payload`.
    pub fn called_workflows(&self) -> Vec<&str> {
        self.output(Kind::CallWorkflow).map(|output| output.list(&keys::WORKFLOWS)).unwrap_or_default()
    }

    /// How many steps it takes to upload what [`lay_out_artifacts`](crate::lay_out_artifacts) may give.
    pub fn max_artifacts(&self) -> u64 {
        self.output(Kind::UploadArtifact)
            .filter(|output| !output.is_staged())
            .map_or(0, |output| output.max().min(crate::artifacts::MAX_UPLOADS))
    }

    pub fn activation_comments(&self) -> bool {
        self.global().flag(&keys::ACTIVATION_COMMENTS)
    }

    /// Whether the run's end is a new comment, in place of an edit to the one about its start.
    pub fn append_only_comments(&self) -> bool {
        self.global().section(&keys::MESSAGES).flag(&keys::APPEND_ONLY)
    }

    /// Whether the author asked for an issue on any failure at all.
    pub fn reports_failures(&self) -> bool {
        self.global().get(&keys::REPORT_FAILURE).is_some_and(|value| value != false)
    }

    /// Whether the author asked for an issue on this cause, such as `agent_failure` or `timed_out`.
    pub fn reports_failure(&self, cause: &str) -> bool {
        let (left_out, wanted): (Vec<&str>, Vec<&str>) =
            self.global().list(&keys::REPORT_FAILURE).into_iter().partition(|entry| entry.starts_with('!'));
        self.reports_failures()
            && (wanted.is_empty() || wanted.contains(&cause))
            && !left_out.iter().any(|entry| entry.strip_prefix('!') == Some(cause))
    }

    /// The step outputs that applying can set.
    pub fn output_names(&self) -> Vec<&'static str> {
        let names = |output: Output<'_>| match output.r#type.kind {
            Kind::AddComment => ["comment_id", "comment_url"].as_slice(),
            Kind::CreateIssue => &["created_issue_number", "created_issue_url"],
            Kind::CreatePullRequest => &["created_pr_number", "created_pr_url"],
            Kind::Push => &["push_commit_sha", "push_commit_url"],
            Kind::CreateAgentSession => &["session_number", "session_url"],
            Kind::CallWorkflow => &["call_workflow_name", "call_workflow_payload"],
            _ => &[],
        };
        self.outputs().flat_map(names).copied().collect()
    }

    pub(crate) fn global(&self) -> Settings<'_> {
        Settings::new(Some(&self.values), None)
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = Output<'_>> {
        types().filter_map(|r#type| {
            let own = self.values.get(r#type.name);
            let enabled = own.map_or(r#type.is_report(), Value::is_object);
            enabled
                .then(|| Output { r#type, settings: Settings::new(own.and_then(Value::as_object), Some(&self.values)) })
        })
    }

    pub(crate) fn output_for(&self, tool: &str) -> Option<Output<'_>> {
        self.outputs().find(|output| output.r#type.tool() == tool)
    }

    pub(crate) fn output(&self, kind: Kind) -> Option<Output<'_>> {
        self.outputs().find(|output| output.r#type.kind == kind)
    }
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Eq for Config {}

impl Serialize for Config {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.values.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (config, findings) = Reader::read(&Value::deserialize(deserializer)?, Origin::Stored);
        match findings.into_iter().find(Diagnostic::is_error) {
            Some(finding) => {
                Err(de::Error::custom(format_args!("safe-outputs.{}: {}", finding.key(), finding.message)))
            }
            None => Ok(config),
        }
    }
}
