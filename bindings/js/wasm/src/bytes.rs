//! What crosses to JavaScript and back is written in one buffer, since each call costs. `bytes.ts` is the other side.

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn flag(&mut self, is_set: bool) -> &mut Self {
        self.raw(&[is_set.into()])
    }

    pub fn count(&mut self, count: usize) -> &mut Self {
        self.raw(&(count as u32).to_le_bytes())
    }

    pub fn number(&mut self, number: f64) -> &mut Self {
        self.raw(&number.to_le_bytes())
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.count(bytes.len()).raw(bytes)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }
}

/// It reads only what our own TypeScript has written, so running out is a bug.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(len);
        self.0 = rest;
        taken
    }

    pub fn raw<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N));
        bytes
    }

    pub fn flag(&mut self) -> bool {
        self.raw() != [0]
    }

    pub fn count(&mut self) -> usize {
        u32::from_le_bytes(self.raw()) as usize
    }

    pub fn number(&mut self) -> f64 {
        f64::from_le_bytes(self.raw())
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let len = self.count();
        self.take(len)
    }

    pub fn text(&mut self) -> &'a str {
        str::from_utf8(self.bytes()).unwrap_or_default()
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.count()).map(|_| item(self)).collect()
    }
}
