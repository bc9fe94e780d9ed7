//! A scripted agent: a list of HTTP calls that curl makes from inside the sandbox.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, Tollgate};

pub(crate) const SONNET: &str = "claude-sonnet-4-6";
pub(crate) const BEDROCK_SONNET: &str = "us.anthropic.claude-sonnet-4-6";

/// Each API's inference route, with a model of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    Messages,
    Chat,
    Responses,
    Gemini,
    Vertex,
    CopilotMessages,
    CopilotChat,
    CopilotResponses,
    /// These two are not in `ALL`, since Bedrock is on only where a test turns it on.
    BedrockInvoke,
    BedrockConverse,
}

impl Route {
    pub(crate) const ALL: [Self; 8] = [
        Self::Messages,
        Self::Chat,
        Self::Responses,
        Self::Gemini,
        Self::Vertex,
        Self::CopilotMessages,
        Self::CopilotChat,
        Self::CopilotResponses,
    ];

    /// Messages needs an output cap, and gets a large one. The others have none.
    pub(crate) fn call(self, turns: &[String], stream: bool) -> Call {
        let role = |index: usize, model: &'static str| if index.is_multiple_of(2) { "user" } else { model };
        let messages: Vec<Value> = turns
            .iter()
            .enumerate()
            .map(|(at, text)| json!({ "role": role(at, "assistant"), "content": text }))
            .collect();
        let contents: Vec<Value> = turns
            .iter()
            .enumerate()
            .map(|(at, text)| json!({ "role": role(at, "model"), "parts": [{ "text": text }] }))
            .collect();
        let claude = |model| json!({ "model": model, "max_tokens": 64000, "stream": stream, "cache_control": { "type": "ephemeral" }, "messages": messages });
        let chat = json!({ "model": "gpt-5.4", "stream": stream, "messages": messages });
        let responses = json!({ "model": "gpt-5.4", "stream": stream, "input": messages });
        let gemini = format!(
            "models/gemini-3.8-flash:{}",
            if stream { "streamGenerateContent?alt=sse" } else { "generateContent" }
        );
        match self {
            Self::Messages => Call::post(10001, "/v1/messages?beta=true", claude(SONNET)),
            Self::Chat => Call::post(10000, "/v1/chat/completions", chat),
            Self::Responses => Call::post(10000, "/v1/responses", responses),
            Self::Gemini => Call::post(10003, &format!("/v1beta/{gemini}"), json!({ "contents": contents })),
            Self::Vertex => {
                Call::post(10004, &format!("/v1/publishers/google/{gemini}"), json!({ "contents": contents }))
            }
            Self::CopilotMessages => Call::post(10002, "/v1/messages", claude("claude-sonnet-4.6")),
            Self::CopilotChat => Call::post(10002, "/chat/completions", chat),
            Self::BedrockInvoke => {
                let body =
                    json!({ "anthropic_version": "bedrock-2023-05-31", "max_tokens": 64000, "messages": messages });
                Call::bedrock(BEDROCK_SONNET, if stream { "invoke-with-response-stream" } else { "invoke" }, body)
            }
            Self::BedrockConverse => {
                let message = |it: &Value| json!({ "role": it["role"], "content": [{ "text": it["content"] }] });
                let body = json!({ "messages": Vec::from_iter(messages.iter().map(message)) });
                Call::bedrock(BEDROCK_SONNET, if stream { "converse-stream" } else { "converse" }, body)
            }
            Self::CopilotResponses => Call::post(10002, "/responses", responses),
        }
    }

    pub(crate) fn hello(self, stream: bool) -> Call {
        self.call(&["Hello".to_owned()], stream)
    }
}

#[derive(Clone)]
pub(crate) struct Call {
    url: String,
    body: Option<Vec<u8>>,
    options: String,
    /// Shell commands to run first.
    before: String,
}

impl Call {
    pub(crate) fn get(port: u16, target: &str) -> Self {
        Self {
            url: format!("http://127.0.0.1:{port}{target}"),
            body: None,
            options: String::new(),
            before: String::new(),
        }
    }

    pub(crate) fn post(port: u16, target: &str, body: Value) -> Self {
        Self::get(port, target).bytes(body.to_string())
    }

