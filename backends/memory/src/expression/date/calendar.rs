//! Time zones and the calendar, over all of BSON's 584 million years.

use atomdoc_core::{Error, Result};
use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime, Time, date},
    tz::{AmbiguousOffset, TimeZone},
};

pub(super) const SECOND: i128 = 1000;
pub(super) const MINUTE: i128 = 60 * SECOND;
pub(super) const HOUR: i128 = 60 * MINUTE;
pub(super) const DAY: i128 = 24 * HOUR;

/// The calendar repeats every 400 years, weekdays included. jiff knows only 20,000 years, so a
/// date is moved by whole cycles to near the epoch.
const CYCLE_YEARS: i128 = 400;
const CYCLE_DAYS: i128 = 146_097;
const EPOCH: Date = date(1970, 1, 1);

/// The bundled zones that no supported server knows, because its rules are from 2024.
const NEWER_ZONES: &[&str] = &["America/Coyhaique"];

/// What a wall clock shows, as milliseconds since it showed the start of 1970.
#[derive(Debug, Clone, Copy)]
pub(super) struct Local(pub i128);

impl Local {
    /// The start of a day. A month or a day out of range carries over.
    pub fn from_date(year: i128, month: i128, day: i128) -> Self {
        let years = year - 1970 + (month - 1).div_euclid(12);
        let month = (month - 1).rem_euclid(12) + 1;
        let first = date(1970 + years.rem_euclid(CYCLE_YEARS) as i16, month as i8, 1);
        let days = years.div_euclid(CYCLE_YEARS) * CYCLE_DAYS + day - 1;
        Self(first.duration_since(EPOCH).as_millis() + days * DAY)
    }

    /// The start of a day of an ISO week. A week or a day out of range carries over.
    pub fn from_iso_date(year: i128, week: i128, day: i128) -> Self {
        let in_first_week = Self::from_date(year, 1, 4);
        Self(in_first_week.0 + ((week - 1) * 7 + day - in_first_week.iso_weekday()) * DAY)
    }

    pub fn days(self) -> i128 {
        self.0.div_euclid(DAY)
    }

    pub fn time_of_day(self) -> i128 {
        self.0.rem_euclid(DAY)
    }

    /// The date moved into the cycle that starts in 1970.
    fn date(self) -> Date {
        let hours = self.days().rem_euclid(CYCLE_DAYS) as i64 * 24;
        EPOCH.saturating_add(SignedDuration::from_hours(hours))
    }

    fn moved_years(self) -> i128 {
        self.days().div_euclid(CYCLE_DAYS) * CYCLE_YEARS
    }

    pub fn year(self) -> i128 {
        self.moved_years() + i128::from(self.date().year())
    }

    pub fn month(self) -> i128 {
        self.date().month().into()
    }

    pub fn day(self) -> i128 {
        self.date().day().into()
    }

    pub fn days_in_month(self) -> i128 {
        self.date().days_in_month().into()
    }

    pub fn hour(self) -> i128 {
        self.time_of_day() / HOUR
    }

    pub fn minute(self) -> i128 {
        self.time_of_day() % HOUR / MINUTE
    }

    pub fn second(self) -> i128 {
        self.time_of_day() % MINUTE / SECOND
    }

    pub fn millisecond(self) -> i128 {
        self.time_of_day() % SECOND
    }

    pub fn day_of_year(self) -> i128 {
        self.date().day_of_year().into()
    }

    /// From 1 for Sunday.
    pub fn weekday(self) -> i128 {
        self.date().weekday().to_sunday_one_offset().into()
    }

    /// From 1 for Monday.
    pub fn iso_weekday(self) -> i128 {
        self.date().weekday().to_monday_one_offset().into()
    }

    /// Week 1 starts on the year's first Sunday.
    pub fn week(self) -> i128 {
        (self.day_of_year() + 7 - self.weekday()) / 7
    }

    pub fn iso_week(self) -> i128 {
        self.date().iso_week_date().week().into()
    }

    pub fn iso_year(self) -> i128 {
        self.moved_years() + i128::from(self.date().iso_week_date().year())
    }
}

#[derive(Debug, Clone)]
pub(super) enum Zone {
    /// Milliseconds ahead of UTC.
    Fixed(i128),
    Named(TimeZone),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// An Olson name in its exact case, or an offset.
    pub fn parse(name: &str) -> Result<Self> {
        let is_known =
            |zone: &TimeZone| zone.iana_name() == Some(name) && !NEWER_ZONES.contains(&name);
        let named = || TimeZone::get(name).ok().filter(is_known);
        let zone = parse_offset(name).map(Self::Fixed).or_else(|| named().map(Self::Named));
        zone.ok_or_else(|| Error::server(40485, format!("`{name}` is not a time zone")))
    }

    pub fn is_utc(&self) -> bool {
        match self {
            Self::Fixed(offset) => *offset == 0,
            Self::Named(zone) => zone.iana_name() == Some("UTC"),
        }
    }

    pub fn local(&self, instant: i128) -> Local {
        Local(match self {
            Self::Fixed(offset) => instant + offset,
            Self::Named(zone) => {
                let at = Timestamp::from_millisecond(within_known_years(instant));
                instant + i128::from(zone.to_offset(at.unwrap_or_default()).seconds()) * SECOND
            }
        })
    }

    /// A time that the clocks skipped is read with the offset from before the change. One that
    /// they showed twice is the second.
    pub fn instant(&self, local: Local) -> i128 {
        let zone = match self {
            Self::Fixed(offset) => return local.0 - offset,
            Self::Named(zone) => zone,
        };
        let since_epoch = SignedDuration::from_millis(within_known_years(local.0));
        let shown = DateTime::from_parts(EPOCH, Time::midnight()).saturating_add(since_epoch);
        let offset = match zone.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, .. } => before,
            AmbiguousOffset::Fold { after, .. } => after,
        };
        local.0 - i128::from(offset.seconds()) * SECOND
    }
}

/// A time to which the same rules of a zone apply, and which jiff can hold.
fn within_known_years(time: i128) -> i64 {
    const CYCLE: i128 = CYCLE_DAYS * DAY;
    (if time > 2 * CYCLE { time % CYCLE + CYCLE } else { time.max(-CYCLE) }) as i64
}

/// Reads `+hh`, `+hhmm` or `+hh:mm`.
pub(super) fn parse_offset(text: &str) -> Option<i128> {
    let (sign, digits) = match *text.as_bytes() {
        [sign, a, b] => (sign, [a, b, b'0', b'0']),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, [a, b, c, d]),
        _ => return None,
    };
    let [a, b, c, d] = digits.map(|digit| char::from(digit).to_digit(10).map(i128::from));
    let offset = (a? * 10 + b?) * HOUR + (c? * 10 + d?) * MINUTE;
    match sign {
        b'+' => Some(offset),
        b'-' => Some(-offset),
        _ => None,
    }
}
