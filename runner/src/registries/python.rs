//! The indexes of pip and uv, whose logins are in their URLs, in variables or in `.netrc`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use tollgate_engines::tree::pick;
use url::Url;

use super::{FOLDER, Login, Registries, in_variable};
use crate::options::variable;

const PIP_KEPT: &str =
    "index-url extra-index-url trusted-host only-binary require-virtualenv uploaded-prior-to timeout";
const UV_KEPT: &str = "index.name index.url index.default index.explicit index.format index-url extra-index-url \
    index-strategy exclude-newer pip.index-url pip.extra-index-url";
const UV_VARIABLES: [&str; 4] = ["UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"];

impl Registries<'_> {
    pub(super) fn pip(&mut self) {
        let usual = [self.home.join(".pip/pip.conf"), self.config.join("pip/pip.conf")];
        let files = usual.into_iter().chain(variable("PIP_CONFIG_FILE").map(PathBuf::from));
        let settings: BTreeMap<_, _> = files.filter_map(|file| self.read(&file)).flat_map(|text| ini(&text)).collect();
        for key in PIP_KEPT.split(' ') {
            let name = format!("PIP_{}", in_variable(key));
            let saved = ["install", "global"].iter().find_map(|section| settings.get(&format!("{section}.{key}")));
            let Some(value) = variable(&name).or(saved.cloned()) else { continue };
            let value = if key.ends_with("-url") { self.indexes(&value) } else { value };
            self.set(&name, value.trim());
        }
    }

    pub(super) fn uv(&mut self) {
        for (name, value) in UV_VARIABLES.into_iter().filter_map(|name| Some((name, variable(name)?))) {
            let indexes = self.indexes(&value);
            self.set(name, &indexes);
        }
        let file = variable("UV_CONFIG_FILE").map_or_else(|| self.config.join("uv/uv.toml"), PathBuf::from);
        // The copy takes the place of the machine's own file.
        let files = file.is_file().then(|| ["/etc/uv/uv.toml".into(), file]);
        let Some(mut kept) = pick(&self.read_toml(files.into_iter().flatten()), UV_KEPT) else { return };
        self.uv_addresses(&mut kept, "", "");
        self.add_file(&format!("{FOLDER}/uv/uv.toml"), toml::to_string(&kept).unwrap_or_default());
        self.set("XDG_CONFIG_DIRS", &format!("{FOLDER}:/etc/xdg"));
    }

    /// `value` stands under `key`, in the table of the index called `name`.
    fn uv_addresses(&mut self, value: &mut Value, key: &str, name: &str) {
        let own_name = value["name"].as_str().unwrap_or_default().to_owned();
        match value {
            Value::String(url) if key.ends_with("url") => *url = self.index(name, url),
            Value::Array(items) => items.iter_mut().for_each(|item| self.uv_addresses(item, key, name)),
            Value::Object(table) => table.iter_mut().for_each(|(key, it)| self.uv_addresses(it, key, &own_name)),
            _ => {}
        }
    }

    /// Addresses between blanks. For uv, each may follow `NAME=`.
    fn indexes(&mut self, list: &str) -> String {
        let each = list.split_whitespace().map(|entry| match entry.split_once('=') {
            Some((name, url)) if !name.contains(':') => format!("{name}={}", self.index(name, url)),
            _ => self.index("", entry),
        });
        Vec::from_iter(each).join(" ")
    }

    fn index(&mut self, name: &str, url: &str) -> String {
        let own = |part| variable(&format!("UV_INDEX_{}_{part}", in_variable(name)));
        let named = own("PASSWORD").map(|password| Login::basic(&own("USERNAME").unwrap_or_default(), &password));
        self.address(url, |this, url| named.or_else(|| this.netrc(url)))
    }

    fn netrc(&self, url: &Url) -> Option<Login> {
        let text = self.read(&variable("NETRC").map_or_else(|| self.home.join(".netrc"), PathBuf::from))?;
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = Vec::from_iter(lines.flat_map(str::split_whitespace).map(|word| word.trim_matches('"')));
        let mut entries = words.split(|word| matches!(*word, "machine" | "default"));
        let entry = entries.find(|entry| entry.first().copied() == url.host_str())?.get(1..)?;
        let field = |name| entry.as_chunks().0.iter().find_map(|[key, value]| (*key == name).then_some(*value));
        Some(Login::basic(field("login").unwrap_or_default(), field("password")?))
    }
}

/// Each value by `section.key`. A line that is indented further than its key goes on with that value.
fn ini(text: &str) -> Vec<(String, String)> {
    let (mut settings, mut section, mut key_indent) = (Vec::<(String, String)>::new(), "", usize::MAX);
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';'])) {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((_, value)) = settings.last_mut().filter(|_| indent > key_indent) {
            value.extend([" ", line]);
        } else if line.starts_with('[') {
            (section, key_indent) = (line.trim_matches(['[', ']']), usize::MAX);
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            key_indent = indent;
            settings.push((format!("{section}.{}", key.trim().to_lowercase().replace('_', "-")), value.trim().into()));
        }
    }
    settings
}
