//! The `detail` column: all of a [`Usage`] that has no column of its own. Its layout is fixed for a
//! version of the schema.

use std::sync::Arc;

use pgtally_stats::internal::{
    Aggregate, Counters, Errors, Histogram, Label, ONE_CALL, PER_OCTAVE, Requests, Sample, Share,
    ShareDetail, TransactionSums,
};
use pgtally_stats::units::MILLISECOND;

use super::Error;
use super::encoding::{Reader, Writer, unzigzag, zigzag};
use crate::usage::Usage;

const FAILED: u64 = 1;
const HAS_PID: u64 = 2;
const HAS_TRACE_ID: u64 = 4;

/// What follows a caller's calls and time. The only caller's detail is that of the whole row.
const HAS_DETAIL: u64 = 1;
const HAS_DETAIL_OF_ALL: u64 = 2;
const HAS_ERRORS_OR_IDLE_TIME: u64 = 4;
const HAS_REQUESTS: u64 = 8;

const BAD_HISTOGRAM: Error = Error::Damaged("a histogram cannot be read");

/// What the callers so far have left of a row's sums. The next is expected to have its part of it.
struct Rest {
    callers: u64,
    calls: u64,
    nanos: u64,
    rows: u64,
    /// The flags of the caller before.
    has: u64,
}

/// The counts of the last buckets, from which the next is expected.
#[derive(Default)]
struct Recent([u64; 4]);

/// Times are stored as their distance from `start`, and callers by what `caller_id` gives.
pub(super) fn encode(
    usage: &Usage,
    start: u64,
    caller_id: &mut dyn FnMut(&Label) -> Result<i64, Error>,
) -> Result<Vec<u8>, Error> {
    let (sums, c) = (&usage.sums, &usage.sums.counters);
    let (mut out, mut last_id) = (Writer::default(), 0);
    let mut caller = |out: &mut Writer, label: &Label| {
        let id = caller_id(label)?.cast_unsigned();
        out.near(std::mem::replace(&mut last_id, id), id);
        Ok::<_, Error>(())
    };
    let squares = [(c.squared_nanos >> 64) as u64, c.squared_nanos as u64];
    out.numbers([c.calls.wrapping_sub(c.recorded), c.variance, c.shared_time_calls]);
    out.numbers([c.bytes_in, c.bytes_out, squares[0], squares[1], c.min_nanos, c.max_nanos]);
    out.numbers([c.plan_nanos, c.idle_nanos, c.long_idles, c.long_idle_nanos, c.max_idle_nanos]);
    out.numbers([c.first_seen, c.last_seen].map(|time| distance(start, time)));
    out.number(c.unseen_nanos);

    out.errors(&sums.errors);
    let (mut rest, mut detailed) = (Rest::new(c, sums.callers.listed.len() as u64), Vec::new());
    out.number(rest.callers);
    for share in &sums.callers.listed {
        caller(&mut out, &share.label)?;
        out.share(share, sums, &mut rest);
        detailed.extend(Some(share).filter(|_| rest.has & HAS_DETAIL != 0));
    }
    out.numbers([sums.callers.other_weight, sums.callers.other_nanos]);
    out.number(usage.moved_by_caller.len() as u64);
    for (label, nanos) in &usage.moved_by_caller {
        caller(&mut out, label)?;
        out.near(0, nanos.cast_unsigned());
    }
    out.number(sums.samples.as_slice().len() as u64);
    for sample in sums.samples.as_slice() {
        let has = [
            sample.sqlstate.map(|_| FAILED),
            sample.pid.map(|_| HAS_PID),
            sample.trace_id.map(|_| HAS_TRACE_ID),
        ];
        caller(&mut out, &sample.label)?;
        out.near(start / MILLISECOND, sample.finished / MILLISECOND);
        out.near(c.max_nanos, sample.nanos);
        out.near(part(c.rows, 1, c.calls), sample.rows);
        out.number(has.into_iter().flatten().sum());
        sample.sqlstate.inspect(|&code| out.sqlstate(code));
        sample.pid.inspect(|pid| out.number(pid.cast_unsigned().into()));
        sample.trace_id.inspect(|id| out.bytes(&id.to_be_bytes()));
    }
    out.histogram(&sums.histogram);
    out.octaves(&detailed, sums);
    Ok(out.finish())
}

