use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::{OwnedValue, Value};

/// Writes a document or an array front to back, nested ones in place. Names must hold no NUL.
#[derive(Debug, Clone)]
pub struct Builder(Vec<u8>);

/// A nested document or array that awaits [`Builder::close`].
#[must_use]
pub struct Open(usize);

impl Builder {
    pub fn new() -> Self {
        Self::with_capacity(64)
    }

    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(bytes);
        buffer.extend_from_slice(&[0; 4]);
        Self(buffer)
    }

    /// The number of bytes so far.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn append(&mut self, name: impl AsRef<[u8]>, value: Value<'_>) {
        self.header(name.as_ref(), value.kind);
        self.0.extend_from_slice(value.bytes);
    }

    /// Appends the values under the names 0, 1, 2 and so on.
    pub fn extend_array<'a>(&mut self, elements: impl IntoIterator<Item = Value<'a>>) {
        for (position, element) in elements.into_iter().enumerate() {
            self.append(Position::new(position), element);
        }
    }

    /// Starts a nested document or array.
    pub fn open(&mut self, name: impl AsRef<[u8]>, kind: Kind) -> Open {
        self.header(name.as_ref(), kind);
        self.0.extend_from_slice(&[0; 4]);
        Open(self.0.len() - 4)
    }

    pub fn close(&mut self, Open(start): Open) {
        self.0.push(0);
        let length = (self.0.len() - start) as u32;
        self.0[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.close(Open(0));
        self.0
    }

    /// The finished document or array as a value.
    pub fn into_value(self, kind: Kind) -> OwnedValue {
        OwnedValue { kind, bytes: self.into_bytes().into() }
    }

    pub fn finish(self) -> RawDocumentBuf {
        RawDocumentBuf::from_bytes(self.into_bytes()).unwrap_or_default()
    }

    #[inline]
    fn header(&mut self, name: &[u8], kind: Kind) {
        self.0.push(kind as u8);
        self.0.extend_from_slice(name);
        self.0.push(0);
    }
}

/// The name of an array element.
pub struct Position {
    digits: [u8; 20],
    start: usize,
}

impl Position {
    pub fn new(mut position: usize) -> Self {
        let mut name = Self { digits: [0; 20], start: 20 };
        loop {
            name.start -= 1;
            name.digits[name.start] = b'0' + (position % 10) as u8;
            position /= 10;
            if position == 0 {
                return name;
            }
        }
    }
}

impl AsRef<[u8]> for Position {
    fn as_ref(&self) -> &[u8] {
        &self.digits[self.start..]
    }
}
