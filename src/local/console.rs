//! Showing what happens, and what the workers print.

use std::{
    fmt::Display,
    io::{self, PipeReader},
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use futures::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::unix::pipe,
    time::timeout,
};

/// A longer line is shown in pieces.
const LINE_BYTES: u64 = 64 * 1024;

pub(super) struct Console {
    began: Instant,
    outputs: SelectAll<BoxStream<'static, (String, Vec<u8>)>>,
}

impl Console {
    pub fn new() -> Self {
        Self { began: Instant::now(), outputs: SelectAll::new() }
    }

    pub fn say(&self, what: impl Display) {
        self.print("cluster", what);
    }

    pub fn attach(&mut self, pod: String, output: PipeReader) -> io::Result<()> {
        let reader = BufReader::new(pipe::Receiver::from_owned_fd(OwnedFd::from(output))?);
        let lines = stream::unfold(reader, async |mut reader| {
            let mut line = Vec::new();
            (&mut reader).take(LINE_BYTES).read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0)?;
            Some((line, reader))
        });
        self.outputs.push(lines.map(move |line| (pod.clone(), line)).boxed());
        Ok(())
    }

    /// Shows output as it comes, and never returns. Cancelling it loses nothing.
    pub async fn relay(&mut self) {
        self.relay_to_end().await;
        std::future::pending().await
    }

    /// Shows what is left, once the workers have ended.
    pub async fn finish(&mut self) {
        let _ = timeout(Duration::from_secs(1), self.relay_to_end()).await;
    }

    async fn relay_to_end(&mut self) {
        while let Some((pod, line)) = self.outputs.next().await {
            self.print(&pod, String::from_utf8_lossy(&line).trim_end());
            tokio::task::consume_budget().await;
        }
    }

    fn print(&self, source: &str, what: impl Display) {
        use io::Write;
        // If nobody reads any more, the cluster should still shut down in order.
        let _ = writeln!(io::stdout(), "{:7.2} {source:<12} | {what}", self.began.elapsed().as_secs_f64());
    }
}
