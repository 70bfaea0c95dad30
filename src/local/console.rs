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

use super::log_files::LogFiles;
use crate::logs::{LINE_BYTES, Notice};

pub(super) struct Console {
    began: Instant,
    /// Each pod's lines, and then none, for its end.
    outputs: SelectAll<BoxStream<'static, (String, Option<Vec<u8>>)>>,
    files: LogFiles,
}

impl Console {
    pub fn new(files: LogFiles) -> Self {
        Self { began: Instant::now(), outputs: SelectAll::new(), files }
    }

    pub fn say(&self, what: impl Display) {
        self.print("cluster", what);
    }

    pub fn attach(&mut self, pod: String, output: PipeReader) -> io::Result<()> {
        let reader = BufReader::new(pipe::Receiver::from_owned_fd(OwnedFd::from(output))?);
        let lines = stream::unfold(reader, async |mut reader| {
            let mut line = Vec::new();
            (&mut reader)
                .take(LINE_BYTES as u64)
                .read_until(b'\n', &mut line)
                .await
                .ok()
                .filter(|length| *length > 0)?;
            Some((line, reader))
        });
        // Trouble with the file must not stop the work, whose output is still shown here.
        let file = self.files.create(&pod);
        let mut file = file.inspect_err(|error| self.say(format_args!("{pod} gets no log file: {error}"))).ok();
        let lines = lines
            .inspect(move |line| drop(file.as_mut().map(|it| it.append(line))))
            .map(Some)
            .chain(stream::iter([None]));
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
            match line {
                Some(line) if Notice::read(&line).is_some() => {}
                Some(line) => self.print(&pod, String::from_utf8_lossy(&line).trim_end()),
                None => self.files.note_end(&pod),
            }
            tokio::task::consume_budget().await;
        }
    }

    fn print(&self, source: &str, what: impl Display) {
        use io::Write;
        // If nobody reads any more, the cluster should still shut down in order.
        let _ = writeln!(io::stdout(), "{:7.2} {source:<12} | {what}", self.began.elapsed().as_secs_f64());
    }
}
