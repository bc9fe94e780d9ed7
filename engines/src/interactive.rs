//! What an agent's own terminal interface needs in order to open at its prompt, with nothing to ask.

use std::collections::BTreeMap;

use crate::shipped;

section! {
    pub struct Interactive {
        pub env: BTreeMap<String, String>,
        /// By their paths in the home. `${NAME}` is a variable inside, and `${NAME: -20}` its last 20 characters.
        pub files: BTreeMap<String, String>,
        /// What holds its conversations in the home. A star at the end stands for any ending.
        pub lasting: Vec<String>,
    }
}

/// The set-up of the shipped engine that `program` starts.
pub fn of_program(program: &str) -> Option<&'static Interactive> {
    shipped::find(program)?.behaviors.interactive.as_ref()
}

/// What every shipped engine needs to last, since one project may use several.
pub fn lasting() -> impl Iterator<Item = &'static str> {
    shipped::all().flat_map(|it| &it.behaviors.interactive).flat_map(|it| &it.lasting).map(String::as_str)
}

impl Interactive {
    /// Each file with its variables filled in. They stand between quotes, so they are escaped as JSON and TOML both take it.
    pub fn files(&self, variable: impl Fn(&str) -> Option<String>) -> impl Iterator<Item = (&str, String)> {
        self.files.iter().map(move |(path, template)| {
            let mut pieces = template.split("${");
            let start = pieces.next().unwrap_or_default().to_owned();
            let text = pieces.filter_map(|piece| piece.split_once('}')).fold(start, |text, (reference, rest)| {
                let (name, count) = reference.split_once(": -").unwrap_or((reference, ""));
                let value = variable(name).unwrap_or_default();
                let skipped = count.parse().map_or(0, |count| value.chars().count().saturating_sub(count));
                let quoted = serde_json::Value::from(value.chars().skip(skipped).collect::<String>()).to_string();
                text + &quoted[1..quoted.len() - 1] + rest
            });
            (path.as_str(), text)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folders_name_stays_text_in_every_shipped_file() {
        let folder = "/a \"b\"\\\n${PWD}";
        for (path, text) in
            shipped::all().flat_map(|it| &it.behaviors.interactive).flat_map(|it| it.files(|_| Some(folder.into())))
        {
            let parsed: serde_json::Value = match path.rsplit('.').next() {
                Some("json") => serde_json::from_str(&text).unwrap(),
                _ => toml::from_str(&text).unwrap(),
            };
            assert!(parsed["projects"].as_object().is_none_or(|projects| projects.contains_key(folder)), "{path}");
        }
    }
}
