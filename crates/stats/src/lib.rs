//! Bounded per-statement statistics: sampling, histograms, snapshots and findings.
