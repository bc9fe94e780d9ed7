//! `[models]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tollgate_diagnostics::Diagnostic;

use super::{Context, values};
use crate::models::ModelRules;
use crate::policy::Models;
use crate::source::Source;

pub(super) fn resolve(sources: &[Source], context: Context<'_>) -> Result<Models, Diagnostic> {
    let mut models = Models { updated_catalog: updated_catalog(&|name| context.variable(name)), ..Models::default() };
    let (mut allow, mut block, mut aliases) = (Vec::new(), Vec::new(), BTreeMap::new());
    for source in sources.iter().filter(|source| source.document.models != Default::default()) {
        let (table, at) = (&source.document.models, source.at("models"));
        if table.allow.as_ref().is_some_and(Vec::is_empty) {
            let hint = "remove the key to allow every model, or set `block = [\"*\"]` to allow none";
            return Err(at.child("allow").error(Diagnostic::new("the list of allowed models is empty").hint(hint)));
        }
        // The rules are built after each key, so that an error points at the key that caused it.
        for key in ["allow", "block", "aliases"] {
            match key {
                "allow" => allow.extend(table.allow.iter().flatten().cloned()),
                "block" => block.extend_from_slice(&table.block),
                _ => aliases.extend(table.aliases.clone()),
            }
            let rules = ModelRules::new(allow.clone(), block.clone(), aliases.clone());
            models.rules = at.child(key).check(rules)?;
        }
        if let Some(catalog) = &table.catalog {
            models.catalog = Some(at.child("catalog").check(values::path(catalog, source, context))?);
        }
        models.prices.extend(table.prices.clone());
        models.unpriced = table.unpriced.clone().or(models.unpriced);
    }
    Ok(models)
}

/// Where `tollgate prices update` keeps its list. The name has the release in it, so that an old download
/// never outranks the prices of a newer release.
pub fn updated_catalog(variable: &dyn Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let in_home = || Some(PathBuf::from(variable("HOME")?).join(".local/share"));
    let data = variable("XDG_DATA_HOME").map(PathBuf::from).or_else(in_home)?;
    data.is_absolute().then(|| data.join(concat!("tollgate/prices-", env!("CARGO_PKG_VERSION"), ".json")))
}
