//! The flags that make up a policy.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tollgate_policy::network::HostList;
use tollgate_policy::{Context, Document, MAX_POLICY_BYTES, Policy, Source, ecosystems_wanted};
use tollgate_proxy::HttpClient;

use crate::Failure;
use crate::ecosystems::{catalogue_for, given_file};

/// List flags add to the file, and the others replace its value.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct PolicyArgs {
    /// Policy file: TOML, an AWF config, or .github/egress-firewall.yaml [default: the text in TOLLGATE_POLICY_TOML]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,

    /// Hosts to open and ecosystems to download from, separated by commas
    #[arg(long, visible_alias = "allow-domains", value_name = "LIST")]
    pub allow: Vec<String>,

    /// Hosts to download from; an upload there needs a credential that you gave
    #[arg(long, value_name = "LIST")]
    pub download: Vec<String>,

    /// Hosts and ecosystems to refuse, whatever else allows them
    #[arg(long, visible_alias = "block-domains", value_name = "LIST")]
    block: Vec<String>,

    /// Most model calls; -1 for no limit [default: 500]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_turns: Option<i64>,

    /// Most AI credits, at one US cent each; -1 for no limit [default: 1000]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = tollgate_policy::money::parse_credits)]
    max_ai_credits: Option<f64>,

    /// A port of this machine's loopback to forward into the sandbox
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = |port: &str| port.trim().parse::<u16>())]
    host_port: Vec<u16>,

    /// Ecosystem catalogue to use instead of downloading gh-aw's [env: TOLLGATE_ECOSYSTEMS]
    #[arg(long, value_name = "FILE")]
    ecosystems: Option<PathBuf>,

    /// The provider that the engine's model names.
    #[arg(skip)]
    pub wanted_provider: Option<tollgate_policy::api::Api>,
}

impl PolicyArgs {
    /// With `all_providers` and no `[providers]` table, all five are on whatever the environment holds.
    pub fn load(&self, all_providers: bool) -> Result<Policy, Failure> {
        self.load_with(all_providers, Document::default())
    }

    /// For a server's policy, or one that is only looked at. `other_flags` holds what a command's own flags set.
    pub fn load_with(&self, all_providers: bool, other_flags: Document) -> Result<Policy, Failure> {
        let mut sources = Vec::from_iter(main_source(self.policy.as_deref())?);
        sources.iter_mut().for_each(|source| source.may_run_commands = true);
        sources.push(self.flags(other_flags));
        self.resolve(&sources, all_providers)
    }

    pub(super) fn load_for_run(&self, users_file: Option<&Path>, all_providers: bool) -> Result<Policy, Failure> {
        let mut sources = vec![roots_from_environment()];
        sources.extend(users_file.map(read_source).transpose()?);
        sources.iter_mut().for_each(|source| source.may_run_commands = true);
        sources.extend(main_source(self.policy.as_deref())?);
        sources.push(self.flags(Document::default()));
        self.resolve(&sources, all_providers)
    }

    /// Only `[server]` is resolved, since the rest of a policy could need a download or a key.
    pub fn server_settings(&self, flags: Document) -> Result<tollgate_policy::server::Server, Failure> {
        let mut sources = Vec::from_iter(main_source(self.policy.as_deref())?);
        for source in &mut sources {
            source.document = Document { server: std::mem::take(&mut source.document.server), ..Document::default() };
        }
        sources.push(Source::from_flags(flags));
        let context = Context { env: &variable, catalogue: &Default::default(), all_providers: false };
        Ok(Policy::resolve(&sources, context)?.server)
    }

    /// What `entries` stand for as the value of `--download`, or else of `--allow`.
    pub(crate) fn host_list(entries: &[String], download_only: bool) -> Result<HostList, Failure> {
        let mut flags = Self::default();
        *(if download_only { &mut flags.download } else { &mut flags.allow }) = entries.to_vec();
        Ok(flags.resolve(&[flags.flags(Document::default())], false)?.network.allow)
    }

    pub fn of_file(policy: Option<PathBuf>) -> Self {
        Self { policy, ..Self::default() }
    }

    /// For a workflow. The file's providers replace the workflow's, lists add up, and the tighter budget wins.
    pub fn load_over(&self, mut workflow: Document, all_providers: bool) -> Result<Policy, Failure> {
        let mut file = self.policy.as_deref().map(read_source).transpose()?;
        if let Some(Source { document, .. }) = &mut file {
            workflow.providers.take_if(|_| document.providers.is_some());
            let (own, other) = (&mut document.budget, &workflow.budget);
            own.max_turns.take_if(|own| is_looser(*own, other.max_turns));
            own.max_ai_credits.take_if(|own| is_looser(*own, other.max_ai_credits));
            own.max_turn_cache_misses.take_if(|own| is_looser(*own, other.max_turn_cache_misses));
        }
        let workflow = Source::from_document("the workflow", workflow, &std::env::current_dir().unwrap_or_default());
        self.resolve(
            &Vec::from_iter([workflow].into_iter().chain(file).chain([self.flags(Document::default())])),
            all_providers,
        )
    }

