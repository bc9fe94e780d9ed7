//! Keeps hidden files out of the command's commits, in which a placeholder would take the place of the real value.
//!
//! Git inside ignores such a file, and passes it through a filter that gives what the index has already.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    config::{self, Setting},
    repository::Repository,
    user::UserSettings,
};
use crate::{Error, linux::guards::Guards};

/// The names of two files in a git folder's `info`, each with a line to add to it.
type Rules = [(&'static str, Vec<u8>); 2];

/// Git would otherwise link each new object into place, and a hard link that is made as a secret is saved ends the run.
const SETTINGS: &[u8] = br#"[core]
	createObject = rename
[filter "tollgate"]
	clean = "git cat-file blob :0:%f 2>/dev/null || { echo tollgate: %f holds a secret that is hidden, and cannot be added >&2; exit 1; }"
	smudge = cat
	required = true
"#;

pub(super) fn keep_out(
    hidden: &[PathBuf],
    workdir: &Path,
    guards: &mut Guards,
    user: &mut UserSettings<'_>,
) -> Result<(), Error> {
    let (mut ignored, mut filtered) = (user.ignore_rules.clone(), Vec::new());
    for file in hidden {
        if let Some((info, rules)) = rules_for(file) {
            if guards.copy_folder(&info)? {
                rules.into_iter().for_each(|(name, rule)| guards.view.append(&info.join(name), &rule));
            }
        } else if let Ok([(_, ignore), (_, filter)]) = file.strip_prefix(workdir).map(rules) {
            ignored.extend(ignore);
            filtered.extend(filter);
        }
    }
    if !filtered.is_empty() {
        // The command may yet make a repository of the working directory.
        let setting = |key: &str, value| Setting { key: key.into(), subsection: None, value };
        let both =
            [setting("core.excludesfile", user.add(ignored)), setting("core.attributesfile", user.add(filtered))];
        let subsection = Some([b"gitdir:", workdir.as_os_str().as_bytes(), b"/.git"].concat());
        let include = Setting { subsection, ..setting("includeif.path", user.add(config::render(&both))) };
        user.gitconfig.extend(config::render([&include]));
    }
    user.gitconfig.extend(if hidden.is_empty() { &[] } else { SETTINGS });
    Ok(())
}

/// The `info` folder of the repository around `file`, and the lines that keep that file out of its commits.
pub(in crate::linux) fn rules_for(file: &Path) -> Option<(PathBuf, Rules)> {
    let repository = Repository::holding(file)?;
    Some((repository.common_dir().join("info"), rules(file.strip_prefix(&repository.work_tree).ok()?)))
}

/// `file` is given from the top of its work tree.
fn rules(file: &Path) -> Rules {
    let mut pattern = b"/".to_vec();
    for &byte in file.as_os_str().as_bytes() {
        match byte {
            b'*' | b'?' | b'[' | b'\\' => pattern.extend([b'\\', byte]),
            // These would end the pattern.
            b' ' | b'\t' | b'\n' | b'\r' => pattern.push(b'?'),
            _ => pattern.push(byte),
        }
    }
    [
        ("exclude", [b"\n", &pattern[..], b"\n"].concat()),
        ("attributes", [b"\n", &pattern[..], b" filter=tollgate\n"].concat()),
    ]
}
