//! The fields that a chunk's payload is made of: numbers, bytes, text, and groups of fields.

/// The longest text or run of bytes. Longer ones are cut when they are written.
pub const MAX_TEXT: usize = 16 << 10;

/// Appends fields.
pub struct FieldWriter<'a>(pub &'a mut Vec<u8>);

impl FieldWriter<'_> {
    /// Seven bits a byte, the lowest first. The high bit says that more follow.
    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        let mut number = number.into();
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn index(&mut self, index: usize) -> &mut Self {
        self.number(index as u64)
    }

    /// A flag, and then the value if there is one.
    pub fn optional<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        self.number(value.is_some());
        match value {
            Some(value) => write(self, value),
            None => self,
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let kept = &bytes[..bytes.len().min(MAX_TEXT)];
        self.index(kept.len()).0.extend_from_slice(kept);
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        let kept = text.as_bytes()[..text.len().min(MAX_TEXT)].utf8_chunks().next();
        self.bytes(kept.map_or("", |chunk| chunk.valid()).as_bytes())
    }

    /// The fields that `write` adds, behind their length, so that a later release can add more.
    pub fn group(&mut self, write: impl FnOnce(&mut FieldWriter<'_>)) -> &mut Self {
        let mut fields = Vec::new();
        write(&mut FieldWriter(&mut fields));
        self.index(fields.len()).0.append(&mut fields);
        self
    }

    /// A group that holds a group for each of `items`.
    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut FieldWriter<'_>, T),
    ) -> &mut Self {
        self.group(|list| items.into_iter().for_each(|item| _ = list.group(|it| write(it, item))))
    }
}

/// Reads fields. Each method gives `None` if its field is missing or malformed.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut number = 0_u64;
        for shift in (0..64).step_by(7) {
            let &byte = self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().ok();
            }
        }
        None
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.number::<u64>()? != 0)
    }

    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.flag()? { read(self).map(Some) } else { Some(None) }
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        Some(self.group()?.0).filter(|bytes| bytes.len() <= MAX_TEXT)
    }

    pub fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(str::to_owned)
    }

    pub fn group(&mut self) -> Option<Self> {
        let len: usize = self.number()?;
        self.0.split_off(..len).map(Fields)
    }

    pub fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        self.group()?.groups(|item| read(item).map(|item| items.push(item)))?;
        items.shrink_to_fit();
        Some(items)
    }

    /// All that is left, as words. `None` if memory runs out.
    pub fn words(&self) -> Option<Vec<u32>> {
        let (mut words, bytes) = (Vec::new(), self.0.as_chunks().0);
        words.try_reserve_exact(bytes.len()).ok()?;
        words.extend(bytes.iter().map(|&word| u32::from_le_bytes(word)));
        Some(words)
    }

    /// Reads all that is left as groups.
    pub fn groups(mut self, mut read: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        while !self.0.is_empty() {
            read(&mut self.group()?)?;
        }
        Some(())
    }
}
