//! XML-RPC as OpenSimulator speaks it: one struct in, one struct out, nearly every value a string.

pub mod plain;

use std::{collections::HashSet, str::FromStr};

use uuid::Uuid;

use crate::{
    Malformed, json,
    xml::{Element, push_leaf},
};

const SCALARS: [&str; 8] = ["string", "int", "i4", "i8", "boolean", "double", "base64", "dateTime.iso8601"];

/// A method call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call {
    /// The method's name.
    pub method: String,
    /// The one parameter; empty when the call has none.
    pub params: Struct,
}

/// Members in the order they were written. No name occurs twice.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Struct(Vec<(String, Value)>);

/// A member's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// A type's tag, such as `string` or `i4`, and the text inside it.
    Scalar(&'static str, String),
    /// An array.
    Array(Vec<Value>),
    /// A struct.
    Struct(Struct),
}

impl Call {
    /// A call of `method`.
    pub fn new(method: &str, params: Struct) -> Self {
        Self { method: method.to_owned(), params }
    }

    /// Reads a `methodCall`. Its shape must be exact: OpenSimulator's reader takes the last
    /// `methodName` anywhere in the document, so a looser one could be shown a different call.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let root = named(Element::parse(bytes)?, "methodCall")?;
        let mut children = root.children.into_iter();
        let method = leaf(named(children.next().unwrap_or_default(), "methodName")?)?;
        let params = match children.next() {
            Some(params) if params.name != "params" || !params.children.is_empty() => read_params(params)?,
            _ => Struct::default(),
        };
        match children.next() {
            None => Ok(Self { method, params }),
            Some(extra) => Err(unexpected(&extra)),
        }
    }

    /// The request's body.
    pub fn to_xml(&self) -> String {
        let mut out = String::from(r#"<?xml version="1.0" encoding="utf-8"?><methodCall>"#);
        push_leaf(&mut out, "methodName", &self.method);
        self.params.write_params(&mut out);
        out + "</methodCall>"
    }
}

impl Struct {
    /// Reads a `methodResponse`. A fault is an error that quotes its text.
    pub fn from_response(bytes: &[u8]) -> Result<Self, Malformed> {
        let body = only_child(named(Element::parse(bytes)?, "methodResponse")?)?;
        if body.name != "fault" {
            return read_params(body);
        }
        let fault = read_struct(only_child(named(only_child(body)?, "value")?)?)?;
        Err(Malformed::new(format_args!("XML-RPC fault: {}", fault.text("faultString").unwrap_or(""))))
    }

    /// A `methodResponse` with this as its result.
    pub fn to_response(&self) -> String {
        let mut out = String::from(r#"<?xml version="1.0" encoding="utf-8"?><methodResponse>"#);
        self.write_params(&mut out);
        out + "</methodResponse>"
    }

    /// Sets a member to a string, which is the only type that OpenSimulator's callers can read.
    #[must_use]
    pub fn with(self, name: &str, text: impl ToString) -> Self {
        self.with_value(name, Value::Scalar("string", text.to_string()))
    }

    /// Sets a member, keeping its place if it is there.
    #[must_use]
    pub fn with_value(mut self, name: &str, value: Value) -> Self {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.to_owned(), value)),
        }
        self
    }

    /// Every member.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// A scalar member's text.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.members().find(|(known, _)| *known == name)? {
            (_, Value::Scalar(_, text)) => Some(text),
            _ => None,
        }
    }

    /// A member that must be there and must parse.
    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<T, Malformed> {
        self.text(name).and_then(|text| text.parse().ok()).ok_or_else(|| missing(name))
    }

    /// A member that must be a UUID.
    pub fn id(&self, name: &str) -> Result<Uuid, Malformed> {
        self.text(name).and_then(json::parse_id).ok_or_else(|| missing(name))
    }

    /// Whether a member says `True` or `true`; OpenSimulator writes both.
    pub fn is_true(&self, name: &str) -> bool {
        self.text(name).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    }

    fn write_params(&self, out: &mut String) {
        out.push_str("<params><param><value>");
        self.write(out);
        out.push_str("</value></param></params>");
    }

    fn write(&self, out: &mut String) {
        out.push_str("<struct>");
        for (name, value) in &self.0 {
            out.push_str("<member>");
            push_leaf(out, "name", name);
            value.write(out);
            out.push_str("</member>");
        }
        out.push_str("</struct>");
    }
}

impl Value {
    fn write(&self, out: &mut String) {
        out.push_str("<value>");
        match self {
            Self::Scalar(tag, text) => push_leaf(out, tag, text),
            Self::Struct(members) => members.write(out),
            Self::Array(items) => {
                out.push_str("<array><data>");
                items.iter().for_each(|item| item.write(out));
                out.push_str("</data></array>");
            }
        }
        out.push_str("</value>");
    }
}

