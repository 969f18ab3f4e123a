//! Sleeping in an async task, on any runtime.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_timer::Delay;

use crate::Time;
use crate::endpoint::Io;

/// Ends when a datagram may have arrived, or at `deadline`. It always yields once, so that a loop
/// which is never idle still lets other tasks run.
pub(crate) async fn sleep_until(io: &mut Io, deadline: Time) {
    let (mut timeout, mut timer) = (None, None);
    poll_fn(|context| {
        // Any wake-up will do, since the caller looks for itself what there is.
        if timeout.is_some() {
            return Poll::Ready(());
        }
        let span = *timeout.insert(io.begin_async_sleep(context.waker(), deadline));
        if span.is_zero() || Pin::new(timer.insert(Delay::new(span))).poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await;
    io.end_async_sleep(timeout.unwrap_or(Duration::ZERO));
}
