//! The card is always idle and never throttled.

export! {
    fn nvmlInit_v2() {}
    fn nvmlShutdown() {}
    fn nvmlSystemGetDriverVersion(release: &mut [u8; 4]) { *release = *b"580\0" }
    fn nvmlDeviceGetHandleByUUID() {}
    fn nvmlDeviceGetUtilizationRates(_: usize, rates: &mut [u32; 2]) { *rates = [0; 2] }
    fn nvmlDeviceGetClockInfo(_: usize, _: u32, mhz: &mut u32) { *mhz = 1000 }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(_: usize, reasons: &mut u64) { *reasons = 0 }
}