    pub(crate) fn bedrock(model: &str, action: &str, body: Value) -> Self {
        Self::post(809, &format!("/model/{model}/{action}"), body)
    }

    pub(crate) fn url(self, url: &str) -> Self {
        Self { url: url.to_owned(), ..self }
    }

    pub(crate) fn bytes(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// Sets a top-level field of the body.
    pub(crate) fn with(self, field: &str, value: impl Into<Value>) -> Self {
        let mut body: Value = serde_json::from_slice(self.body.as_ref().unwrap()).unwrap();
        body[field] = value.into();
        self.bytes(body.to_string())
    }

    pub(crate) fn model(self, model: &str) -> Self {
        self.with("model", model)
    }

    pub(crate) fn option(self, option: &str) -> Self {
        Self { options: format!("{} {option}", self.options), ..self }
    }

    pub(crate) fn header(self, header: &str) -> Self {
        self.option(&format!("-H '{header}'"))
    }

    pub(crate) fn after(self, commands: &str) -> Self {
        Self { before: format!("{commands}; "), ..self }
    }

    /// A command that leaves the reply in `head-N` and `body-N`.
    pub(crate) fn command(&self, tollgate: &Tollgate, number: usize) -> String {
        let data = self.body.as_ref().map(|body| {
            fs::write(tollgate.workspace().join(format!("request-{number}")), body).unwrap();
            format!("-H 'content-type: application/json' --data-binary @request-{number}")
        });
        let Self { url, options, before, .. } = self;
        format!(
            "{before}: >body-{number}; curl -s -D head-{number} -o body-{number} {} {options} '{url}'",
            data.unwrap_or_default()
        )
    }
}

#[derive(Debug)]
pub(crate) struct Answer {
    /// 0 if none came.
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn refusal(&self) -> (u16, &str) {
        (self.status, self.header("x-tollgate-refusal").unwrap_or_default())
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub(crate) fn in_turn(tollgate: &Tollgate, calls: impl IntoIterator<Item = Call>) -> (Vec<Answer>, Outcome) {
    make(tollgate, calls, |command, _| format!("{command}\n"))
}

pub(crate) fn at_once(tollgate: &Tollgate, calls: impl IntoIterator<Item = Call>) -> (Vec<Answer>, Outcome) {
    make(tollgate, calls, |command, _| format!("({command}) &\n"))
}

/// Stops at the first refusal, as an agent does.
pub(crate) fn until_refused(tollgate: &Tollgate, calls: impl IntoIterator<Item = Call>) -> (Vec<Answer>, Outcome) {
    make(tollgate, calls, |command, number| format!("{command}; grep -q x-tollgate-refusal head-{number} && exit 0\n"))
}

pub(crate) fn once(tollgate: &Tollgate, call: Call) -> (Answer, Outcome) {
    let (mut answers, outcome) = in_turn(tollgate, [call]);
    (answers.remove(0), outcome)
}

fn make(
    tollgate: &Tollgate,
    calls: impl IntoIterator<Item = Call>,
    line: impl Fn(String, usize) -> String,
) -> (Vec<Answer>, Outcome) {
    let lines: Vec<String> =
        calls.into_iter().enumerate().map(|(number, call)| line(call.command(tollgate, number), number)).collect();
    fs::write(tollgate.workspace().join("agent.sh"), format!("rm -f head-*\n{}wait\n", lines.concat())).unwrap();
    let outcome = tollgate.run(["sh", "agent.sh"]).succeeded();
    let read = |name: String| {
        fs::read(tollgate.workspace().join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let answers = (0..lines.len()).map_while(|number| {
        let head = read(format!("head-{number}"))?;
        // The last head is the answer. Before it come those of CONNECT and of `100 Continue`.
        let head = head.trim_end().rsplit("\r\n\r\n").next().unwrap_or_default().to_owned();
        let status = head.split(' ').nth(1).map_or(0, |status| status.trim().parse().unwrap());
        Some(Answer { status, head, body: read(format!("body-{number}"))? })
    });
    (answers.collect(), outcome)
}

pub(crate) fn count(answers: &[Answer], status: u16) -> usize {
    answers.iter().filter(|answer| answer.status == status).count()
}

#[track_caller]
pub(crate) fn assert_close(left: f64, right: f64) {
    assert!((left - right).abs() < 1e-5, "{left} is not {right}");
}
