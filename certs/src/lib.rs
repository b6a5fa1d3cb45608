//! A Gridward gateway's identity: keys, pins and TLS settings.
