//! The certificates that the listeners show.

use std::path::Path;

use anyhow::Context;
use gridward_certs::{Certificate, ServerTls};

use super::{config::Config, files, keys};

pub fn server_tls(dir: &Path, config: &Config) -> anyhow::Result<ServerTls> {
    let identity = keys::identity(dir)?.certificate(config.public_url.host())?;
    let public = operators_certificate(dir, config)?;
    Ok(ServerTls::new(&identity, public.as_ref().unwrap_or(&identity))?)
}

pub fn operators_certificate(dir: &Path, config: &Config) -> anyhow::Result<Option<Certificate>> {
    let Some(tls) = &config.tls else { return Ok(None) };
    let (chain, key) =
        (files::read_text(&dir.join(&tls.certificate))?, files::read_text(&dir.join(&tls.key))?);
    Certificate::from_pem(&chain, &key)
        .map(Some)
        .with_context(|| format!("[tls] {}", tls.certificate.display()))
}
