//! What a launcher asks about a provider before it starts an agent.

use std::sync::Arc;

use tollgate_dialects::Dialect;
use tollgate_policy::Code;

use super::admit;
use crate::provider::Upstream;
use crate::refusal::Refusal;
use crate::run::Run;
use crate::run::ports::ProviderPort;

impl Run {
    /// The model that a request for `name` would get, or why it would be refused.
    pub async fn choose_model(&self, provider: &str, dialect: Dialect, name: &str) -> Result<String, Refusal> {
        let upstream = self.upstream(provider).ok_or_else(|| {
            Refusal::new(Code::ProviderNotConfigured, format_args!("the provider {provider} is not configured"))
        })?;
        admit::choose_model(&self.gate, upstream, dialect, name).await
    }

    /// The models that the provider lists and the policy allows. None, if its list is out of reach.
    pub async fn offered_models(&self, provider: &str) -> Vec<String> {
        let Some(upstream) = self.upstream(provider) else { return Vec::new() };
        let mut models = upstream.offer().await.map(|offer| offer.ids.clone()).unwrap_or_default();
        models.retain(|model| admit::check_model(&self.gate, upstream, model).is_ok());
        models
    }

    /// The dialects in which the provider's list says that a model answers. None, if it does not say.
    pub async fn dialects_of(&self, provider: &str, model: &str) -> Vec<Dialect> {
        let Some(upstream) = self.upstream(provider) else { return Vec::new() };
        let offer = upstream.offer().await.ok();
        let listed = offer.iter().flat_map(|offer| &offer.models).find(|listed| listed.id == model);
        listed.map(|listed| listed.dialects.clone()).unwrap_or_default()
    }

    /// Where the provider answers inside a sandbox.
    pub fn provider_port(&self, provider: &str) -> Option<u16> {
        let is_its =
            |port: &&ProviderPort| port.upstream.as_ref().is_some_and(|upstream| upstream.config.name == provider);
        ProviderPort::all(&self.gate).iter().find(is_its).map(|port| port.number)
    }

    fn upstream(&self, provider: &str) -> Option<&Arc<Upstream>> {
        self.gate.providers.iter().find(|upstream| upstream.config.name == provider)
    }
}
