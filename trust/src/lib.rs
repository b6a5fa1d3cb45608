//! Gridward's decisions: policy, cookies, vetting and the audit chain.
