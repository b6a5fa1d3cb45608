//! The forms that Robust's services take (`ServerUtils.ParseQueryString`).

use std::collections::HashSet;

use uuid::Uuid;

use crate::{Malformed, json::parse_id};

/// Moving a full folder lists each item twice, and a status call lists each friend.
const MAX_FIELDS: usize = 20_000;

/// Fields in the order they were written. Only a list, whose name ends in `[]`, may repeat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Form(Vec<(String, String)>);

impl Form {
    /// Reads a form's body.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let fields: Vec<_> =
            form_urlencoded::parse(bytes.trim_ascii()).into_owned().take(MAX_FIELDS + 1).collect();
        if fields.len() > MAX_FIELDS {
            return Err(Malformed::new(format_args!("a form has at most {MAX_FIELDS} fields")));
        }
        // .NET compares endings by culture, and so looks past characters that cannot be seen.
        if let Some((name, _)) = fields.iter().find(|(name, _)| !name.bytes().all(|b| b.is_ascii_graphic())) {
            return Err(Malformed::new(format_args!("{name:?} is not a field's name")));
        }
        let lists: HashSet<_> = fields.iter().filter_map(|(name, _)| name.strip_suffix("[]")).collect();
        let mut seen = HashSet::new();
        let mut single = fields.iter().map(|(name, _)| name.as_str()).filter(|name| !name.ends_with("[]"));
        match single.find(|name| lists.contains(name) || !seen.insert(*name)) {
            Some(name) => Err(Malformed::new(format_args!("the field {name:?} is repeated"))),
            None => Ok(Self(fields)),
        }
    }

    /// The body to send on: what was read, in the one spelling that any parser reads alike.
    pub fn to_body(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    /// A field's text; empty when it is absent.
    pub fn text(&self, name: &str) -> &str {
        self.0.iter().find(|(known, _)| known == name).map_or("", |(_, text)| text)
    }

    /// The same form with `text` in a field, which is added if it is absent.
    #[must_use]
    pub fn with(mut self, name: &str, text: impl ToString) -> Self {
        self.0.retain(|(known, _)| known != name);
        self.0.push((name.to_owned(), text.to_string()));
        self
    }

    /// A field that must be a UUID.
    pub fn id(&self, name: &str) -> Result<Uuid, Malformed> {
        read_id(name, self.text(name))
    }

    /// A list of UUIDs, named with its `[]`.
    pub fn ids(&self, name: &str) -> Result<Vec<Uuid>, Malformed> {
        self.0.iter().filter(|(known, _)| known == name).map(|(_, text)| read_id(name, text)).collect()
    }
}

fn read_id(name: &str, text: &str) -> Result<Uuid, Malformed> {
    parse_id(text).ok_or_else(|| Malformed::new(format_args!("{name} is not a UUID")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_dotnet_would_decode_and_we_do_not_is_sent_on_as_plain_text() {
        let form = Form::parse(b"METHOD=%u0041DDITEM&Name=a=b+c&CreatorData\n").unwrap();
        assert_eq!(form.to_body(), "METHOD=%25u0041DDITEM&Name=a%3Db+c&CreatorData=");
    }

    #[test]
    fn only_lists_repeat() {
        assert!(Form::parse(b"IDLIST[]=1&IDLIST[]=2").is_ok());
        for body in ["ID=1&I%44=2", "ID[]=1&ID=2", "ID[]%C2%AD=1"] {
            assert!(Form::parse(body.as_bytes()).is_err(), "{body}");
        }
    }
}
