//! Filters copied records into a new [`Records`].

use std::ops::RangeInclusive;

use crate::decode::Decoder;
use crate::page::{AHEAD, Mark, TYPE_BITS, header};
use crate::records::Run;
use crate::{Error, Record, Records};

impl Records {
    /// The records within `times` that `keep` accepts. A loss within `times` stays counted, and is
    /// reported with the next kept record of its ring.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    #[doc(hidden)]
    pub fn select(
        &self,
        times: RangeInclusive<u64>,
        keep: impl Fn(Record<'_>) -> bool,
    ) -> Result<Self, Error> {
        let mut selection = Self::default();
        for run in &self.runs {
            let (mut decoder, mut words) = (run.start, Vec::new());
            let (mut lost, mut marked_lost, mut marked_time) = (0, 0, None);
            while let Some(entry) =
                decoder.next(&run.words).filter(|entry| entry.time <= *times.end())
            {
                if entry.time < *times.start() {
                    continue;
                }
                lost += entry.lost;
                if !Record::at(entry, run.cpu, &run.words).is_some_and(&keep) {
                    continue;
                }
                let whole = &run.words[entry.start..entry.end];
                words.try_reserve(whole.len() + 6).map_err(|_| Error::OutOfMemory)?;
                if std::mem::replace(&mut marked_lost, lost) != lost {
                    words.extend(Mark::Dropped.encode(lost));
                }
                if marked_time.is_none_or(|marked| entry.time - marked >= AHEAD) {
                    marked_time = Some(entry.time);
                    words.extend(Mark::Time.encode(entry.time));
                }
                words.push(header(entry.time, whole[0] % (1 << TYPE_BITS)));
                words.extend(&whole[1..]);
                selection.count(entry);
            }
            selection.add(Run { cpu: run.cpu, words, start: Decoder::default() }, lost);
        }
        Ok(selection)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Buffer, Side};

    #[test]
    fn a_selection_has_the_same_times_words_and_losses() {
        let buffer = Buffer::new();
        buffer.resize(None, 1 << 16).unwrap();
        for n in 0..200u32 {
            if n % 50 == 1 {
                buffer.count_dropped();
            }
            buffer.writer().write(|| u64::from(n) << 24, &vec![n; 1 + n as usize % 40]).unwrap();
        }
        let all = buffer.copy(Side::Live, None).unwrap();
        let times = 30 << 24..=170 << 24;
        let within = || all.iter().filter(|record| times.contains(&record.time));
        let some = all.select(times.clone(), |record| record.words[0] % 3 == 0).unwrap();
        let expected = within()
            .filter(|record| record.words[0] % 3 == 0)
            .map(|record| (record.time, record.words));
        assert!(some.iter().map(|record| (record.time, record.words)).eq(expected));
        assert_eq!(some.len(), 47);
        assert_eq!(some.written() - 47, within().map(|record| record.lost).sum());
    }
}
