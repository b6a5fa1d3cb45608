//! One HTTP/1.1 connection, driven by whichever task is using it.
//!
//! hyper's client expects a task of its own for each connection. Handing every request and reply
//! between two tasks, often on two threads, costs more than the rest of passing an asset on.

use std::{
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1},
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::{Body, connector::Stream};

/// Bounds a reply's head, and what one connection holds of a streamed body.
const MAX_BUFFER_BYTES: usize = 128 << 10;
/// Turns in one poll, after which other tasks get theirs.
const MAX_TURNS: usize = 8;

pub(super) struct Connection {
    sender: http1::SendRequest<Body>,
    /// `None` once it has closed.
    wire: Option<http1::Connection<TokioIo<Box<dyn Stream>>, Body>>,
    bell: Arc<Bell>,
    /// Wakes the driving task through `bell`.
    waker: Waker,
}

/// Stands between a connection and the task that drives it. The two halves of hyper's client wake
/// each other all the time, and tokio takes a task that wakes itself for more work than one thread
/// can do.
#[derive(Default)]
struct Bell(Mutex<Listener>);

#[derive(Default)]
enum Listener {
    /// The connection is idle, or is being driven this moment.
    Nobody,
    #[default]
    Rung,
    Task(Waker),
}

impl Connection {
    pub(super) async fn over(stream: Box<dyn Stream>) -> hyper::Result<Box<Self>> {
        let (sender, wire) =
            http1::Builder::new().max_buf_size(MAX_BUFFER_BYTES).handshake(TokioIo::new(stream)).await?;
        let bell = Arc::<Bell>::default();
        Ok(Box::new(Self { sender, wire: Some(wire), waker: bell.clone().into(), bell }))
    }

    /// The reply's head. Its body moves only inside [`Self::drive`].
    pub(super) async fn send(
        &mut self,
        request: http::Request<Body>,
    ) -> Result<http::Response<Incoming>, TrySendError<http::Request<Body>>> {
        let mut reply = pin!(self.sender.try_send_request(request));
        poll_fn(|task| self.drive(task, |context| reply.as_mut().poll(context))).await
    }

    /// Reads and writes until `wanted` is ready, or until the socket has to be waited for.
    pub(super) fn drive<T>(
        &mut self,
        task: &Context,
        mut wanted: impl FnMut(&mut Context) -> Poll<T>,
    ) -> Poll<T> {
        for _ in 0..MAX_TURNS {
            self.turn();
            if let ready @ Poll::Ready(_) = wanted(&mut Context::from_waker(&self.waker)) {
                return ready;
            }
            let mut listener = self.bell.0.lock();
            if !matches!(*listener, Listener::Rung) {
                *listener = Listener::Task(task.waker().clone());
                return Poll::Pending;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }

    /// Whether it can take a request, going by all that the server has sent so far.
    pub(super) fn is_ready(&mut self) -> bool {
        if !matches!(*self.bell.0.lock(), Listener::Nobody) {
            self.turn();
        }
        self.wire.is_some() && self.sender.is_ready()
    }

    fn turn(&mut self) {
        *self.bell.0.lock() = Listener::Nobody;
        // A failure reaches whoever waits for the reply or its body.
        self.wire.take_if(|wire| Pin::new(wire).poll(&mut Context::from_waker(&self.waker)).is_ready());
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let listener = mem::replace(&mut *self.0.lock(), Listener::Rung);
        if let Listener::Task(task) = listener {
            task.wake();
        }
    }
}
