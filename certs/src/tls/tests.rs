use rustls::{ClientConnection, Connection, server::Acceptor};

use super::*;
use crate::Identity;

struct Party {
    pin: Pin,
    certificate: Certificate,
}

fn party() -> Party {
    let identity = Identity::generate().unwrap();
    Party { pin: identity.pin(), certificate: identity.certificate("grid.example").unwrap() }
}

/// Shakes hands in memory, and returns the keys that the client and the server saw.
fn handshake(client: ClientConfig, server: &ServerTls) -> Result<[Option<Pin>; 2], rustls::Error> {
    let mut client = ClientConnection::new(Arc::new(client), "grid.example".try_into().unwrap())?;
    let (mut acceptor, mut hello) = (Acceptor::default(), Vec::new());
    client.write_tls(&mut hello).unwrap();
    acceptor.read_tls(&mut &hello[..]).unwrap();
    let accepted = acceptor.accept().unwrap().unwrap();
    let config = server.for_hello(&accepted.client_hello());
    let mut ends = [Connection::from(client), accepted.into_connection(config).unwrap().into()];
    for (from, to) in [(1, 0), (0, 1)] {
        let mut flight = Vec::new();
        while ends[from].wants_write() {
            ends[from].write_tls(&mut flight).unwrap();
        }
        ends[to].read_tls(&mut &flight[..]).unwrap();
        ends[to].process_new_packets()?;
    }
    Ok(ends.map(|end| end.peer_certificates().map(|chain| Pin::of_certificate(&chain[0]).unwrap())))
}

#[test]
fn partners_see_each_others_keys_and_strangers_the_public_certificate() {
    let (us, them, public) = (party(), party(), party());
    let server = ServerTls::new(&them.certificate, &public.certificate).unwrap();
    let partner = partner_client(&us.certificate, vec![them.pin]).unwrap();
    assert_eq!(handshake(partner, &server).unwrap(), [Some(them.pin), Some(us.pin)]);
    assert_eq!(handshake(stranger_client(false).unwrap(), &server).unwrap(), [Some(public.pin), None]);
    assert!(handshake(stranger_client(true).unwrap(), &server).is_err());
}

#[test]
fn another_key_is_refused_by_name() {
    let (us, them, impostor) = (party(), party(), party());
    let server = ServerTls::new(&impostor.certificate, &impostor.certificate).unwrap();
    let error = handshake(partner_client(&us.certificate, vec![them.pin]).unwrap(), &server).unwrap_err();
    assert!(error.to_string().contains(&format!("it showed the key {}", impostor.pin)), "{error}");
}

#[test]
fn a_copied_certificate_is_useless_without_its_key() {
    let (us, them, thief) = (party(), party(), party());
    let copy = Certificate(Arc::new(CertifiedKey::new(
        us.certificate.0.cert.clone(),
        thief.certificate.0.key.clone(),
    )));
    let server = ServerTls::new(&them.certificate, &them.certificate).unwrap();
    let error = handshake(partner_client(&copy, vec![them.pin]).unwrap(), &server).unwrap_err();
    assert_eq!(error, rustls::CertificateError::BadSignature.into());
}

#[test]
fn a_key_that_does_not_fit_the_certificate_is_named() {
    let [first, second] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["grid.example".into()]).unwrap());
    assert!(Certificate::from_pem(&first.cert.pem(), &first.signing_key.serialize_pem()).is_ok());
    let error = Certificate::from_pem(&first.cert.pem(), &second.signing_key.serialize_pem()).err().unwrap();
    assert_eq!(error.to_string(), "the key does not belong to the certificate");
}
