//! Where the slot-based engine of MongoDB 8.3 departs from the classic one. The cases in
//! `slot-based.jsonl` pin it.

use super::{
    Rule,
    operands::{Check, Need, Operands, gives},
};
use crate::{
    expression::{Evaluated, call::Outcome, date, text},
    values::{Number, Value},
};

pub(super) const ONLY_CLASSIC: &str = "$allElementsTrue $arrayElemAt $avg $binarySize $bitAnd \
    $bitNot $bitOr $bitXor $convert $filter $first $firstN $getField $indexOfArray $last $lastN $log \
    $map $max $maxN $mergeObjects $min $minN $reduce $replaceAll $replaceOne $setField $size $slice \
    $split $stdDevPop $stdDevSamp $sum $toBool $toDate $toDecimal $toDouble $toInt $toLong \
    $toObjectId $toString $toUUID $type $unsetField $median $percentile";

const NO_NUMBER: i32 = 28765;

pub(super) const RULES: &[Rule] = &[
    Rule::new("$add", &[]).checking(add).pairwise(),
    Rule::new("$multiply", &[]).checking(multiply).pairwise(),
    Rule::new("$subtract", &[(14, 7157720)]),
    Rule::new("$divide", &[(2, 4848401), (14, 7157719)]),
    Rule::new("$mod", &[(16610, 4848403), (5733415, 4848403), (16611, 7157718)]),
    Rule::new("$abs", &[(NO_NUMBER, 7157700), (28680, 7157701)]),
    Rule::new("$ceil", &[(NO_NUMBER, 7157702)]),
    Rule::new("$floor", &[(NO_NUMBER, 7157703)]),
    Rule::new("$round $trunc", &[(51081, 5155300), (51080, 5155302)]).checking(round),
    Rule::new("$exp", &[(NO_NUMBER, 7157704)]),
    Rule::new("$ln", &[(NO_NUMBER, 7157705), (28766, 7157706)]),
    Rule::new("$log10", &[(NO_NUMBER, 7157707), (28761, 7157708)]),
    Rule::new("$sqrt", &[(NO_NUMBER, 7157709), (28714, 7157710)]),
    Rule::new("$pow", &[(28762, 5154200), (28763, 5154200), (28764, 5154201)]),
    Rule::new(
        "$sin $cos $tan $asin $acos $acosh $atanh",
        &[(NO_NUMBER, 7157802), (50989, 7157803)],
    ),
    Rule::new(
        "$atan $sinh $cosh $tanh $asinh $degreesToRadians $radiansToDegrees",
        &[(NO_NUMBER, 7157800)],
    ),
    Rule::new("$atan2", &[(51044, 7157801), (51045, 7157801)]).checking(any_null),
    Rule::new("$switch", &[(40066, 7158303)]).eager(0),
    Rule::new("$concatArrays", &[(28664, 7158000)]).checking(any_null),
    Rule::new("$sortArray", &[(2942504, 7158001)]),
    Rule::new("$reverseArray", &[(34435, 7158002)]),
    Rule::new("$zip", &[(34468, 5156500)]).eager(0),
    Rule::new("$in", &[(40081, 5153700)]),
    Rule::new("$range", &[(34444, 7157714), (34446, 7157715), (34448, 7157716), (34449, 7157717)])
        .checking(range),
    Rule::new("$setUnion $setIntersection $setDifference", &[]).checking(|it| {
        it.null(..)?;
        it.need_all(ARRAY, 7158101)
    }),
    Rule::new("$setEquals $setIsSubset", &[]).checking(|it| it.need_all(ARRAY, 7158100)),
    Rule::new("$anyElementTrue", &[(17041, 7158300)]),
    Rule::new("$bsonSize", &[(31393, 7158301)]),
    Rule::new("$objectToArray", &[(40390, 5153215)]),
    Rule::new("$arrayToObject", PAIR_CODES).checking(pairs),
    Rule::new("$concat", &[(16702, 7158201)]).checking(any_null),
    Rule::new("$toLower $toUpper $strcasecmp", &[(16007, 7158200)]),
    Rule::new("$strLenBytes", &[(34473, 5155800)]),
    Rule::new("$strLenCP", &[(34471, 5155900)]),
    Rule::new("$substr $substrBytes", &[(28656, 5155604), (28657, 5155605)])
        .checking(substring_by_bytes),
    Rule::new("$substrCP", &[(16007, 5155708)]).checking(substring_by_characters),
    Rule::new("$indexOfBytes $indexOfCP", &[]).checking(index_of),
    Rule::new("$trim $ltrim $rtrim", &[(50699, 5156302), (50700, 5156303)]),
    Rule::new("$regexMatch", REGEX_CODES).checking(|it| regex(it, false.into())),
    Rule::new("$regexFind", REGEX_CODES).checking(|it| regex(it, Evaluated::NULL)),
    Rule::new("$regexFindAll", REGEX_CODES).checking(|it| regex(it, Evaluated::array([]))),
    Rule::new("$tsSecond", &[(5687301, 7157900)]),
    Rule::new("$tsIncrement", &[(5687302, 7157901)]),
    Rule::new(
        "$year $month $dayOfMonth $dayOfYear $dayOfWeek $week $hour $minute $second $millisecond \
         $isoWeekYear $isoWeek $isoDayOfWeek",
        &[(16006, 5157904)],
    )
    .checking(date_part),
    Rule::new(
        "$dateToParts",
        &[(40517, 7157912), (40485, 7157913), (40521, 7157914), (16006, 7157915)],
    ),
    Rule::new("$dateFromParts", &[]).checking(date_from_parts),
    Rule::new("$dateAdd $dateSubtract", &[(5439013, 7157905), (9, 7157906), (5166405, 7157907)])
        .checking(|it| {
            it.null(..)?;
            zone_and_date(it, 7157902)
        }),
    Rule::new(
        "$dateDiff",
        &[(5439013, 7157923), (9, 7157924), (5439015, 7157925), (5439016, 7157926)],
    )
    .checking(|it| {
        null_in_span(it, 2)?;
        zone_and_date(it, 7157919)?;
        it.need(1, DATE, 7157922)
    }),
    Rule::new(
        "$dateTrunc",
        &[(5439017, 7157940), (5439018, 7157940), (5439015, 7157943), (5439016, 7157944)],
    )
    .checking(truncate),
    Rule::new("$dateToString", &[]).eager(3).checking(date_to_string),
    Rule::new("$dateFromString", &[(40684, 4997803), (40517, 4997807), (40485, 4997808)])
        .eager(3)
        .checking(date_from_string),
];

