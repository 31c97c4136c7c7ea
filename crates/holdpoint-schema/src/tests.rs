use serde_json::json;

use super::*;

/// Gives the keywords that were skipped.
#[track_caller]
fn check(schema: &Value, fitting: &Value, misfitting: &Value) -> Vec<String> {
    let validator = Validator::new(schema).unwrap_or_else(|defect| panic!("{schema}: {defect}"));
    for value in fitting.as_array().unwrap() {
        assert_eq!(validator.check(value), Ok(()), "{schema} and {value}");
    }
    for value in misfitting.as_array().unwrap() {
        assert!(validator.check(value).is_err(), "{schema} and {value}");
    }
    let understood = in_draft_2020(schema).unwrap_or_else(|| schema.clone());
    assert!(jsonschema::draft202012::meta::is_valid(&understood), "{understood}");
    assert_eq!(in_draft_2020(&understood), None, "{understood} is read as something else again");
    validator.skipped().map(|(pointer, _)| pointer.into()).collect()
}

#[test]
fn other_dialects_and_slips_are_read_as_they_were_meant() {
    let (text, draft_7) = (json!({"type": "string"}), "http://json-schema.org/draft-07/schema#");
    let cases = json!([
        [{"type": "integer", "minimum": 0, "exclusiveMinimum": true}, [1], [0, "1"]],
        [{"maximum": 5, "exclusiveMaximum": false}, [5], [6]],
        [{"$schema": "http://json-schema.org/draft-04/schema#", "maximum": 5, "exclusiveMaximum": true}, [4], [5]],
        [{"$schema": "https://example.com/our-own", "type": "string"}, ["a"], [1]],
        [{"$schema": draft_7, "format": "email"}, ["a@b.example"], ["a"]],
        [{"$schema": draft_7, "format": "uuid"}, ["a"], []],
        [{"format": "email"}, ["a"], []],
        [{"$schema": draft_7, "$ref": "#/definitions/a", "maxLength": 1, "definitions": {"a": text}}, ["ab"], [1]],
        [{"$ref": "#/$defs/a", "maxLength": 1, "$defs": {"a": text}}, ["a"], ["ab", 1]],
        [{"properties": {"a": {"required": true}, "b": {"required": false}}, "required": "c"},
            [{"a": 1, "c": 1}], [{"a": 1}, {"c": 1}]],
        [{"required": ["a", "a"], "properties": []}, [{"a": 1}], [{}]],
        [{"items": [text, {"type": "integer"}]}, [["a", 1, null]], [[1], ["a", "b"]]],
        [{"items": [text], "additionalItems": false}, [["a"]], [["a", "b"]]],
        [{"items": [], "description": null, "enum": null, "examples": 1, "type": "array"}, [[1]], [1]],
        [{"const": null}, [null], [1]],
        [{"type": "string", "nullable": true}, ["a", null], [1]],
        [{"type": "string", "nullable": false}, ["a"], [null]],
        [{"type": "string", "enum": ["a"], "x-nullable": true}, ["a", null], ["b"]],
        [{"allOf": [{"$ref": "#/$defs/a"}], "nullable": true, "$defs": {"a": text}}, ["a", null], [1]],
        [{"type": "OBJECT", "properties": {"a": {"type": ["int", null]}, "b": "str", "c": {"type": "any"}}},
            [{"a": null, "b": "x", "c": []}], [{"a": 1.5}, {"b": 1}]],
        [{"minimum": "1.5", "maxLength": "1", "uniqueItems": "true"}, [2, "a", [1]], [1, "ab", [1, 1]]],
        [{"dependencies": {"a": "b", "c": {"required": ["d"]}}}, [{"a": 1, "b": 1}], [{"a": 1}, {"c": 1}]],
        [{"properties": {"nullable": {"const": {"required": true}}, "id": text}},
            [{"nullable": {"required": true}}], [{"nullable": {}}, {"id": 1}]],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(check(&case[0], &case[1], &case[2]), [""; 0], "{}", case[0]);
    }
}

#[test]
fn a_reference_leads_to_what_was_meant() {
    let (text, to) = (json!({"type": "str"}), |reference: &str| json!({"$ref": reference}));
    for schema in [
        json!({"properties": {"a": to("#/properties/b/items/0"), "b": {"items": [text]}}}),
        json!({"properties": {"a": to("#/properties/b/allOf/0"), "b": {"allOf": [text], "nullable": true}}}),
        json!({"properties": {"a": to("#/components/schemas/T")}, "components": {"schemas": {"T": text}}}),
        json!({"properties": {"a": to("#/components/schemas/T")}, "$defs": {"T": text}}),
        json!({"properties": {"a": {"$ref": "#/$defs/T", "$defs": {"T": text}}}}),
        json!({"properties": {"a": to("#/$defs/a~1b%20%25")}, "$defs": {"a/b %": text}}),
        json!({"properties": {"a": to("#t")}, "definitions": {"T": {"id": "#t", "type": "string"}}}),
        json!({"properties": {"a": to("T"), "b": {"$id": "T", "type": "string"}}, "$id": "https://a.example/"}),
        json!({"properties": {"a": {"$id": "#/properties/a", "type": "string"}}}),
        json!({
            "properties": {"a": {"$id": "urn:a", "$ref": "#/$defs/T", "$defs": {"T": text}}},
            "$defs": {"T": {"type": "integer"}},
        }),
    ] {
        assert_eq!(check(&schema, &json!([{"a": "x"}]), &json!([{"a": 1}])), [""; 0], "{schema}");
    }
}

#[test]
fn javascripts_patterns_are_enforced() {
    for (pattern, fitting, misfitting) in [
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^[.-\d]+$", "1-.", "a"),
        (r"^{{\w{2}}}$", "{{ab}}", "{{a}}"),
        (r"^[^]{2}$", "a\n", "a"),
        (r"^\<b\>\é$", "<b>é", "bé"),
        (r"^\uD83D\uDE00$", "😀", "a"),
        (r"^[\p{L}-_]+\Z", "é-_", "1"),
        (r"/^[a-z]+$/i", "aB", "1"),
        (r"/api/", "/api/a", "api"),
        (r"^(?!\.)[\w-.]+$", "a.b", ".ab"),
    ] {
        assert_eq!(check(&json!({"pattern": pattern}), &json!([fitting]), &json!([misfitting])), [""; 0]);
    }
}

#[test]
fn a_senseless_keyword_is_skipped_and_no_value_is_refused_for_it() {
    let bad = json!({"pattern": "("});
    let cases = json!([
        [{"type": "colour", "maxLength": 1}, [1, "a"], ["ab"], ["/type"]],
        [{"type": "number", "exclusiveMinimum": true, "multipleOf": 0}, [-1], ["a"],
            ["/exclusiveMinimum", "/multipleOf"]],
        [{"type": "string", "pattern": "\\p{Nonsense}"}, ["a"], [1], ["/pattern"]],
        [{"$ref": "file:///etc/schema.json", "type": "string"}, ["a"], [1], ["/$ref"]],
        [{"properties": {"a": 5, "b": {"$ref": "#/nowhere"}}, "additionalProperties": false},
            [{"a": 1, "b": 1}], [{"c": 1}], ["/properties/a", "/properties/b/$ref"]],
        [{"not": bad}, ["a"], [], ["/not", "/not/pattern"]],
        [{"not": {"$ref": "#/$defs/a"}, "$defs": {"a": bad}}, ["a"], [], ["/$defs/a/pattern", "/not"]],
        [{"if": bad, "then": false}, ["a"], [], ["/if", "/if/pattern"]],
        [{"oneOf": [{"type": "string", "pattern": "("}, {"const": "a"}]}, ["a"], [1], ["/oneOf/0/pattern"]],
        [{"oneOf": [{"type": "string"}, {"const": "a"}], "title": 1}, ["b"], ["a"], ["/title"]],
        [{"patternProperties": {"(": {}}, "additionalProperties": false}, [{"a": 1}], [],
            ["/additionalProperties", "/patternProperties/("]],
    ]);
    for case in cases.as_array().unwrap() {
        assert_eq!(json!(check(&case[0], &case[1], &case[2])), case[3], "{}", case[0]);
    }
}

#[test]
fn a_standard_schema_is_left_as_it_is() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {"a": {"$ref": "#/$defs/a", "default": null, "x-note": {"nullable": true}}},
        "required": [],
        "$defs": {"a": {"anyOf": [{"pattern": "^\\d{2}$"}, true]}},
    });
    assert_eq!(in_draft_2020(&schema), None);
}

