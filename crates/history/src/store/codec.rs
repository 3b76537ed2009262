//! The `detail` column: all of a [`Usage`] that has no column of its own. docs/history.md has the
//! layout, which is fixed for a version of the schema.

use std::sync::Arc;

use pgtally_stats::internal::{
    Aggregate, Errors, Histogram, Label, ONE_CALL, PER_OCTAVE, Requests, Sample, Share,
    ShareDetail, Sqlstate, TransactionSums,
};

use super::Error;
use crate::usage::Usage;

const FAILED: u64 = 1;
const HAS_PID: u64 = 2;
const HAS_TRACE_ID: u64 = 4;

/// What follows a caller's calls and time. The only caller's detail is that of the whole row.
const HAS_DETAIL: u64 = 1;
const HAS_DETAIL_OF_ALL: u64 = 2;
const HAS_ERRORS_OR_IDLE_TIME: u64 = 4;
const HAS_REQUESTS: u64 = 8;

/// Times are stored as their distance from `start`, and callers by what `caller_id` gives.
pub(super) fn encode(
    usage: &Usage,
    start: u64,
    caller_id: &mut dyn FnMut(&Label) -> Result<i64, Error>,
) -> Result<Vec<u8>, Error> {
    let (sums, c) = (&usage.sums, &usage.sums.counters);
    let mut out = Writer(Vec::with_capacity(256));
    let squares = [(c.squared_nanos >> 64) as u64, c.squared_nanos as u64];
    out.numbers([c.calls.wrapping_sub(c.recorded), c.variance, c.shared_time_calls]);
    out.numbers([c.bytes_in, c.bytes_out, squares[0], squares[1], c.min_nanos, c.max_nanos]);
    out.numbers([c.plan_nanos, c.idle_nanos, c.long_idles, c.long_idle_nanos, c.max_idle_nanos]);
    out.numbers([c.first_seen, c.last_seen].map(|time| distance(start, time)));
    out.number(c.unseen_nanos);

    out.errors(&sums.errors);
    out.number(sums.callers.listed.len() as u64);
    for share in &sums.callers.listed {
        out.numbers([
            caller_id(&share.label)?.cast_unsigned(),
            share.weight / ONE_CALL,
            share.nanos,
        ]);
        out.share_detail(share, sums);
    }
    out.numbers([sums.callers.other_weight, sums.callers.other_nanos]);
    out.number(usage.moved_by_caller.len() as u64);
    for (label, nanos) in &usage.moved_by_caller {
        out.numbers([caller_id(label)?.cast_unsigned(), zigzag(*nanos)]);
    }
    out.number(sums.samples.as_slice().len() as u64);
    for sample in sums.samples.as_slice() {
        let has = [
            sample.sqlstate.map(|_| FAILED),
            sample.pid.map(|_| HAS_PID),
            sample.trace_id.map(|_| HAS_TRACE_ID),
        ];
        out.numbers([caller_id(&sample.label)?.cast_unsigned(), distance(start, sample.finished)]);
        out.numbers([sample.nanos, sample.rows, has.into_iter().flatten().sum()]);
        sample.sqlstate.inspect(|code| out.0.extend(code.as_str().bytes()));
        sample.pid.inspect(|pid| out.number(pid.cast_unsigned().into()));
        sample.trace_id.inspect(|id| out.0.extend(id.to_be_bytes()));
    }
    out.histogram(&sums.histogram);
    Ok(out.0)
}