const PAIR_CODES: &[(i32, i32)] = &[
    (40386, 5153200),
    (40398, 5153201),
    (40396, 5153202),
    (40395, 5153204),
    (40397, 5153205),
    (40391, 5153208),
    (40392, 5153210),
    (40393, 5153212),
    (40394, 5153213),
];

const REGEX_CODES: &[(i32, i32)] = &[(51105, 5073403), (51109, 5073403), (51111, 5073402)];

const NUMBER: Need = ("a number", |value| value.is_number());
const INT: Need = ("a whole number of 32 bits", |value| int(value).is_some());
const WHOLE: Need = ("a whole number", |it| it.as_number().and_then(Number::exact_i64).is_some());
const NOT_NEGATIVE: Need = ("a number from 0", |value| value.as_number() >= Some(Number::Int(0)));
const STRING: Need = ("a string", |value| value.as_str().is_some());
const TEXT: Need = ("a string", |value| value.is_nullish() || text::coerce(value).is_some());
const WITHOUT_NUL: Need = ("a string without NUL", |string| !string.text().contains(&0));
const REGEX: Need = ("a regular expression", |value| value.as_regex().is_some());
const ARRAY: Need = ("an array", |value| value.as_array().is_some());
const PRESENT: Need = ("a value", |value| !value.is_nullish());
const DATE: Need = ("a date", |value| date::instant(value).is_some());
const ZONE: Need = ("a known time zone", |value| value.as_str().is_some_and(date::is_zone));
const UNIT: Need = ("a unit of time", |value| value.as_str().and_then(date::Unit::named).is_some());