#[test]
fn a_dynamic_reference_leads_to_the_outermost_anchor() {
    let any = json!({"$dynamicAnchor": "item"});
    let list = json!({"$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"item": any}});
    let text = json!({"$dynamicAnchor": "item", "type": "string"});
    let schema = json!({"$id": "https://a.example/", "$ref": "list", "$defs": {"list": list, "item": text}});
    assert_eq!(check(&schema, &json!([["a"]]), &json!([[1]])), [""; 0]);
}

#[test]
fn every_spelling_of_a_pointer_leads_to_one_copy() {
    let references = ["#/x/~~", "#/x/~0~", "#/x/~~0", "#/x/~0~0"].map(|to| json!({"$ref": to}));
    let schema = json!({"allOf": references, "x": {"~~": {"type": "string"}}});
    assert_eq!(check(&schema, &json!(["a"]), &json!([1])), [""; 0]);
    assert_eq!(in_draft_2020(&schema).unwrap()["$defs"], json!({"part1": {"type": "string"}}));
}

#[test]
fn references_to_nested_parts_copy_a_bounded_amount() {
    let nested = (0..30).fold(json!({"default": "x".repeat(50_000)}), |inner, _| json!({"x": inner}));
    let references = Vec::from_iter((1..30).map(|depth| json!({"$ref": format!("#{}", "/x".repeat(depth))})));
    let schema = json!({"type": "string", "allOf": references, "x": nested});
    assert!(!check(&schema, &json!(["a"]), &json!([1])).is_empty());
    assert!(in_draft_2020(&schema).unwrap().to_string().len() < 5 * schema.to_string().len());
}

#[test]
fn patterns_that_would_take_long_to_read_are_refused_unread() {
    let all = |patterns: Vec<String>| json!({"allOf": Vec::from_iter(patterns.iter().map(|pattern| json!({"pattern": pattern})))});
    for patterns in [
        vec![r"\cA".repeat(3000)],
        vec![r"\0".repeat(3000)],
        vec![r"[\b]".repeat(3000)],
        vec![r"\cA".repeat(500); 10],
        Vec::from_iter((0..10).map(|extra| "a".repeat(30_000 + extra))),
    ] {
        let schema = all(patterns);
        assert_eq!(Validator::new(&schema).unwrap_err(), "its patterns are too many or too long");
        assert_eq!(in_draft_2020(&schema), None);
    }
    assert_eq!(check(&all(vec![r"^\cA[\b]$".into(); 100]), &json!(["\u{1}\u{8}"]), &json!(["a"])), [""; 0]);
}
