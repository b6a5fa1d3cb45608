//! Tells an open transit port from a closed one, which silence cannot.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use gridward_transit::MAX_SLOTS;
use tokio::{net::UdpSocket, time::timeout};
use uuid::Uuid;

/// As LLUDP this would announce a header longer than itself, so no viewer sends it.
const QUESTION: &[u8] = b"gridward?";
const TRIES: usize = 3;
const WAIT: Duration = Duration::from_millis(500);

/// The nonce of a doctor's probe. It is shorter and is no probe, so it can feed no flood or loop.
pub fn answer(datagram: &[u8]) -> Option<&[u8]> {
    datagram.strip_prefix(QUESTION).filter(|nonce| nonce.len() == size_of::<Uuid>())
}

/// Those of `ports` from which no answer comes. One from another address does not count, as it
/// would not for a viewer; a machine with several sends that when it listens on 0.0.0.0.
pub async fn silent(host: IpAddr, ports: &[u16]) -> Vec<u16> {
    let mut waiting: Vec<_> =
        ports.iter().take(MAX_SLOTS.into()).map(|port| (*port, Uuid::new_v4())).collect();
    // Viewers speak nothing but IPv4.
    if let Ok(socket) = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await {
        for _ in 0..TRIES {
            for (port, nonce) in &waiting {
                let _ = socket.send_to(&[QUESTION, nonce.as_bytes()].concat(), (host, *port)).await;
            }
            let listen = async {
                let mut heard = [0; size_of::<Uuid>()];
                while !waiting.is_empty() {
                    if let Ok((_, from)) = socket.recv_from(&mut heard).await {
                        waiting.retain(|(port, nonce)| {
                            (*nonce.as_bytes(), (host, *port).into()) != (heard, from)
                        });
                    }
                }
            };
            let _ = timeout(WAIT, listen).await;
        }
    }
    waiting.into_iter().map(|(port, _)| port).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_question_is_answered_and_an_answer_is_not_one() {
        let question = [QUESTION, QUESTION, b"1234567"].concat();
        assert_eq!(answer(&question).map(<[u8]>::len), Some(16));
        assert_eq!(answer(answer(&question).unwrap()), None);
        assert_eq!(answer(&[&question[..], b"8"].concat()), None);
    }
}
