use crate::call::Call;
use crate::scope::Id;

/// The calls of one statement.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repeats {
    pub id: Id,
    pub count: u32,
    pub nanos: u64,
    pub started: u64,
    pub finished: u64,
    /// The position of the last, and the widest step between two.
    pub position: u32,
    pub stride: u32,
}

impl Repeats {
    /// In a full list, a new statement replaces the oldest of those that ran the least.
    pub fn count_in<'a>(
        list: &'a mut Vec<Repeats>,
        limit: usize,
        id: Id,
        call: &Call<'_>,
    ) -> &'a mut Repeats {
        let index = list.iter().position(|known| known.id == id).unwrap_or_else(|| {
            if list.len() >= limit {
                list.remove((0..limit).min_by_key(|&index| list[index].count).unwrap_or(0));
            }
            let started = call.started();
            list.push(Self {
                id,
                count: 0,
                nanos: 0,
                started,
                finished: 0,
                position: 0,
                stride: 0,
            });
            list.len() - 1
        });
        let repeats = &mut list[index];
        repeats.count = repeats.count.saturating_add(1);
        repeats.nanos = repeats.nanos.saturating_add(call.nanos);
        repeats.finished = repeats.finished.max(call.finished);
        repeats
    }

    /// Whether some calls may be in both.
    pub fn overlaps(&self, other: &Repeats) -> bool {
        self.id == other.id && self.started <= other.finished && other.started <= self.finished
    }

    pub fn without(self, part: &Repeats) -> Repeats {
        let count = self.count.saturating_sub(part.count);
        Repeats { count, nanos: self.nanos.saturating_sub(part.nanos), ..self }
    }
}
