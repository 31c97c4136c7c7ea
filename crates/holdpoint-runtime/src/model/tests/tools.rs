//! One tool's definition never fails a request for the others.

use super::*;
use crate::model::RequestChange;

fn toolbox(tools: &[(&str, Value)]) -> ModelRequest {
    let tools = tools.iter().flat_map(|(name, schema)| with_tools(&[name], schema).toolbox.tools().to_vec());
    ModelRequest { toolbox: Pinned::new(Toolbox::new(tools.collect())), ..request(vec![user("Hi")]) }
}

fn bounded() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}})
}

fn three_tools() -> ModelRequest {
    with_tools(&["pay", "image", "ask"], &bounded())
}

fn error(error: Value) -> Response {
    Response::builder().status(400).body(json!({ "error": error }).to_string().into()).unwrap()
}

/// The tools of each chat request, with a `~` before those that are simplified.
fn offered(server: &Server) -> Vec<String> {
    let name = |tool: &Value| {
        let mark = if tool["function"]["parameters"] == bounded() { "" } else { "~" };
        format!("{mark}{}", tool["function"]["name"].as_str().unwrap())
    };
    let names = |body: &Value| Vec::from_iter(body["tools"].as_array().unwrap().iter().map(name)).join(" ");
    server.bodies().iter().map(names).collect()
}

fn changes(output: &ModelOutput) -> Vec<String> {
    RequestChange::all_in(output.native.as_ref())
        .iter()
        .map(|change| format!("{} {}", change.kind, change.tools.join(" ")).trim().into())
        .collect()
}

#[tokio::test]
async fn each_providers_way_to_name_a_tool_leads_to_that_tool() {
    for refusal in [
        json!({"message": "No.", "code": "invalid_function_parameters", "param": "tools[1].function.parameters"}),
        json!({"message": "As tools[0] has it.", "param": "tools[1].function.description"}),
        json!({"message": "Invalid schema for function 'image': 'pay' is missing."}),
        json!({"message": "tools.1.custom.input_schema: JSON schema is invalid."}),
        json!({"message": "Invalid value at 'tools[0].function_declarations[1].parameters.properties[2]'"}),
        json!({"message": "Failed", "metadata": {"raw": "tools.1.custom.input_schema: invalid"}}),
        json!({"detail": [{"loc": ["body", "tools", 1, "function"], "msg": "Field required"}]}),
    ] {
        let server = Server::start([error(refusal.clone()), says("Hi")]).await;
        assert_eq!(changes(&server.ask(&three_tools()).await.unwrap()), ["tool_simplified client/image"]);
        assert_eq!(offered(&server), ["pay image ask", "pay ~image ask"], "{refusal}");
    }
}

#[tokio::test]
async fn a_refusal_of_something_else_changes_no_tool() {
    for refusal in [
        json!({"message": "At most 2 tools: 1 too many.", "param": "tools", "code": "array_above_max_length"}),
        json!({"message": "The schema of tool 'image' or tools[1]", "param": "messages[0].content"}),
        json!({"message": "No result for function 'image'."}),
        json!({"message": "tools[3].type is unknown"}),
    ] {
        let server = Server::start([error(refusal.clone()), says("Hi")]).await;
        assert!(server.ask(&three_tools()).await.is_err(), "{refusal}");
    }
}

#[tokio::test]
async fn a_tool_that_is_refused_twice_is_left_out_from_then_on_but_only_of_its_own_toolbox() {
    let no = || refusal(400, "tools.1.custom: no");
    let server = Server::start([no(), no(), says("Hi"), says("Hi"), says("Hi"), no(), no()]).await;
    let (model, page) = (server.model(), Page::default());
    let first = model.reply(&three_tools(), &page).await.unwrap();
    let second = model.reply(&three_tools(), &page).await.unwrap();
    model.reply(&with_tools(&["image"], &bounded()), &page).await.unwrap();
    let forced = ModelRequest { tool_choice: ToolChoice::Tool("image".into()), ..three_tools() };
    assert!(model.reply(&forced, &page).await.unwrap_err().message.ends_with("tools.1.custom: no"));

    let (whole, simplified) = ("pay image ask", "pay ~image ask");
    assert_eq!(offered(&server), [whole, simplified, "pay ask", "pay ask", "image", whole, simplified]);
    assert_eq!([changes(&first), changes(&second)].concat(), ["tool_left_out client/image"; 2]);
    let [first, second] =
        [first, second].map(|output| RequestChange::all_in(output.native.as_ref()).remove(0).cause);
    assert!(first.unwrap().ends_with("tools.1.custom: no"));
    assert_eq!(second, None);
    assert_eq!(server.bodies()[2]["messages"][0]["content"], "These tools cannot be used now: image.");
}

#[tokio::test]
async fn refusals_without_end_neither_go_on_for_ever_nor_cost_every_tool() {
    let names: Vec<_> = (0..100).map(|number| format!("t{number}")).collect();
    for (count, requests) in [(2, 4), (100, 22)] {
        let server = Server::start((0..200).map(|_| refusal(400, "tools[0].type: no"))).await;
        let request = with_tools(&Vec::from_iter(names[..count].iter().map(String::as_str)), &bounded());
        assert!(server.ask(&request).await.unwrap_err().message.ends_with("tools[0].type: no"));
        assert_eq!(server.bodies().len(), requests);
    }
}

