//! Values that a caller attaches to a handle, for its hooks to read.

use std::{any::Any, iter, sync::Arc};

use super::Database;

pub(super) struct Attached {
    value: Box<dyn Any + Send + Sync>,
    earlier: Option<Arc<Self>>,
}

impl Database {
    /// This handle with a value attached, such as the acting user. The hooks of writes through it
    /// read the value with [`context`](Self::context).
    #[must_use]
    pub fn with_context(&self, value: impl Any + Send + Sync) -> Self {
        let attached = Attached { value: Box::new(value), earlier: self.context.clone() };
        Self { context: Some(Arc::new(attached)), ..self.clone() }
    }

    /// The value of this type that was attached last, if any.
    pub fn context<T: Any>(&self) -> Option<&T> {
        iter::successors(self.context.as_deref(), |attached| attached.earlier.as_deref())
            .find_map(|attached| attached.value.downcast_ref())
    }
}
