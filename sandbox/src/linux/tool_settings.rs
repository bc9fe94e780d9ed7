//! Files from which the user's own editors, shells and agents take commands to run.

use std::{os::unix::ffi::OsStrExt, path::Path};

const FILES: &str = ".mcp.json .envrc .aider.conf.yml opencode.json opencode.jsonc .crush.json crush.json mise.toml \
    .mise.toml mise.local.toml .mise.local.toml .pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook-local.yml \
    .lefthook-local.yml .nvim.lua .nvimrc .exrc .dir-locals.el .devcontainer.json .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs";
/// Each tool's folder, and what in it can name a command. A star at the end stands for any ending.
const FOLDERS: [(&str, &str); 15] = [
    (".claude", "settings* hooks commands agents skills launch.json"),
    (".codex", "config.toml hooks* rules"),
    (".gemini", "settings.json commands hooks extensions"),
    (".cursor", "mcp.json hooks* cli.json environment.json"),
    (".opencode", "opencode.json* plugin* tool* command*"),
    (".pi", "settings.json extensions"),
    (".kiro", "settings hooks"),
    (".windsurf", "hooks*"),
    (".github", "hooks mcp.json"),
    (".vscode", "tasks.json launch.json settings.json mcp.json"),
    (".zed", "tasks.json settings.json debug.json"),
    (".idea", "runConfigurations watcherTasks.xml startup.xml"),
    (".devcontainer", "devcontainer.json"),
    (".cargo", "config config.toml"),
    (".husky", "pre-* post-* commit-msg prepare-commit-msg"),
];

/// `path` is a file or a link. A link in the place of a tool's folder counts too.
pub(super) fn is_one(path: &Path) -> bool {
    let Some(name) = path.file_name() else { return false };
    let is_file = || FILES.as_bytes().split(|byte| *byte == b' ').any(|known| known == name.as_bytes());
    is_file()
        || wanted_in(path).is_some_and(|(entries, entry)| {
            let fits = |known: &str, entry: &[u8]| match known.strip_suffix('*') {
                Some(start) => entry.starts_with(start.as_bytes()),
                None => entry == known.as_bytes(),
            };
            entry.is_none_or(|entry| entries.split(' ').any(|known| fits(known, entry)))
        })
}

pub(super) fn is_in_tool_folder(path: &Path) -> bool {
    wanted_in(path).is_some()
}

/// For the last tool's folder on the way to `path`: its list, and the name that follows it.
fn wanted_in(path: &Path) -> Option<(&'static str, Option<&[u8]>)> {
    let mut following = None;
    for name in path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/') {
        if name.starts_with(b".")
            && let Some((_, entries)) = FOLDERS.iter().find(|(folder, _)| folder.as_bytes() == name)
        {
            return Some((entries, following));
        }
        following = Some(name);
    }
    None
}