#[tokio::test]
async fn all_tools_are_simplified_for_a_server_that_names_none() {
    let kind = |name| json!({"properties": {"kind": {"const": name}}, "required": ["kind"]});
    let schema = json!({
        "properties": {
            "size": {"description": "How many.", "anyOf": [{"type": "null"}, {"enum": [1, 2]}]},
            "way": {"oneOf": [kind("card"), kind("cash")]},
            "tags": {"items": {"$ref": "#/$defs/tag"}},
            "anything": true,
        },
        "required": ["size", "absent"],
        "$defs": {"tag": {"type": ["string", "null"], "pattern": "a"}},
    });
    let endless = json!({"properties": {"a": {"$ref": "#"}, "b": {"allOf": [{"$ref": "#/properties/b"}]}}});
    let server = Server::start([refusal(500, "JSON schema conversion failed"), says("Hi")]).await;
    server.ask(&toolbox(&[("pay", schema), ("loop", endless)])).await.unwrap();
    let expected = json!({
        "type": "object",
        "properties": {
            "size": {"type": "number", "description": "How many. (enum: [1,2])"},
            "way": {"type": "object", "properties": {"kind": {"type": "string", "enum": ["card", "cash"]}}},
            "tags": {"type": "array", "items": {"type": "string", "description": "(pattern: \"a\")"}},
            "anything": {"type": "string"},
        },
        "required": ["size"],
    });
    assert_eq!(server.bodies()[1]["tools"][0]["function"]["parameters"], expected);
}

#[tokio::test]
async fn arguments_that_anthropic_refuses_have_aliases_only_on_the_wire() {
    let long = "x".repeat(70);
    let schema = json!({
        "properties": {
            "$top": {"type": "integer"},
            "top": {"$ref": "#/properties/$top"},
            "each": {"items": {"properties": {&long: {}}}},
        },
        "required": ["$top"],
    });
    let mut request = toolbox(&[("list", schema)]);
    let sent = sent_in(Api::Anthropic, &request).await["tools"][0]["input_schema"].clone();
    let top = sent["required"][0].as_str().unwrap();
    let short = sent["properties"]["each"]["items"]["properties"].as_object().unwrap().keys().next().unwrap();
    assert!(top.starts_with("top_") && short.len() == 64, "{sent}");
    assert_eq!(sent["properties"][top], json!({"type": "integer", "description": "Stands for `$top`."}));
    assert_eq!(sent["properties"]["top"]["$ref"], format!("#/properties/{top}"));

    let aliased = json!({top: u64::MAX, "top": 2, "each": [{short: top}]});
    let call = |input: &Value| json!({"type": "tool_use", "id": "a", "name": "list", "input": input});
    let both = json!({top: 1, "$top": 2});
    let reply = pieces([json!({"content": [call(&aliased), call(&both)]}).to_string()]);
    let output = Server::speaking(Api::Anthropic, [reply]).await.ask(&request).await.unwrap();
    let arguments = |index: usize| Value::Object(parse_arguments(&output.calls[index].arguments).unwrap());
    assert_eq!(arguments(0), json!({"$top": u64::MAX, "top": 2, "each": [{&long: top}]}));
    assert_eq!(arguments(1), both);
    assert_eq!(changes(&output), ["arguments_renamed client/list"]);

    request.history.push(stored("local", output, &ToolOutput::text("none")));
    assert_eq!(sent_in(Api::Anthropic, &request).await["messages"][1]["content"][0]["input"], aliased);
    // A gateway in front of Anthropic shows itself by its refusal.
    let server =
        Server::start([refusal(400, "tools.0: Property keys should match pattern"), says("Hi")]).await;
    server.ask(&request).await.unwrap();
    let required = |body: &Value| body["tools"][0]["function"]["parameters"]["required"][0].clone();
    assert_eq!(Vec::from_iter(server.bodies().iter().map(required)), ["$top", top]);
}

#[tokio::test]
async fn tools_and_formats_are_sent_as_they_were_meant() {
    let written = json!({"type": "object", "properties": {"a": {"type": "string", "nullable": true, "required": true}}});
    let meant =
        json!({"type": "object", "properties": {"a": {"type": ["string", "null"]}}, "required": ["a"]});
    let format = OutputFormat::JsonSchema { name: "n".into(), schema: written.clone(), strict: None };
    let request = with_agent(with_tool(written), |agent| agent.settings.format = Some(format));
    for (api, tool, format) in [
        (Api::Chat, "/tools/0/function/parameters", "/response_format/json_schema/schema"),
        (Api::Responses, "/tools/0/parameters", "/text/format/schema"),
        (Api::Anthropic, "/tools/0/input_schema", "/output_config/format/schema"),
    ] {
        let body = sent_in(api, &request).await;
        assert_eq!(body.pointer(tool), Some(&meant));
        assert_eq!(body.pointer(format).unwrap()["properties"], meant["properties"]);
    }
}