/// Fills in `usage`, which has the values of the columns already. The histograms are most of the
/// work, and are left out unless `with_histogram`.
pub(super) fn decode(
    detail: &[u8],
    usage: &mut Usage,
    start: u64,
    with_histogram: bool,
    label_of: &mut dyn FnMut(i64) -> Result<Arc<Label>, Error>,
) -> Result<(), Error> {
    let (mut from, mut last_id) = (Reader::new(detail), 0);
    let mut caller = |from: &mut Reader<'_>| {
        last_id = from.near(last_id)?;
        label_of(last_id.cast_signed())
    };
    let (sums, time) = (&mut usage.sums, |distance| time_at(start, distance));
    let c = &mut sums.counters;
    c.recorded = c.calls.wrapping_sub(from.number()?);
    [c.variance, c.shared_time_calls, c.bytes_in, c.bytes_out] = from.numbers()?;
    c.squared_nanos = u128::from(from.number()?) << 64 | u128::from(from.number()?);
    [c.min_nanos, c.max_nanos, c.plan_nanos, c.idle_nanos] = from.numbers()?;
    [c.long_idles, c.long_idle_nanos, c.max_idle_nanos] = from.numbers()?;
    [c.first_seen, c.last_seen] = from.numbers()?.map(time);
    c.unseen_nanos = from.number()?;

    from.errors(&mut sums.errors)?;
    let (mut rest, mut shares) = (Rest::new(c, from.number()?), Vec::new());
    while rest.callers > 0 {
        let label = caller(&mut from)?;
        shares.push((from.share(label, c, &mut rest)?, rest.has));
    }
    [sums.callers.other_weight, sums.callers.other_nanos] = from.numbers()?;
    for _ in 0..from.number()? {
        usage.moved_by_caller.push((caller(&mut from)?, from.near(0)?.cast_signed()));
    }
    for _ in 0..from.number()? {
        let label = caller(&mut from)?;
        let finished = from.near(start / MILLISECOND)?.saturating_mul(MILLISECOND);
        let mut sample = Sample::new(label, finished, from.near(c.max_nanos)?);
        sample.rows = from.near(part(c.rows, 1, c.calls))?;
        let has = from.number()?;
        if has & FAILED != 0 {
            sample.sqlstate = Some(from.sqlstate()?);
        }
        if has & HAS_PID != 0 {
            sample.pid = Some((from.number()? as u32).cast_signed());
        }
        if has & HAS_TRACE_ID != 0 {
            sample.trace_id = Some(u128::from_be_bytes(from.bytes()?));
        }
        sums.samples.add(sample);
    }
    if with_histogram {
        from.histogram(&mut sums.histogram)?;
        let detailed = shares.iter_mut().filter(|(_, has)| has & HAS_DETAIL != 0);
        from.octaves(detailed.map(|(share, _)| share).collect(), sums)?;
    }
    for (mut share, has) in shares {
        if let Some(detail) = share.detail.as_mut().filter(|_| has & HAS_DETAIL_OF_ALL != 0) {
            let requests = std::mem::take(&mut detail.requests);
            **detail = ShareDetail::of_all(sums);
            detail.requests = requests;
        }
        sums.callers.add(share);
    }
    Ok(())
}

/// All of a row of `transactions` that has no column of its own.
pub(super) fn encode_transactions(sums: &TransactionSums) -> Vec<u8> {
    let mut out = Writer::default();
    out.numbers([sums.max_nanos, sums.calls.len() as u64]);
    sums.calls.iter().for_each(|&calls| out.number(calls));
    out.histogram(&sums.histogram);
    out.finish()
}

pub(super) fn decode_transactions(detail: &[u8], sums: &mut TransactionSums) -> Result<(), Error> {
    let mut from = Reader::new(detail);
    sums.max_nanos = from.number()?;
    sums.calls = (0..from.number()?).map(|_| from.number()).collect::<Result<_, _>>()?;
    from.histogram(&mut sums.histogram)
}

impl Writer {
    fn errors(&mut self, errors: &Errors) {
        self.number(errors.iter().count() as u64);
        for (code, count) in errors.iter() {
            self.sqlstate(code);
            self.number(count);
        }
    }

