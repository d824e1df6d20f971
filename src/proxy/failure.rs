//! The proxy's failures, in the form of the API's.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use muster_client::Error;
use muster_model::api::{Problem, ProblemCode};

use crate::exit::BadInput;

/// An answer that is not a success.
pub struct Failure(pub Problem);

impl From<BadInput> for Failure {
    fn from(fault: BadInput) -> Self {
        Self(ProblemCode::Invalid.because(fault))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl From<anyhow::Error> for Failure {
    /// With the words that the command line would print.
    fn from(error: anyhow::Error) -> Self {
        let code = match error.chain().find_map(|cause| cause.downcast_ref()) {
            Some(Error::Refused(problem)) => problem.code,
            Some(Error::Unreachable { .. }) => ProblemCode::Unavailable,
            Some(Error::Untrusted(_)) => ProblemCode::Unauthenticated,
            Some(Error::NoClusterFile { .. } | Error::Setup(_) | Error::File { .. }) => ProblemCode::Invalid,
            None if error.is::<BadInput>() => ProblemCode::Invalid,
            None => error.downcast_ref().map_or(ProblemCode::Internal, |problem: &Problem| problem.code),
        };
        Self(code.because(format_args!("{error:#}")))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.status()).expect("a valid status");
        (status, axum::Json(self.0)).into_response()
    }
}