/// Fills in `usage`, which has the values of the columns already. The histogram is most of the
/// work, and is left out unless `with_histogram`.
pub(super) fn decode(
    detail: &[u8],
    usage: &mut Usage,
    start: u64,
    with_histogram: bool,
    caller: &mut dyn FnMut(i64) -> Result<Arc<Label>, Error>,
) -> Result<(), Error> {
    let mut from = Reader(detail);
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
    let mut has_detail_of_all = false;
    for _ in 0..from.number()? {
        let [id, calls, nanos, has] = from.numbers()?;
        let weight = calls.saturating_mul(ONE_CALL);
        let mut share = Share::new(caller(id.cast_signed())?, weight, nanos, c.last_seen);
        share.detail = from.share_detail(has)?;
        has_detail_of_all |= has & HAS_DETAIL_OF_ALL != 0;
        sums.callers.add(share);
    }
    [sums.callers.other_weight, sums.callers.other_nanos] = from.numbers()?;
    for _ in 0..from.number()? {
        let [id, nanos] = from.numbers()?;
        usage.moved_by_caller.push((caller(id.cast_signed())?, unzigzag(nanos)));
    }
    for _ in 0..from.number()? {
        let [id, finished, nanos, rows, has] = from.numbers()?;
        let mut sample = Sample::new(caller(id.cast_signed())?, time(finished), nanos);
        sample.rows = rows;
        if has & FAILED != 0 {
            sample.sqlstate = Some(Sqlstate::new(&from.bytes::<5>()?));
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
        from.histogram(&mut sums.histogram).ok_or(Error::Damaged("a histogram cannot be read"))?;
    }
    if has_detail_of_all {
        let mut all = ShareDetail::of_all(sums);
        if let Some(detail) = &mut sums.callers.listed[0].detail {
            all.requests = std::mem::take(&mut detail.requests);
            **detail = all;
        }
    }
    Ok(())
}

/// All of a row of `transactions` that has no column of its own.
pub(super) fn encode_transactions(sums: &TransactionSums) -> Vec<u8> {
    let mut out = Writer(Vec::new());
    out.numbers([sums.max_nanos, sums.calls.len() as u64]);
    sums.calls.iter().for_each(|&calls| out.number(calls));
    out.histogram(&sums.histogram);
    out.0
}

pub(super) fn decode_transactions(detail: &[u8], sums: &mut TransactionSums) -> Result<(), Error> {
    let mut from = Reader(detail);
    sums.max_nanos = from.number()?;
    sums.calls = (0..from.number()?).map(|_| from.number()).collect::<Result<_, _>>()?;
    from.histogram(&mut sums.histogram).ok_or(Error::Damaged("a histogram cannot be read"))
}

struct Writer(Vec<u8>);

impl Writer {
    /// LEB128.
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        numbers.into_iter().for_each(|number| self.number(number));
    }

    fn errors(&mut self, errors: &Errors) {
        self.number(errors.iter().count() as u64);
        for (code, count) in errors.iter() {
            self.0.extend(code.as_str().bytes());
            self.number(count);
        }
    }

    fn share_detail(&mut self, share: &Share, whole: &Aggregate) {
        let Some(detail) = &share.detail else { return self.number(0) };
        let is_of_all = whole.callers.listed.len() == 1 && {
            let mut all = ShareDetail::of_all(whole);
            all.requests = detail.requests.clone();
            all == **detail
        };
        let has_trouble = !is_of_all && (detail.errors.total() > 0 || detail.idle_nanos > 0);
        let has_requests = detail.requests != Requests::default();
        let kind = if is_of_all { HAS_DETAIL_OF_ALL } else { HAS_DETAIL };
        self.number(
            kind + u64::from(has_trouble) * HAS_ERRORS_OR_IDLE_TIME
                + u64::from(has_requests) * HAS_REQUESTS,
        );
        if !is_of_all {
            self.numbers([detail.rows, detail.min_nanos, detail.max_nanos]);
            self.octaves(&detail.octaves);
        }
        if has_trouble {
            self.number(detail.idle_nanos);
            self.errors(&detail.errors);
        }
        if has_requests {
            let Requests { begun, inferred, joined, .. } = &detail.requests;
            self.numbers([*begun, *inferred, joined.len() as u64]);
            for (key, &count) in joined {
                self.numbers([count, key.len() as u64]);
                self.0.extend(key.bytes());
            }
        }
    }

    /// How many there are from the first to the last, the first, and the calls of each.
    fn octaves(&mut self, octaves: &Histogram) {
        let cells =
            octaves.iter().map(|(bucket, weight)| (usize::from(bucket) / PER_OCTAVE, weight));
        let mut cells = cells.peekable();
        let first = cells.peek().map_or(0, |cell| cell.0);
        let end = octaves.iter().last().map_or(0, |last| usize::from(last.0) / PER_OCTAVE + 1);
        self.numbers([end - first, first].map(|number| number as u64));
        for octave in first..end {
            self.number(cells.next_if(|cell| cell.0 == octave).map_or(0, |cell| cell.1 / ONE_CALL));
        }
    }

    /// Neighbouring buckets have similar counts, so each is stored as its difference from the one
    /// before, in a few bits. Histograms are most of the file.
    fn histogram(&mut self, histogram: &Histogram) {
        let (Some((first, _)), Some((last, _))) =
            (histogram.iter().next(), histogram.iter().last())
        else {
            return self.number(0);
        };
        let unit =
            if histogram.iter().all(|(_, weight)| weight % ONE_CALL == 0) { ONE_CALL } else { 1 };
        self.numbers([u64::from(last - first) + 1, first.into(), unit]);
        let (mut cells, mut before) = (histogram.iter().peekable(), 0);
        let (mut bits, mut length) = (0_u128, 0);
        let mut put = |value: u64, width: u32| {
            bits |= u128::from(value) << length;
            length += width;
            while length >= 8 {
                self.0.push(bits as u8);
                (bits, length) = (bits >> 8, length - 8);
            }
        };
        for bucket in first..=last {
            let count =
                cells.next_if(|cell| cell.0 == bucket).map_or(0, |(_, weight)| weight / unit);
            let count = count.min(MAX_COUNT);
            // An exponential Golomb code, lowest bit first.
            let order = order_after(before);
            let code = zigzag(count.wrapping_sub(before).cast_signed()) + (1 << order);
            let width = code.ilog2();
            put(1 << (width - order), width - order + 1);
            put(code - (1 << width), width);
            before = count;
        }
        put(0, 7);
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline]
    fn number(&mut self) -> Result<u64, Error> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.bytes()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::Damaged("a number is too long"))
    }

    #[inline]
    fn numbers<const N: usize>(&mut self) -> Result<[u64; N], Error> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = self.number()?;
        }
        Ok(numbers)
    }

    #[inline]
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.0.split_first_chunk() else {
            return Err(Error::Damaged("a row ends early"));
        };
        self.0 = rest;
        Ok(*bytes)
    }

    fn errors(&mut self, errors: &mut Errors) -> Result<(), Error> {
        for _ in 0..self.number()? {
            errors.add(Sqlstate::new(&self.bytes::<5>()?), self.number()?);
        }
        Ok(())
    }

    fn share_detail(&mut self, has: u64) -> Result<Option<Box<ShareDetail>>, Error> {
        if has == 0 {
            return Ok(None);
        }
        let (mut detail, damaged) =
            (Box::<ShareDetail>::default(), || Error::Damaged("a caller cannot be read"));
        if has & HAS_DETAIL != 0 {
            [detail.rows, detail.min_nanos, detail.max_nanos] = self.numbers()?;
            let [octaves, first] = self.numbers()?;
            for octave in first..first.saturating_add(octaves) {
                let bucket =
                    u16::try_from(octave.saturating_mul(PER_OCTAVE as u64)).or(Err(damaged()))?;
                let weight = self.number()?.saturating_mul(ONE_CALL);
                detail.octaves.push(bucket, weight).then_some(()).ok_or_else(damaged)?;
            }
        }
        if has & HAS_ERRORS_OR_IDLE_TIME != 0 {
            detail.idle_nanos = self.number()?;
            self.errors(&mut detail.errors)?;
        }
        if has & HAS_REQUESTS != 0 {
            [detail.requests.begun, detail.requests.inferred] = self.numbers()?;
            for _ in 0..self.number()? {
                let [count, length] = self.numbers()?;
                let key = self.0.split_off(..length as usize).ok_or_else(damaged)?;
                detail.requests.joined.insert(String::from_utf8_lossy(key).into(), count);
            }
        }
        Ok(Some(detail))
    }

    fn histogram(&mut self, histogram: &mut Histogram) -> Option<()> {
        let buckets = u16::try_from(self.number().ok()?).ok()?;
        if buckets == 0 {
            return Some(());
        }
        let [first, unit] = self.numbers().ok()?;
        let first = u16::try_from(first).ok()?;
        let (mut position, mut count) = (0, 0_u64);
        for bucket in first..first.checked_add(buckets)? {
            let order = order_after(count);
            let zeros = self.bits_at(position).trailing_zeros();
            let width = Some(zeros + order).filter(|&width| width <= MAX_WIDTH)?;
            position += zeros as usize + 1;
            let code = self.bits_at(position) & ((1 << width) - 1) | 1 << width;
            position += width as usize;
            count = count.wrapping_add_signed(unzigzag(code - (1 << order)));
            histogram.push(bucket, count.saturating_mul(unit)).then_some(())?;
        }
        Some(())
    }

    /// At least 57 bits from `position` on, with zeros past the end.
    #[inline]
    fn bits_at(&self, position: usize) -> u64 {
        let rest = self.0.get(position / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        u64::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) >> (position % 8)
    }
}