fn int(value: Value<'_>) -> Option<i32> {
    value.as_number()?.exact_i32()
}

fn any_null(it: Operands<'_>) -> Check {
    it.null(..)
}

fn add(it: Operands<'_>) -> Check {
    it.null(..)?;
    it.need_all(("numbers or a date", |it| it.is_number() || it.as_date().is_some()), 7157723)?;
    let dates = it.at(..).filter(|operand| !operand.or_null().is_number());
    it.refuse(dates.count() > 1, "at most one date", 7157722)
}

fn multiply(it: Operands<'_>) -> Check {
    it.null(..)?;
    it.need_all(NUMBER, 7157721)
}

fn round(it: Operands<'_>) -> Check {
    it.null(..1)?;
    it.need(0, NUMBER, 5155300)?;
    it.null(..)?;
    it.need(1, ("a whole place from -20 to 100", |it| matches!(int(it), Some(-20..=100))), 5155301)
}

fn range(it: Operands<'_>) -> Check {
    (0..3).try_for_each(|at| {
        it.missing(at)?;
        it.need(at, NUMBER, 7157711 + at as i32)
    })
}

fn substring_by_bytes(it: Operands<'_>) -> Check {
    it.need(2, NUMBER, 5155602)?;
    let is_nan = it.is(1, ("NaN", |start| start.as_number().is_some_and(Number::is_nan)));
    it.refuse(!is_nan && !it.is(1, NOT_NEGATIVE), NOT_NEGATIVE.0, 5155603)?;
    it.need(0, TEXT, 5155608)?;
    gives(!(it.is(1, WHOLE) && it.is(2, WHOLE)), Evaluated::Missing)
}

fn substring_by_characters(it: Operands<'_>) -> Check {
    it.need(2, INT, 5155702)?;
    it.need(2, NOT_NEGATIVE, 5155703)?;
    it.need(1, INT, 5155700)?;
    it.need(1, NOT_NEGATIVE, 5155701)
}

fn index_of(it: Operands<'_>) -> Check {
    it.null(..1)?;
    it.need(0, STRING, 7158007)?;
    it.need(1, PRESENT, 7158008)?;
    it.need(1, STRING, 7158009)?;
    it.need(3, INT, 7158005)?;
    it.need(3, NOT_NEGATIVE, 7158006)?;
    it.need(2, INT, 7158003)?;
    it.need(2, NOT_NEGATIVE, 7158004)
}

fn regex(it: Operands<'_>, no_match: Evaluated<'static>) -> Check {
    const ONE_PLACE: &str = "its options in one place";
    let has_flags = it.is(1, ("flags", |it| it.as_regex().is_some_and(|it| !it.1.is_empty())));
    let is_compiled = it.0.is_constant(1) && (it.0.is_constant(2) || !it.0.has(2));
    it.refuse(is_compiled && has_flags && it.0.has(2), ONE_PLACE, 5073406)?;
    gives(!it.is(0, PRESENT), no_match.clone())?;
    it.need(0, STRING, 5073401)?;
    if is_compiled {
        return Ok(());
    }
    it.missing(1)?;
    gives(!it.is(1, PRESENT), no_match)?;
    let has_options = it.0.has(2) && it.is(2, PRESENT);
    if has_options {
        it.need(2, STRING, 5126603)?;
        it.need(2, WITHOUT_NUL, 5126604)?;
        let is_given = it.is(2, ("options", |options| !options.text().is_empty()));
        it.refuse(has_flags && is_given, ONE_PLACE, 5126605)?;
    }
    let is_text = it.is(1, STRING);
    if it.0.has(2) {
        let is_usable = is_text && it.missing(2).is_ok();
        return it.refuse(!is_usable, "a string for both the pattern and the options", 5073403);
    }
    it.refuse(!is_text && !it.is(1, REGEX), "a pattern", 5126601)?;
    it.refuse(is_text && !it.is(1, WITHOUT_NUL), WITHOUT_NUL.0, 5126602)
}

fn date_part(it: Operands<'_>) -> Check {
    if it.0.is_constant(1) {
        it.need(1, STRING, 5157900)?;
    }
    it.null(..)?;
    it.need(1, STRING, 5157902)?;
    if it.is(0, DATE) { Ok(()) } else { it.need(1, ZONE, 5157903) }
}

