//! The bytes of requests and replies. `None` always means that a request is malformed.

use std::ffi::CStr;

use atomdoc_core::{
    Error,
    backend::{MAX_COMMAND_BYTES, MAX_COMMAND_DEPTH, check_bson},
};
use bson::{RawDocument, RawDocumentBuf};
use tokio::io::{AsyncRead, AsyncReadExt};

pub const MAX_MESSAGE_BYTES: usize = 48_000_000;

/// Four numbers: the length, the message's id, the id that it answers, and the opcode.
const HEADER_BYTES: usize = 16;

const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;

const HAS_CHECKSUM: u32 = 1;
const WANTS_NO_REPLY: u32 = 2;
/// The flags that a receiver must understand. It may ignore the others.
const REQUIRED_FLAGS: u32 = 0xffff;

/// No command has more than two.
const MAX_SEQUENCES: usize = 8;

const MALFORMED_BSON: i32 = 22;

/// Reads one message. Its memory grows with the bytes that arrive, whatever the header announces.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let length = stream.read_u32_le().await.ok()?;
    let announced =
        Some(length as usize).filter(|it| (HEADER_BYTES..=MAX_MESSAGE_BYTES).contains(it))?;
    let mut bytes = Vec::with_capacity(announced.min(64 << 10));
    bytes.extend(length.to_le_bytes());
    bytes.resize(HEADER_BYTES, 0);
    stream.read_exact(&mut bytes[4..]).await.ok()?;
    if !matches!(number(&mut &bytes[12..])?, OP_QUERY | OP_MSG) {
        return None;
    }
    stream.take((announced - HEADER_BYTES) as u64).read_to_end(&mut bytes).await.ok()?;
    (bytes.len() == announced).then_some(bytes)
}

/// A command. Its BSON is sound, unless it has a `refusal`.
pub struct Message<'a> {
    id: u32,
    form: Form<'a>,
    pub body: &'a RawDocument,
    pub sequences: Vec<Sequence<'a>>,
    /// Set if it is too large or too deep to run. That is the command's error, and no reason to
    /// close the connection.
    pub refusal: Option<Error>,
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Current {
        wants_reply: bool,
    },
    /// Clients use it for their first message, before they know what the server speaks.
    Legacy {
        database: &'a str,
    },
}

/// A list of documents that travels beside the body, in place of an array in it.
#[derive(Clone, Copy)]
pub struct Sequence<'a> {
    pub name: &'a str,
    rest: &'a [u8],
}

impl<'a> Iterator for Sequence<'a> {
    type Item = &'a RawDocument;

    fn next(&mut self) -> Option<&'a RawDocument> {
        document(&mut self.rest)
    }
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let rest = &mut &*bytes;
        let [_, id, _, opcode, flags] = [(); 5].map(|()| number(rest));
        let (form, body, sequences) = match (opcode?, flags?) {
            (OP_QUERY, _) => legacy(rest)?,
            (OP_MSG, flags) if flags & REQUIRED_FLAGS & !(HAS_CHECKSUM | WANTS_NO_REPLY) == 0 => {
                if flags & HAS_CHECKSUM != 0 {
                    let (sections, checksum) = rest.split_last_chunk()?;
                    let actual = crc32c::crc32c(&bytes[..bytes.len() - checksum.len()]);
                    *rest = (actual.to_le_bytes() == *checksum).then_some(sections)?;
                }
                let (body, sequences) = sections(rest)?;
                (Form::Current { wants_reply: flags & WANTS_NO_REPLY == 0 }, body, sequences)
            }
            _ => return None,
        };
        let mut message = Self { id: id?, form, body, sequences, refusal: None };
        message.check().map(|()| message)
    }

    fn check(&mut self) -> Option<()> {
        if self.body.as_bytes().len() > MAX_COMMAND_BYTES {
            self.refusal = Some(Error::server(10334, "a command cannot be larger than 16 MiB"));
        }
        let mut check = |document| match check_bson(document, MAX_COMMAND_DEPTH) {
            Err(error) if error.code() == Some(MALFORMED_BSON) => None,
            Err(error) => {
                self.refusal = Some(error);
                Some(())
            }
            Ok(()) => Some(()),
        };
        check(self.body)?;
        self.sequences.iter().copied().try_for_each(|mut sequence| {
            sequence.try_for_each(&mut check)?;
            sequence.rest.is_empty().then_some(())
        })
    }

    pub fn database(&self) -> Option<&'a str> {
        match self.form {
            Form::Current { .. } => self.body.get_str("$db").ok(),
            Form::Legacy { database } => Some(database),
        }
    }

    /// The message that carries this reply, unless the client wants none.
    pub fn frame(&self, reply: RawDocumentBuf) -> Option<Vec<u8>> {
        let (opcode, start): (_, &[u8]) = match self.form {
            Form::Current { wants_reply: false } => return None,
            // No flags, and a section that is a body.
            Form::Current { .. } => (OP_MSG, &[0; 5]),
            // No flags, no cursor and no offset, and then a count of one document.
            Form::Legacy { .. } => {
                (OP_REPLY, [[0; 4], [0; 4], [0; 4], [0; 4], [1, 0, 0, 0]].as_flattened())
            }
        };
        let mut bytes = reply.into_bytes();
        let length = HEADER_BYTES + start.len() + bytes.len();
        let header = [length as u32, self.id, self.id, opcode].map(u32::to_le_bytes);
        bytes.splice(..0, [header.as_flattened(), start].concat());
        Some(bytes)
    }
}

fn sections<'a>(rest: &mut &'a [u8]) -> Option<(&'a RawDocument, Vec<Sequence<'a>>)> {
    let (mut body, mut sequences) = (None, Vec::new());
    while let Some(kind) = rest.split_off_first() {
        match kind {
            0 if body.is_none() => body = Some(document(rest)?),
            1 if sequences.len() < MAX_SEQUENCES => {
                let mut rest = sized(rest)?.get(4..)?;
                sequences.push(Sequence { name: text(&mut rest)?, rest });
            }
            _ => return None,
        }
    }
    Some((body?, sequences))
}

fn legacy<'a>(rest: &mut &'a [u8]) -> Option<(Form<'a>, &'a RawDocument, Vec<Sequence<'a>>)> {
    let database = text(rest)?.strip_suffix(".$cmd")?;
    // How many documents to skip and to return.
    rest.split_off(..8)?;
    let query = document(rest)?;
    let body = query.get_document("$query").unwrap_or(query);
    Some((Form::Legacy { database }, body, Vec::new()))
}

// Each of these takes one thing off the front of the bytes.

fn number(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?))
}

fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let text = CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()?;
    rest.split_off(..=text.len()).map(|_| text)
}

/// Bytes that start with their own length.
fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    rest.split_off(..number(&mut &**rest)? as usize)
}

fn document<'a>(rest: &mut &'a [u8]) -> Option<&'a RawDocument> {
    let mut after = *rest;
    let document = RawDocument::from_bytes(sized(&mut after)?).ok()?;
    *rest = after;
    Some(document)
}
