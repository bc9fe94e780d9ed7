//! `compile --watch`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tollgate_runner::Failure;

use super::{Args, Checkout, compile_all};

const INTERVAL: Duration = Duration::from_millis(200);

type Versions = BTreeMap<PathBuf, (Option<SystemTime>, u64)>;

/// Ends only with a signal.
pub(super) fn watch(args: &Args) -> Result<u8, Failure> {
    let mut folders = vec![args.folder()?];
    for file in args.files()? {
        let root = Checkout::holding(&file)?.0.root;
        folders.extend([root.join(".github"), root.join(".agents"), file]);
    }
    folders.sort();
    folders.dedup();
    let mut compiled = None;
    loop {
        let mut now = Versions::new();
        folders.iter().for_each(|folder| scan(folder, &mut now));
        if compiled.as_ref() != Some(&now) {
            compiled = Some(now);
            if let Err(failure) = compile_all(args) {
                eprintln!("error: {failure}");
            }
            eprintln!("watching for changes");
        }
        std::thread::sleep(INTERVAL);
    }
}

/// Sources only, so that writing a lock does not start another round.
fn scan(path: &Path, versions: &mut Versions) {
    if path.extension().is_some_and(|extension| extension == "md" || extension == "toml") {
        versions.extend(fs::metadata(path).map(|file| (path.into(), (file.modified().ok(), file.len()))));
    } else if !path.is_symlink() {
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| scan(&entry.path(), versions));
    }
}
