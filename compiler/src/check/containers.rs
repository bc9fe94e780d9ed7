//! An MCP server in a container: written with `container`, or as a `docker run` command.

use std::collections::BTreeMap;

use crate::plan::Launch;
use crate::yaml::Table;

const NEEDLESS_SWITCHES: [&str; 8] = ["--rm", "-i", "--interactive", "-t", "-it", "--init", "--read-only", "--quiet"];
/// The sandbox decides these.
const NEEDLESS_OPTIONS: [&str; 10] = [
    "--name",
    "--pull",
    "--network",
    "--net",
    "--user",
    "-u",
    "--cap-drop",
    "--security-opt",
    "--add-host",
    "--platform",
];

pub(super) fn launch(table: &Table<'_>) -> Option<Launch> {
    let (container, written) = (table.get("container"), table.get("args"));
    let (mut entrypoint, mut env) = (table.get("entrypoint").text(), table.get("env").text_map());
    let (mut volumes, mut args) = (table.get("mounts").texts(), table.get("entrypointArgs").texts());
    let version = table.get("version").text().map(|version| format!(":{version}"));
    let mut image = container.text().map(|image| image + &version.unwrap_or_default());
    table.ignore("network proxy-args", "the server has the workflow's hosts; list its own in the top-level `network`");
    table.get("url").refuse("a container is spoken to on its standard input; remove `url`, or run it as a service");

    let mut words = written.texts().into_iter();
    if !container.is_set() && words.next().as_deref() != Some("run") {
        table.field.error("of docker's commands, only `run` can start a server", "name the image with `container`");
        return None;
    }
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            let rest = image.is_some().then(|| word.clone()).into_iter().chain(words);
            args.splice(..0, rest);
            image.get_or_insert(word);
            break;
        }
        let (flag, attached) = word.split_once('=').map_or((&*word, None), |(flag, value)| (flag, Some(value)));
        let mut value = || attached.map(String::from).or_else(|| words.next()).unwrap_or_default();
        match flag {
            // A name alone passes on the variable that `env` sets.
            "-e" | "--env" => env.extend(value().split_once('=').map(|(name, value)| (name.into(), value.into()))),
            "-v" | "--volume" => volumes.push(value()),
            "--entrypoint" => entrypoint = Some(value()),
            _ if NEEDLESS_SWITCHES.contains(&flag) => {}
            _ if NEEDLESS_OPTIONS.contains(&flag) => drop(value()),
            _ => {
                let hint = "the image runs in Tollgate's sandbox, which takes only `-e`, `-v` and `--entrypoint`";
                written.error(format!("docker's `{flag}` cannot be honoured"), hint);
                return None;
            }
        }
    }
    if image.is_none() {
        table.field.error("this names no image", "name it with `container`");
    }
    Some(Launch::Container { image: image?, entrypoint, args, env, mounts: mounts(table, &volumes) })
}

fn mounts(table: &Table<'_>, volumes: &[String]) -> BTreeMap<String, String> {
    let mut mounts = BTreeMap::new();
    for volume in volumes {
        let volume = volume.replace("\\$", "$").replace("${GITHUB_WORKSPACE}", "${{ github.workspace }}");
        let parts = Vec::from_iter(volume.split(':'));
        match parts[..] {
            [source, ..] if source.ends_with(".sock") => {
                table.field.error(format!("the socket {source} would lead out of the sandbox"), "remove that mount");
            }
            [source, target] | [source, target, _] => {
                if parts.get(2) == Some(&"rw") && !source.starts_with("/tmp/gh-aw") {
                    table.field.warn(format!("the server can only read {source}"), "have it write in /tmp/gh-aw");
                }
                mounts.insert(target.into(), source.into());
            }
            _ => table.field.error(format!("`{volume}` is not a mount"), "write SOURCE:TARGET:ro"),
        }
    }
    mounts
}
