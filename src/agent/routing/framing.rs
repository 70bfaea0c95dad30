//! Where one message of a stream ends and the next begins. Only there can the router put in an end of its own.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// It can be ended anywhere.
    Unframed,
    Grpc,
    WebSocket,
}

pub(super) struct Framing {
    format: Format,
    /// What has come of a header that is not whole yet.
    header: Vec<u8>,
    /// Of the message's own bytes.
    left: u64,
    /// WebSocket: a Close frame has begun.
    pub is_closed: bool,
}

impl Framing {
    pub fn new(format: Format) -> Self {
        Self { format, header: Vec::new(), left: 0, is_closed: false }
    }

    pub fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.left == 0
    }

    /// Returns how many of these bytes are to be passed on: all, or if the stream `is_ending`, the rest of the message.
    pub fn follow(&mut self, bytes: &[u8], is_ending: bool) -> usize {
        let mut taken = if self.format == Format::Unframed && !is_ending { bytes.len() } else { 0 };
        while taken < bytes.len() && !(is_ending && self.is_between_messages()) {
            if self.left > 0 {
                let skipped = self.left.min((bytes.len() - taken) as u64);
                (self.left, taken) = (self.left - skipped, taken + skipped as usize);
                continue;
            }
            self.header.push(bytes[taken]);
            taken += 1;
            if let Some(length) = self.length() {
                self.is_closed |= self.format == Format::WebSocket && self.header[0] & 0x0f == 8;
                self.header.clear();
                self.left = length;
            }
        }
        taken
    }

    /// What follows the header, once that is whole. A server's frames have no mask.
    fn length(&self) -> Option<u64> {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        match (self.format, &self.header[..]) {
            (Format::Grpc, [_, length @ ..]) if length.len() == 4 => Some(number(length)),
            (Format::WebSocket, [_, short @ 0..126]) => Some((*short).into()),
            (Format::WebSocket, [_, 126, length @ ..]) if length.len() == 2 => Some(number(length)),
            (Format::WebSocket, [_, _, length @ ..]) if length.len() == 8 => Some(number(length)),
            _ => None,
        }
    }
}

#[test]
fn a_stream_that_is_ended_anywhere_goes_on_to_the_end_of_that_message() {
    let frame = |header: &[u8], length| [header, &vec![0x88; length]].concat();
    let grpc = [frame(&[0, 0, 0, 0, 3], 3), frame(&[0; 5], 0), frame(&[1, 0, 0, 1, 2], 258)];
    let sockets = [frame(&[0x81, 2], 2), frame(&[2, 126, 1, 0], 256), frame(&[0x80, 127, 0, 0, 0, 0, 0, 0, 0, 9], 9)];
    for (format, messages) in [(Format::Grpc, grpc), (Format::WebSocket, sockets)] {
        let (stream, ends) = (messages.concat(), [0, 1, 2, 3].map(|count| messages[..count].concat().len()));
        for cut in 0..stream.len() {
            let mut framing = Framing::new(format);
            assert_eq!(stream[..cut].chunks(3).map(|it| framing.follow(it, false)).sum::<usize>(), cut);
            assert_eq!(Some(cut + framing.follow(&stream[cut..], true)), ends.into_iter().find(|end| *end >= cut));
            assert!(framing.is_between_messages() && !framing.is_closed);
        }
    }
}
