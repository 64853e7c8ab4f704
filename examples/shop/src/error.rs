use atomdoc::ErrorKind;
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};

pub type Result<T> = std::result::Result<T, ApiError>;

#[derive(Debug)]
pub struct ApiError(StatusCode, String);

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self(status, message.to_string())
    }
}

impl From<atomdoc::Error> for ApiError {
    fn from(error: atomdoc::Error) -> Self {
        use ErrorKind::*;
        let status = match error.kind() {
            NotFound => StatusCode::NOT_FOUND,
            DuplicateKey | PreconditionFailed | VersionConflict => StatusCode::CONFLICT,
            InvalidInput | Limit => StatusCode::BAD_REQUEST,
            Invariant => StatusCode::UNPROCESSABLE_ENTITY,
            // A checkout is safe to send again even if its outcome is unknown: it has its key.
            OutcomeUnknown | WriteConflict | Timeout | Connection | Overloaded => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            eprintln!("error: {error}");
            return Self::new(status, "the request could not be completed");
        }
        Self::new(status, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}
