//! Named points at which tests make the process freeze or die.
//!
//! Only a debug build with the feature `failpoints` has them. Benchmarks get the feature as tests do,
//! and must measure what is shipped.

/// With `PGRECAST_FAILPOINT=name:SIGSTOP`, raises that signal the first time that it is reached.
macro_rules! failpoint {
    ($name:expr) => {
        #[cfg(all(feature = "failpoints", debug_assertions))]
        $crate::failpoint::reach(&$name.to_string());
    };
}
pub(crate) use failpoint;

#[cfg(all(feature = "failpoints", debug_assertions))]
pub(crate) fn reach(name: &str) {
    use nix::sys::signal::{Signal, raise};
    static FIRST: std::sync::Once = std::sync::Once::new();
    let wanted = std::env::var("PGRECAST_FAILPOINT").unwrap_or_default();
    let signal = wanted
        .split_once(':')
        .filter(|(point, _)| *point == name)
        .and_then(|(_, signal)| signal.parse::<Signal>().ok());
    if let Some(signal) = signal {
        FIRST.call_once(|| raise(signal).unwrap_or_default());
    }
}
