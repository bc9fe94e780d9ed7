//! `mcp-scripts`: tools that the workflow's author wrote inline. Each call runs in a sandbox of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tollgate_github::Pending;
use tollgate_plan::{McpScript, ScriptInput, ScriptLanguage};

use super::{Arguments, ToolError, Toolbox, text_result};

const FOLDER: &str = "/run/tollgate/script";
const MAX_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Invocation {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// To be made inside.
    pub files: Vec<(String, String)>,
    pub timeout: Duration,
}

/// Blocks until the program ends, and gives what it printed.
pub type Runner = Arc<dyn Fn(Invocation) -> std::io::Result<Vec<u8>> + Send + Sync>;

pub struct Scripts {
    scripts: BTreeMap<String, McpScript>,
    tools: Vec<Value>,
    runner: Runner,
    slots: Semaphore,
}

impl Scripts {
    pub const SERVER_NAME: &str = "mcpscripts";

    pub fn new(scripts: BTreeMap<String, McpScript>, runner: Runner) -> Self {
        let tool = |(name, script): (&String, &McpScript)| {
            let properties: Value = script.inputs.iter().map(|(name, input)| (name, schema(input))).collect();
            let required = script.inputs.iter().filter(|(_, input)| input.required && input.default.is_none());
            let required: Vec<_> = required.map(|(name, _)| name).collect();
            json!({"name": name, "description": script.description, "inputSchema": {"type": "object", "properties": properties, "required": required}})
        };
        Self { tools: scripts.iter().map(tool).collect(), scripts, runner, slots: Semaphore::new(MAX_AT_ONCE) }
    }
}

impl Toolbox for Scripts {
    fn tools(&self) -> &[Value] {
        &self.tools
    }

    fn call<'a>(&'a self, tool: &'a str, arguments: Arguments) -> Pending<'a, Result<Value, ToolError>> {
        Box::pin(async move {
            let script = self.scripts.get(tool).ok_or(ToolError::failed("there is no such script"))?;
            let (invocation, runner) = (invocation(script, arguments)?, self.runner.clone());
            let _slot = self.slots.acquire().await;
            let printed = tokio::task::spawn_blocking(move || runner(invocation)).await;
            let printed = printed.map_err(ToolError::failed)?.map_err(ToolError::failed)?;
            Ok(text_result(&String::from_utf8_lossy(&printed)))
        })
    }
}

fn schema(input: &ScriptInput) -> Value {
    let mut schema =
        json!({"type": if input.kind.is_empty() { "string" } else { &input.kind }, "description": input.description});
    if !input.options.is_empty() {
        schema["enum"] = input.options.clone().into();
    }
    schema
}

/// Values travel in variables and a file, never in the script's text.
fn invocation(script: &McpScript, mut given: Arguments) -> Result<Invocation, ToolError> {
    let (mut inputs, mut env) = (Arguments::new(), script.env.clone());
    for (name, input) in &script.inputs {
        let Some(value) = given.remove(name).filter(|value| !value.is_null()).or(input.default.clone()) else {
            if input.required {
                return Err(ToolError::BadCall(format!("`{name}` is required")));
            }
            continue;
        };
        let fits = match input.kind.as_str() {
            "number" => value.is_number(),
            "integer" => value.is_i64(),
            "boolean" => value.is_boolean(),
            _ => true,
        };
        if !fits || !(input.options.is_empty() || input.options.contains(&value)) {
            return Err(ToolError::BadCall(format!("`{name}` must fit {}", schema(input))));
        }
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        env.insert(format!("INPUT_{}", name.to_uppercase().replace('-', "_")), text);
        inputs.insert(name.clone(), value);
    }
    if let Some(name) = given.keys().next() {
        return Err(ToolError::BadCall(format!("there is no input {name:?}")));
    }
    let (code, inputs_file) = (&script.code, format!("{FOLDER}/inputs.json"));
    let (program, file, code) = match script.language {
        ScriptLanguage::Shell => ("bash", "tool.sh", format!("set -eo pipefail\n{code}")),
        ScriptLanguage::Python => {
            ("python3", "tool.py", format!("import json, os, sys\ninputs = json.load(open({inputs_file:?}))\n{code}"))
        }
        ScriptLanguage::Javascript => {
            let names =
                Vec::from_iter(script.inputs.keys().map(|name| format!("{name:?}: {}", name.replace('-', "_"))))
                    .join(", ");
            let call = format!(
                "(async (inputs) => {{ const {{{names}}} = inputs; {{\n{code}\n}} }})(require({inputs_file:?}))"
            );
            (
                "node",
                "tool.cjs",
                format!("{call}.then((result) => result === undefined || console.log(JSON.stringify(result)));"),
            )
        }
    };
    let file = format!("{FOLDER}/{file}");
    Ok(Invocation {
        command: vec![program.into(), file.clone()],
        env,
        files: vec![(file, code), (inputs_file, Value::from(inputs).to_string())],
        timeout: Duration::from_secs(script.timeout_seconds),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_is_checked_and_stays_out_of_the_code() {
        let inputs = [
            ("who".into(), ScriptInput { required: true, ..ScriptInput::default() }),
            ("times".into(), ScriptInput { kind: "integer".into(), ..ScriptInput::default() }),
        ];
        let script = McpScript { inputs: inputs.into(), code: "echo \"$INPUT_WHO\"".into(), ..McpScript::default() };
        let call = |arguments: Value| invocation(&script, serde_json::from_value(arguments).unwrap());
        let made = call(json!({"who": "$(date)"})).unwrap();
        assert!(made.env["INPUT_WHO"] == "$(date)" && !made.files[0].1.contains("date"));
        for wrong in [json!({}), json!({"who": "a", "times": "x"}), json!({"who": "a", "path": "x"})] {
            assert!(call(wrong).is_err());
        }
    }
}
