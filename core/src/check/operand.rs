/// A value that can stand for a field of type `V`: `T` and `&T` for a `T` or an `Option<T>`, and
/// `&str` for a `String` or an `Option<String>`.
#[diagnostic::on_unimplemented(message = "expected a value of type `{V}`, found `{Self}`")]
pub trait Operand<V> {
    /// Lends the value as a `V`.
    #[doc(hidden)]
    fn lend<R>(self, to: impl FnOnce(&V) -> R) -> R;
}

#[diagnostic::do_not_recommend]
impl<T> Operand<T> for T {
    fn lend<R>(self, to: impl FnOnce(&T) -> R) -> R {
        to(&self)
    }
}

#[diagnostic::do_not_recommend]
impl<T> Operand<T> for &T {
    fn lend<R>(self, to: impl FnOnce(&T) -> R) -> R {
        to(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T> Operand<Option<T>> for T {
    fn lend<R>(self, to: impl FnOnce(&Option<T>) -> R) -> R {
        to(&Some(self))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Operand<Option<T>> for &T {
    fn lend<R>(self, to: impl FnOnce(&Option<T>) -> R) -> R {
        to(&Some(self.clone()))
    }
}

macro_rules! texts {
    ($($text:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Operand<$text> for &str {
            fn lend<R>(self, to: impl FnOnce(&$text) -> R) -> R {
                to(&self.into())
            }
        }

        #[diagnostic::do_not_recommend]
        impl Operand<Option<$text>> for &str {
            fn lend<R>(self, to: impl FnOnce(&Option<$text>) -> R) -> R {
                to(&Some(self.into()))
            }
        }
    )*};
}

texts!(String, Box<str>, std::sync::Arc<str>);

/// An [`Operand<V>`], under a name that lets the error message mention the field `F`.
#[diagnostic::on_unimplemented(
    message = "`{F}` takes a value of type `{V}`, not `{Self}`",
    label = "expected `{V}`"
)]
#[doc(hidden)]
pub trait Fits<V, F> {
    fn lend<R>(self, to: impl FnOnce(&V) -> R) -> R;
}

#[diagnostic::do_not_recommend]
impl<T: Operand<V>, V, F> Fits<V, F> for T {
    fn lend<R>(self, to: impl FnOnce(&V) -> R) -> R {
        Operand::lend(self, to)
    }
}
