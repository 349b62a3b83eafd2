//! The unit in which some times are shown.

/// Its symbol, and its microseconds.
#[derive(Clone, Copy)]
pub struct TimeUnit(&'static str, f64);

impl TimeUnit {
    /// The largest in which the middle of `micros`, on a logarithmic scale, is at least 1.
    pub fn fitting(micros: impl IntoIterator<Item = f64>) -> Self {
        let widen = |(least, most): (f64, f64), it: f64| (least.min(it), most.max(it));
        let (least, most) = micros.into_iter().fold((f64::MAX, 0.0), widen);
        match (least * most).sqrt() {
            1e6.. => Self("s", 1e6),
            1e3.. => Self("ms", 1e3),
            _ => Self("µs", 1.0),
        }
    }

    pub fn of(self, micros: f64) -> f64 {
        micros / self.1
    }

    /// The title of an axis.
    pub fn title(self, quantity: &str) -> String {
        format!("{quantity} ({})", self.0)
    }

    /// One time with its unit.
    pub fn text(micros: f64) -> String {
        let unit = Self::fitting([micros]);
        format!("{} {}", fgpu_analysis::round(unit.of(micros), 3), unit.0)
    }
}
