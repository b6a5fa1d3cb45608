//! A gateway whose clock is not the machine's, by Debian's libfaketime.

use std::{fs, process::Command};

use super::Site;

/// `serve` for `site` with libfaketime loaded.
pub(crate) fn serve_with_faketime(site: &Site) -> Command {
    let folders = fs::read_dir("/usr/lib").unwrap().flatten();
    let library = folders.map(|it| it.path().join("faketime/libfaketimeMT.so.1")).find(|it| it.exists());
    let library = library.expect("libfaketime is installed");
    let mut serve = super::command(site.dir.path(), &["serve"]);
    serve.env("LD_PRELOAD", library);
    serve
}
