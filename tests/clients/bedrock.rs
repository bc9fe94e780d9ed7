use std::fs;

use serde_json::{Value, json};
use tollgate_standin::provider::{Config, Provider, Reply, Seen};

use super::assert_clean_and_metered;
use crate::support::{Tollgate, isolated, tool};

const ANSWER: &str = "Hello from the stand-in";

#[test]
#[ignore = "needs boto3 and the anthropic package"]
fn boto3_and_anthropic_work_with_no_set_up_and_our_signatures_equal_botocores() {
    isolated(|| {
        let provider = Provider::start(Config::bedrock().replying(|_| Reply::text(ANSWER))).unwrap();
        let project = Tollgate::new().aws(&provider).policy("[providers.bedrock]").on_path(tool("sdks/bin"));
        let project = project.file("calls.py", include_str!("python/bedrock_calls.py")).flags(["--max-turns", "6"]);
        let run = project.run(["python", "calls.py"]).succeeded();
        let last_line = run.stdout.strip_prefix(&format!("{ANSWER}\n").repeat(6));
        assert!(last_line.is_some_and(|line| line.starts_with("out_of_turns") && line.contains("budget")), "{run}");
        assert_clean_and_metered(&run, &provider);
        assert_eq!(run.summary()["hosts_refused"], json!({}), "{run}");

        let describe = |seen: &Seen| {
            let headers = ["content-type", "x-amz-date", "x-amz-security-token"].map(|name| (name, seen.header(name)));
            let (url, headers) = (format!("https://{}{}", seen.host, seen.target), Value::from_iter(headers));
            json!({ "url": url, "headers": headers, "body": seen.text(), "secret": provider.key() })
        };
        let seen = provider.seen();
        let project = project.file("requests.json", Value::from_iter(seen.iter().map(describe)).to_string());
        let mut python = project.outside(tool("sdks/bin/python"));
        let output = python.args(["-c", include_str!("python/botocore_signs.py")]).output().unwrap();
        let ours = Vec::from_iter(seen.iter().filter_map(|seen| seen.header("authorization")));
        assert_eq!(Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines()), ours, "{output:?}");
    });
}

#[test]
#[ignore = "needs claude"]
fn claude_code_completes_a_task_with_no_set_up() {
    isolated(|| {
        let provider =
            Provider::start(Config::bedrock().replying(super::claude_code::run_a_command_then_answer)).unwrap();
        let project = Tollgate::new().aws(&provider).policy("[providers.bedrock]").file("riddle.txt", "forty-two");
        let project = project.on_path(tool("agents/node_modules/.bin"));
        let run = super::claude_code::claude(&project, "What does riddle.txt say?").succeeded();

        assert_eq!(run.stdout_json()["result"], "The file says: forty-two");
        assert!(!fs::read_to_string(project.workspace().join("env.txt")).unwrap().contains(&provider.key()));
        // It also tries out models for which the stand-in has no price.
        let logged = |name: &str| run.usage().iter().map(|record| record[name].as_u64().unwrap()).sum::<u64>();
        let bill = provider.bill();
        assert_eq!((logged("input_tokens"), logged("output_tokens")), (bill.input_tokens, bill.output_tokens));
        assert!(provider.seen().iter().all(|seen| seen.rejected.is_none()));
        assert!(provider.calls().iter().all(|seen| seen.header("authorization").unwrap().starts_with("AWS4-")));
        assert_eq!(run.summary()["hosts_refused"], json!({}), "{run}");
    });
}
