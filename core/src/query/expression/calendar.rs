//! Hours, days, weeks and months, as text that sorts by time.

use super::{Expr, Expression, Term, Value, rules::Dated};

#[derive(Clone, Copy)]
pub(crate) enum Period {
    Hour,
    Day,
    Week,
    Month,
}

impl Period {
    /// MongoDB's word for it.
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// The text for the period that a date is in.
    pub(crate) fn name(self, date: Term, zone: &str) -> Term {
        let format = match self {
            Self::Hour => "%Y-%m-%dT%H:00",
            Self::Day => "%Y-%m-%d",
            Self::Week => "%G-W%V",
            Self::Month => "%Y-%m",
        };
        let zone = Term::literal(Ok(zone.into()));
        Term::object([("date", date), ("format", Term::word(format)), ("timezone", zone)])
            .apply("$dateToString")
    }

    /// The date at which the period of this [`name`](Self::name) starts in UTC.
    pub(crate) fn start(self, name: Term) -> Term {
        let (first_day, format) = match self {
            Self::Hour => ("", "%Y-%m-%dT%H:%M"),
            Self::Day => ("", "%Y-%m-%d"),
            Self::Week => ("-1", "%G-W%V-%u"),
            Self::Month => ("-01", "%Y-%m-%d"),
        };
        let text = Term::call("$concat", [name, Term::word(first_day)]);
        Term::object([("dateString", text), ("format", Term::word(format))])
            .apply("$dateFromString")
    }
}

pub(super) type Calendar<E> =
    Expr<<E as Expression>::Document, <<E as Expression>::Value as Dated>::Text>;

pub(super) fn calendar<E>(date: E, period: Period, zone: &str) -> Calendar<E>
where
    E: Expression<Value: Dated>,
{
    let Value { term, nullable, is_alias, .. } = date.expr().value;
    Expr::plain(Value { nullable, is_alias, ..period.name(term, zone).into() })
}
