//! The one form that a builder's methods have.

/// Defines methods that take a builder, assign one of its fields, and return it. For example,
/// `pub fn wait(time: Duration) => wait = Some(time);` defines `pub fn wait(mut self, time: Duration) -> Self`.
macro_rules! setters {
    ($($(#[$doc:meta])* $($head:ident)+($value:ident: $type:ty) => $($field:ident).+ = $stored:expr;)*) => {$(
        $(#[$doc])*
        $($head)+(mut self, $value: $type) -> Self {
            self.$($field).+ = $stored;
            self
        }
    )*};
}
