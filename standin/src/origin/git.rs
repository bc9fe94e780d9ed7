//! Git's smart HTTP protocol, by the real `git http-backend`.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Received, Response};

/// Serves the bare repositories under `root`, pushes included. `path` is the request's path below `root`.
pub fn serve(root: &Path, path: &str, request: &Received) -> Response {
    run_backend(root, path, request).unwrap_or_else(|error| Response::text(error.to_string()).status(500))
}

fn run_backend(root: &Path, path: &str, request: &Received) -> io::Result<Response> {
    let header = |name| request.header(name).unwrap_or_default();
    let variables = [
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "standin"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", path),
        ("QUERY_STRING", request.target.split_once('?').map_or("", |(_, query)| query)),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ];
    let mut command = Command::new("git");
    command
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs(variables)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut backend = command.spawn()?;
    let (stdin, body) = (backend.stdin.take(), request.body.clone());
    std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&body)));
    let output = backend.wait_with_output()?.stdout;

    let head_end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let head = String::from_utf8_lossy(&output[..head_end]);
    let fields = head.lines().filter_map(|line| line.split_once(": "));
    Ok(fields.fold(Response::bytes(output[head_end + 4..].to_vec()), |response, (name, value)| match name {
        "Status" => response.status(value.get(..3).and_then(|code| code.parse().ok()).unwrap_or(500)),
        _ => response.header(name, value),
    }))
}
