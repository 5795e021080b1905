//! Which operations `add` takes, and what it grants for them.

use serde_json::json;

use crate::bridges::servers::{Service, add, site, table, tool_names};
use crate::gateway::assert_has;

#[test]
fn picked_operations_get_a_grant_of_exactly_their_methods_and_paths() {
    let service = Service::fastapi(&[]);
    let rule =
        |method: &str, paths: &[&str]| json!({"origin": service.origin, "methods": [method], "paths": paths});
    let picks = [
        (
            "operations=get_item, echo_f*",
            vec!["shop_echo_form", "shop_get_item"],
            json!([rule("GET", &["/items/{item_id}", "/openapi.json"]), rule("POST", &["/echo/form"])]),
        ),
        (
            "tags=items",
            vec!["shop_create_item", "shop_delete_item", "shop_get_item", "shop_get_picture"],
            json!([
                rule("DELETE", &["/items/{item_id}"]),
                rule("GET", &["/items/{item_id}", "/items/{item_id}/picture", "/openapi.json"]),
                rule("POST", &["/items"]),
            ]),
        ),
    ];
    for (setting, names, grant) in picks {
        let site = site("");
        let added = add(&site, &service.source, "shop", &["--setting", setting]).expect(0);
        assert!(!added.stdout.contains("a secret for"), "none of these takes the key: {}", added.stdout);
        assert_eq!(tool_names(&site), names);
        assert_eq!(table(&site, "shop")["http"], grant);
        assert_has(&site.run(&["call", "shop_get_item", r#"{"item_id": 1}"#]).expect(0).stdout, &["Lamp"]);
    }
    let unknown = add(&site(""), &service.source, "shop", &["--setting", "tags=itmes"]).expect(1);
    assert_has(&unknown.stderr, &["itmes", "account", "items"]);
}

const YAML: &str = "
openapi: 3.0.3
info: {title: Shop API, version: 1.0}
paths:
  /items:
    post:
      summary: Stores an item.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: '#/components/schemas/Named'
                - required: [note]
                  properties:
                    note: {type: string, nullable: true}
      responses:
        201: {description: The item}
components:
  schemas:
    Named:
      type: object
      required: [name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string}
";

#[test]
fn a_yaml_file_in_version_3_0_is_added_with_the_services_url() {
    let (site, service) = (site(""), Service::fastapi(&[]));
    site.write("specs/shop.yaml", format!("\u{feff}{}", YAML.replace('\n', "\r\n")));
    assert_has(&add(&site, "openapi:specs/shop.yaml", "shop", &[]).expect(1).stderr, &["set `server`"]);

    let setting = format!("server={}", service.origin);
    site.run(&["add", "openapi:specs/shop.yaml", "--grant", "all", "--setting", &setting]).expect(0);
    assert_eq!(
        table(&site, "shop")["http"],
        json!([{"origin": service.origin, "methods": ["POST"], "paths": ["/items"]}])
    );
    let server = site.serve();
    let stored = server.call("shop_post_items", json!({"name": "Desk", "note": null})).expect("ok");
    assert_eq!((&stored.0["structured"]["name"], &stored.0["structured"]["id"]), (&json!("Desk"), &json!(2)));
    server.call("shop_post_items", json!({"name": "Chair"})).expect("invalid_input");
}
