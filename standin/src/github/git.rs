//! The git repository behind each GitHub one: smart HTTP, and the API for branches and objects.

use std::{
    fs::{self, File},
    io,
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Repository,
    service::{Call, Reply, invalid, not_found},
};
use crate::origin::{self, Response};

impl Repository {
    /// Runs git in the bare repository, and gives its output without the last newline.
    pub fn git(&self, arguments: &[&str]) -> io::Result<String> {
        self.git_with(arguments, b"")
    }

    pub fn tip(&self, branch: &str) -> Option<String> {
        self.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]).ok()
    }

    pub fn branches(&self) -> Vec<String> {
        self.git(&["branch", "--format=%(refname:lstrip=2)"]).unwrap_or_default().lines().map(String::from).collect()
    }

    /// A file's text on a branch, without the last newline.
    pub fn file(&self, branch: &str, path: &str) -> Option<String> {
        self.git(&["cat-file", "blob", &format!("{branch}:{path}")]).ok()
    }

    /// Commits files to a branch, which starts from `main` if it is new. Content that starts with `-> ` makes a link.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> io::Result<String> {
        let entry = |(path, content): &(&str, &str)| match content.strip_prefix("-> ") {
            Some(target) => json!({"path": path, "mode": "120000", "content": target}),
            None => json!({"path": path, "mode": "100644", "content": content}),
        };
        let parent = self.tip(branch).or_else(|| self.tip("main"));
        let tree = self.write_tree(parent.as_deref(), &files.iter().map(entry).collect::<Vec<_>>())?;
        let commit = self.write_commit(&tree, parent.as_slice(), "Change some files\n")?;
        self.git(&["update-ref", &format!("refs/heads/{branch}"), &commit]).map(|_| commit)
    }

    pub(super) fn init(&self) -> io::Result<()> {
        fs::create_dir_all(&self.git_dir)?;
        self.git(&["init", "--bare", "--template=", "--initial-branch=main"])?;
        self.git(&["config", "receive.autogc", "false"])?;
        self.commit("main", &[("README.md", "# Widgets\n"), ("src/app.txt", "one\ntwo\nthree\n")]).map(drop)
    }

    pub(super) fn merge(&self, commit: &str, branch: &str) -> io::Result<String> {
        if self.is_ancestor(commit, branch) {
            return Err(io::Error::other("There are no new commits on the base branch."));
        }
        let tree = self.git(&["merge-tree", "--write-tree", branch, commit])?;
        let merged = self.write_commit(&tree, &[branch.into(), commit.into()], "Merge\n")?;
        self.git(&["update-ref", &format!("refs/heads/{branch}"), &merged])
    }

    /// A commit, as the lists of the REST API show it.
    pub(super) fn describe(&self, commit: &str) -> Option<Value> {
        let printed = self.git(&["log", "-1", "--format=%H%n%T%n%B", commit]).ok()?;
        let [sha, tree, message] = printed.splitn(3, '\n').collect::<Vec<_>>()[..] else { return None };
        Some(json!({"sha": sha, "commit": {"message": message, "tree": {"sha": tree}}}))
    }

    fn write_tree(&self, base: Option<&str>, entries: &[Value]) -> io::Result<String> {
        self.git(&["read-tree", base.unwrap_or("--empty")])?;
        let mut lines = String::new();
        for entry in entries {
            let field = |name: &str| entry[name].as_str();
            let (mode, object) = match (field("content"), field("sha")) {
                (Some(content), _) => (field("mode"), self.write_blob(content.as_bytes())?),
                (_, Some(object)) => (field("mode"), object.into()),
                _ => (Some("0"), "0".repeat(40)),
            };
            lines += &format!("{} {object}\t{}\0", mode.unwrap_or_default(), field("path").unwrap_or_default());
        }
        self.git_with(&["update-index", "-z", "--index-info"], lines.as_bytes())?;
        self.git(&["write-tree"])
    }

    fn write_blob(&self, bytes: &[u8]) -> io::Result<String> {
        self.git_with(&["hash-object", "-w", "--stdin"], bytes)
    }

    fn write_commit(&self, tree: &str, parents: &[String], message: &str) -> io::Result<String> {
        let arguments: Vec<&str> =
            ["commit-tree", tree].into_iter().chain(parents.iter().flat_map(|parent| ["-p", parent])).collect();
        self.git_with(&arguments, message.as_bytes())
    }

    fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", older, newer]).is_ok()
    }

    fn git_with(&self, arguments: &[&str], input: &[u8]) -> io::Result<String> {
        let ended = self.command(input)?.env("GIT_DIR", &self.git_dir).args(arguments).output()?;
        if !ended.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&ended.stderr).into_owned()));
        }
        Ok(String::from_utf8_lossy(&ended.stdout).trim_end_matches('\n').into())
    }

    fn command(&self, input: &[u8]) -> io::Result<Command> {
        let path = self.git_dir.join("input");
        fs::write(&path, input)?;
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(["-c", "user.name=GitHub", "-c", "user.email=noreply@example.com"]);
        command.stdin(File::open(path)?);
        Ok(command)
    }
}

