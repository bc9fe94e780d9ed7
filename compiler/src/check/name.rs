//! The name that Actions shows, which is also what a `workflow_run` trigger follows.

use super::Checker;
use crate::expression;
use crate::report::Report;
use crate::source::{Source, folder_of};
use crate::yaml::{Field, Node};

/// gh-aw looks no further for a heading.
const HEADING_LINES: usize = 64;

/// For a workflow with no `name`, as gh-aw names it: the first heading, or else the file's name in title case.
pub(super) fn implied(path: &str, source: &Source) -> String {
    let mut lines = source.text[source.body()].lines().take(HEADING_LINES);
    let heading = lines.find_map(|line| line.trim().strip_prefix("# ")).map(str::trim);
    let capitalise =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect();
    let from_file = || {
        let words = stem(path).split(['-', ' ']).filter(|word| !word.is_empty());
        words.map(capitalise).collect::<Vec<String>>().join(" ")
    };
    // Actions evaluates no expression in a name.
    heading.filter(|heading| !expression::is_in(heading)).map_or_else(from_file, String::from)
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

impl Checker<'_> {
    /// Warns of each entry of `workflow_run.workflows` that no workflow beside this one is called.
    pub(super) fn check_followed(&self, workflows: &Field<'_>) {
        let files = self.workspace.host.list(folder_of(self.path));
        let named = Vec::from_iter(files.iter().filter_map(|path| Some((stem(path), self.name_of(path, &files)?))));
        for item in workflows.items().iter().filter(|_| !named.is_empty()) {
            let Some(wanted) = item.text().filter(|name| !name.contains(['*', '?', '+', '[', '!'])) else { continue };
            if named.iter().all(|(_, name)| !name.eq_ignore_ascii_case(&wanted)) {
                let by_file =
                    named.iter().find(|(stem, _)| *stem == stem_or_name(&wanted)).map(|(_, name)| name.as_str());
                let meant =
                    by_file.or(tollgate_diagnostics::nearest(&wanted, named.iter().map(|(_, name)| name.as_str())));
                let hint = meant
                    .map_or("write its `name`, or else its heading".into(), |name| format!("did you mean `{name}`?"));
                item.warn(format!("no workflow here is called `{wanted}`, so this may never fire"), &hint);
            }
        }
    }

    /// `None` for a file that is no workflow, and for a lock whose source says what it will be called.
    fn name_of(&self, path: &str, files: &[String]) -> Option<String> {
        let unreported = Report::default();
        let has_source = path.strip_suffix(".lock.yml").is_some_and(|stem| files.contains(&format!("{stem}.md")));
        let source = Source::read(path, self.workspace, &unreported).ok()?.filter(|_| !has_source)?;
        let written = |settings: &Node| settings.get("name").and_then(Node::text).map(String::from);
        match path.rsplit_once('.')?.1 {
            "md" => Some(written(&*source.frontmatter(&unreported)?).unwrap_or_else(|| implied(path, &source))),
            "yml" | "yaml" => {
                Some(written(&source.parse_map(0..source.text.len(), &unreported)?).unwrap_or(path.into()))
            }
            _ => None,
        }
    }
}

fn stem_or_name(name: &str) -> &str {
    [".lock.yml", ".yml", ".yaml", ".md"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}
