//! A policy document together with where each part of it was written.

mod awf;
mod github;
mod serde_message;
mod spots;
mod toml_file;
mod yaml;

use std::path::{Path, PathBuf};

use tollgate_diagnostics::Diagnostic;

pub(crate) use self::spots::{At, error_at};
use self::spots::{Spot, Spots, Text};
use crate::document::Document;

/// Ten thousand hosts take about a tenth of this.
pub const MAX_POLICY_BYTES: usize = 4 << 20;

/// One layer of a policy: a file, the flags, or a workflow's settings.
pub struct Source {
    pub document: Document,
    /// A provider that a model's prefix names. It is turned on, unless the policy lists its providers.
    pub wanted_provider: Option<crate::api::Api>,
    /// It is the user's own or a server's. Any other may have come with a repository, or from an agent.
    pub may_run_commands: bool,
    pub(crate) base_dir: PathBuf,
    /// The document adjusts providers without turning the others off, as AWF's config does.
    pub(crate) keeps_usual_providers: bool,
    pub(crate) notices: Vec<String>,
    text: Text,
    spots: Spots,
}

/// What a reader makes of a file.
#[derive(Default)]
struct Parsed {
    document: Document,
    spots: Spots,
    keeps_usual_providers: bool,
    notices: Vec<String>,
}

impl Source {
    /// Reads Tollgate's TOML, AWF's JSON or YAML, or GitHub's `egress-firewall.yaml`. Messages call the file `name`,
    /// and its relative paths start at `base_dir`.
    pub fn read(name: &str, bytes: &[u8], base_dir: &Path) -> Result<Self, Diagnostic> {
        let content = decode(bytes).map_err(|problem| error_at(name, problem))?;
        let text = Text::new(name, content);
        let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        let is_foreign = matches!(&*extension, "json" | "yaml" | "yml") || content.trim_start().starts_with('{');
        let reading = if is_foreign { read_foreign(&text)? } else { toml_file::read(&text)? };
        Ok(Self::new(reading, text, base_dir))
    }

    /// A document that a program made. Messages call it `name`.
    pub fn from_document(name: &str, document: Document, base_dir: &Path) -> Self {
        Self::new(Parsed { document, ..Parsed::default() }, Text::new(name, ""), base_dir)
    }

    /// The command line as a document. Messages name the flag for each key.
    pub fn from_flags(document: Document) -> Self {
        let mut source = Self::from_document("the command line", document, Path::new(""));
        for (path, flag) in [
            (["network", "allow"], "--allow"),
            (["network", "download"], "--download"),
            (["network", "block"], "--block"),
            (["network", "host-ports"], "--host-port"),
            (["budget", "max-turns"], "--max-turns"),
            (["budget", "max-ai-credits"], "--max-ai-credits"),
            (["server", "listen"], "--listen"),
            (["server", "admin-listen"], "--admin-listen"),
            (["server", "public-url"], "--public-url"),
            (["server", "ledger"], "--ledger"),
            (["server", "log-dir"], "--log-dir"),
        ] {
            source.spots.set(&path, Spot::Flag(flag));
        }
        source
    }

    fn new(reading: Parsed, text: Text, base_dir: &Path) -> Self {
        let Parsed { document, spots, keeps_usual_providers, notices } = reading;
        Self {
            document,
            wanted_provider: None,
            may_run_commands: false,
            base_dir: base_dir.to_owned(),
            keeps_usual_providers,
            notices,
            text,
            spots,
        }
    }

    /// Where the table `key` was written.
    pub(crate) fn at(&self, key: &str) -> At<'_> {
        self.root().child(key)
    }

    pub(crate) fn root(&self) -> At<'_> {
        At::root(&self.text, &self.spots)
    }
}

fn read_foreign(text: &Text) -> Result<Parsed, Diagnostic> {
    let (value, spots) = yaml::parse(text)?;
    let root = yaml::Setting { name: String::new(), value: &value, at: At::root(text, &spots) };
    if github::recognises(&text.name, &root) { github::read(&root) } else { awf::read(&text.name, &root) }
}

fn decode(bytes: &[u8]) -> Result<&str, Diagnostic> {
    if bytes.len() > MAX_POLICY_BYTES {
        return Err(Diagnostic::new(format!("the policy is larger than {} MiB", MAX_POLICY_BYTES >> 20))
            .hint("check that this is the right file"));
    }
    if bytes.contains(&0) {
        return Err(Diagnostic::new("the file is UTF-16, or is not text").hint("save it as UTF-8"));
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        Diagnostic::new(format!("line {line} is not UTF-8")).hint("save the file as UTF-8")
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}
