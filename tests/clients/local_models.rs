//! A real model behind real servers, with no stand-in.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::support::{Tollgate, isolated, tool, wait_until};

struct Server(Child);

impl Server {
    fn start(command: &mut Command, port: u16) -> Self {
        let server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    /// Ollama stops its model's process only if it is asked to end.
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), rustix::process::Signal::TERM);
        let _ = self.0.wait();
    }
}

fn assert_logs_the_servers_counts(url: &str) {
    let policy = format!("providers.ollama.base-url = '{url}'\nmodels.prices.smol = {{ input = 1, output = 2 }}");
    let project = Tollgate::new().policy(&policy).on_path(tool("sdks/bin")).time_limit(Duration::from_secs(120));
    let run = project.file("calls.py", include_str!("python/local_calls.py")).run(["python", "calls.py"]).succeeded();
    // llama.cpp closes a connection after a stream without saying so, and a call that meets the close is sent again.
    let logged = run.usage().into_iter().filter(|record| record["status"] != 0).map(|record| {
        assert_ne!(record["estimated"], true, "{url}: {record}");
        let count = |name: &str| record[name].as_u64().unwrap();
        format!("{} {}\n", count("input_tokens") + count("cache_read_tokens"), count("output_tokens"))
    });
    assert_eq!((logged.collect::<String>(), 6), (run.stdout.clone(), run.stdout.lines().count()), "{url}");
}

#[test]
#[ignore = "needs Ollama, llama.cpp and a model"]
fn the_sdks_call_ollama_and_llama_cpp_in_three_dialects() {
    isolated(|| {
        // Other tests need the other cores.
        let settings = "PARAMETER num_thread 1\nPARAMETER num_ctx 512";
        let modelfile = format!("FROM {}\n{settings}", tool("small-model").display());
        let folder = Tollgate::new().file("Modelfile", modelfile);
        let models = folder.root().join("models");
        let program = |name: &str| {
            let mut command = folder.outside(tool(&format!("{name}/bin/{name}")));
            command.env("OLLAMA_MODELS", &models).env("OLLAMA_NO_CLOUD", "1");
            command
        };
        let ollama = Server::start(program("ollama").arg("serve"), 11434);
        let created = program("ollama").args(["create", "smol"]).output().unwrap();
        assert!(created.status.success(), "{created:?}");
        assert_logs_the_servers_counts("http://127.0.0.1:11434");
        drop(ollama);

        // Ollama has converted the weights to the format that both read.
        let blobs = fs::read_dir(models.join("blobs")).unwrap().map(|entry| entry.unwrap().path());
        let weights = blobs.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
        let options = ["--port", "8080", "--alias", "smol", "--ctx-size", "512", "--threads", "1", "--model"];
        let _llama = Server::start(program("llama-server").args(options).arg(weights), 8080);
        let mut health = folder.outside("curl");
        health.args(["--silent", "--fail", "http://127.0.0.1:8080/health"]);
        wait_until("the model is loaded", || health.output().unwrap().status.success());
        assert_logs_the_servers_counts("http://127.0.0.1:8080");
    });
}
