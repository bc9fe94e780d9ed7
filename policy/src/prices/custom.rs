//! Prices that the operator sets.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::money::Rate;

/// One model's prices, in US dollars per million tokens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct CustomPrice {
    /// Uncached input.
    #[serde(serialize_with = "write_usd", deserialize_with = "read_usd")]
    #[schemars(with = "f64", range(min = 0))]
    pub input: Rate,
    /// Output, reasoning included.
    #[serde(serialize_with = "write_usd", deserialize_with = "read_usd")]
    #[schemars(with = "f64", range(min = 0))]
    pub output: Rate,
    /// Input read from the prompt cache. The default is the input price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "write_optional_usd", deserialize_with = "read_optional_usd")]
    #[schemars(with = "Option<f64>", range(min = 0))]
    pub cache_read: Option<Rate>,
    /// Input written to the prompt cache. The default is the input price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "write_optional_usd", deserialize_with = "read_optional_usd")]
    #[schemars(with = "Option<f64>", range(min = 0))]
    pub cache_write: Option<Rate>,
    /// The model's context window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_input_tokens: Option<u64>,
    /// The longest reply that the model can give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
}

pub(super) fn read_usd<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rate, D::Error> {
    let usd = f64::deserialize(deserializer)?;
    let rate = Rate::from_usd_per_million(usd)
        .ok_or_else(|| D::Error::custom("a price is zero or more US dollars per million tokens"))?;
    // A price too small to hold must not round down to free.
    Ok(rate.max(Rate(u64::from(usd > 0.0))))
}

fn read_optional_usd<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Rate>, D::Error> {
    read_usd(deserializer).map(Some)
}

fn write_usd<S: Serializer>(rate: &Rate, serializer: S) -> Result<S::Ok, S::Error> {
    rate.usd_per_million().serialize(serializer)
}

fn write_optional_usd<S: Serializer>(rate: &Option<Rate>, serializer: S) -> Result<S::Ok, S::Error> {
    rate.map(Rate::usd_per_million).serialize(serializer)
}
