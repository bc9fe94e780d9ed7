//! Just enough HTTP/1.1 to make load cheaply.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

const READ_BYTES: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

pub(crate) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    line: String,
    /// After each read of a body.
    pub(crate) pause: Duration,
}

pub(crate) struct Head {
    pub(crate) status: u16,
    pub(crate) refusal: Option<String>,
    /// None for a chunked body.
    length: Option<usize>,
}

impl Connection {
    pub(crate) async fn open(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self::over(stream))
    }

    /// TLS to `host`, through the forward proxy at the other end.
    pub(crate) async fn tunnel(mut self, host: &str, port: u16, token: &str, tls: &TlsConnector) -> io::Result<Self> {
        let login = format!("proxy-authorization: Bearer {token}");
        self.write(format!("CONNECT {host}:{port} HTTP/1.1\r\nhost: {host}:{port}\r\n{login}\r\n\r\n").as_bytes())
            .await?;
        assert_eq!(self.head().await?.status, 200, "the tunnel was refused");
        self.secure(host, tls).await
    }

    pub(crate) async fn secure(self, host: &str, tls: &TlsConnector) -> io::Result<Self> {
        Ok(Self::over(tls.connect(host.to_owned().try_into().unwrap(), self.stream.into_inner()).await?))
    }

    fn over(stream: impl Stream + 'static) -> Self {
        let stream = BufReader::with_capacity(READ_BYTES, Box::new(stream) as Box<dyn Stream>);
        Self { stream, line: String::new(), pause: Duration::ZERO }
    }

    /// The status and the whole body.
    pub(crate) async fn ask(&mut self, request: &str) -> io::Result<(u16, String)> {
        self.write(request.as_bytes()).await?;
        let (head, mut body) = (self.head().await?, Vec::new());
        self.body(&head, |bytes| body.extend_from_slice(bytes)).await?;
        Ok((head.status, String::from_utf8(body).unwrap()))
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    pub(crate) async fn head(&mut self) -> io::Result<Head> {
        let status = self.read_line().await?.split(' ').nth(1).unwrap().parse().unwrap();
        let mut head = Head { status, refusal: None, length: None };
        while let Some((name, value)) = self.read_line().await?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                head.length = Some(value.trim().parse().unwrap());
            } else if name == "x-tollgate-refusal" {
                head.refusal = Some(value.trim().into());
            }
        }
        Ok(head)
    }

    pub(crate) async fn body(&mut self, head: &Head, mut sink: impl FnMut(&[u8])) -> io::Result<()> {
        if let Some(length) = head.length {
            return self.read_exactly(length, &mut sink).await;
        }
        loop {
            let size = usize::from_str_radix(self.read_line().await?, 16).unwrap();
            self.read_exactly(size, &mut sink).await?;
            assert_eq!(self.read_line().await?, "");
            if size == 0 {
                return Ok(());
            }
        }
    }

    async fn read_exactly(&mut self, mut left: usize, sink: &mut impl FnMut(&[u8])) -> io::Result<()> {
        while left > 0 {
            let ready = self.stream.fill_buf().await?;
            let taken = ready.len().min(left);
            if taken == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            sink(&ready[..taken]);
            self.stream.consume(taken);
            left -= taken;
            if !self.pause.is_zero() {
                tokio::time::sleep(self.pause).await;
            }
        }
        Ok(())
    }

    async fn read_line(&mut self) -> io::Result<&str> {
        self.line.clear();
        self.stream.read_line(&mut self.line).await?;
        self.line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
