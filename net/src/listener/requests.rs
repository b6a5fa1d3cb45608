//! The requests of one connection: by the express lane while it takes them, and then by hyper.

use std::{
    future::ready,
    io,
    pin::{Pin, pin},
    sync::OnceLock,
    time::Duration,
};

use gridward_wire::http::heads::Head;
use http_body_util::BodyExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    time::{Instant, Sleep, sleep, timeout},
};

use super::{
    Deferred, HEAD_WAIT, Handler, Peer,
    accepted::Accepted,
    deferred::hang_up,
    limit::{Busy, Permit},
    peeked::Peeked,
};
use crate::{
    Body,
    budget::{Reservation, Share},
    connector::Stream,
    proxy::{Miss, REPLY_WAIT, forwarded_for},
};

/// For a refused client to finish sending. Closing before then would reset it, with the reason unread.
const LINGER: Duration = Duration::from_secs(5);
/// Bounds a request's head, and what one connection holds of a streamed body.
const MAX_BUFFER_BYTES: usize = 64 << 10;
/// What is read of a request at first. A simulator's head is under 200 bytes, and most calls under 1,000.
pub(super) const FIRST_BYTES: usize = 2 << 10;
/// The longest body that the express lane takes, which is a status call for 500 friends.
const EXPRESS_BODY_BYTES: usize = 64 << 10;
/// A body that takes longer is left to hyper.
const EXPRESS_BODY_WAIT: Duration = Duration::from_secs(1);

/// Each part is boxed, so that it takes memory only while it runs.
pub(super) async fn serve_requests(
    mut stream: Peeked<impl Accepted>,
    peer: Peer,
    permit: &Permit,
    handler: &dyn Handler,
) -> io::Result<()> {
    let deferred = match Box::pin(express(&mut stream, peer, permit, handler)).await? {
        // Only TLS has to wait for the other side's last word.
        Next::Close if !peer.tls => return stream.stream.shutdown().await.or(Ok(())),
        Next::Close => Ok(None),
        Next::GiveUp => Ok(Some(Deferred::new(ready(handler.timed_out())))),
        Next::InFull => Box::pin(in_full(&mut stream, peer, permit, handler)).await,
    };
    let mut stream = stream.stream;
    if let Ok(Some(deferred)) = &deferred {
        let _busy = permit.busy();
        deferred.clone().answer(&mut stream).await?;
    }
    let linger = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, Box::pin(linger)).await;
    deferred.map(drop)
}

enum Next {
    Close,
    /// The request that the lane would not take is still unread.
    InFull,
    /// The grid has not answered.
    GiveUp,
}

async fn express(
    stream: &mut Peeked<impl Accepted>,
    peer: Peer,
    permit: &Permit,
    handler: &dyn Handler,
) -> io::Result<Next> {
    // One timer, pushed back, costs less than a new one for each wait.
    let (mut alarm, mut caller) = (pin!(sleep(HEAD_WAIT)), None);
    loop {
        if stream.ahead.is_empty() {
            stream.ahead.shrink_to(FIRST_BYTES);
            if !in_time(alarm.as_mut(), stream.peek_more(FIRST_BYTES))
                .await
                .ok_or(io::ErrorKind::TimedOut)??
            {
                return Ok(Next::Close);
            }
        }
        let Some(head) = Head::read(&stream.ahead) else { return Ok(Next::InFull) };
        let (size, is_last, _busy) = (head.body.map_or(0, |(_, size)| size), head.is_last, permit.busy());
        let (length, mut room) = (head.length.saturating_add(size), None);
        if length > stream.ahead.len() {
            let room = room.insert(Reservation::new(Share::Anyone));
            if size > EXPRESS_BODY_BYTES
                || room.fit_sent(2 * length).is_err()
                || !has_come(stream, length).await?
            {
                return Ok(Next::InFull);
            }
        }
        let body = stream.ahead.get(head.length..).filter(|body| body.len() == size);
        let Some(body) = body else { return Ok(Next::InFull) };
        let Some((upstream, rewritten)) = handler.passes_on(peer, &head, body).await else {
            return Ok(Next::InFull);
        };
        let body = rewritten.as_ref().map_or(body, String::as_bytes);
        let request = upstream.request(caller.get_or_insert_with(|| forwarded_for(peer.address)), head, body);
        let mut fetch = pin!(upstream.fetch(request, is_last));
        let fetched = match in_time(alarm.as_mut(), &mut fetch).await {
            Some(fetched) => fetched,
            // Only with a slow grid is it worth watching whether the caller gives up.
            None => tokio::select! {
                fetched = fetch => match fetched {
                    // A stuck OpenSimulator hangs up after three minutes, and would take as long again.
                    Err(Miss::Unanswered) => return Ok(Next::GiveUp),
                    fetched => fetched,
                },
                () = hang_up(&mut stream.stream) => return Ok(Next::Close),
                () = Box::pin(sleep(REPLY_WAIT - HEAD_WAIT)) => return Ok(Next::GiveUp),
            },
        };
        let Ok(reply) = fetched else { return Ok(Next::InFull) };
        stream.ahead.clear();
        drop(room);
        if is_last {
            stream.stream.cork();
        }
        reply.pass_to(stream).await?;
        if is_last {
            return Ok(Next::Close);
        }
    }
}

/// Whether `length` bytes are there soon.
async fn has_come(stream: &mut Peeked<impl AsyncRead + Unpin>, length: usize) -> io::Result<bool> {
    let rest = async {
        while stream.ahead.len() < length && stream.peek_more(length).await? {}
        Ok(true)
    };
    timeout(EXPRESS_BODY_WAIT, rest).await.unwrap_or(Ok(false))
}

async fn in_time<T>(mut alarm: Pin<&mut Sleep>, work: impl Future<Output = T>) -> Option<T> {
    alarm.as_mut().reset(Instant::now() + HEAD_WAIT);
    tokio::select! {
        biased;
        done = work => Some(done),
        () = alarm => None,
    }
}

/// Serves until the connection ends, or until an answer is deferred.
async fn in_full(
    stream: &mut dyn Stream,
    peer: Peer,
    permit: &Permit,
    handler: &dyn Handler,
) -> io::Result<Option<Deferred>> {
    let deferred = OnceLock::new();
    let service = service_fn(|request| {
        let (busy, deferred) = (permit.busy(), &deferred);
        async move {
            let mut response = handler.handle(peer, request).await;
            if let Some(later) = response.extensions_mut().remove() {
                deferred.get_or_init(|| later);
                // After an error, hyper lets go of the connection and writes nothing.
                return Err("the answer is held");
            }
            Ok(response.map(|body| holding(body, busy)))
        }
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WAIT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await;
    deferred
        .into_inner()
        .map_or_else(|| served.map(|()| None).map_err(io::Error::other), |deferred| Ok(Some(deferred)))
}

/// A reply's body holds `busy`, so that a long download does not count as idle.
fn holding(body: Body, busy: Busy) -> impl hyper::body::Body<Data = bytes::Bytes, Error = io::Error> {
    body.map_err(move |error| {
        let _ = &busy;
        io::Error::other(error)
    })
}
