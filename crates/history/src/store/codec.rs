//! The `detail` column: all of a [`Usage`] that has no column of its own. docs/history.md has the
//! layout, which is fixed for a version of the schema.

use std::sync::Arc;

use pgtally_stats::internal::{Histogram, Label, ONE_CALL, Sample, Share, Sqlstate};

use super::Error;
use crate::usage::Usage;

const FAILED: u64 = 1;
const HAS_PID: u64 = 2;
const HAS_TRACE_ID: u64 = 4;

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

    out.number(sums.errors.iter().count() as u64);
    for (code, count) in sums.errors.iter() {
        out.0.extend(code.as_str().bytes());
        out.number(count);
    }
    out.number(sums.callers.listed.len() as u64);
    for share in &sums.callers.listed {
        out.numbers([
            caller_id(&share.label)?.cast_unsigned(),
            share.weight / ONE_CALL,
            share.weight % ONE_CALL,
            share.nanos,
        ]);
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

    for _ in 0..from.number()? {
        sums.errors.add(Sqlstate::new(&from.bytes::<5>()?), from.number()?);
    }
    for _ in 0..from.number()? {
        let [id, calls, rest, nanos] = from.numbers()?;
        let weight = calls.saturating_mul(ONE_CALL).saturating_add(rest);
        sums.callers.listed.push(Share::new(caller(id.cast_signed())?, weight, nanos, c.last_seen));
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
    Ok(())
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
        let share = Share::new(Arc::clone(label), number(64), number(64), c.last_seen);
        usage.sums.callers.listed.push(share);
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