/// Far more calls than one bucket can get in a day. It keeps a code within one read.
const MAX_COUNT: u64 = 1 << 54;
const MAX_WIDTH: u32 = 56;

/// Chance makes a count differ from its neighbour by about its square root.
#[inline]
fn order_after(count: u64) -> u32 {
    (u64::BITS - count.leading_zeros()).div_ceil(2)
}

fn zigzag(number: i64) -> u64 {
    (number << 1 ^ number >> 63).cast_unsigned()
}

#[inline]
fn unzigzag(code: u64) -> i64 {
    (code >> 1).cast_signed() ^ -(code & 1).cast_signed()
}

/// Zero, which stands for no time, stays zero.
fn distance(start: u64, time: u64) -> u64 {
    if time == 0 { 0 } else { zigzag(time.wrapping_sub(start).cast_signed()).wrapping_add(1) }
}

fn time_at(start: u64, distance: u64) -> u64 {
    distance.checked_sub(1).map_or(0, |code| start.wrapping_add_signed(unzigzag(code)))
}

#[cfg(test)]
mod tests {
    use pgtally_sql::Tags;
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const START: u64 = 1_800_000_000_000_000_000;

    fn any_usage(random: &mut SmallRng, label: &Arc<Label>) -> Usage {
        let mut number = |bits: u32| random.random::<u64>() >> random.random_range(64 - bits..64);
        let mut usage = Usage::default();
        let c = &mut usage.sums.counters;
        (c.recorded, c.bytes_out, c.max_idle_nanos) = (number(64), number(64), number(64));
        c.squared_nanos = u128::from(number(64)) * u128::from(number(64));
        (c.first_seen, c.last_seen) = (START - number(40), START + number(40));
        let mut share =
            Share::new(Arc::clone(label), number(54) * ONE_CALL, number(64), c.last_seen);
        usage.sums.errors.add(Sqlstate::new(b"40P01"), number(64));
        usage.moved_by_caller.push((Arc::clone(label), -number(63).cast_signed()));
        let mut sample = Sample::new(Arc::clone(label), START + number(40), number(64));
        (sample.pid, sample.trace_id) = (Some(number(32) as i32), Some(u128::MAX - 7));
        sample.sqlstate = (number(1) == 1).then(|| Sqlstate::new(b"57014"));
        usage.sums.samples.add(sample);
        let unit = [1, ONE_CALL][number(1) as usize];
        for _ in 0..number(8) {
            usage.sums.histogram.add(number(10) as u16, number(42) * unit);
        }
        let mut detail = ShareDetail::of_all(&usage.sums);
        if number(1) == 1 {
            (detail.rows, detail.idle_nanos) = (number(63) + 1, number(64));
            detail.octaves.clear();
            (0..3).for_each(|_| detail.octaves.add(number(5) as u16 * 32, number(40) * ONE_CALL));
        }
        detail.requests.begun = number(2);
        detail.requests.joined.extend((number(1) == 1).then(|| ("route".into(), number(64))));
        share.detail = (number(2) > 0).then(|| Box::new(detail));
        usage.sums.callers.add(share);
        usage
    }

    #[test]
    fn any_usage_reads_back_and_no_damage_panics() {
        let (mut random, label) = (SmallRng::seed_from_u64(1), Label::new("web", Tags::default()));
        for _ in 0..500 {
            let usage = any_usage(&mut random, &label);
            let mut detail = encode(&usage, START, &mut |_| Ok(7)).unwrap();
            let read = |detail: &[u8]| {
                let mut usage = Usage::default();
                decode(detail, &mut usage, START, true, &mut |_| Ok(Arc::clone(&label)))
                    .map(|()| usage)
            };
            assert_eq!(read(&detail).unwrap(), usage);

            let at = random.random_range(0..detail.len());
            detail[at] = random.random();
            let _either = (read(&detail), read(&detail[..at]));
        }
    }
}
