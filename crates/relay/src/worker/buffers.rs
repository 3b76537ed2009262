/// The most that is read from a side before it has been written to the other.
pub(super) const READ_BYTES: usize = 64 << 10;
const MAX_SPARE_BYTES: usize = 512 << 10;

/// Spare buffers, so that a busy connection allocates nothing and an idle one holds nothing.
#[derive(Default)]
pub(super) struct Buffers {
    spare: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl Buffers {
    pub(super) fn take(&mut self) -> Vec<u8> {
        let buffer = self.spare.pop().unwrap_or_default();
        self.spare_bytes -= buffer.capacity();
        buffer
    }

    pub(super) fn give(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() > 0 && self.spare_bytes + buffer.capacity() <= MAX_SPARE_BYTES {
            buffer.clear();
            self.spare_bytes += buffer.capacity();
            self.spare.push(buffer);
        }
    }
}
