//! How programs find, trust and call a Muster cluster.
