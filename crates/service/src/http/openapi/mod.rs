//! The API's description, and the parameters and responses that several operations share.

mod report;
#[cfg(test)]
mod tests;

pub(super) use report::ReportSchema;

use super::{catalog, monitor, network, overview, queries, reports, set_aside, trial};
use crate::status::Problem;
use axum::Json;
use serde_json::{Value, json};
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{IntoParams, IntoResponses, OpenApi};

#[derive(OpenApi)]
#[openapi(
    info(title = "Eywa", description = "Registers stream queries, and serves their reports."),
    paths(
        queries::list,
        queries::register,
        queries::show,
        queries::remove,
        queries::replace,
        queries::differences,
        reports::reports,
        reports::results,
        set_aside::inspect,
        set_aside::resend,
        set_aside::discard,
        catalog::streams,
        catalog::explain,
        network::network,
        network::rejected,
        overview::overview,
        trial::trial,
        super::sparql::ask,
        super::sparql::post,
        monitor::health,
        monitor::metrics,
        describe,
    ),
    security((), ("token" = [])),
)]
struct Api;

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "it only describes")]
pub(super) struct NameParameter {
    /// The query's name or IRI, percent-encoded.
    name: String,
}

/// Declares a set of responses that each have a [`Problem`].
macro_rules! problems {
    ($name:ident: $($status:literal $description:literal),+) => {
        pub(super) struct $name;

        impl IntoResponses for $name {
            fn responses() -> std::collections::BTreeMap<String, openapi::RefOr<openapi::Response>> {
                [$(($status.to_string(), problem($description).into())),+].into()
            }
        }
    };
}

problems!(BadParameter: 400 "A parameter is unknown or malformed");
problems!(NoQuery: 404 "No query has this name");
problems!(NoStore: 503 "The store cannot be used");
problems!(BadRegistration:
    400 "The body is not JSON, or the query cannot run",
    408 "The body took over 10 s",
    413 "The body is over 2 MiB",
    415 "The Content-Type is not `application/json`",
    422 "The body is JSON, but not a registration"
);

fn problem(description: &str) -> openapi::Response {
    let content = Content::new(Some(Ref::from_schema_name(<Problem as utoipa::ToSchema>::name())));
    ResponseBuilder::new().description(description).content("application/json", content).build()
}

/// Gives this description.
#[utoipa::path(get, path = "/api/openapi.json", tag = "service", responses(
    (status = 200, description = "An OpenAPI 3.1 document", body = Object),
))]
pub(super) async fn describe() -> Json<Value> {
    let mut api = Api::openapi();
    let token = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(
        "The text of `--token-file`. A service that has none asks for none, and is on loopback.",
    ));
    let token = SecurityScheme::Http(token.build());
    api.components.get_or_insert_default().add_security_scheme("token", token);
    let paths = api.paths.paths.values_mut();
    let operations =
        paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.put, &mut path.delete]);
    operations.flatten().for_each(add_the_guards_refusals);
    let mut api = json!(api);
    let end = json!({"type": "object", "maxProperties": 0, "description": "The data of `end`"});
    wrap_in_event(&mut api["paths"]["/api/network"], |state| state);
    wrap_in_event(
        &mut api["paths"]["/api/queries/{name}/reports"],
        |report| json!({"oneOf": [report, end]}),
    );
    Json(api)
}

/// The schema of server-sent events is that of an event, whose data is a string that holds JSON.
/// `utoipa` cannot say that, so a handler names only the schema of the JSON.
fn wrap_in_event(path: &mut Value, data: impl FnOnce(Value) -> Value) {
    let schema = &mut path["get"]["responses"]["200"]["content"]["text/event-stream"]["schema"];
    *schema = json!({
        "type": "object",
        "required": ["data"],
        "properties": {
            "id": {"type": "string"},
            "event": {"type": "string"},
            "data": {"type": "string", "contentMediaType": "application/json", "contentSchema": data(schema.take())},
        },
    });
}

fn add_the_guards_refusals(operation: &mut openapi::path::Operation) {
    let responses = &mut operation.responses.responses;
    let foreign =
        "The Origin is another's, or the service has no token and the Host is not loopback";
    responses.insert("403".into(), problem(foreign).into());
    // Only a public operation has security requirements of its own.
    if operation.security.is_none() {
        responses.insert("401".into(), problem("The token is missing or wrong").into());
    }
}
