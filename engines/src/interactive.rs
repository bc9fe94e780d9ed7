//! What an agent's own terminal interface needs in order to open at its prompt, and to feel as it does outside.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;
use tollgate_diagnostics::tokens::has_random_run;

use crate::shipped;
use crate::tree::{merge, parse, pick, without};

section! {
    /// Paths are those in the home.
    pub struct Interactive {
        pub env: BTreeMap<String, String>,
        /// `${NAME}` is a variable inside, and `${NAME: -20}` its last 20 characters.
        pub files: BTreeMap<String, String>,
        /// What holds its conversations. A star at the end stands for any ending.
        pub lasting: Vec<String>,
        /// Programs that it keeps among its conversations or in a cache, and unpacks again when they are gone.
        pub rebuilt: Vec<String>,
        /// The user's instructions and skills.
        pub brought: Vec<String>,
        /// For each of the user's settings files, the keys that name no secret and no command, between blanks.
        pub preferences: BTreeMap<String, String>,
        /// The variables by which the user can move a folder of the home.
        pub moved_by: BTreeMap<String, String>,
    }
}

/// The set-up of the shipped engine that `program` starts.
pub fn of_program(program: &str) -> Option<&'static Interactive> {
    shipped::find(program)?.behaviors.interactive.as_ref()
}

/// That of every shipped engine, since one project may use several.
pub fn all() -> impl Iterator<Item = &'static Interactive> {
    shipped::all().flat_map(|it| &it.behaviors.interactive)
}

impl Interactive {
    /// Where the user's own CLI finds `path`.
    pub fn place_outside(&self, path: &str, variable: &dyn Fn(&str) -> Option<String>) -> Option<PathBuf> {
        let moved = |(name, folder): (&String, &String)| {
            // A file beside the folder moves into it, as `.claude.json` does.
            let rest = path.strip_prefix(folder)?.strip_prefix('/').unwrap_or(path);
            Some(PathBuf::from(variable(name)?).join(rest))
        };
        self.moved_by.iter().find_map(moved).or_else(|| Some(PathBuf::from(variable("HOME")?).join(path)))
    }

    /// Each file with its variables filled in, over the preferences among the user's own settings of the same name.
    pub fn files(
        &self,
        variable: impl Fn(&str) -> Option<String>,
        users: impl Fn(&str) -> Option<Value>,
        holds_secret: impl Fn(&str) -> bool,
    ) -> Vec<(&str, String)> {
        let is_secret = |text: &str| holds_secret(text) || may_hold_token(text);
        let file = |path: &String| {
            let own = self.files.get(path).map(|template| filled(template, &variable));
            let preferred = self.preferences.get(path).and_then(|keys| pick(&users(path)?, keys));
            let Some(mut settings) = preferred.and_then(|settings| without(settings, &is_secret)) else { return own };
            own.and_then(|text| parse(path, &text)).into_iter().for_each(|own| merge(&mut settings, own));
            if path.ends_with(".toml") { toml::to_string(&settings).ok() } else { Some(format!("{settings:#}")) }
        };
        let paths = BTreeSet::from_iter(self.files.keys().chain(self.preferences.keys()));
        paths.into_iter().filter_map(|path| Some((path.as_str(), file(path)?))).collect()
    }
}

/// Variables stand between quotes, so they are escaped as JSON and TOML both take it.
fn filled(template: &str, variable: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = template.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.filter_map(|piece| piece.split_once('}')).fold(start, |text, (reference, rest)| {
        let (name, count) = reference.split_once(": -").unwrap_or((reference, ""));
        let value = variable(name).unwrap_or_default();
        let skipped = count.parse().map_or(0, |count| value.chars().count().saturating_sub(count));
        let quoted = Value::from(value.chars().skip(skipped).collect::<String>()).to_string();
        text + &quoted[1..quoted.len() - 1] + rest
    })
}

/// A rule that allows a command holds all of that command, as in `Bash(curl -u me:password …)`.
fn may_hold_token(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let has_login = lower.split("://").skip(1).any(|rest| rest.split('/').next().is_some_and(|it| it.contains('@')));
    let marks = ["authorization:", "key:", "token:", "token=", "key=", "secret=", "password=", " -u ", "--password"];
    let is_long_or_mixed = |run: &&str| run.len() >= 32 || run.contains(|c: char| c.is_ascii_digit());
    let mut runs = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_long_or_mixed);
    // `Bash(gh auth token:*)` is any command that begins so.
    let lower = lower.replace(":*", "");
    has_login || marks.iter().any(|mark| lower.contains(mark)) || runs.any(|run| has_random_run(run.as_bytes()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_folders_name_stays_text_in_every_shipped_file() {
        let folder = "/a \"b\"\\\n${PWD}";
        let users = |_: &str| Some(json!({ "model": "mine", "theme": "mine" }));
        for (path, text) in all().flat_map(|it| it.files(|_| Some(folder.into()), users, |_| false)) {
            let parsed = parse(path, &text).unwrap();
            assert!(parsed["projects"].as_object().is_none_or(|projects| projects.contains_key(folder)), "{path}");
        }
    }
}
