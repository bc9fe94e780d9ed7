//! A model's name as an agent writes it, and the prices that Copilot lists.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::civil::{Date, date};
use tollgate_dialects::model_list;
use tollgate_policy::api::Api;
use tollgate_policy::models::ModelRules;
use tollgate_policy::money::Nanos;
use tollgate_policy::prices::Catalog;
use tollgate_policy::usage::{CacheWrite, Exposure, Tier, Tokens, Usage};

use crate::{first_line, random_for};

const TODAY: Date = date(2027, 1, 1);

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::default);
static NO_OPUS: LazyLock<ModelRules> =
    LazyLock::new(|| ModelRules::new(Vec::new(), vec!["*opus*".into()], BTreeMap::new()).unwrap());

/// The first line is the name, and the rest is a list of models. No call is dearer than its quote, or free unless its
/// model says so.
pub(crate) fn priced(input: &[u8]) {
    let Some((name, list)) = first_line(input) else { return };
    let mut random = random_for(input);
    let api = Api::ALL[random.usize(..Api::ALL.len())];
    let listed = model_list::parse(Api::Copilot, list).unwrap_or_default();

    let offered = Vec::from_iter(listed.iter().map(|model| model.id.clone()));
    let allowed = NO_OPUS.check(api.name, name).is_ok().then(|| name.to_owned());
    for model in allowed.into_iter().chain(NO_OPUS.resolve(api.name, api, name, &offered)) {
        assert!(!model.to_ascii_lowercase().contains("opus"), "{model}");
    }

    let mut count = || random.u64(1..200_000);
    let (input, cache_read, cache_write, output) = (count(), count(), count(), count());
    let tokens = Tokens { input, cache_read, cache_write, cache_write_long: cache_write, output, ..Tokens::default() };
    let tier = Some(Tier::ALL[random.usize(..Tier::ALL.len())]);
    let exposure = Exposure { cache_write: CacheWrite::Long, tier, regional: random.bool(), ..Exposure::default() };
    for price in listed.into_iter().filter_map(|model| model.price).chain(CATALOG.find(api, name, TODAY)) {
        let cost = CATALOG.cost(api, &price, &Usage { tokens, tier, ..Usage::default() }, &exposure, TODAY);
        let quote = price.quote(tokens.all_input(), &exposure);
        assert!(Nanos::ZERO < cost || name.to_ascii_lowercase().contains(":free"), "{name}");
        assert!(cost <= quote.input + quote.output.cost(output), "{cost} of {quote:?}");
    }
}
