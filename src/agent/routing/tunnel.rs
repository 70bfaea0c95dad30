//! A connection that has been upgraded, as to a WebSocket.

use std::{io, time::Duration};

use futures::future::BoxFuture;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink, split},
    time::timeout,
};

use super::{
    framing::{Format, Framing},
    turns::{Direction, Turn},
};

/// A Close frame with the code 1012, "service restart".
const RESTART: [u8; 4] = [0x88, 2, 0x03, 0xf4];
/// For the caller to answer that. A connection that is closed on what it is still sending may lose its last bytes.
const GOODBYE: Duration = Duration::from_secs(1);

/// Passes bytes both ways until either end closes, or it has `ended`.
pub(super) async fn run(
    (caller, process): (OnUpgrade, OnUpgrade),
    format: Format,
    mut ended: BoxFuture<'static, ()>,
    turn: Turn,
) -> io::Result<()> {
    let (caller, process) = tokio::try_join!(caller, process).map_err(io::Error::other)?;
    let ((mut from_caller, mut to_caller), (mut from_process, mut to_process)) =
        (split(TokioIo::new(caller)), split(TokioIo::new(process)));
    let (mut framing, mut buffer, mut is_ending) = (Framing::new(format), vec![0; 8 * 1_024], false);
    let down = async {
        while !(is_ending && framing.is_between_messages()) {
            tokio::select! {
                () = &mut ended, if !is_ending => is_ending = true,
                read = from_process.read(&mut buffer) => {
                    let Ok(length @ 1..) = read else { break };
                    turn.wait_for_caller(Direction::ToCaller, true);
                    to_caller.write_all(&buffer[..framing.follow(&buffer[..length], is_ending)]).await?;
                    turn.wait_for_caller(Direction::ToCaller, false);
                }
            }
        }
        turn.wait_for_caller(Direction::ToCaller, true);
        if format == Format::WebSocket && framing.is_between_messages() && !framing.is_closed {
            to_caller.write_all(&RESTART).await?;
        }
        to_caller.shutdown().await
    };
    // If the process has gone, what it had sent is still to be passed on.
    let up = async {
        let _ = copy(&mut from_caller, &mut to_process).await;
        let _ = to_process.shutdown().await;
        turn.wait_for_caller(Direction::FromCaller, true);
        std::future::pending().await
    };
    tokio::select! {
        result = down => result?,
        () = up => {}
    }
    drop((from_process, to_process));
    timeout(GOODBYE, copy(&mut from_caller, &mut sink())).await?.map(drop)
}