    /// All but its caller and its octaves.
    fn share(&mut self, share: &Share, whole: &Aggregate, rest: &mut Rest) {
        let (calls, has) = (share.weight / ONE_CALL, flags_of(share, whole));
        self.near(rest.calls / rest.callers, calls);
        self.near(part(rest.nanos, calls, rest.calls), share.nanos);
        self.number(has ^ rest.has);
        let none = ShareDetail::default();
        let detail = share.detail.as_deref().unwrap_or(&none);
        if has & HAS_DETAIL != 0 {
            self.near(part(rest.rows, calls, rest.calls), detail.rows);
            self.number(detail.min_nanos.wrapping_sub(whole.counters.min_nanos));
            self.number(whole.counters.max_nanos.wrapping_sub(detail.max_nanos));
            rest.rows = rest.rows.saturating_sub(detail.rows);
        }
        if has & HAS_ERRORS_OR_IDLE_TIME != 0 {
            self.number(detail.idle_nanos);
            self.errors(&detail.errors);
        }
        if has & HAS_REQUESTS != 0 {
            let Requests { begun, inferred, joined, .. } = &detail.requests;
            self.numbers([calls.wrapping_sub(*begun), *inferred, joined.len() as u64]);
            for (key, &count) in joined {
                self.numbers([count, key.len() as u64]);
                self.bytes(key.as_bytes());
            }
        }
        rest.take(calls, share.nanos, has);
    }

    /// Histograms are the largest part of the file.
    fn histogram(&mut self, histogram: &Histogram) {
        let (Some((first, _)), Some((last, _))) =
            (histogram.iter().next(), histogram.iter().last())
        else {
            return self.number(0);
        };
        let is_sampled = histogram.iter().any(|(_, weight)| weight % ONE_CALL != 0);
        self.numbers([u64::from(last - first) + 1, first.into(), is_sampled.into()]);
        let unit = if is_sampled { 1 } else { ONE_CALL };
        let (mut cells, mut recent) = (histogram.iter().peekable(), Recent::default());
        for bucket in first..=last {
            let count = cells.next_if(|cell| cell.0 == bucket).map_or(0, |cell| cell.1 / unit);
            self.count(recent.expected(), recent.expected(), count);
            recent.push(count);
        }
        self.end_counts();
    }

    /// The callers' calls in each doubling of time. Each is expected to have its part of the rest.
    fn octaves(&mut self, shares: &[&Share], whole: &Aggregate) {
        if shares.is_empty() {
            return;
        }
        let octaves = || shares.iter().flat_map(|share| &share.detail).map(|one| &one.octaves);
        let used = || octaves().flat_map(Histogram::iter).map(|(bucket, _)| octave_of(bucket));
        let (first, end) = (used().min().unwrap_or(0), used().max().map_or(0, |last| last + 1));
        self.numbers([first, end - first]);
        let mut rest_calls = whole.counters.calls;
        let mut rests = calls_by_octave(&whole.histogram, first, end - first);
        for (share, octaves) in shares.iter().zip(octaves()) {
            let calls = share.weight / ONE_CALL;
            for (count, rest) in
                calls_by_octave(octaves, first, end - first).into_iter().zip(&mut rests)
            {
                let expected = part(*rest, calls, rest_calls);
                self.count(expected, expected.min(*rest - expected), count);
                *rest = rest.saturating_sub(count);
            }
            rest_calls = rest_calls.saturating_sub(calls);
        }
        self.end_counts();
    }
}

