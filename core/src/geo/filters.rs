//! The filters of a field that holds a place.
#![allow(missing_docs, reason = "applications never name these traits")]

use super::{Bounds, Circle, Geometry, LineString, Point, Polygon};
use crate::{
    check::{Filterable, Path, Plain},
    query::{Field, Filter, Node, Predicate, Step},
    value::{encode_value, raw},
};

#[diagnostic::on_unimplemented(
    message = "`{F}` is a `{Self}`, not a place",
    note = "store a place as a `Point`, a `LineString` or a `Polygon` of `atomdoc::geo`",
    note = "for a list of places, pick elements first with `.any()`; to index them, keep each in a struct"
)]
pub trait IsPlace<F> {
    type Shape;
}

macro_rules! places {
    ($($type:ty: $shape:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<F> IsPlace<F> for $type {
            type Shape = $shape;
        }
    )*};
}

places!(Point: Point, LineString: LineString, Polygon: Polygon);
places!(Option<Point>: Point, Option<LineString>: LineString, Option<Polygon>: Polygon);

#[diagnostic::on_unimplemented(
    message = "a `{S}` cannot be looked for within a `{Self}`",
    note = "`within` takes a `&Polygon` or a `Circle` and, for a point, also a map's `Bounds`"
)]
pub trait Region<S> {
    fn test(self, for_index: bool) -> Node;
}

#[diagnostic::do_not_recommend]
impl<S> Region<S> for &Polygon {
    fn test(self, _: bool) -> Node {
        against("$geoWithin", &self)
    }
}

#[diagnostic::do_not_recommend]
impl<S> Region<S> for Circle {
    fn test(self, _: bool) -> Node {
        Circle::test(self)
    }
}

#[diagnostic::do_not_recommend]
impl Region<Point> for Bounds {
    fn test(self, for_index: bool) -> Node {
        Bounds::test(self, for_index)
    }
}

fn against(operator: &'static str, shape: &impl Geometry) -> Node {
    let operand = encode_value(shape).and_then(|it| raw::single("$geometry", it.as_raw_bson_ref()));
    operand.map(|operand| Node::test("", operator, operand)).into()
}

impl<D, V, M: Path> Field<D, V, M> {
    /// Matches a place that lies wholly in a `&Polygon`, a [`Circle`] or a map's [`Bounds`]. A
    /// point on the border counts as inside.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// use atomdoc::geo::{Circle, Point};
    ///
    /// // Luigi is in Amsterdam, and Mario is 58 km away in Rotterdam.
    /// let amsterdam = Circle::new(Point::lng_lat(4.90, 52.38)?, 5000.0)?;
    /// assert_eq!(shops.count(Shop::LOCATION.within(amsterdam)).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$geoWithin")]
    pub fn within(self, region: impl Region<V::Shape>) -> Filter<D>
    where
        V: IsPlace<M>,
        M: Filterable + Plain,
    {
        let route = self.route();
        // `$elemMatch` takes only one test of a place.
        let test = region.test(!route.way().steps.last().is_some_and(Step::picks));
        Filter::new(Node::field(route, Predicate::Place(test)))
    }

    /// Matches a place that shares some ground with the shape. Two polygons that only touch do not.
    ///
    /// ```
    /// # atomdoc_sample::example!(shops => {
    /// use atomdoc::geo::{Point, Polygon};
    ///
    /// // Luigi is in Amsterdam, and Mario is 58 km away in Rotterdam.
    /// let at = Point::lng_lat;
    /// let amsterdam = Polygon::new([at(4.8, 52.3)?, at(5.0, 52.3)?, at(4.9, 52.5)?])?;
    /// assert_eq!(shops.count(Shop::LOCATION.intersects(&amsterdam)).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$geoIntersects")]
    pub fn intersects(self, shape: impl Geometry) -> Filter<D>
    where
        V: IsPlace<M>,
        M: Filterable + Plain,
    {
        Filter::new(Node::field(self.route(), Predicate::Place(against("$geoIntersects", &shape))))
    }
}
