use std::{any::TypeId, sync::OnceLock};

/// One value for each type that asks. A `static` in a generic function is shared by all its
/// instances, so the description of `Job<P>` is kept here for each `P`. Reading takes no lock.
pub struct PerType<V>(OnceLock<Box<Entry<V>>>);

struct Entry<V> {
    owner: TypeId,
    value: OnceLock<V>,
    next: PerType<V>,
}

impl<V> PerType<V> {
    #[expect(clippy::new_without_default, reason = "it is only ever a `static`")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get<T: 'static>(&self, make: fn() -> V) -> &V {
        self.slot(TypeId::of::<T>()).get_or_init(make)
    }

    fn slot(&self, owner: TypeId) -> &OnceLock<V> {
        let new = || Box::new(Entry { owner, value: OnceLock::new(), next: Self::new() });
        let entry = self.0.get_or_init(new);
        if entry.owner == owner { &entry.value } else { entry.next.slot(owner) }
    }
}