impl Reader<'_> {
    fn errors(&mut self, errors: &mut Errors) -> Result<(), Error> {
        for _ in 0..self.number()? {
            errors.add(self.sqlstate()?, self.number()?);
        }
        Ok(())
    }

    fn share(
        &mut self,
        label: Arc<Label>,
        whole: &Counters,
        rest: &mut Rest,
    ) -> Result<Share, Error> {
        let calls = self.near(rest.calls / rest.callers)?;
        let nanos = self.near(part(rest.nanos, calls, rest.calls))?;
        let (has, mut detail) = (self.number()? ^ rest.has, ShareDetail::default());
        if has & HAS_DETAIL != 0 {
            detail.rows = self.near(part(rest.rows, calls, rest.calls))?;
            detail.min_nanos = whole.min_nanos.wrapping_add(self.number()?);
            detail.max_nanos = whole.max_nanos.wrapping_sub(self.number()?);
            rest.rows = rest.rows.saturating_sub(detail.rows);
        }
        if has & HAS_ERRORS_OR_IDLE_TIME != 0 {
            detail.idle_nanos = self.number()?;
            self.errors(&mut detail.errors)?;
        }
        if has & HAS_REQUESTS != 0 {
            detail.requests.begun = calls.wrapping_sub(self.number()?);
            detail.requests.inferred = self.number()?;
            for _ in 0..self.number()? {
                let [count, length] = self.numbers()?;
                let key = String::from_utf8_lossy(self.slice(length as usize)?);
                detail.requests.joined.insert(key.into(), count);
            }
        }
        rest.take(calls, nanos, has);
        let mut share = Share::new(label, calls.saturating_mul(ONE_CALL), nanos, whole.last_seen);
        share.detail = (has != 0).then(|| Box::new(detail));
        Ok(share)
    }

    fn histogram(&mut self, histogram: &mut Histogram) -> Result<(), Error> {
        let buckets = self.number()?;
        if buckets == 0 {
            return Ok(());
        }
        let ([first, is_sampled], mut recent) = (self.numbers()?, Recent::default());
        let unit = if is_sampled == 0 { ONE_CALL } else { 1 };
        let end = u16::try_from(first.saturating_add(buckets)).or(Err(BAD_HISTOGRAM))?;
        for bucket in first as u16..end {
            let expected = recent.expected();
            let count = self.count(expected, expected)?;
            recent.push(count);
            if !histogram.push(bucket, count.saturating_mul(unit)) {
                return Err(BAD_HISTOGRAM);
            }
        }
        self.end_counts()
    }

    fn octaves(&mut self, shares: Vec<&mut Share>, whole: &Aggregate) -> Result<(), Error> {
        if shares.is_empty() {
            return Ok(());
        }
        let [first, length] = self.numbers()?;
        if first.saturating_add(length) > octave_of(u16::MAX) {
            return Err(BAD_HISTOGRAM);
        }
        let mut rest_calls = whole.counters.calls;
        let mut rests = calls_by_octave(&whole.histogram, first, length);
        for share in shares {
            let (calls, detail) = (share.weight / ONE_CALL, share.detail.get_or_insert_default());
            for (octave, rest) in (first as u16..).zip(&mut rests) {
                let expected = part(*rest, calls, rest_calls);
                let count = self.count(expected, expected.min(*rest - expected))?;
                *rest = rest.saturating_sub(count);
                let bucket = octave * PER_OCTAVE as u16;
                if !detail.octaves.push(bucket, count.saturating_mul(ONE_CALL)) {
                    return Err(BAD_HISTOGRAM);
                }
            }
            rest_calls = rest_calls.saturating_sub(calls);
        }
        self.end_counts()
    }
}

impl Rest {
    fn new(whole: &Counters, callers: u64) -> Rest {
        Rest { callers, calls: whole.calls, nanos: whole.nanos, rows: whole.rows, has: 0 }
    }

    fn take(&mut self, calls: u64, nanos: u64, has: u64) {
        (self.callers, self.has) = (self.callers - 1, has);
        self.calls = self.calls.saturating_sub(calls);
        self.nanos = self.nanos.saturating_sub(nanos);
    }
}

impl Recent {
    /// Small counts differ mostly by chance, so their mean is the best guess. Large ones follow
    /// the histogram's slope.
    #[inline]
    fn expected(&self) -> u64 {
        match self.0 {
            [.., last @ (256..)] => last,
            [.., before, last @ (32..)] => before.midpoint(last),
            all => all.into_iter().fold(2, u64::saturating_add) / 4,
        }
    }

    #[inline]
    fn push(&mut self, count: u64) {
        self.0 = [self.0[1], self.0[2], self.0[3], count];
    }
}

fn flags_of(share: &Share, whole: &Aggregate) -> u64 {
    let Some(detail) = &share.detail else { return 0 };
    let is_of_all = whole.callers.listed.len() == 1 && {
        let mut all = ShareDetail::of_all(whole);
        all.requests = detail.requests.clone();
        all == **detail
    };
    let has_trouble = !is_of_all && (detail.errors.total() > 0 || detail.idle_nanos > 0);
    let kind = if is_of_all { HAS_DETAIL_OF_ALL } else { HAS_DETAIL };
    kind + u64::from(has_trouble) * HAS_ERRORS_OR_IDLE_TIME
        + u64::from(detail.requests != Requests::default()) * HAS_REQUESTS
}

/// What `calls` out of `all` would have of `sum`, and no more than that.
#[inline]
fn part(sum: u64, calls: u64, all: u64) -> u64 {
    if calls >= all {
        sum
    } else {
        ((sum as f64 * calls as f64 / all as f64 + 0.5) as u64).min(sum)
    }
}

fn octave_of(bucket: u16) -> u64 {
    u64::from(bucket) / PER_OCTAVE as u64
}

