//! `upload-artifact`. Only an action is given the means to upload, so the files are laid out for steps of the lock,
//! and `apply` is told the URLs.

use std::path::Path;

use crate::catalog::{Kind, keys};
use crate::config::Output;
use crate::error::{FileError, Refusal, refuse};
use crate::folder::Folder;
use crate::item::{Item, Outputs, quoted};
use crate::{Config, Context, changes, glob};

/// The variable that gives `apply` each upload step's URL, with commas between them.
pub const ARTIFACT_URLS: &str = "TOLLGATE_ARTIFACT_URLS";
pub(crate) const MAX_UPLOADS: u64 = 20;
pub(crate) const MAX_FILES: usize = 500;
/// The lock's own, which later jobs and runs trust.
const RESERVED: [&str; 4] = ["activation", "agent", "checked", "detection"];

pub struct Artifact {
    pub name: String,
    pub retention_days: u64,
    pub is_zipped: bool,
}

/// A called workflow's own have a prefix, and the daily gate reads spend from the names that start with `spend-`.
fn is_reserved(name: &str) -> bool {
    name.starts_with("spend-") || name.rsplit('-').next().is_some_and(|last| RESERVED.contains(&last))
}

pub(crate) fn is_allowed(output: &Output<'_>, file: &str) -> bool {
    output.restriction(&keys::ALLOWED_PATHS).is_none_or(|allowed| glob::any_path(&allowed, file))
}

/// Once the files are known, this also settles the item's name.
pub(crate) fn check(output: &Output<'_>, item: &mut Item) -> Result<(), Refusal> {
    if !item.has("files") {
        return Ok(());
    }
    let (files, is_single) = (item.names("files"), output.flag(&keys::SKIP_ARCHIVE));
    for file in &files {
        changes::check_path(file)?;
        if file.contains(['"', ':', '<', '>', '|', '*', '?']) {
            return refuse!("GitHub takes none of \":<>|*? in a file's name; rename {}", quoted(file));
        } else if !is_allowed(output, file) {
            return refuse!("{} is not in `allowed-paths`", quoted(file));
        }
    }
    if files.len() > MAX_FILES || files.len() != item.names("contents").len() {
        return Err("the list of files is not one that was recorded".into());
    } else if is_single && files.len() > 1 {
        return Err("this workflow uploads single files; give the path of one".into());
    }
    let last_part = |path: &str| path.rsplit('/').find(|part| !matches!(*part, "" | ".")).unwrap_or("files").to_owned();
    let name = match (files.first().filter(|_| is_single), item.text("name")) {
        (Some(file), _) => last_part(file),
        (None, Some(name)) => name.into(),
        (None, None) => last_part(item.text("path").unwrap_or_default()),
    };
    let plain = |c: char| if c.is_ascii_alphanumeric() || matches!(c, '.' | '_') { c } else { '-' };
    let name = String::from_iter(name.chars().take(128).map(plain));
    if name.is_empty() || is_reserved(&name.to_ascii_lowercase()) {
        return refuse!("an artifact cannot be called {}; choose another name", quoted(&name));
    }
    item.set("name", name);
    Ok(())
}

/// The requests that take an upload step, in the order of the steps.
pub(crate) fn requests<'a>(config: &Config, outputs: &'a Outputs) -> impl Iterator<Item = &'a Item> {
    let tool = config.output(Kind::UploadArtifact).filter(|output| !output.is_staged()).map(|it| it.r#type.tool());
    outputs.items.iter().filter(move |item| Some(&item.tool) == tool.as_ref() && !item.names("files").is_empty())
}

/// Checks the outputs in `folder` again, and writes each artifact's files to `into/1`, `into/2` and so on.
pub fn lay_out_artifacts(
    config: &Config,
    context: &Context,
    folder: &Path,
    into: &Path,
) -> Result<Vec<Result<Artifact, FileError>>, FileError> {
    let outputs = Outputs::read(folder)?.recheck(config, context);
    let Some(output) = config.output(Kind::UploadArtifact) else { return Ok(Vec::new()) };
    let lay_out = |(item, number): (&Item, u64)| {
        let (mut room, root) = (output.max_artifact_bytes(), into.join(number.to_string()));
        for (file, content) in item.names("files").into_iter().zip(item.names("contents")) {
            let bytes = Folder(folder.into()).attachment(content, room)?;
            room -= bytes.len();
            let (parent, name) = file.rsplit_once('/').unwrap_or(("", file));
            Folder(root.join(parent)).write(name, &bytes)?;
        }
        Ok(Artifact {
            name: item.text("name").unwrap_or_default().into(),
            retention_days: output.count(&keys::RETENTION_DAYS).unwrap_or(30).min(400),
            is_zipped: !output.flag(&keys::SKIP_ARCHIVE),
        })
    };
    Ok(requests(config, &outputs).zip(1..).map(lay_out).collect())
}
