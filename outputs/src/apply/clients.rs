//! Which token each output is written with.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_github::{Error, GitHub, Transport};

use crate::config::{AGENT_TOKEN, CI_TOKEN, DEFAULT_TOKEN, Output};
use crate::{Config, Context};

/// A client for each variable of [`Config::secrets`] that is set.
pub struct Clients {
    by_variable: BTreeMap<String, GitHub>,
    anonymous: GitHub,
}

impl Clients {
    /// On a laptop, `GH_TOKEN` or `GITHUB_TOKEN` stands in for any that is not set.
    pub fn new(
        config: &Config,
        context: &Context,
        transport: Arc<dyn Transport>,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Self {
        let read = |name: &str| environment(name).filter(|token| !token.trim().is_empty());
        let personal = || read("GH_TOKEN").or_else(|| read("GITHUB_TOKEN")).filter(|_| context.local);
        let own = config.outputs().flat_map(|output| [output.own_token(), output.ci_token()]).flatten();
        let by_variable =
            own.chain([DEFAULT_TOKEN.into(), AGENT_TOKEN.into(), CI_TOKEN.into()]).filter_map(|variable| {
                let token = read(&variable).or_else(|| personal().filter(|_| variable != CI_TOKEN))?;
                let github = GitHub::new(transport.clone(), &context.urls, &token);
                Some((variable, github))
            });
        Self { by_variable: by_variable.collect(), anonymous: GitHub::new(transport.clone(), &context.urls, "") }
    }

    /// The client with the workflow's general token for writing.
    pub fn general(&self) -> Result<&GitHub, Error> {
        self.named(DEFAULT_TOKEN)
    }

    fn named(&self, variable: &str) -> Result<&GitHub, Error> {
        let missing = || {
            format!(
                "there is no token in {variable}; set the secret that the workflow names, or GH_TOKEN for a local run"
            )
        };
        self.by_variable.get(variable).ok_or_else(|| missing().into())
    }

    pub(super) fn for_output(&self, output: &Output<'_>) -> Result<&GitHub, Error> {
        match output.own_token() {
            _ if !output.needs_token() => Ok(&self.anonymous),
            Some(variable) => self.named(&variable),
            None => self.general(),
        }
    }

    pub(super) fn for_starting_checks(&self, output: &Output<'_>) -> Option<Result<&GitHub, Error>> {
        output.ci_token().map(|variable| self.named(&variable)).or_else(|| self.by_variable.get(CI_TOKEN).map(Ok))
    }

    pub(super) fn for_coding_agent(&self, output: &Output<'_>) -> Result<&GitHub, Error> {
        let usual = self.by_variable.get(AGENT_TOKEN).filter(|_| output.own_token().is_none());
        usual.map_or_else(|| self.for_output(output), Ok)
    }
}
