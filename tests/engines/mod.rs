//! `tollgate agent` through the real binary: with the real CLIs, and with scripts in their place.

mod contract;
mod control;
mod definitions;
mod every_cli;
mod installing;
mod interactive;
mod launcher;
mod options;
mod safe_outputs;
mod scene;

/// The pinned release of a CLI. `path` is that of its program in the cache of engines, less the version.
pub(crate) fn installed(engine: &str, path: &str) -> std::path::PathBuf {
    let definition = tollgate_engines::Definition::built_in(engine).unwrap();
    let (version, (package, program)) = (definition.pinned_version().unwrap(), path.split_once('/').unwrap());
    let program = program.replace("ARCH", if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" });
    crate::support::tool(&format!("engines/{package}@{version}/node_modules/{program}"))
}