/// The three codes from `first` on are for the type of the zone, for its name, and for the date.
fn zone_and_date(it: Operands<'_>, first: i32) -> Check {
    it.need(3, STRING, first)?;
    it.need(3, ZONE, first + 1)?;
    it.need(0, DATE, first + 2)
}

/// The start of the week counts only if the unit is a week.
fn null_in_span(it: Operands<'_>, unit: usize) -> Check {
    let is_weekly = it.is(unit, ("a week", |unit| unit.as_str() == Some("week")));
    it.null(..4 + usize::from(is_weekly))
}

fn truncate(it: Operands<'_>) -> Check {
    null_in_span(it, 1)?;
    zone_and_date(it, 7157930)?;
    it.need(1, STRING, 7157935)?;
    it.need(1, UNIT, 7157936)
}

fn date_from_parts(it: Operands<'_>) -> Check {
    const ZONE_AT: usize = 10;
    const YEAR: Need = ("a year from 1 to 9999", |year| matches!(int(year), Some(1..=9999)));
    const SHORT: Need = ("parts of 16 bits", |part| matches!(int(part), Some(-32768..=32767)));
    if it.0.is_constant(ZONE_AT) {
        it.null(ZONE_AT..)?;
    }
    let mut given = (0..ZONE_AT).filter(|at| it.is(*at, PRESENT));
    given.try_for_each(|at| it.need(at, WHOLE, 7157917))?;
    gives(it.missing(ZONE_AT).is_err(), Evaluated::NULL)?;
    it.need(ZONE_AT, STRING, 7157918)?;
    it.null(..)?;
    (0..8).try_for_each(|at| it.need(at, if matches!(at, 0 | 3) { YEAR } else { SHORT }, 7157916))
}

/// A constant format is checked whatever the other operands are.
fn constant_format(it: Operands<'_>, specifiers: &str, no_string: i32) -> Check {
    match it.0.is_constant(1) {
        true => date::check_format(it.0, specifiers, no_string).map_err(Err),
        false => Ok(()),
    }
}

/// The operand at this position, which is evaluated only now.
fn fallback(it: Operands<'_>, at: usize) -> Outcome<'static> {
    Ok(it.0.optional(at)?.map_or(Evaluated::NULL, Evaluated::detach))
}

fn date_to_string(it: Operands<'_>) -> Check {
    constant_format(it, date::WRITTEN, 4997902)?;
    if !it.is(0, PRESENT) {
        return Err(fallback(it, 3));
    }
    it.null(..)?;
    it.need(0, DATE, 4997901)?;
    it.need(2, STRING, 4997907)?;
    it.need(2, ZONE, 4997908)?;
    date::check_format(it.0, date::WRITTEN, 4997903).map_err(|error| match error.code() {
        Some(4997903) => Err(error),
        _ => Err(error.with_code(4997904)),
    })
}

fn date_from_string(it: Operands<'_>) -> Check {
    const ON_ERROR: usize = 4;
    constant_format(it, date::READ, 4997802)?;
    match (it.is(0, PRESENT), it.is(0, STRING), it.0.has(ON_ERROR)) {
        (false, _, has_fallback) => Err(match fallback(it, 3) {
            Ok(Evaluated::Missing) if has_fallback => fallback(it, ON_ERROR),
            on_null => on_null,
        }),
        (_, false, true) => Err(fallback(it, ON_ERROR)),
        (_, false, false) => it.need(0, STRING, 241),
        (_, true, _) => it.null(..),
    }
}

/// The code for a pair of the wrong length depends on whether it starts with a name.
fn pairs(it: Operands<'_>) -> Check {
    let is_unnamed = |pair: Value<'_>| {
        pair.as_array()
            .and_then(|pair| pair.values().next())
            .is_some_and(|it| it.as_str().is_none())
    };
    let first = it.at(..).find_map(|pairs| pairs.or_null().as_array()?.values().next());
    it.refuse(first.is_some_and(is_unnamed), "pairs that start with a string", 5153204)
}
