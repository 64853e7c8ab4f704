//! Adding, counting and truncating to units of time.

use atomdoc_core::Result;

use super::{
    calendar::{DAY, HOUR, Local, MINUTE, SECOND},
    checked_date, date_of, is_checked_early, zone,
};
use crate::{
    expression::{
        Evaluated,
        call::{Args, Named, Operator, Outcome, Prepared, Signature, or_null},
    },
    values::Value,
};

const MOVE: Signature = Signature::Named(Named::new(
    (5166400, 5166401),
    &[("startDate", 5166402), ("unit", 5166402), ("amount", 5166402)],
    &["timezone"],
));
const BETWEEN: Signature = Signature::Named(Named::new(
    (5166301, 5166302),
    &[("startDate", 5166303), ("endDate", 5166304), ("unit", 5166305)],
    &["timezone", "startOfWeek"],
));
const BIN: Signature = Signature::Named(Named::new(
    (5439007, 5439008),
    &[("date", 5439009), ("unit", 5439010)],
    &["binSize", "timezone", "startOfWeek"],
));

pub(super) const ADD: Operator =
    Operator::new("$dateAdd", MOVE, |args| add(args, 1)).prepare(check_move);
pub(super) const SUBTRACT: Operator =
    Operator::new("$dateSubtract", MOVE, |args| add(args, -1)).prepare(check_move);
pub(super) const DIFFERENCE: Operator =
    Operator::new("$dateDiff", BETWEEN, difference).prepare(check_between);
pub(super) const TRUNCATE: Operator = Operator::new("$dateTrunc", BIN, truncate).prepare(check_bin);

// Where all four keep these operands.
const ZONE: usize = 3;
const START_OF_WEEK: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Milliseconds(i128),
    Days(i128),
    Months(i128),
}

const WEEK: Unit = Unit::Days(7);

fn unit(args: Args<'_>, name: &Evaluated<'_>) -> Result<Unit> {
    let unit = Unit::named(args.string(name, 5439013)?);
    unit.ok_or_else(|| args.needs(9, "a unit from `millisecond` to `year`"))
}

impl Unit {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "millisecond" => Self::Milliseconds(1),
            "second" => Self::Milliseconds(SECOND),
            "minute" => Self::Milliseconds(MINUTE),
            "hour" => Self::Milliseconds(HOUR),
            "day" => Self::Days(1),
            "week" => WEEK,
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return None,
        })
    }

    /// Its length in UTC, if that is always the same.
    pub fn milliseconds(self) -> Option<i64> {
        (!matches!(self, Self::Months(_))).then(|| self.add_in_utc(0, 1))?
    }

    /// `None` if the result is no date.
    pub fn add_in_utc(self, date: i64, amount: i64) -> Option<i64> {
        self.add(Local(date.into()), amount.into()).0.try_into().ok()
    }

    fn add(self, local: Local, amount: i128) -> Local {
        match self {
            Self::Milliseconds(length) => Local(local.0 + amount * length),
            Self::Days(length) => Local(local.0 + amount * length * DAY),
            Self::Months(length) => {
                let month = Local::from_date(local.year(), local.month() + amount * length, 1);
                let days = local.day().min(month.days_in_month()) - 1;
                Local(month.0 + days * DAY + local.time_of_day())
            }
        }
    }
}

/// The first day of January 2000 that starts a unit, as days since the epoch.
fn first_day(args: Args<'_>, unit: Unit) -> Result<Option<i128>> {
    // January 1st was a Saturday.
    const DAYS: [&str; 7] =
        ["saturday", "sunday", "monday", "tuesday", "wednesday", "thursday", "friday"];
    let new_year = Local::from_date(2000, 1, 1).days();
    if unit != WEEK {
        return Ok(Some(new_year));
    }
    let name = args.optional(START_OF_WEEK)?.unwrap_or("sunday".into());
    if name.present().is_none() {
        return Ok(None);
    }
    let name = args.string(&name, 5439015)?.to_ascii_lowercase();
    let day = DAYS.iter().position(|day| name == *day || name == day[..3]);
    Ok(Some(new_year + day.ok_or_else(|| args.needs(5439016, "a day of the week"))? as i128))
}

fn whole(value: Value<'_>) -> Option<i128> {
    value.as_number()?.exact_i64().map(i128::from)
}

fn bin_size(args: Args<'_>, size: &Evaluated<'_>) -> Result<i128> {
    match args.typed(size, whole, 5439017, "a whole number for `binSize`")? {
        ..=0 => Err(args.needs(5439018, "a `binSize` above zero")),
        size => Ok(size),
    }
}