    /// For Tollgate's own requests, which leave by the policy's parent proxy, roots and pins, or else the environment's.
    pub fn own_client(&self) -> Result<HttpClient, Failure> {
        let file = main_source(self.policy.as_deref())?.map(|mut source| {
            source.document = Document { network: source.document.network, ..Document::default() };
            let network = &mut source.document.network;
            (network.allow, network.download, network.block, network.rules) = Default::default();
            source
        });
        HttpClient::new(self.resolve(file.as_slice(), false)?.network, &variable).map_err(Failure::usage)
    }

    fn resolve(&self, sources: &[Source], all_providers: bool) -> Result<Policy, Failure> {
        let client = || self.own_client().map_err(std::io::Error::other);
        let catalogue = catalogue_for(&ecosystems_wanted(sources), self.ecosystems_file().as_deref(), client)?;
        let env = |name: &str| std::env::var(name).ok();
        Ok(Policy::resolve(sources, Context { env: &env, catalogue: &catalogue, all_providers })?)
    }

    pub fn ecosystems_file(&self) -> Option<PathBuf> {
        given_file(self.ecosystems.as_deref())
    }

    fn flags(&self, mut document: Document) -> Source {
        document.network.allow = split_lists(&self.allow);
        document.network.download = split_lists(&self.download);
        document.network.block = split_lists(&self.block);
        document.network.host_ports.clone_from(&self.host_port);
        document.budget.max_turns = self.max_turns;
        document.budget.max_ai_credits = self.max_ai_credits;
        let mut source = Source::from_flags(document);
        source.wanted_provider = self.wanted_provider;
        source
    }
}

pub(crate) fn users_policy_file() -> Option<PathBuf> {
    Some(crate::user_folder("XDG_CONFIG_HOME", ".config")?.join("policy.toml"))
}

/// A company's root, which programs outside find by these variables, must be trusted inside too.
fn roots_from_environment() -> Source {
    const VARIABLES: [&str; 4] = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
    let is_added = |file: &PathBuf| {
        let is_systems = tollgate_proxy::inside::SYSTEM_BUNDLES
            .iter()
            .any(|own| Path::new(own).canonicalize().is_ok_and(|own| own == *file));
        !is_systems && std::fs::read_to_string(file).is_ok_and(|text| text.contains("-----BEGIN CERTIFICATE-----"))
    };
    let files: BTreeSet<_> =
        VARIABLES.into_iter().filter_map(|name| Path::new(&variable(name)?).canonicalize().ok()).collect();
    let mut document = Document::default();
    document.network.ca_files =
        files.into_iter().filter(is_added).filter_map(|file| file.to_str().map(String::from)).collect();
    Source::from_document("a variable such as SSL_CERT_FILE", document, Path::new("/"))
}

/// -1 is no limit. Any other value below zero stays, to be reported.
fn is_looser<T: Copy + PartialOrd + From<i8>>(limit: T, other: Option<T>) -> bool {
    let none = T::from(-1);
    other.is_some_and(|other| other != none && (limit == none || limit > other))
}

/// A list may come from a multi-line input of a workflow, or end in a comma.
fn split_lists(lists: &[String]) -> Vec<String> {
    let entries = lists.iter().flat_map(|list| list.split(|c: char| c == ',' || c.is_whitespace()));
    entries.filter(|entry| !entry.is_empty()).map(String::from).collect()
}

/// An empty variable counts as unset: that is how Actions passes a secret that does not exist.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The named file, or else the policy that the environment holds as text.
pub fn main_source(file: Option<&Path>) -> Result<Option<Source>, Failure> {
    const VARIABLE: &str = "TOLLGATE_POLICY_TOML";
    match (file, variable(VARIABLE)) {
        (Some(file), _) => read_source(file).map(Some),
        (None, Some(text)) => {
            Ok(Some(Source::read(VARIABLE, text.as_bytes(), &std::env::current_dir().unwrap_or_default())?))
        }
        (None, None) => Ok(None),
    }
}

fn read_source(file: &Path) -> Result<Source, Failure> {
    let bytes = read_bounded(file, "policy")?;
    let absolute = std::path::absolute(file).map_err(Failure::internal)?;
    Ok(Source::read(&file.to_string_lossy(), &bytes, absolute.parent().unwrap_or(&absolute))?)
}

/// Stops just past the size limit, which the parser then reports.
pub fn read_bounded(file: &Path, what: &str) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_POLICY_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| Failure::usage(format!("cannot read the {what} {}: {error}", file.display())))?;
    Ok(bytes)
}
