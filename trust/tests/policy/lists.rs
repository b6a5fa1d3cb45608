use gridward_trust::{
    Level::*,
    lists::{self, Bundle},
};
use ring::{
    digest,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair},
};

use super::*;

struct Publisher {
    name: &'static str,
    key: EcdsaKeyPair,
}

impl Publisher {
    fn new(name: &'static str) -> Self {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new()).unwrap();
        Self { name, key: EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &SystemRandom::new()).unwrap() }
    }

    fn spki(&self) -> Vec<u8> {
        let prefix = hex::decode("3059301306072a8648ce3d020106082a8648ce3d030107034200").unwrap();
        [&prefix, self.key.public_key().as_ref()].concat()
    }

    /// Its entry in another grid's policy.
    fn as_partner(&self, more: &str) -> String {
        let (name, hex) = (self.name, hex::encode(digest::digest(&digest::SHA256, &self.spki())));
        format!("[grids.{name}]\nurl = '{name}.test'\nlevel = 'partner'\nkeys = ['sha256:{hex}']\n{more}\n")
    }

    fn publish(&self, policy: &Policy, followed: &[Bundle], at: SystemTime) -> Vec<u8> {
        let sign =
            |bytes: &[u8]| self.key.sign(&SystemRandom::new(), bytes).map(|made| made.as_ref().to_vec());
        lists::publish(policy, &url(&format!("{}.test", self.name)), followed, at, &self.spki(), sign)
            .unwrap()
    }
}

/// Beta vouches for its partner gamma and for ok.test, and blocks spam.test. Gamma vouches for far.test.
fn web() -> (Publisher, Vec<u8>) {
    let (beta, gamma) = (Publisher::new("beta"), Publisher::new("gamma"));
    let gammas = policy(
        OPEN,
        &[
            "grid = 'far.test'; level = 'trusted'; publish = true",
            "grid = 'x.spam.test'; level = 'trusted'; publish = true",
        ],
    );
    let gammas = Bundle::parse(&gamma.publish(&gammas, &[], now())).unwrap();
    let betas = policy(
        &format!("{OPEN}{}", gamma.as_partner("publish = true")),
        &[
            "grid = 'ok.test'; level = 'trusted'; publish = true; note = 'secret'",
            "host = '*.spam.test'; level = 'blocked'; publish = true",
            "grid = 'secret.test'; level = 'blocked'",
        ],
    );
    let document = beta.publish(&betas, &[gammas], now());
    (beta, document)
}

fn following(partner: &str, rules: &[&str], document: &[u8]) -> Policy {
    let (policy, unused) =
        policy(&format!("{OPEN}{partner}"), rules).with_lists(now(), |_| Bundle::parse(document));
    assert_eq!(unused, []);
    policy
}

fn levels(policy: &Policy) -> [Level; 4] {
    ["ok.test", "gamma.test", "x.spam.test", "far.test"].map(|grid| level_from(policy, grid))
}

#[test]
fn a_list_is_followed_as_far_as_asked_and_never_makes_a_partner() {
    let (beta, document) = web();
    let with = |setting| levels(&following(&beta.as_partner(setting), &[], &document));
    assert_eq!(with(""), [Untrusted; 4]);
    assert_eq!(with("follow = true"), [Trusted, Trusted, Blocked, Untrusted]);
    assert_eq!(with("follow = 2"), [Trusted, Trusted, Blocked, Trusted]);
    assert_eq!(with("follow = 2\nvouches_as = 'untrusted'"), [Untrusted, Untrusted, Blocked, Untrusted]);
}

#[test]
fn a_list_lowers_no_vetting_unless_the_operator_says_so() {
    use gridward_trust::Mode;
    let (beta, document) = web();
    let after = |setting| {
        following(&beta.as_partner(setting), &[], &document).vetting_after(&[url("ok.test")], now())
    };
    assert_eq!(after("follow = true"), Mode::Restore);
    assert_eq!(after("follow = true\nvouches_as = 'trusted'"), Mode::Report);
}

