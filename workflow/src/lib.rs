//! What a compiled workflow does at run time, apart from the sandbox and the command line.
//!
//! | Job | Modules |
//! |---|---|
//! | `activation` | [`gates`], [`daily`], [`status`] |
//! | `agent` | [`checkout`], [`scratch`], [`exported`], [`memory`], [`instructions`], [`github`], [`mcp`], [`ending`] |
//! | `detection` | [`verdict`] |

pub mod checkout;
pub mod daily;
pub mod ending;
mod error;
pub mod exported;
mod files;
pub mod gates;
pub mod github;
mod imports;
pub mod instructions;
pub mod mcp;
pub mod memory;
pub mod scratch;
pub mod status;
pub mod verdict;

pub use error::Error;
use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// GitHub's names are the same in any case.
fn is_among(names: &[impl AsRef<str>], name: &str) -> bool {
    names.iter().any(|listed| listed.as_ref().eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod testing {
    use std::sync::Arc;
    use std::time::Duration;

    use parking_lot::Mutex;
    use serde_json::Value;
    use tollgate_github::{GitHub, Pending, Transport, TransportError};
    use tollgate_outputs::Context;

    pub(crate) fn context(event_name: &str, event: Value) -> Context {
        let mut context = Context::new("triage", event, &|_| None);
        (context.repository, context.event_name, context.run_id) = ("acme/shop".into(), event_name.into(), "50".into());
        context.now = "2030-01-02T12:00:00Z".parse().unwrap();
        context
    }

    /// Commits `files` in `folder`, and gives the commit. An empty text removes its file.
    pub(crate) fn commit(folder: &std::path::Path, files: &[(&str, &str)]) -> String {
        let git = tollgate_github::Git::at(folder).set("user.name", "t").set("user.email", "t@example.com");
        git.run(&["init", "-q", "-b", "main"]).unwrap();
        for (name, text) in files {
            match *text {
                "" => std::fs::remove_file(folder.join(name)).unwrap(),
                _ => crate::files::write(&folder.join(name), text.as_bytes()).unwrap(),
            }
        }
        git.run(&["add", "-A"]).unwrap();
        git.run(&["commit", "-qm", "change"]).unwrap();
        git.run(&["rev-parse", "HEAD"]).unwrap()
    }

    /// Answers by path, and with 404 otherwise.
    #[derive(Default)]
    pub(crate) struct Canned {
        pub(crate) replies: Vec<(&'static str, Vec<u8>)>,
        /// The `Link` header, by path and query.
        pub(crate) links: Vec<(&'static str, &'static str)>,
        /// As `contract.cjs` reads them, with no reply to check.
        pub(crate) seen: Mutex<Vec<Value>>,
        pub(crate) pauses: Mutex<usize>,
    }

    impl Canned {
        pub(crate) fn json(replies: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
            let replies = replies.into_iter().map(|(path, reply)| (path, reply.to_string().into())).collect();
            Self { replies, ..Self::default() }
        }

        pub(crate) fn client(self) -> (Arc<Self>, GitHub) {
            let canned = Arc::new(self);
            (canned.clone(), GitHub::new(canned, &context("", Value::Null).urls, "token"))
        }
    }

    impl Transport for Canned {
        fn send(
            &self,
            request: http::Request<Vec<u8>>,
        ) -> Pending<'_, Result<http::Response<Vec<u8>>, TransportError>> {
            let target = request.uri().path_and_query().unwrap().to_string();
            self.seen.lock().push(serde_json::json!({
                "method": request.method().as_str(), "path": request.uri().path(), "query": request.uri().query(),
                "body": serde_json::from_slice::<Value>(request.body()).ok(), "status": 404, "reply": {},
            }));
            let fits =
                |start: &str| start == request.uri().path() || (start.contains('?') && target.starts_with(start));
            let reply = self.replies.iter().find(|(start, _)| fits(start));
            let range = request.headers().get("range").and_then(|range| range.to_str().ok()?[6..].split_once('-'));
            let part = |body: &[u8]| {
                range.map_or(body, |(first, last)| &body[first.parse().unwrap()..=last.parse().unwrap()]).to_vec()
            };
            let (status, body) = reply.map_or((404, Vec::new()), |(_, body)| (200, part(body)));
            let links = self.links.iter().filter(|(of, _)| *of == target);
            let response = links.fold(http::Response::builder(), |response, (_, link)| response.header("link", *link));
            Box::pin(async move { Ok(response.status(status).body(body).unwrap()) })
        }

        fn pause(&self, _: Duration) -> Pending<'_, ()> {
            *self.pauses.lock() += 1;
            Box::pin(async {})
        }
    }
}
