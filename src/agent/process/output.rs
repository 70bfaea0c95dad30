//! Passing a command's output on, with each line marked as its rank's or its shard's.

use std::{
    io::{PipeReader, Read, Write},
    sync::mpsc,
    thread,
    time::Duration,
};

use crate::logs::{LINE_BYTES, Label};

#[derive(Default)]
pub(super) struct Lines {
    /// The line so far, or what has not been passed on of it.
    held: Vec<u8>,
    begun: bool,
    /// It follows a carriage return, as a progress bar does, and is shown without waiting for its end.
    redraws: bool,
}

/// A thread that passes output on, and shows it to a watcher.
pub(super) struct Relay<W>(mpsc::Receiver<W>);

impl<W: Default + Send + 'static> Relay<W> {
    pub fn start(
        mut from: PipeReader,
        mut to: impl Write + Send + 'static,
        label: Option<Label>,
        watch: fn(&mut W, &[u8]),
    ) -> Self {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let (mut watcher, mut lines, mut buffer) = (W::default(), Lines::default(), [0; 16 * 1_024]);
            // The command is not to blame if nobody listens.
            let mut write = |bytes: &[u8]| to.write_all(bytes).and_then(|()| to.flush()).unwrap_or(());
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                match &label {
                    Some(label) => lines.feed(&buffer[..length], label, &mut write),
                    None => write(&buffer[..length]),
                }
                watch(&mut watcher, &buffer[..length]);
            }
            label.inspect(|label| lines.finish(label, &mut write));
            sender.send(watcher)
        });
        Self(receiver)
    }

    /// Once every writer has ended: waits so long for the rest to be passed on, and gives the watcher back.
    pub fn drain(self, patience: Duration) -> Option<W> {
        self.0.recv_timeout(patience).ok()
    }
}

impl Lines {
    /// Each line is one write, which a pipe keeps whole up to 4 KiB.
    pub fn feed(&mut self, bytes: &[u8], label: &Label, write: &mut impl FnMut(&[u8])) {
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            self.held.extend(piece);
            let end = piece.last().filter(|byte| b"\r\n".contains(byte));
            if end.is_some() || self.redraws || self.held.len() >= LINE_BYTES {
                let line = std::mem::take(&mut self.held);
                let is_bare = self.begun || line == b"\r" || (self.redraws && line == b"\n");
                write(&if is_bare { line } else { label.mark(line) });
                self.begun = end.is_none();
                self.redraws = end.map_or(self.redraws, |end| *end == b'\r');
            }
        }
    }

    /// Ends a last line that has no end.
    pub fn finish(mut self, label: &Label, write: &mut impl FnMut(&[u8])) {
        if self.begun || !self.held.is_empty() {
            self.feed(b"\n", label, write);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_marked_once_however_it_is_cut() {
        let cases = [
            ("one\n\ntwo\n", "[rank 3] one\n[rank 3] \n[rank 3] two\n"),
            ("dos\r\nnext\r\n", "[rank 3] dos\r\n[rank 3] next\r\n"),
            ("{\"a\": 1}\n{}\n{\"rank\":9}\n", "{\"rank\":3,\"a\": 1}\n{\"rank\":3}\n{\"ec_rank\":3,\"rank\":9}\n"),
            ("{not json}\n[1]\n", "[rank 3] {not json}\n[rank 3] [1]\n"),
            ("\r10%\r20%", "\r[rank 3] 10%\r[rank 3] 20%"),
            ("\r100%\ndone\nunfinished", "\r[rank 3] 100%\n[rank 3] done\n"),
        ];
        for ((text, expected), size) in cases.into_iter().flat_map(|case| [1, 3, 99].map(|size| (case, size))) {
            let (mut lines, mut shown, label) = (Lines::default(), Vec::new(), Label::Rank(3));
            text.as_bytes().chunks(size).for_each(|it| lines.feed(it, &label, &mut |it| shown.extend_from_slice(it)));
            assert_eq!(str::from_utf8(&shown), Ok(expected));
        }
    }
}
