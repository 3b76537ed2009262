/// The processes from before an upgrade, which still relay some of the connections.
pub trait OlderProcesses: Send + Sync {
    fn is_empty(&self) -> bool;

    fn connections(&self, upstream: &str) -> usize;

    /// Whether one of them knew the CancelRequest's key, and has passed it on. It blocks.
    fn cancel(&self, packet: &[u8]) -> bool;
}