fn calls_by_octave(histogram: &Histogram, first: u64, length: u64) -> Vec<u64> {
    let mut weights = vec![0_u64; length as usize];
    for (bucket, weight) in histogram.iter() {
        if let Some(sum) = weights.get_mut(octave_of(bucket).wrapping_sub(first) as usize) {
            *sum = sum.saturating_add(weight);
        }
    }
    weights.into_iter().map(|weight| weight / ONE_CALL).collect()
}

/// Zero, which stands for no time, stays zero.
fn distance(start: u64, time: u64) -> u64 {
    if time == 0 { 0 } else { zigzag(time.wrapping_sub(start)).wrapping_add(1) }
}

fn time_at(start: u64, distance: u64) -> u64 {
    distance.checked_sub(1).map_or(0, |code| start.wrapping_add(unzigzag(code)))
}

#[cfg(test)]
mod tests {
    use pgtally_sql::Tags;
    use pgtally_stats::internal::Sqlstate;
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const START: u64 = 1_800_000_000_000_000_000;

    fn any_usage(random: &mut SmallRng, labels: &[Arc<Label>]) -> Usage {
        let label = &labels[0];
        let mut number = |bits: u32| random.random::<u64>() >> random.random_range(64 - bits..64);
        let mut usage = Usage::default();
        let c = &mut usage.sums.counters;
        (c.calls, c.rows, c.nanos) = (number(64), number(64), number(64));
        (c.min_nanos, c.max_nanos) = (number(64), number(64));
        (c.recorded, c.bytes_out, c.max_idle_nanos) = (number(64), number(64), number(64));
        c.squared_nanos = u128::from(number(64)) * u128::from(number(64));
        (c.first_seen, c.last_seen) = (START - number(40), START + number(40));
        usage.sums.errors.add(Sqlstate::new(b"40P01"), number(63) + 1);
        usage.moved_by_caller.push((Arc::clone(label), -number(63).cast_signed()));
        let mut sample =
            Sample::new(Arc::clone(label), START + number(20) * MILLISECOND, number(64));
        (sample.pid, sample.trace_id) = (Some(number(32) as i32), Some(u128::MAX - 7));
        sample.sqlstate = (number(1) == 1).then(|| Sqlstate::new(b"57014"));
        usage.sums.samples.add(sample);
        let unit = [1, ONE_CALL][number(1) as usize];
        for _ in 0..number(8) {
            usage.sums.histogram.add(number(10) as u16, number(42) * unit);
        }
        for label in &labels[..=number(2) as usize] {
            let last_seen = usage.sums.counters.last_seen;
            let mut share =
                Share::new(Arc::clone(label), number(54) * ONE_CALL, number(64), last_seen);
            let mut detail = ShareDetail::of_all(&usage.sums);
            if unit == 1 || number(1) == 1 {
                (detail.rows, detail.idle_nanos) = (number(63) + 1, number(64));
                detail.octaves.clear();
                (0..3)
                    .for_each(|_| detail.octaves.add(number(5) as u16 * 32, number(40) * ONE_CALL));
            }
            detail.requests.begun = number(2);
            detail.requests.joined.extend((number(1) == 1).then(|| ("route".into(), number(64))));
            share.detail = (number(2) > 0).then(|| Box::new(detail));
            usage.sums.callers.add(share);
        }
        usage
    }

    #[test]
    fn any_usage_reads_back_and_no_damage_panics() {
        let mut random = SmallRng::seed_from_u64(1);
        let labels = ["0", "1", "2", "3"].map(|name| Label::new(name, Tags::default()));
        for _ in 0..500 {
            let usage = any_usage(&mut random, &labels);
            let mut id_of = |label: &Label| Ok(label.application.parse().unwrap());
            let mut detail = encode(&usage, START, &mut id_of).unwrap();
            let read = |detail: &[u8]| {
                let mut read = Usage::default();
                let (own, columns) = (&mut read.sums.counters, &usage.sums.counters);
                (own.calls, own.rows, own.nanos) = (columns.calls, columns.rows, columns.nanos);
                let mut label_of = |id| Ok(Arc::clone(&labels[id as usize % 4]));
                decode(detail, &mut read, START, true, &mut label_of).map(|()| read)
            };
            assert_eq!(read(&detail).unwrap(), usage);

            let at = random.random_range(0..detail.len());
            detail[at] = random.random();
            let _either = (read(&detail), read(&detail[..at]));
        }
    }
}
