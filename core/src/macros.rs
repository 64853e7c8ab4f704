/// Gives a type the setters for its `options` field. If the options are elsewhere, name that field
/// in brackets after the type.
macro_rules! options {
    ([$($generics:tt)*] $type:ty) => {
        options!([$($generics)*] $type [options]);
    };
    ([$($generics:tt)*] $type:ty [$($field:tt)*]) => {
        impl<$($generics)*> $type {
            /// Sets how many members of a replica set must have a write before the call returns.
            /// The default is a majority.
            pub fn write_concern(mut self, concern: $crate::WriteConcern) -> Self {
                self.$($field)*.write_concern = Some(concern);
                self
            }

            /// Sets which writes a read may see.
            pub fn read_concern(mut self, concern: $crate::ReadConcern) -> Self {
                self.$($field)*.read_concern = Some(concern);
                self
            }

            /// Sets which member of a replica set serves a read.
            pub fn read_preference(mut self, preference: $crate::ReadPreference) -> Self {
                self.$($field)*.read_preference = Some(preference);
                self
            }

            /// Sets how long a call may take. A read that runs out of time fails with
            /// [`Timeout`](crate::ErrorKind::Timeout). A write that was already sent fails with
            /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown), because it may still be
            /// applied.
            pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
                self.$($field)*.timeout = Some(timeout);
                self
            }

            /// Sets which concurrent calls may share one request to the server.
            pub fn combining(mut self, combining: $crate::Combining) -> Self {
                self.$($field)*.combining = Some(combining);
                self
            }
        }
    };
}

/// Makes a builder awaitable, and gives it the option setters. Building does no I/O.
macro_rules! action {
    (
        [$($generics:tt)*] $type:ty $([$($field:tt)*])? => $output:ty,
        |$action:pat_param| $body:expr
    ) => {
        options!([$($generics)*] $type $([$($field)*])?);

        impl<$($generics)*> IntoFuture for $type {
            type Output = $crate::Result<$output>;
            type IntoFuture = futures_util::future::BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(async move {
                    let $action = self;
                    $body
                })
            }
        }
    };
}

macro_rules! debug_as_display {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

/// Gives a builder with a `write` field its `only_if`.
macro_rules! only_if {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> $type {
            /// Writes only if the document also matches this filter. The test and the write are one
            /// atomic step.
            ///
            /// ```
            /// # atomdoc_sample::example!(accounts => {
            /// // Ada's account is not frozen.
            /// let pay = || {
            ///     let update = Account::update().dec(Account::BALANCE, 30);
            ///     accounts.update_one(Account::by_id("ada"), update)
            /// };
            /// assert_eq!(pay().only_if(Account::FROZEN.eq(false)).await?.modified, 1);
            ///
            /// let error = pay().only_if(Account::FROZEN.eq(true)).await.unwrap_err();
            /// assert_eq!(error.kind(), ErrorKind::PreconditionFailed);
            /// # });
            /// ```
            ///
            /// # Errors
            /// `PreconditionFailed` if the document does not match, and `NotFound` if there is no
            /// document. Nothing is written then. An upsert that finds no document inserts one.
            pub fn only_if(mut self, filter: impl $crate::IntoFilter<D>) -> Self {
                self.write.require(filter.into_filter().selection.into_node());
                self
            }
        }
    };
}
