//! What a model call costs on each path.

use serde_json::json;

use super::grid::{Against::Sibling, Grid, growth};
use crate::{
    common::api::Api,
    linux::{
        conversation::listing,
        proxies::Proxy,
        scene::{CONNECTIONS, Recording, Scene},
        timing::{Plan, thousands},
    },
};

const PATHS: [Proxy; 5] = [Proxy::Run, Proxy::Sqlite, Proxy::Valkey, Proxy::Remote, Proxy::Intercepted];
const KILOBYTES: [usize; 4] = [1, 200, 2000, 20_000];
/// As many of the largest as a run may hold at once.
const UPLOADS: usize = 4;

pub(super) fn dialects(plan: &Plan) {
    for (name, record) in [("Small call", Recording::small as fn(_) -> _), ("Agent turn", Recording::turn)] {
        let mut grid = Grid::new(format!("{name}, CPU µs"), PATHS.map(Proxy::name));
        for api in Api::ALL {
            let call = record(api);
            let micros = |path: Proxy| plan.median(|| path.measure(&Scene::calls(plan, &call, CONNECTIONS)).micros);
            grid.row(api.title(), PATHS.map(micros));
        }
        grid.print(|row, column| [Sibling(row, 0), Sibling(0, column)]);
    }
}

pub(super) fn bedrock(plan: &Plan) {
    let paths = [Proxy::Run, Proxy::Sqlite];
    let mut grid = Grid::new("Agent turn, CPU µs", paths.map(Proxy::name));
    for (name, call) in [("Anthropic", Recording::turn(Api::Anthropic)), ("Bedrock, signed", Recording::bedrock_turn())]
    {
        let micros = |path: Proxy| plan.median(|| path.measure(&Scene::calls(plan, &call, CONNECTIONS)).micros);
        grid.row(name, paths.map(micros));
    }
    grid.print(|_, column| [Sibling(0, column)]);
}

pub(super) fn sizes(plan: &Plan) {
    let (small, contents) = (Recording::small(Api::Anthropic), contents());
    // `serve` also searches a request for the run's token.
    for path in [Proxy::Run, Proxy::Sqlite] {
        let title = format!("Request through {}, CPU µs", path.name());
        let mut grid = Grid::new(title, contents.iter().map(|content| content.name));
        for kilobytes in KILOBYTES {
            let micros = |content: &Content| {
                let call = Recording { body: content.request(kilobytes * 1000), ..small.clone() };
                plan.median(|| path.measure(&Scene::calls(plan, &call, UPLOADS)).micros)
            };
            grid.row(format!("{} KB", thousands(kilobytes)), contents.iter().map(micros));
        }
        grid.print(|row, column| [Sibling(row, 0), growth(&KILOBYTES, row, column)]);
    }
}

struct Content {
    name: &'static str,
    /// A content block, with `@` in place of the text.
    block: serde_json::Value,
    /// As it stands in JSON.
    text: String,
}

fn contents() -> [Content; 5] {
    const NON_LATIN: &str = "まず失敗したテストを読みます。Затем измените только нужное. ثم شغّل الاختبارات 🚀 ";
    let text = |name, text: String| Content { name, block: json!({ "type": "text", "text": "@" }), text };
    // As Python writes it.
    let escaped =
        NON_LATIN.encode_utf16().map(|unit| if unit == 32 { " ".to_owned() } else { format!("\\u{unit:04x}") });
    let source = json!({ "type": "base64", "media_type": "image/png", "data": "iVBORw0KGgoAAAAN@" });
    let mut random = fastrand::Rng::with_seed(1);
    [
        text("Plain", "Read the failing test first, then change only what it needs. ".into()),
        text("Escapes", json!(listing(7)).to_string().trim_matches('"').into()),
        text("Non-Latin", NON_LATIN.into()),
        text("Non-Latin, escaped", escaped.collect()),
        Content {
            name: "Base64 image",
            block: json!({ "type": "image", "source": source }),
            text: (0..500).map(|_| random.alphanumeric()).collect(),
        },
    ]
}

impl Content {
    fn request(&self, bytes: usize) -> String {
        let mut body = Api::Anthropic.question("", 1024, false);
        body["messages"][0]["content"] = json!([self.block]);
        body.to_string().replace('@', &self.text.repeat(bytes / self.text.len()))
    }
}

/// Everything shares the same two cores.
pub(super) fn cores(plan: &Plan) {
    let both = [&plan.load_cores[..], &plan.proxy_cores].concat();
    let shared = Plan { duration: plan.duration * 4, proxy_cores: both.clone(), load_cores: both, ..plan.clone() };
    let call = Recording::turn(Api::Anthropic);
    let columns = ["µs per turn, one core", "µs per turn, two cores", "Busiest thread, ms", "Next thread, ms"];
    let mut grid = Grid::new("One busy run, CPU", columns);
    for path in [Proxy::Run, Proxy::Sqlite] {
        let [alone, mut spread] = [plan, &shared].map(|plan| path.measure(&Scene::calls(plan, &call, CONNECTIONS)));
        spread.threads.sort();
        let busiest = spread.threads.iter().rev().take(2).map(|time| time.as_secs_f64() * 1e3);
        grid.row(path.name(), [alone.micros, spread.micros].into_iter().chain(busiest));
    }
    grid.print(|row, column| [Sibling(row, if column < 2 { 0 } else { 3 })]);
}
