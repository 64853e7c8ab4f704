/// Gives a type the setters for its `options` field, or for the field in brackets.
macro_rules! options {
    ([$($generics:tt)*] $type:ty) => {
        options!([$($generics)*] $type [options]);
    };
    ([$($generics:tt)*] $type:ty [$($field:tt)*]) => {
        impl<$($generics)*> $type {
            /// Sets who must have a write before it is acknowledged. The default is a majority.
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

            /// Sets how long a call may take. A write that runs out of time fails with
            /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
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
            /// Writes only if the document also meets this filter, in the same atomic step.
            ///
            /// Otherwise the call fails with
            /// [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed), or with
            /// [`NotFound`](crate::ErrorKind::NotFound) if there is no document and the call is no
            /// upsert.
            pub fn only_if(mut self, filter: impl $crate::IntoFilter<D>) -> Self {
                self.write.require(filter.into_filter().selection.into_node());
                self
            }
        }
    };
}
