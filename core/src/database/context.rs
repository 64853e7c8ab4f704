//! Values that a caller attaches to a handle, for its hooks to read.

use std::{any::Any, iter, sync::Arc};

use super::Database;

pub(super) struct Attached {
    value: Box<dyn Any + Send + Sync>,
    earlier: Option<Arc<Self>>,
}

impl Database {
    /// This handle with a value attached, such as the acting user. The `on_change` hook of a write
    /// through it reads the value with [`context`](Self::context).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// struct Actor(&'static str);
    ///
    /// let db = db.with_context(Actor("root"));
    /// assert_eq!(db.context::<Actor>().unwrap().0, "root");
    /// # });
    /// ```
    #[must_use]
    pub fn with_context(&self, value: impl Any + Send + Sync) -> Self {
        let attached = Attached { value: Box::new(value), earlier: self.context.clone() };
        Self { context: Some(Arc::new(attached)), ..self.clone() }
    }

    /// The last value of this type that [`with_context`](Self::with_context) attached, if any.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_eq!(db.context::<u32>(), None);
    /// assert_eq!(db.with_context(1_u32).with_context(2_u32).context::<u32>(), Some(&2));
    /// # });
    /// ```
    pub fn context<T: Any>(&self) -> Option<&T> {
        iter::successors(self.context.as_deref(), |attached| attached.earlier.as_deref())
            .find_map(|attached| attached.value.downcast_ref())
    }
}
