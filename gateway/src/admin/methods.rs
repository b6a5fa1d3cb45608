//! axum's `get` and `post`, with the handler behind a pointer.
//!
//! axum compiles several layers of services for each type of handler. This way it does so once.

use std::sync::Arc;

use axum::{
    extract::Request,
    handler::Handler,
    response::Response,
    routing::{self, MethodRouter},
};
use futures_util::future::BoxFuture;

#[derive(Clone)]
struct Boxed(Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>);

pub(super) fn get<T>(handler: impl Handler<T, ()>) -> MethodRouter {
    routing::get(Boxed::new(handler))
}

pub(super) fn post<T>(handler: impl Handler<T, ()>) -> MethodRouter {
    routing::post(Boxed::new(handler))
}

/// A page that says what an act will do, and the act.
pub(super) fn form<P, A>(page: impl Handler<P, ()>, act: impl Handler<A, ()>) -> MethodRouter {
    get(page).post(Boxed::new(act))
}

impl Boxed {
    fn new<T>(handler: impl Handler<T, ()>) -> Self {
        Self(Arc::new(move |request| Box::pin(handler.clone().call(request, ()))))
    }
}

impl Handler<(), ()> for Boxed {
    type Future = BoxFuture<'static, Response>;

    fn call(self, request: Request, (): ()) -> Self::Future {
        self.0(request)
    }
}
