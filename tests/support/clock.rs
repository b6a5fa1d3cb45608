//! A gateway whose clock is not the machine's, by Debian's libfaketime.

use std::{fs, process::Command};

use super::Site;

/// `serve` for `site` with libfaketime loaded, if that is installed.
pub(crate) fn serve_with_faketime(site: &Site) -> Option<Command> {
    let folders = fs::read_dir("/usr/lib").ok()?.flatten();
    let library = folders.map(|it| it.path().join("faketime/libfaketimeMT.so.1")).find(|it| it.exists())?;
    let mut serve = super::command(site.dir.path(), &["serve"]);
    serve.env("LD_PRELOAD", library);
    Some(serve)
}
