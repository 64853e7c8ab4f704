//! Splits the rows after a position into stretches. A stretch is a run of rows that one range of an
//! index gives in order. Each gets its own query, because a server that is given their `$or` often
//! reads the whole index.
//!
//! An index puts a missing value first, but the sort wants it where the field's default goes. So a
//! key with a default gives three stretches: before the default, equal to it or missing, and after
//! it.

use std::cmp::Ordering;

use bson::RawBson;

use super::position::{Position, SortValue};
use crate::{
    query::{Node, Order, Route},
    shape::Shape,
};

/// Rows that follow each other in a sort.
#[derive(Clone)]
pub(super) struct Stretch {
    pub(super) filter: Node,
    /// How many of the sort's first keys are equal in all its rows. None of the rows lacks the next
    /// key.
    pub(super) tied: usize,
    /// Whether one of those equal keys is stored in some rows and missing in others. The server
    /// must then not sort by it, or it would separate them.
    pub(super) merges: bool,
}

impl Stretch {
    pub(super) fn all() -> Self {
        Self { filter: Node::Everything, tied: 0, merges: false }
    }

    pub(super) fn and(&self, condition: Node) -> Self {
        Self { filter: self.filter.clone().and(condition), ..*self }
    }
}

/// A sort, with the default of each key that has one.
pub(super) struct Keys {
    pub(super) order: Order,
    defaults: Vec<Option<SortValue>>,
}

impl Keys {
    /// Takes each key as it is stored.
    pub(super) fn stored(order: Order) -> Self {
        Self { defaults: order.keys.iter().map(|_| None).collect(), order }
    }

    /// Gives `None` unless each key that has a default is a top-level scalar, whose default can be
    /// compared with `from` without asking the database.
    pub(super) fn with_defaults(order: &Order, from: Option<&Position>) -> Option<Self> {
        let default = |at: usize, route: &Route| {
            let way = route.way();
            let is_plain =
                way.is_top_level() && !way.is_aliased() && matches!(way.shape(), Shape::Scalar(_));
            let default = SortValue::new(way.default().filter(|_| is_plain)?.as_raw_bson_ref())?;
            from.is_none_or(|from| from.0[at].compare(&default).is_some()).then_some(default)
        };
        let defaults = order.keys.iter().enumerate().map(|(at, (path, _))| {
            let route = order.route_of(path).filter(|_| path != "_id");
            route.map_or(Some(None), |route| default(at, route).map(Some))
        });
        Some(Self { order: order.clone(), defaults: defaults.collect::<Option<_>>()? })
    }

    /// The paths that have a default, after the one that orders this stretch.
    pub(super) fn later_defaulted(&self, stretch: &Stretch) -> impl Iterator<Item = &str> {
        let later = self.order.keys.iter().zip(&self.defaults).skip(stretch.tied + 1);
        later.filter(|(_, default)| default.is_some()).map(|((path, _), _)| &**path)
    }

    /// The rows that tie with the position in its first `count` keys.
    pub(super) fn tied_with(&self, position: &Position, count: usize) -> Stretch {
        position.0[..count].iter().fold(Stretch::all(), |stretch, value| self.tie(&stretch, value))
    }

    /// The rows of the stretch that have this value in its next key.
    pub(super) fn tie(&self, stretch: &Stretch, value: &SortValue) -> Stretch {
        let default = self.defaults[stretch.tied].as_ref();
        let merges = default.is_some_and(|it| value.compare(it) == Some(Ordering::Equal));
        let values = [value.stored.clone()].into_iter().chain(merges.then_some(RawBson::Null));
        let equal = Node::one_of(self.order.keys[stretch.tied].0.clone(), values.collect());
        Stretch { tied: stretch.tied + 1, merges: stretch.merges || merges, ..stretch.and(equal) }
    }

    /// The rows after a position, the nearest first.
    pub(super) fn beyond(&self, from: &Position) -> Vec<Stretch> {
        let values = from.0.iter().enumerate().rev();
        values.flat_map(|(at, value)| self.cut(self.tied_with(from, at), Some(value))).collect()
    }

    /// Splits rows that tie in their first keys into stretches, in the order of the next key. With
    /// `from`, it leaves out the rows up to that value.
    pub(super) fn cut(&self, tie: Stretch, from: Option<&SortValue>) -> Vec<Stretch> {
        let (path, descending) = &self.order.keys[tie.tied];
        let after = |value: Option<&SortValue>| {
            value.map_or(Some(Node::Everything), |value| value.after(path, *descending))
        };
        let Some(default) = &self.defaults[tie.tied] else {
            return Vec::from_iter(after(from).map(|range| tie.and(range)));
        };
        let stored = |range: Option<Node>| {
            let is_stored = Node::equal(path.clone(), RawBson::Null).negated();
            Vec::from_iter(range.map(|range| tie.and(range.and(is_stored))))
        };
        let earlier = if *descending { Ordering::Greater } else { Ordering::Less };
        if from.is_some_and(|from| from.compare(default) != Some(earlier)) {
            return stored(after(from));
        }
        let before = after(from).zip(default.after(path, !descending)).map(|(a, b)| a.and(b));
        let at = self.cut(self.tie(&tie, default), None);
        [stored(before), at, stored(after(Some(default)))].concat()
    }
}
