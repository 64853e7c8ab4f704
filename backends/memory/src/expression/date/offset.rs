//! The offset from UTC in the text of a date, as digits or as the abbreviation of a zone.

use super::calendar::{HOUR, MINUTE, SECOND};

/// Each offset, then the abbreviations that a server takes for it, whatever else they can mean.
const ABBREVIATIONS: &str = "\
    -1100 SST -1000 AHST BDT HST -0930 HDT HPT HWT -0900 AHDT AKST YST -0800 AKDT PST YDT YPT YWT \
    -071728 EMT -0700 MST PDT PPT PWT YDDT -0600 CST MDT MPT MWT PDDT -053613 SJMT -052936 HMT \
    -0514 QMT -0500 CDT CPT CWT EST MDDT -0449 PPMT -0440 SDMT -041648 CMT -040420 FFMT -0400 AST \
    CDDT EDT EPT EWT -035829 BMT -035124 SMT -035040 AMT -034036 PMT -0330 NST -0300 ADT APT AWT \
    EDDT -023052 NDT -0230 NPT NWT -0200 ADDT -0130 NDDT -010736 FMT -002521 DMT +0000 GMT UCT \
    UTC WET +0100 BST CET MET WAT WEST +0124 WMT +013536 KMT +013634 RMT +0200 BDST CAT CEST EET \
    IST MEST SAST WAST WEMT +022040 JMT +023017 MMT +023634 LST +025911 TBMT +0300 CEMT EAT EEST \
    IDT MSK +032544 TMT +0400 IDDT MSD +043119 MDST +0500 PKT +0600 PKST +065705 IMT +0700 WIB \
    +070630 PLMT +0800 AWST HKT WITA +0830 KST +0900 AWDT HKST JST WIT +0930 ACST CAST +1000 AEST \
    CHST GST JDT KDT +1030 ACDT +1100 AEDT GDT +1130 NZMT +1200 NZST +1300 NZDT";

/// The military zones, from twelve hours behind UTC to twelve ahead.
const LETTERS: &str = "YXWVUTSRQPONZABCDEFGHIKLM";

/// What `%z` reads: the offset in milliseconds, and the rest of the text.
pub(super) fn read(text: &str) -> Option<(i128, &str)> {
    let text = text.trim_start_matches([' ', '\t', '(']);
    let text = text.strip_prefix("GMT").filter(|it| it.starts_with(['+', '-'])).unwrap_or(text);
    let (offset, rest) = match text.strip_prefix(['+', '-']) {
        Some(digits) => {
            let rest = digits.trim_start_matches(|it: char| it.is_ascii_digit() || it == ':');
            (signed(&text[..text.len() - rest.len()])?, rest)
        }
        None => {
            let (name, rest) = text.split_at(text.find([' ', ')']).unwrap_or(text.len()));
            (named(name)?, rest)
        }
    };
    Some((offset, rest.trim_start_matches(')')))
}

pub(super) fn named(name: &str) -> Option<i128> {
    if name.len() == 1 {
        return Some((LETTERS.find(&name.to_ascii_uppercase())? as i128 - 12) * HOUR);
    }
    let words = ABBREVIATIONS.rsplit(' ');
    words.skip_while(|word| !word.eq_ignore_ascii_case(name)).skip(1).find_map(signed)
}

fn signed(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['+', '-'])?;
    let parts = match digits.len() {
        3..=5 | 8 if digits.contains(':') => digits.split(':').collect(),
        1 | 2 => vec![digits],
        length @ (3 | 4) => vec![&digits[..length - 2], &digits[length - 2..]],
        6 => vec![&digits[..2], &digits[2..4], &digits[4..]],
        _ => return None,
    };
    let part = |(part, unit): (&str, i128)| Some(i128::from(part.parse::<u8>().ok()?) * unit);
    let offset: i128 =
        parts.into_iter().zip([HOUR, MINUTE, SECOND]).map(part).sum::<Option<_>>()?;
    Some(if text.starts_with('-') { -offset } else { offset })
}
