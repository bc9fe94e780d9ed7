//! Names for sets of hosts, such as `github` or `node`.

use std::collections::BTreeMap;

use serde::Deserialize;
use tollgate_diagnostics::{Diagnostic, nearest};

/// The commit of gh-aw whose catalogue is used.
pub const CATALOGUE_COMMIT: &str = "06f3eac5353389b94a00cbe5caa12144f43c6602";

pub fn catalogue_url() -> String {
    format!(
        "https://raw.githubusercontent.com/github/gh-aw/{CATALOGUE_COMMIT}/pkg/workflow/data/ecosystem_domains.json"
    )
}

const BUILT_IN: [&str; 3] = ["defaults", "github", "local"];

/// What that catalogue adds. Knowing the names lets a typing slip get its hint without a download.
const PUBLISHED: &str = "agy bazel chrome claude clojure codex containers copilot copilot-vendor dart default-safe-outputs \
    deno dev-tools dotnet elixir fonts gemini gh-aw github-actions go haskell java julia kotlin latex \
    lean linux-distros lua node node-cdns ocaml perl php pi pi-base playwright powershell python \
    python-native r ruby rust scala swift terraform threat-detection zig";

const COMPOUNDS: [(&str, &[&str]); 1] = [("default-safe-outputs", &["defaults", "dev-tools", "github", "local"])];

/// Tools that people name when they mean an ecosystem.
const SLIPS: [(&str, &[&str]); 9] = [
    ("node", &["npm", "yarn", "pnpm", "bun", "javascript", "typescript"]),
    ("python", &["pip", "pypi", "uv", "poetry", "conda"]),
    ("rust", &["cargo", "crates"]),
    ("ruby", &["gem", "rubygems", "bundler"]),
    ("dotnet", &["nuget", "csharp"]),
    ("java", &["maven", "gradle"]),
    ("php", &["composer"]),
    ("containers", &["docker"]),
    ("go", &["golang"]),
];

type Sets = BTreeMap<String, Vec<String>>;

/// The default holds the built-in ecosystems alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Catalogue {
    ecosystems: Sets,
    /// What each agent CLI contacts.
    engines: Sets,
}

impl Default for Catalogue {
    fn default() -> Self {
        let ecosystems = serde_json::from_str(include_str!("built_in_ecosystems.json")).expect("the file is built in");
        Self { ecosystems, engines: Sets::new() }
    }
}

#[derive(Deserialize)]
struct GhAwFile {
    ecosystems: Sets,
    #[serde(default, rename = "engine-defaults")]
    engines: Sets,
}

impl Catalogue {
    /// Reads gh-aw's file, or a plain `{"name": ["host", …]}`. The built-in ecosystems cannot be replaced.
    pub fn parse(json: &[u8]) -> Result<Self, Diagnostic> {
        let read = || -> serde_json::Result<GhAwFile> {
            let file: serde_json::Value = serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json))?;
            if file["ecosystems"].is_object() {
                return GhAwFile::deserialize(file);
            }
            Ok(GhAwFile { ecosystems: Sets::deserialize(file)?, engines: Sets::new() })
        };
        let GhAwFile { ecosystems, engines } = read().map_err(|error| {
            Diagnostic::new(format!("this is not an ecosystem catalogue: {error}"))
                .hint("it must be UTF-8 JSON such as {\"node\": [\"mirror.example.com\"]}")
        })?;
        let named = ecosystems.into_iter().map(|(name, hosts)| (name.to_ascii_lowercase(), hosts));
        Ok(Self { ecosystems: named.chain(Self::default().ecosystems).collect(), engines })
    }

    /// The host entries that `name` stands for.
    pub fn hosts(&self, name: &str) -> Result<Vec<&str>, Diagnostic> {
        if let Some(hosts) = self.ecosystems.get(name).or_else(|| self.engines.get(name)) {
            return Ok(hosts.iter().map(String::as_str).filter(|host| !is_docker_plumbing(host)).collect());
        }
        let (_, parts) = COMPOUNDS.iter().find(|(compound, _)| *compound == name).ok_or_else(|| self.unknown(name))?;
        Ok(parts.iter().map(|part| self.hosts(part)).collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// `entries` with each ecosystem replaced by its hosts, sorted, for a policy that must load without a catalogue.
    pub fn expand(&self, entries: &[String]) -> Result<Vec<String>, Diagnostic> {
        let mut hosts = std::collections::BTreeSet::new();
        for entry in entries {
            hosts.extend(name_in(entry).map_or_else(|| Ok(vec![entry.trim()]), |name| self.hosts(&name))?);
        }
        Ok(hosts.into_iter().map(String::from).collect())
    }

    /// Engines and compounds are not among these.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.ecosystems.keys().map(String::as_str)
    }

    fn unknown(&self, name: &str) -> Diagnostic {
        let problem = Diagnostic::new(format!("unknown ecosystem `{name}`"));
        if is_published(name) {
            return problem.hint("the catalogue in use lacks it; give one that has it with `--ecosystems FILE`");
        }
        let slip = SLIPS.iter().find(|(_, tools)| tools.contains(&name)).map(|(ecosystem, _)| *ecosystem);
        problem.hint(match slip.or_else(|| nearest(name, self.names().chain(PUBLISHED.split(' ')))) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("a word without a dot names an ecosystem; for a host of that name, write `={name}`"),
        })
    }
}

/// The ecosystem that a list entry names, if it is a word without a dot.
pub fn name_in(entry: &str) -> Option<String> {
    let word = entry.trim().to_ascii_lowercase();
    let is_word = word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    (is_word && word != "localhost").then_some(word)
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name)
}

/// Whether the catalogue at [`catalogue_url`] is needed for `name`, and has it.
pub fn is_published(name: &str) -> bool {
    PUBLISHED.split(' ').any(|published| published == name)
}

/// How a container under AWF reaches its host. Here the address would open part of a real private network.
pub(crate) fn is_docker_plumbing(entry: &str) -> bool {
    matches!(entry, "host.docker.internal" | "172.30.0.1")
}
