//! From a request to an operation on the tracing directory.

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;

use crate::access::Access;
use crate::limits::{Budget, Limits};
use crate::refusal::Refusal;
use crate::target::{self, ROOT, flag, no_flag};
use crate::{read, viewer, write};

/// The routes under `/tracing`, to merge or nest into the program's own axum app.
///
/// They run on that app's runtime, so unlike [`serve`](crate::serve) they do not answer while it
/// is stuck, and limits on connections are the app's to set.
///
/// ```
/// use axum::{Router, routing::get};
/// use ftrace_http::Access;
///
/// let app: Router = Router::new()
///     .route("/", get(async || "hello"))
///     .merge(ftrace_http::router(Access::token("a long random string")));
/// ```
pub fn router<S: Clone + Send + Sync + 'static>(access: Access) -> Router<S> {
    ftrace_sdk::init();
    routes(access, Limits::default())
}

pub(crate) fn routes<S: Clone + Send + Sync + 'static>(
    access: Access,
    limits: Limits,
) -> Router<S> {
    Router::new()
        .route(ROOT, any(answer))
        .route(&format!("{ROOT}/"), any(answer))
        .route(&format!("{ROOT}/{{*path}}"), any(answer))
        .with_state((access, Budget::new(limits)))
}

/// The answer to a path outside the tracing directory, where the endpoint has a port to itself.
pub(crate) async fn elsewhere() -> Response {
    let sentence = format!("nothing is here; the files are under {ROOT}/");
    with_safe_headers(Refusal::new(StatusCode::NOT_FOUND, "ENOENT", sentence).into_response())
}

async fn answer(State((access, budget)): State<(Access, Budget)>, request: Request) -> Response {
    with_safe_headers(dispatch(&access, &budget, request).await.into_response())
}

async fn dispatch(access: &Access, budget: &Budget, request: Request) -> Result<Response, Refusal> {
    let (request, body) = request.into_parts();
    access.admit(&request)?;
    let uri = &request.uri;
    let path = target::path(uri)?;
    match request.method {
        Method::GET if path.is_empty() && viewer::is_wanted(&request.headers) => {
            Ok(viewer::page(access.needs_token()))
        }
        Method::GET => read::get(budget, path, flag(uri, "nonblock")?).await,
        Method::HEAD => {
            flag(uri, "nonblock")?;
            read::head(budget, path).await
        }
        Method::POST | Method::PUT | Method::PATCH => {
            let operation = match (&request.method, flag(uri, "append")?) {
                (&Method::PATCH, _) | (_, true) => write::append,
                (&Method::PUT, _) => write::replace_or_mkdir,
                _ => write::replace,
            };
            write::apply(budget, operation, path, body).await
        }
        Method::DELETE => {
            no_flag(uri)?;
            write::rmdir(budget, path).await
        }
        _ => Err(Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "EINVAL",
            "no such method here; GET reads, POST writes, PATCH appends, and PUT and DELETE make \
             and remove directories",
        )),
    }
}

/// Files hold users' text and live state: a browser may neither run nor keep them.
fn with_safe_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
