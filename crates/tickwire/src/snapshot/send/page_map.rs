//! A map by page number. Low numbers, which are all that most games have, need no hashing.

use foldhash::HashMap;
use smallvec::SmallVec;

const LOW_PAGES: usize = 256;

#[derive(Debug)]
pub(super) struct PageMap<T> {
    low: SmallVec<[Option<T>; 4]>,
    high: HashMap<u32, T>,
}

impl<T> Default for PageMap<T> {
    fn default() -> Self {
        Self { low: SmallVec::new(), high: HashMap::default() }
    }
}

impl<T: Default> PageMap<T> {
    #[inline(always)]
    pub fn get(&self, page: u32) -> Option<&T> {
        match self.low.get(page as usize) {
            Some(value) => value.as_ref(),
            None => self.high.get(&page),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, page: u32) -> Option<&mut T> {
        match self.low.get_mut(page as usize) {
            Some(value) => value.as_mut(),
            None => self.high.get_mut(&page),
        }
    }

    #[inline]
    pub fn get_or_default(&mut self, page: u32) -> &mut T {
        if page as usize >= LOW_PAGES {
            return self.high.entry(page).or_default();
        }
        if self.low.len() <= page as usize {
            self.low.resize_with(page as usize + 1, || None);
        }
        self.low[page as usize].get_or_insert_default()
    }

    pub fn remove(&mut self, page: u32) {
        match self.low.get_mut(page as usize) {
            Some(value) => *value = None,
            None => _ = self.high.remove(&page),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let low = (0..).zip(&self.low).filter_map(|(page, value)| Some((page, value.as_ref()?)));
        low.chain(self.high.iter().map(|(&page, value)| (page, value)))
    }
}
