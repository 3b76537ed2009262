use io_uring::IoUring;

use crate::stand_in::StandIn;
use crate::start;

/// Without this, a ring that cannot start would pass every test that runs on both drivers.
#[test]
fn auto_is_io_uring_wherever_the_kernel_allows_it() {
    // Deferred task running came with Linux 6.1, the oldest that the ring supports.
    let ring: Result<IoUring, _> =
        IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(1);
    let allowed = ring.is_ok_and(|ring| ring.submit().is_ok());
    let proxy = start(StandIn::new().config().io("auto"));
    assert_eq!(proxy.json("/api/v1/status")["io"], if allowed { "io_uring" } else { "epoll" });
}
