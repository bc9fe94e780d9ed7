use tollgate_standin::provider::{Provider, Reply};

use super::assert_clean_and_metered;
use crate::support::{Tollgate, isolated, tool};

const ANSWER: &str = "Hello from the stand-in";

/// The script prints each answer on a line, and goes on until the turns run out.
fn assert_sdk_works(script: &str, answers: usize, refusal: &str) {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text(ANSWER).cache_read(3)).unwrap();
        let project = Tollgate::new().provider(&provider).on_path(tool("sdks/bin")).file("calls.py", script);
        let run = project.flags(["--max-turns", &answers.to_string()]).run(["python", "calls.py"]).succeeded();

        let last_line = run.stdout.strip_prefix(&format!("{ANSWER}\n").repeat(answers));
        assert!(last_line.is_some_and(|line| line.starts_with(refusal) && line.contains("out of budget")), "{run}");
        assert_clean_and_metered(&run, &provider);
    });
}

#[test]
#[ignore = "needs the anthropic package"]
fn anthropic_works_with_no_set_up_streamed_and_not() {
    assert_sdk_works(include_str!("python/anthropic_calls.py"), 2, "402");
}

#[test]
#[ignore = "needs the openai package"]
fn openai_works_with_no_set_up_streamed_and_not() {
    assert_sdk_works(include_str!("python/openai_calls.py"), 4, "400");
}
