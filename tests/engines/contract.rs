//! Every flag that Tollgate can pass is one that the pinned CLI names in its help.

use serde_json::json;
use tollgate_engines::launch::{Context, Endpoint, plan};
use tollgate_engines::package::Package;
use tollgate_engines::{Bash, Definition, Engine, McpServer, Settings, Tools, route};

use super::scene::{Cli, DEFINITIONS};
use crate::support::{Tollgate, isolated, tool};

fn all_settings(definition: &Definition) -> [Settings; 3] {
    let base = Settings {
        engine: Engine::Inline(Box::new(definition.clone())),
        bare: true,
        agent: Some("a".into()),
        max_continuations: Some(3),
        mcp: vec![McpServer::http("s", "http://127.0.0.1:1/mcp")],
        schema: Some(json!({ "type": "object", "properties": {}, "additionalProperties": false })),
        ..Settings::default()
    };
    let tools = [
        Tools { read_only: true, ..Tools::default() },
        Tools { bash: Bash::None, web_fetch: true, web_search: true, ..Tools::default() },
        Tools { bash: Bash::List(vec!["ls".into()]), edit: false, ..Tools::default() },
    ];
    tools.map(|tools| Settings { tools, ..base.clone() })
}

#[test]
#[ignore = "needs the agent CLIs"]
fn the_pinned_clis_have_every_flag_that_we_pass() {
    isolated(|| {
        for cli in [Cli::Copilot, Cli::Claude, Cli::Codex, Cli::Gemini, Cli::Pi, Cli::OpenCode] {
            let text = std::fs::read_to_string(format!("{DEFINITIONS}/{}.md", format!("{cli:?}").to_lowercase()));
            let definition = &Definition::parse(&text.unwrap()).unwrap();
            let package = Package::of(definition, None).unwrap().unwrap().to_string().replace('/', "+");
            let program = tool(&format!("engines/{package}/node_modules/{}", definition.programs()[0]));
            let (project, mut help) = (Tollgate::new().on_path(tool("engine-node/bin")), None);

            for settings in all_settings(definition).iter().chain([&Settings::default()]) {
                let api = route(definition, settings).api.unwrap();
                let endpoint = Endpoint {
                    api,
                    port: 1,
                    placeholder: "p".into(),
                    model: Some("m".into()),
                    offered: vec![],
                    dialects: vec![],
                };
                let folders = ["/x".to_owned()];
                let launch = plan(&Context {
                    definition,
                    settings,
                    prompt: "",
                    program: program.to_str().unwrap(),
                    version: None,
                    home: "/h",
                    folder: "/w",
                    endpoint: Some(&endpoint),
                    effort: Some("high"),
                    harness: None,
                    skills: &folders,
                    plugins: &folders,
                    extensions: &folders,
                    existing: &|_| None,
                })
                .unwrap();
                let help = help.get_or_insert_with(|| {
                    let mut command = project.outside(&launch.help[0]);
                    command.args(&launch.help[1..]);
                    let shown = project.start(command).wait().succeeded();
                    shown.stdout + &shown.stderr
                });
                assert!(launch.flags.len() > 3 && launch.missing_from("").len() > 3, "{cli:?}");
                assert_eq!(launch.missing_from(help), [""; 0], "{cli:?}");
            }
        }
    });
}
