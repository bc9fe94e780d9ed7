//! Just enough HTTP/1.1 to make load cheaply. Anything unexpected stops the benchmark.

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};

const READ_BYTES: usize = 64 << 10;

pub(super) struct Client<S> {
    stream: BufReader<S>,
    line: String,
}

pub(super) struct Head {
    pub(super) status: u16,
    /// None for a chunked body.
    length: Option<usize>,
}

impl Client<TcpStream> {
    pub(super) async fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self::new(stream)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Client<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream: BufReader::with_capacity(READ_BYTES, stream), line: String::new() }
    }

    pub(super) fn into_stream(self) -> S {
        self.stream.into_inner()
    }

    pub(super) async fn send(&mut self, request: &[u8]) -> Head {
        self.stream.write_all(request).await.unwrap();
        self.stream.flush().await.unwrap();
        let status = self.read_line().await.split(' ').nth(1).unwrap().parse().unwrap();
        let mut length = None;
        while let Some((name, value)) = self.read_line().await.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                length = Some(value.trim().parse().unwrap());
            }
        }
        Head { status, length }
    }

    pub(super) async fn read_body(&mut self, head: &Head, mut sink: impl FnMut(&[u8])) {
        if let Some(length) = head.length {
            return self.read_exactly(length, &mut sink).await;
        }
        loop {
            let size = usize::from_str_radix(self.read_line().await, 16).unwrap();
            self.read_exactly(size, &mut sink).await;
            assert_eq!(self.read_line().await, "");
            if size == 0 {
                return;
            }
        }
    }

    async fn read_exactly(&mut self, mut left: usize, sink: &mut impl FnMut(&[u8])) {
        while left > 0 {
            let ready = self.stream.fill_buf().await.unwrap();
            let taken = ready.len().min(left);
            assert!(taken > 0, "the reply was cut short");
            sink(&ready[..taken]);
            self.stream.consume(taken);
            left -= taken;
        }
    }

    async fn read_line(&mut self) -> &str {
        self.line.clear();
        assert!(self.stream.read_line(&mut self.line).await.unwrap() > 0, "the connection was closed");
        self.line.trim_end()
    }
}

pub(super) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
