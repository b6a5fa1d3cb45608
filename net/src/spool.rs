//! A large request body, kept on disk until all of it has come and been found good.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
};

use bytes::Bytes;
use http_body_util::channel::Channel;
use hyper::body::Incoming;

use super::{
    Body,
    body::Arriving,
    budget::{Reservation, Share},
    full, streamed,
};
use crate::{HttpError, task};

/// The most that is in memory at once. Most bodies are smaller, and never reach the disk.
const BATCH_BYTES: usize = 2 << 20;

pub struct Spool {
    /// All but the last batch. It has no name, so nothing is left behind.
    file: Option<File>,
    last: Vec<u8>,
    length: usize,
    /// Bounds the disk that strangers take, as it does the memory.
    room: Reservation,
}

impl Spool {
    /// Takes in a stranger's body, showing each piece to `check` as it comes.
    pub async fn receive(
        dir: &Path,
        body: Incoming,
        limit: usize,
        mut check: impl FnMut(&[u8]) -> Result<(), HttpError>,
    ) -> Result<Self, HttpError> {
        let mut arriving = Arriving::new(Share::Anyone, body, limit)?;
        let (mut file, mut last, mut length) = (None, Vec::new(), 0);
        while let Some(piece) = arriving.next().await? {
            check(&piece)?;
            last.extend_from_slice(&piece);
            length += piece.len();
            if last.len() >= BATCH_BYTES {
                let dir = dir.to_owned();
                (file, last) = on_disk(move || {
                    let mut file = file.map_or_else(|| tempfile::tempfile_in(dir), Ok)?;
                    file.write_all(&last)?;
                    last.clear();
                    Ok((Some(file), last))
                })
                .await?;
            }
        }
        Ok(Self { file, last, length, room: arriving.room })
    }

    pub fn size(&self) -> usize {
        self.length
    }

    /// A failure of the disk ends it early, which its declared length gives away.
    pub(super) fn into_upload(self) -> Body {
        let Self { file: Some(mut file), last, room, .. } = self else { return full(self.last) };
        let (mut sender, body) = Channel::<Bytes>::new(1);
        task::spawn(async move {
            let _room = room;
            file.rewind().ok()?;
            loop {
                let mut batch = Vec::with_capacity(BATCH_BYTES);
                let read =
                    move || (&file).take(BATCH_BYTES as u64).read_to_end(&mut batch).map(|_| (file, batch));
                (file, batch) = on_disk(read).await.ok()?;
                if batch.is_empty() {
                    return sender.send_data(last.into()).await.ok();
                }
                sender.send_data(batch.into()).await.ok()?;
            }
        });
        streamed(body)
    }
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, HttpError> {
    let done = task::blocking(work).await.map_err(|_| HttpError::Busy)?;
    done.inspect_err(|error| tracing::warn!(%error, "cannot keep a large upload on disk"))
        .map_err(|_| HttpError::Busy)
}