type Check = fn(Args<'_>, usize) -> Result<()>;

const UNIT_CHECK: Check = |args, at| unit(args, &args.get(at)?).map(drop);
const WEEK_CHECK: Check = |args, _| first_day(args, WEEK).map(drop);
const ZONE_CHECK: Check = |args, at| zone(args, at).map(drop);
const SIZE_CHECK: Check = |args, at| bin_size(args, &args.get(at)?).map(drop);

/// Checks the constant operands. One that is null makes the result null, even if it is not needed.
fn check(args: Args<'_>, checks: &[(usize, Check)]) -> Result<Prepared> {
    for &(at, check) in checks.iter().filter(|(at, _)| is_checked_early(args, *at)) {
        match args.get(at)?.present() {
            Some(_) => check(args, at)?,
            None => return Ok(Prepared::Null),
        }
    }
    Ok(Prepared::Nothing)
}

fn check_move(args: Args<'_>) -> Result<Prepared> {
    check(args, &[(1, UNIT_CHECK), (ZONE, ZONE_CHECK)])
}

fn check_between(args: Args<'_>) -> Result<Prepared> {
    check(args, &[(2, UNIT_CHECK), (START_OF_WEEK, WEEK_CHECK), (ZONE, ZONE_CHECK)])
}

fn check_bin(args: Args<'_>) -> Result<Prepared> {
    check(
        args,
        &[(1, UNIT_CHECK), (START_OF_WEEK, WEEK_CHECK), (ZONE, ZONE_CHECK), (2, SIZE_CHECK)],
    )
}

fn add(args: Args<'_>, sign: i128) -> Outcome<'_> {
    let start = or_null!(args.present(0)?);
    let name = or_null!(args.present(1)?);
    let unit = unit(args, &name)?;
    let amount = or_null!(args.present(2)?);
    let zone = or_null!(zone(args, ZONE)?);
    let start = date_of(args, &start, 5166403)?;
    let amount = sign * args.typed(&amount, whole, 5166405, "a whole number for `amount`")?;
    if amount > i64::MAX.into() {
        return Err(args.needs(6045000, "an amount that can be negated"));
    }
    // The server refuses an amount that is longer than all of time before it adds.
    let limit = match unit {
        Unit::Milliseconds(1) => i128::MAX,
        Unit::Milliseconds(length) => ALL_YEARS * 366 * DAY / length,
        Unit::Days(length) => ALL_YEARS * 366 / length,
        Unit::Months(length) => ALL_YEARS * 12 / length,
    };
    if amount.abs() >= limit {
        return Err(args.needs(5976500, "a smaller amount"));
    }
    let local = zone.local(start);
    // A time that the clocks showed twice is read with the offset of the start.
    let instant = |target: Local| match target.0 - (local.0 - start) {
        same_offset if zone.local(same_offset).0 == target.0 => same_offset,
        _ => zone.instant(target),
    };
    let moved = match unit {
        Unit::Milliseconds(length) => start + amount * length,
        _ => instant(unit.add(local, amount)),
    };
    checked_date(args, moved, if unit == Unit::Milliseconds(1) { 159 } else { 5166406 })
}

const ALL_YEARS: i128 = 584_942_418;

fn months_since_2000(local: Local) -> i128 {
    (local.year() - 2000) * 12 + local.month() - 1
}

/// Counts the boundaries of the unit that lie between the dates.
fn difference(args: Args<'_>) -> Outcome<'_> {
    let start = or_null!(args.present(0)?);
    let end = or_null!(args.present(1)?);
    let name = or_null!(args.present(2)?);
    let unit = unit(args, &name)?;
    let first_day = or_null!(first_day(args, unit)?);
    let zone = or_null!(zone(args, ZONE)?);
    let (start, end) = (date_of(args, &start, 5166307)?, date_of(args, &end, 5166307)?);
    let (from, to) = (zone.local(start), zone.local(end));
    let crossed = |from: i128, to: i128, length| to.div_euclid(length) - from.div_euclid(length);
    let count = i64::try_from(match unit {
        Unit::Milliseconds(length) => {
            let clock_change = (to.0 - end) - (from.0 - start);
            crossed(from.0, to.0, length) - clock_change / length
        }
        Unit::Days(length) => crossed(from.days() - first_day, to.days() - first_day, length),
        Unit::Months(length) => crossed(months_since_2000(from), months_since_2000(to), length),
    });
    Ok(count.map_err(|_| args.needs(5166308, "a result that fits a long"))?.into())
}

/// Bins are counted from the start of 2000 in the zone.
fn truncate(args: Args<'_>) -> Outcome<'_> {
    let date = or_null!(args.present(0)?);
    let size = args.optional(2)?.unwrap_or(1.into());
    or_null!(size.present());
    let size = bin_size(args, &size)?;
    let name = or_null!(args.present(1)?);
    let unit = unit(args, &name)?;
    let first_day = or_null!(first_day(args, unit)?);
    let zone = or_null!(zone(args, ZONE)?);
    let date = date_of(args, &date, 5166307)?;
    let floor = |value: i128, origin: i128, length: i128| {
        value - (value - origin).rem_euclid(length * size)
    };
    let start = match unit {
        Unit::Milliseconds(length) if length * size > i64::MAX.into() => {
            return Err(args.needs(5439002, "a smaller `binSize`"));
        }
        Unit::Milliseconds(length) => floor(date, zone.instant(Local(first_day * DAY)), length),
        _ if size > 100_000_000_000 => return Err(args.needs(5439006, "a smaller `binSize`")),
        Unit::Days(length) => {
            zone.instant(Local(floor(zone.local(date).days(), first_day, length) * DAY))
        }
        Unit::Months(length) => {
            let months = floor(months_since_2000(zone.local(date)), 0, length);
            zone.instant(Local::from_date(2000, months + 1, 1))
        }
    };
    checked_date(args, start, 5439004)
}
