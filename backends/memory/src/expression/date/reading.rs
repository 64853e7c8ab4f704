//! Reads a date from text, by a format or as ISO 8601.

use atomdoc_core::{Error, Result};

use super::{
    calendar::{HOUR, Local, MINUTE, SECOND, Zone, parse_offset},
    format::{MONTHS, Piece},
    offset,
};

/// The parts of a date that a text has given so far, and the rest of the text.
#[derive(Default)]
pub(super) struct Reading<'a> {
    rest: &'a str,
    /// Year, month and day.
    date: [Option<i128>; 3],
    /// Year, week and day.
    iso_date: [Option<i128>; 3],
    /// Hour, minute, second and millisecond.
    time: [i128; 4],
    offset: Option<i128>,
}

impl<'a> Reading<'a> {
    pub fn by_format(text: &'a str, format: &[Piece]) -> Option<Self> {
        let mut reading = Self { rest: text, ..Self::default() };
        for piece in format {
            match *piece {
                Piece::Literal(character) => reading.skip(&[character]).then_some(())?,
                Piece::Specifier(letter) => reading.specifier(letter)?,
            }
        }
        reading.rest.is_empty().then_some(reading)
    }

    fn specifier(&mut self, letter: char) -> Option<()> {
        match letter {
            'Y' => self.date[0] = Some(self.number(1, 4)?),
            'm' => self.date[1] = Some(self.number(1, 2)?),
            'd' => self.date[2] = Some(self.number(1, 2)?),
            'G' => self.iso_date[0] = Some(self.number(1, 4)?),
            'V' => self.iso_date[1] = Some(self.number(1, 2).filter(|n| (1..=53).contains(n))?),
            'u' => self.iso_date[2] = Some(self.number(1, 1).filter(|n| (1..=7).contains(n))?),
            'H' => self.time[0] = self.number(1, 2)?,
            'M' => self.time[1] = self.number(2, 2)?,
            'S' => self.time[2] = self.number(2, 2)?,
            'L' => self.time[3] = self.fraction(3)?,
            'j' => {
                // The server counts from zero here, though it writes from one.
                let day = self.number(1, 3).filter(|day| *day <= 365)?;
                let date = Local::from_date(self.date[0]?, 1, day + 1);
                self.date = [date.year(), date.month(), date.day()].map(Some);
            }
            'b' | 'B' => {
                let word = self.take(usize::MAX, u8::is_ascii_alphabetic);
                let is_named = |name: &&str| {
                    word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3])
                };
                self.date[1] = Some(MONTHS.iter().position(is_named)? as i128 + 1);
            }
            'Z' => {
                let sign = if self.rest.starts_with('-') { -1 } else { 1 };
                self.skip(&['+', '-']).then_some(())?;
                self.offset = Some(sign * self.number(1, 4)? * MINUTE);
            }
            _ => {
                let (offset, rest) = offset::read(self.rest)?;
                (self.offset, self.rest) = (Some(offset), rest);
            }
        }
        Some(())
    }

    /// Reads ISO 8601. The server also guesses at dozens of other forms, so a text that could be
    /// one of them is refused as unsupported; one that cannot is no date.
    pub fn free(text: &'a str) -> Result<Option<Self>> {
        let mut reading = Self { rest: text.trim_ascii(), ..Self::default() };
        if reading.iso().is_some() && reading.rest.is_empty() {
            return Ok(Some(reading));
        }
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
        let lowered = text.to_ascii_lowercase();
        let has_month = MONTHS.iter().any(|name| lowered.contains(&name[..3].to_ascii_lowercase()));
        let could_be_date = match numbers.map(str::len).collect::<Vec<_>>()[..] {
            [] => false,
            [0..4] | [0..4, 0..4] => has_month || text.contains('@'),
            [4..7] => text.trim_ascii().len() > 6,
            _ => true,
        };
        match could_be_date {
            true => Err(Error::unsupported("$dateFromString of a form other than ISO 8601")),
            false => Ok(None),
        }
    }

    fn iso(&mut self) -> Option<()> {
        self.date[0] = Some(self.number(4, 4)?);
        for at in [1, 2] {
            self.skip(&['-', '/']).then_some(())?;
            self.date[at] = Some(self.number(1, 2)?);
        }
        if self.skip(&['T', 't', ' ']) {
            self.time[0] = self.number(1, 2)?;
            self.skip(&[':']).then_some(())?;
            self.time[1] = self.number(2, 2)?;
            if self.skip(&[':']) {
                self.time[2] = self.number(2, 2)?;
                if self.skip(&['.']) {
                    self.time[3] = self.fraction(9)?;
                }
            }
            self.skip(&[' ']);
        } else if self.rest.starts_with(['+', '-']) {
            return None;
        }
        if !self.rest.is_empty() {
            self.offset = Some(self.zone()?);
        }
        Some(())
    }

    fn zone(&mut self) -> Option<i128> {
        if !self.rest.starts_with(['+', '-']) {
            // Another single letter could be a part of one of the other forms.
            let name = self.take(4, u8::is_ascii_alphabetic);
            return offset::named(name).filter(|offset| name.len() > 1 || *offset == 0);
        }
        let (length, offset) = [6, 5, 3]
            .into_iter()
            .find_map(|length| Some((length, parse_offset(self.rest.get(..length)?)?)))?;
        self.rest = &self.rest[length..];
        Some(offset)
    }

    fn skip(&mut self, any: &[char]) -> bool {
        self.rest.strip_prefix(any).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, most: usize, is_wanted: fn(&u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take(most).take_while(is_wanted).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i128> {
        Some(self.take(most, u8::is_ascii_digit))
            .filter(|digits| digits.len() >= least)?
            .parse()
            .ok()
    }

    /// The digits after a decimal point, as milliseconds.
    fn fraction(&mut self, most: usize) -> Option<i128> {
        let digits = self.take(most, u8::is_ascii_digit);
        Some(digits.parse::<i128>().ok()? * 1000 / 10i128.pow(digits.len() as u32))
    }

    /// `None` for a date that is incomplete, does not exist, or has a zone besides the given one.
    pub fn instant(&self, zone: &Zone) -> Option<i64> {
        let day = match (self.date, self.iso_date) {
            ([Some(year), Some(month), Some(day)], [None, None, None]) => {
                let start = Local::from_date(year, month, day);
                (start.month() == month && start.day() == day).then_some(start)?
            }
            ([None, None, None], [Some(year), week, day]) => {
                Local::from_iso_date(year, week.unwrap_or(1), day.unwrap_or(1))
            }
            _ => return None,
        };
        let [hour @ 0..24, minute @ 0..60, second @ 0..60, millisecond] = self.time else {
            return None;
        };
        let local = Local(day.0 + hour * HOUR + minute * MINUTE + second * SECOND + millisecond);
        let instant = match self.offset {
            Some(offset) => zone.is_utc().then_some(local.0 - offset)?,
            None => zone.instant(local),
        };
        instant.try_into().ok()
    }
}
