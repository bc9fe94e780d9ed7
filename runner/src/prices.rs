//! Downloads a newer list of prices, for models that came out after this release.

use std::path::PathBuf;

use tollgate_policy::prices::Catalog;

use crate::Failure;
use crate::ecosystems::store;
use crate::fetch::fetch;
use crate::options::PolicyArgs;

/// Where the genai-prices project publishes its list.
pub const USUAL_URL: &str = "https://genai-prices.pydantic.dev/v1/prices";

/// Returns how many models the list has, and where it is now kept. A list that cannot be used replaces nothing.
pub fn update(url: &str, policy: Option<PathBuf>) -> Result<(usize, PathBuf), Failure> {
    let file = tollgate_policy::updated_catalog(&crate::options::variable)
        .ok_or_else(|| Failure::usage("there is nowhere to keep the prices. Set HOME or XDG_DATA_HOME."))?;
    let failed = |why: &dyn std::fmt::Display| Failure::usage(format!("the prices were not updated from {url}: {why}"));
    let bytes = fetch(&PolicyArgs::of_file(policy).own_client()?, url).map_err(|why| failed(&why))?;
    let count = match str::from_utf8(&bytes).map(Catalog::count) {
        Ok(Ok(count @ 1..)) => count,
        Ok(Err(error)) => return Err(failed(&format_args!("it is not a price list of genai-prices: {error}"))),
        _ => return Err(failed(&"it lists no models")),
    };
    store(&file, &bytes).map_err(|error| failed(&format_args!("{} cannot be written: {error}", file.display())))?;
    Ok((count, file))
}