#[test]
fn explain_shows_the_chain() {
    let (beta, document) = web();
    let policy = following(&beta.as_partner("follow = 2"), &[], &document);
    assert_eq!(policy.explain(&arrival(&url("far.test")), now()).chain, ["beta", "gamma.test:80"]);
}

#[test]
fn local_rules_win_and_a_blocked_grid_vouches_for_nobody() {
    let (beta, document) = web();
    let local = ["host = 'gamma.test'; level = 'blocked'", "host = '*.spam.test'; level = 'untrusted'"];
    let policy = following(&beta.as_partner("follow = 2"), &local, &document);
    assert_eq!(levels(&policy), [Trusted, Blocked, Untrusted, Untrusted]);
}

#[test]
fn what_a_list_said_ends_with_the_list_or_the_partnership() {
    let (beta, document) = web();
    for (setting, end) in [("follow = 2", lists::LIFETIME), ("follow = 2\nexpires = 2030-01-02", DAY)] {
        let policy = following(&beta.as_partner(setting), &[], &document);
        let at = |moment| policy.decide(&arrival(&url("far.test")), moment).unwrap().level();
        assert_eq!([at(now() + end - Duration::from_secs(1)), at(now() + end)], [Trusted, Untrusted]);
    }
}

#[test]
fn an_entry_that_a_list_repeats_counts_once_and_for_the_longest() {
    let beta = Publisher::new("beta");
    let block =
        |day: u8| format!("host = 'spam.test'; level = 'blocked'; publish = true; expires = 2030-01-0{day}");
    let explained = |days: &[u8]| {
        let rules = Vec::from_iter(days.iter().copied().map(block));
        let theirs = policy(OPEN, &Vec::from_iter(rules.iter().map(String::as_str)));
        let ours = following(&beta.as_partner("follow = 1"), &[], &beta.publish(&theirs, &[], now()));
        [now(), now() + DAY * 3].map(|at| ours.explain(&arrival(&url("spam.test")), at).steps)
    };
    assert_eq!(explained(&[2, 5, 3]), explained(&[5]));
}

#[test]
fn notes_and_unpublished_rules_stay_at_home() {
    let text = String::from_utf8(web().1).unwrap();
    assert!(text.contains("ok.test") && !text.contains("secret"));
}

#[test]
fn a_list_is_news_when_it_says_something_else_or_is_a_day_newer() {
    let (beta, hour) = (Publisher::new("beta"), std::time::Duration::from_secs(3600));
    let list = |rules: &str, hours| {
        let policy = policy(&format!("{OPEN}{rules}"), &[]);
        Bundle::parse(&beta.publish(&policy, &[], now() + hour * hours)).unwrap()
    };
    let held = list("", 0);
    assert!(list("", 23).repeats(&held));
    assert!(!list("", 24).repeats(&held));
    assert!(!list("[[rules]]\nhost = 'spam.test'\nlevel = 'blocked'\npublish = true\n", 0).repeats(&held));
}

#[test]
fn an_altered_stale_or_foreign_list_is_left_out_with_its_cause() {
    let (beta, document) = web();
    let empty = policy(OPEN, &[]);
    let ours = policy(&format!("{OPEN}{}", beta.as_partner("follow = 1")), &[]);
    let stale = beta.publish(&empty, &[], now() - lists::LIFETIME);
    assert!(Bundle::parse(&stale).unwrap().is_older_than(&Bundle::parse(&document).unwrap()));
    for (document, cause) in [
        (String::from_utf8(document).unwrap().replace("ok.test", "no.test").into_bytes(), "its signature"),
        (Publisher::new("beta").publish(&empty, &[], now()), "not by a key of beta"),
        (stale, "expired"),
        (beta.publish(&empty, &[], now() + DAY), "in the future"),
        (Publisher { name: "other", ..beta }.publish(&empty, &[], now()), "that of http://other.test"),
        (b"{\"lists\":[]}".to_vec(), "no list"),
    ] {
        let (policy, unused) = ours.clone().with_lists(now(), |_| Bundle::parse(&document));
        assert!(unused[0].1.to_string().contains(cause), "{unused:?}");
        assert_eq!(levels(&policy), [Untrusted; 4]);
    }
}
