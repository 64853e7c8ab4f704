//! Decides what each document is: sound, drifted or undecodable.

use std::{num::NonZero, panic::resume_unwind, thread};

use bson::{RawBson, RawDocument, RawDocumentBuf, UuidRepresentation, spec::ElementType as Kind};

use super::{AuditReport, Problem};
use crate::{
    error::Result,
    model::{Model, decode_as_stored},
    shape::{Fate, Finding, Shape, Survey},
    value::{Notes, encode_document, framing::fields},
};

/// Judging is more work than reading, so it is shared among up to this many threads.
const MAX_THREADS: usize = 4;

/// Fewer documents are not worth a thread.
const LEAST_SHARE: usize = 200;

pub(super) struct Judge {
    shape: Shape,
    /// Decodes a document, and gives what the value encodes to, if it does.
    round_trip: fn(&RawDocument) -> Result<Option<RawDocumentBuf>>,
    pub(super) uuids: Option<UuidRepresentation>,
    threads: usize,
}

pub(super) enum Verdict {
    Sound,
    /// With the document as atomdoc would store it.
    Drifted(RawDocumentBuf),
    Undecodable,
}

impl Judge {
    pub(super) fn of<D: Model>() -> Self {
        Self {
            shape: D::shape(),
            round_trip: |document| {
                Ok(encode_document(&decode_as_stored::<D>(document)?, &Notes::default()).ok())
            },
            uuids: None,
            threads: thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS),
        }
    }

    /// The document's own fields that name a variant, and so decide what its other fields mean.
    pub(super) fn tags(&self) -> Vec<&'static str> {
        let fields = self.shape.structs().flat_map(|info| &info.fields);
        let flattened = fields.filter(|field| field.is_flattened).map(|field| &field.shape);
        flattened.chain([&self.shape]).filter_map(|shape| shape.as_enum()?.tag).collect()
    }

    pub(super) fn judge_all(&self, documents: &[RawDocumentBuf]) -> Vec<(Verdict, Vec<Finding>)> {
        let judge =
            |share: &[RawDocumentBuf]| Vec::from_iter(share.iter().map(|it| self.judge(it)));
        let mut shares = documents.chunks(documents.len().div_ceil(self.threads).max(LEAST_SHARE));
        thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others = Vec::from_iter(shares.map(|share| scope.spawn(move || judge(share))));
            let mut judged = judge(own);
            for other in others {
                judged.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            }
            judged
        })
    }

    pub(super) fn judge(&self, document: &RawDocument) -> (Verdict, Vec<Finding>) {
        let again = (self.round_trip)(document);
        if let Ok(Some(own)) = &again
            && agrees(&self.shape, Kind::EmbeddedDocument, document.as_bytes(), own.as_bytes())
        {
            return (Verdict::Sound, Vec::new());
        }
        let mut survey = Survey::thorough(self.uuids);
        let mended = match survey.mend(&self.shape, document.into()) {
            Some(RawBson::Document(mended)) => Some(mended),
            _ => None,
        };
        let (mut findings, own) = (survey.findings, mended.as_deref().unwrap_or(document));
        if findings.iter().all(|it| it.fate != Fate::Undecodable) {
            match mended.as_deref().map_or(again, self.round_trip) {
                Ok(_) => return (mended.map_or(Verdict::Sound, Verdict::Drifted), findings),
                Err(error) => findings = self.shape.faults(own, &error),
            }
        }
        findings.retain(|it| it.fate == Fate::Undecodable);
        (Verdict::Undecodable, findings)
    }
}

/// Whether a stored value is what atomdoc would store, apart from unknown fields and the order of
/// fields. Most documents are, and this is several times quicker than a survey.
fn agrees(shape: &Shape, kind: Kind, stored: &[u8], own: &[u8]) -> bool {
    if stored == own || !matches!(kind, Kind::Array | Kind::EmbeddedDocument) {
        return stored == own;
    }
    let mut unmatched = Vec::from_iter(fields(own));
    // The next one is then mostly the last.
    unmatched.reverse();
    let mut take = |name, shape, kind, value| {
        let at = unmatched.iter().rposition(|(own, ..)| *own == name)?;
        let (_, own_kind, own) = unmatched.remove(at);
        Some(kind == own_kind && agrees(shape, kind, value, own))
    };
    let all_agree = match (kind, shape.present(), shape.as_struct()) {
        (Kind::Array, Shape::List(item), _) => {
            fields(stored).all(|(at, kind, value)| take(at, item, kind, value) == Some(true))
        }
        (Kind::EmbeddedDocument, _, Some(info)) if info.open().next().is_none() => fields(stored)
            .all(|(name, kind, value)| {
                match info.named().find(|field| field.names().any(|it| it.as_bytes() == name)) {
                    Some(field) => take(name, &field.shape, kind, value) == Some(true),
                    None => true,
                }
            }),
        _ => false,
    };
    all_agree && unmatched.is_empty()
}

impl AuditReport {
    pub(super) fn count(
        &mut self,
        document: &RawDocument,
        verdict: &Verdict,
        findings: Vec<Finding>,
    ) {
        self.checked += 1;
        match verdict {
            Verdict::Sound => return,
            Verdict::Drifted(_) => self.drifted += 1,
            Verdict::Undecodable => self.undecodable += 1,
        }
        let problem = |fate| match fate {
            Fate::Found => Problem::Drifted,
            Fate::Refused => Problem::Unreadable,
            Fate::Undecodable => Problem::Undecodable,
        };
        let findings = findings.into_iter().map(|it| (it.label, problem(it.fate), it.stored));
        self.add(document, findings.collect());
    }
}
