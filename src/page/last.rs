//! Tells open pages how a run has ended. A poll would miss that, as the process exits at once.

use std::sync::Arc;

use axum::{
    Extension, Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tokio::sync::watch;

use crate::overview::Overview;

/// A browser opens six connections to one address, and the polls need some of those.
const MOST_WAITING: usize = 4;

/// Each page keeps a request open for this. A server that ends with its cluster adds it to the routes as an extension.
#[derive(Clone, Default)]
pub struct LastOverview(watch::Sender<Option<Arc<Overview>>>);

impl LastOverview {
    pub fn is_awaited(&self) -> bool {
        !self.0.is_closed()
    }

    pub fn send(&self, overview: Overview) {
        self.0.send_replace(Some(Arc::new(overview)));
    }
}

pub(super) async fn answer(last: Option<Extension<LastOverview>>) -> Response {
    if let Some(Extension(LastOverview(sender))) = last
        && sender.receiver_count() < MOST_WAITING
        && let Ok(overview) = sender.subscribe().wait_for(Option::is_some).await
    {
        return Json(overview.as_deref()).into_response();
    }
    StatusCode::NO_CONTENT.into_response()
}