fn read_params(params: Element) -> Result<Struct, Malformed> {
    let param = named(only_child(named(params, "params")?)?, "param")?;
    read_struct(only_child(named(only_child(param)?, "value")?)?)
}

fn read_struct(element: Element) -> Result<Struct, Malformed> {
    let mut members = Vec::new();
    let mut seen = HashSet::new();
    for member in named(element, "struct")?.children {
        let [name, value] = <[Element; 2]>::try_from(named(member, "member")?.children)
            .map_err(|_| Malformed::new("bad XML-RPC: a member is one name and one value"))?;
        let name = leaf(named(name, "name")?)?;
        if !seen.insert(name.clone()) {
            return Err(Malformed::new(format_args!("bad XML-RPC: the member {name:?} is repeated")));
        }
        members.push((name, read_value(value)?));
    }
    Ok(Struct(members))
}

fn read_value(element: Element) -> Result<Value, Malformed> {
    let element = named(element, "value")?;
    if element.children.is_empty() {
        return Ok(Value::Scalar("string", element.text));
    }
    let typed = only_child(element)?;
    match typed.name.as_str() {
        "struct" => read_struct(typed).map(Value::Struct),
        "array" => {
            let items = named(only_child(typed)?, "data")?.children;
            items.into_iter().map(read_value).collect::<Result<_, _>>().map(Value::Array)
        }
        name => match SCALARS.iter().find(|tag| **tag == name) {
            Some(tag) => Ok(Value::Scalar(tag, leaf(typed)?)),
            None => Err(unexpected(&typed)),
        },
    }
}

fn named(element: Element, name: &str) -> Result<Element, Malformed> {
    match element.name == name {
        true => Ok(element),
        false => Err(Malformed::new(format_args!("bad XML-RPC: <{}> where <{name}> belongs", element.name))),
    }
}

fn only_child(element: Element) -> Result<Element, Malformed> {
    match <[Element; 1]>::try_from(element.children) {
        Ok([child]) => Ok(child),
        Err(_) => Err(Malformed::new(format_args!("bad XML-RPC: <{}> must hold one element", element.name))),
    }
}

fn leaf(element: Element) -> Result<String, Malformed> {
    element.children.first().map_or(Ok(()), |child| Err(unexpected(child))).map(|()| element.text)
}

fn unexpected(element: &Element) -> Malformed {
    Malformed::new(format_args!("bad XML-RPC: unexpected <{}>", element.name))
}

fn missing(name: &str) -> Malformed {
    Malformed::new(format_args!("{name} is missing or unreadable"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "<methodCall><methodName>m</methodName><params><param><value><struct>";
    const TAIL: &str = "</struct></value></param></params></methodCall>";

    #[test]
    fn members_keep_their_order_and_types() {
        let members = "<member><name>z</name><value><i4>1</i4></value></member>\
            <member><name>a</name><value><array><data><value><string>&lt;</string></value></data></array></value></member>";
        let text = format!("{HEAD}{members}{TAIL}");
        assert!(Call::parse(text.as_bytes()).unwrap().to_xml().ends_with(&text));
    }

    #[test]
    fn indentation_untyped_values_and_no_parameters_are_read() {
        let call = Call::parse(
            format!("{HEAD}\n<member>\n <name>a</name>\n <value>b</value>\n</member>{TAIL}").as_bytes(),
        );
        assert_eq!(call.unwrap().params.text("a"), Some("b"));
        let bare = Call::parse(b"<methodCall><methodName>get_grid_info</methodName><params/></methodCall>");
        assert_eq!(bare.unwrap(), Call::new("get_grid_info", Struct::default()));
    }

    #[test]
    fn a_second_method_name_is_refused_wherever_it_hides() {
        let hidden = "<methodName>private</methodName>";
        for text in [
            format!("{HEAD}{hidden}{TAIL}"),
            format!("{HEAD}<member><name>a</name><value><string>{hidden}</string></value></member>{TAIL}"),
            format!("<methodCall><methodName>m</methodName>{hidden}</methodCall>"),
            format!("<methodCall><methodName>m</methodName><params/>{hidden}</methodCall>"),
        ] {
            assert!(Call::parse(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_repeated_member_is_refused() {
        let member = "<member><name>userID</name><value>1</value></member>";
        let error = Call::parse(format!("{HEAD}{member}{member}{TAIL}").as_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "bad XML-RPC: the member \"userID\" is repeated");
    }

    #[test]
    fn a_fault_gives_its_text() {
        let fault = "<methodResponse><fault><value><struct><member><name>faultString</name>\
            <value>no such method</value></member></struct></value></fault></methodResponse>";
        assert_eq!(
            Struct::from_response(fault.as_bytes()).unwrap_err().to_string(),
            "XML-RPC fault: no such method"
        );
    }
}