/// `rest` is what follows `owner/name.git/`.
pub(super) fn serve(repository: &Repository, call: &Call<'_>, rest: &str) -> Response {
    let request = call.request;
    let is_push = request.target.contains("git-receive-pack");
    if is_push || repository.is_private {
        if call.login.is_empty() {
            return Response::text("Bad credentials").status(401).header("www-authenticate", "Basic realm=\"GitHub\"");
        } else if call.may_read("contents").is_err() || (is_push && call.may_write("contents").is_err()) {
            return Response::text("Access to repository not granted.").status(403);
        }
    }
    origin::git::serve(&repository.git_dir, &format!("/{rest}"), request)
}

pub(super) fn route(repository: &Repository, call: &Call<'_>, path: &[&str]) -> Reply {
    let created =
        |object: io::Result<String>| Ok((201, json!({"sha": object.map_err(|error| invalid(&error.to_string()))?})));
    match (call.method, path) {
        ("GET", ["branches", name]) => {
            let commit = repository.describe(&format!("refs/heads/{name}")).ok_or_else(not_found)?;
            Ok((
                200,
                json!({"name": name, "commit": commit, "protected": repository.protected_branches.iter().any(|branch| branch == name)}),
            ))
        }
        ("GET", ["compare", range]) => {
            let (base, head) = range
                .split_once("...")
                .filter(|(_, head)| repository.describe(head).is_some())
                .ok_or_else(not_found)?;
            let status = match (repository.is_ancestor(base, head), repository.is_ancestor(head, base)) {
                (true, true) => "identical",
                (true, false) => "ahead",
                (false, true) => "behind",
                (false, false) => "diverged",
            };
            Ok((200, json!({"status": status})))
        }
        ("GET", ["git", "commits", sha]) => Ok((200, repository.describe(sha).ok_or_else(not_found)?["commit"].take())),
        ("POST", ["git", "blobs"]) => created(
            repository.write_blob(&BASE64_STANDARD.decode(call.text("content")?).map_err(|_| invalid("not base64"))?),
        ),
        ("POST", ["git", "trees"]) => {
            let entries = call.body["tree"]
                .as_array()
                .filter(|entries| !entries.is_empty())
                .ok_or_else(|| invalid("Invalid tree info"))?;
            created(repository.write_tree(call.body["base_tree"].as_str(), entries))
        }
        ("POST", ["git", "commits"]) => {
            let parents = super::state::field_of_each(&call.body["parents"], "sha");
            created(repository.write_commit(call.text("tree")?, &parents, call.text("message")?))
        }
        ("POST", ["git", "refs"]) => {
            repository
                .git(&["update-ref", call.text("ref")?, call.text("sha")?, ""])
                .map_err(|_| invalid("Reference already exists"))?;
            Ok((201, json!({"ref": call.text("ref")?})))
        }
        ("PATCH", ["git", "refs", "heads", name @ ..]) => {
            let (name, sha) = (name.join("/"), call.text("sha")?);
            let tip = repository.tip(&name).ok_or_else(|| invalid("Reference does not exist"))?;
            if call.body["force"] != true && !repository.is_ancestor(&tip, sha) {
                return Err(invalid("Update is not a fast forward"));
            }
            let name = format!("refs/heads/{name}");
            repository.git(&["update-ref", &name, sha]).map_err(|error| invalid(&error.to_string()))?;
            Ok((200, json!({"ref": name})))
        }
        _ => Err(not_found()),
    }
}
