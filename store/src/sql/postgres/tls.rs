//! TLS to the server, by the rules of PostgreSQL's `sslmode`.

use std::path::Path;

use anyhow::{Context, ensure};
use gridward_datadir::{config::database::Check, files};
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, pem::PemObject},
};

/// Without an `authority`, those of the system are believed.
pub(super) fn client(check: Check, authority: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let roots = match authority {
        _ if check == Check::Nothing => None,
        Some(file) => Some(roots(file).with_context(|| format!("sslrootcert {}", file.display()))?),
        None => Some(rustls_native_certs::load_native_certs().certs),
    };
    let mut config = gridward_certs::database_client(roots, check == Check::IssuerAndName)?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(config)
}

fn roots(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let roots =
        CertificateDer::pem_slice_iter(files::read_text(file)?.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    ensure!(!roots.is_empty(), "it has no BEGIN CERTIFICATE block");
    Ok(roots)
}
