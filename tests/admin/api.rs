//! The JSON routes, and the document that describes them.

use serde_json::json;

use super::*;

#[tokio::test]
async fn every_route_answers_as_the_openapi_document_says() {
    let site = Site::start(Kind::Robust).await;
    let (_far, traveller, trip) = tampered_trip(&site).await;
    let _to_dismiss = tampered_trip(&site).await;
    site.trust(&format!(
        "{}\n[[rules]]\nhost = \"a.example\"\nlevel = \"blocked\"\nsource = \"bans\"\n",
        site.as_partner().replace(":8002", ":1")
    ))
    .await;
    let document = get(&site, "api/openapi.json").await.json();
    for (template, operations) in document["paths"].as_object().unwrap() {
        let id = if template.contains("avatars") { json!(traveller.avatar()) } else { trip["id"].clone() };
        let path = template
            .trim_start_matches('/')
            .replace("{id}", id.as_str().unwrap())
            .replace("{number}/dismiss", "2/dismiss")
            .replace("{number}", "1");
        let path = path.replace("explain", "explain?grid=a.example:8002").replace("{name}", "bans");
        for method in ["GET", "POST", "PUT", "DELETE"] {
            let body = match path.ends_with("ban") {
                true => json!({ "who": traveller.avatar(), "for": "7d" }),
                false => json!({ "who": "b.example", "level": "blocked" }),
            };
            let reply = admin(&site, method, &path).json(&body).send().await;
            let Some(operation) = operations.get(method.to_lowercase()) else {
                assert_eq!(reply.status, 405, "{method} {path}");
                conform(
                    &document,
                    &document["components"]["responses"]["Problem"]["content"]["application/json"]["schema"],
                    &reply.json(),
                );
                continue;
            };
            assert_eq!(reply.status, 200, "{method} {path}: {reply:?}");
            let media = between(&reply.head, "content-type: ", "\r").split(';').next().unwrap();
            let content = operation["responses"]["200"]["content"].get(media).unwrap();
            if media == "application/json" {
                conform(&document, &content["schema"], &reply.json());
            }
            let is_open = request(method, &site.admin_url(&path)).send().await.status != 401;
            assert_eq!(is_open, operation["security"] == json!([]), "{path}");
        }
    }
}

#[tokio::test]
async fn trips_are_searched_and_paged() {
    let site = Site::start(Kind::Robust).await;
    let (far, traveller, homecoming) = tampered_trip(&site).await;
    let count = async |query: &str| {
        get(&site, &format!("api/trips?{query}")).await.json()["trips"].as_array().unwrap().len()
    };
    for (query, expected) in [
        ("", 2),
        ("avatar=&grid=&verdict=&since=", 2),
        ("verdict=suspicious", 1),
        ("direction=departure&outcome=arrived", 1),
        ("avatar=+tEST+trav", 2),
        ("avatar=%25", 0),
        (&format!("avatar={}", traveller.avatar()), 2),
        (&format!("grid={}", far.url()), 2),
        ("grid=other.example:8002", 0),
        ("until=2020-01-01", 0),
    ] {
        assert_eq!(count(query).await, expected, "{query}");
    }
    let first = get(&site, "api/trips?limit=1").await.json();
    let second =
        get(&site, &format!("api/trips?limit=1&after={}", first["next"].as_str().unwrap())).await.json();
    assert_eq!(first["trips"][0]["id"], homecoming["id"]);
    assert_eq!((&second["trips"][0]["direction"], &second["next"]), (&json!("departure"), &Value::Null));

    for (query, cause) in
        [("verdict=bad", "verdict"), ("since=soon", "since"), ("avtar=x", "avtar"), ("grid=nobody", "nobody")]
    {
        let reply = get(&site, &format!("api/trips?{query}")).await;
        assert!(reply.status == 400 && reply.json()["error"].as_str().unwrap().contains(cause), "{reply:?}");
    }
}

#[tokio::test]
async fn an_edit_is_in_force_on_return_is_on_record_and_can_be_undone() {
    let (site, far) = (Site::start(Kind::Robust).await, support::stock(Kind::Robust));
    let (mut visitor, before) = (support::traveller(&far).await, policy(&site));
    let block = json!({ "who": far.url(), "level": "blocked", "message": "Closed for repairs." });
    let tried = admin(&site, "POST", "api/policy/edit?dry_run=true").json(&block).send().await.json();
    assert_eq!(policy(&site), before);

    let made = admin(&site, "POST", "api/policy/edit").json(&block).send().await.json();
    assert_eq!(made["changes"], tried["changes"]);
    let refusal = visitor.teleport(&site.grid.address("Docks")).await.unwrap_err().to_string();
    assert!(refusal.contains("Closed for repairs."), "{refusal}");

    assert_eq!(admin(&site, "POST", "api/policy/undo").send().await.status, 200);
    visitor.teleport(&site.grid.address("Docks")).await.unwrap();
    assert_eq!((policy(&site), admin(&site, "POST", "api/policy/undo").send().await.status), (before, 409));
    let log = get(&site, "log").await.text;
    for part in ["edit policy", "undo policy", "role: operator", made["changes"][0].as_str().unwrap()] {
        assert!(log.contains(part), "{part} is not in {log}");
    }
    assert_eq!(site.run(&["audit", "verify"]).0, 0);
}

#[tokio::test]
async fn an_edit_that_makes_no_sense_names_its_cause_and_changes_nothing() {
    let site = Site::start(Kind::Robust).await;
    let before = policy(&site);
    for (edit, cause) in [
        (json!({ "who": "a.example", "level": "blokked" }), "blokked"),
        (json!({ "who": "a.example", "level": "blocked", "way": "up" }), "way"),
        (json!({ "who": "a.example", "remove": true }), "no rule"),
        (json!({ "who": "a.example", "levle": "blocked" }), "levle"),
        (json!({ "level": "blocked" }), "whom"),
    ] {
        let reply = admin(&site, "POST", "api/policy/edit").json(&edit).send().await;
        assert!(
            reply.status / 100 == 4 && reply.json()["error"].as_str().unwrap().contains(cause),
            "{reply:?}"
        );
    }
    let huge = admin(&site, "POST", "trust/import").header("Content-Length", "5000000").send().await;
    assert_eq!((huge.status, policy(&site)), (413, before));
}

/// The part of JSON Schema that the document uses; and stricter, in that every field must be described.
fn conform(document: &Value, schema: &Value, value: &Value) {
    if let Some(pointer) = schema["$ref"].as_str() {
        return conform(document, document.pointer(pointer.trim_start_matches('#')).unwrap(), value);
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let Some(allowed) = schema.get("type") else { return };
    assert!(allowed.to_string().contains(kind), "{value} is not {allowed}");
    assert!(
        schema["enum"].as_array().is_none_or(|words| words.contains(value)),
        "{value} is not in {schema}"
    );
    value.as_array().into_iter().flatten().for_each(|item| conform(document, &schema["items"], item));
    if let Some(properties) = schema.get("properties") {
        for name in schema["required"].as_array().unwrap() {
            assert!(value.get(name.as_str().unwrap()).is_some(), "{name} is missing from {value}");
        }
        for (name, field) in value.as_object().unwrap() {
            let described = properties.get(name).or(schema.get("additionalProperties"));
            conform(document, described.unwrap_or_else(|| panic!("{name} is not described")), field);
        }
    }
}
