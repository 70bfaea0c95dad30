//! The live page: a few embedded files, and the overview that they poll.

mod last;

use axum::{
    Json, Router,
    http::{HeaderName, StatusCode, header},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::json;
use uuid::Uuid;

pub use self::last::LastOverview;
use crate::overview::Overview;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 14] = [
    ("", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("page.js", SCRIPT, include_str!("assets/page.js")),
    ("dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("format.js", SCRIPT, include_str!("assets/format.js")),
    ("parts.js", SCRIPT, include_str!("assets/parts.js")),
    ("summary.js", SCRIPT, include_str!("assets/summary.js")),
    ("map.js", SCRIPT, include_str!("assets/map.js")),
    ("moves.js", SCRIPT, include_str!("assets/moves.js")),
    ("chart.js", SCRIPT, include_str!("assets/chart.js")),
    ("steps.js", SCRIPT, include_str!("assets/steps.js")),
    ("workers.js", SCRIPT, include_str!("assets/workers.js")),
    ("shards.js", SCRIPT, include_str!("assets/shards.js")),
    ("timeline.js", SCRIPT, include_str!("assets/timeline.js")),
];
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:";
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Returns the page's path and its routes. The path is a secret, since other users and any web site that the browser
/// shows can reach loopback too.
pub fn router<F>(overview: impl Fn() -> F + Clone + Send + Sync + 'static) -> (String, Router)
where
    F: Future<Output = anyhow::Result<Overview>> + Send,
{
    let path = format!("/{}/", Uuid::new_v4().simple());
    let document = async move || match overview().await {
        Ok(overview) => Json(overview).into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"detail": format!("{error:#}")}))).into_response(),
    };
    let mut routes = Router::new().route(&format!("{path}overview.json"), get(document));
    routes = routes.route(&format!("{path}last.json"), get(last::answer));
    for (name, kind, text) in ASSETS {
        routes = routes.route(&format!("{path}{name}"), get(([(header::CONTENT_TYPE, kind)], text)));
    }
    (path, routes.route_layer(map_response(async |response: Response| (HEADERS, response))))
}
