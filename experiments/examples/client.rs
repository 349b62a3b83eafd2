//! Adds two vectors in a partition of `fgpu serve`, a half on each of two streams.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use fgpu::client::{Client, Shape};

    const PAIRS: u32 = 1 << 17;
    const THREADS: u32 = 256;
    const HALF: usize = PAIRS as usize * 8;

    let client = Client::join()?;
    let add = (client.load(include_str!("clients/add_vectors.ptx"))?).kernel("add_vectors")?;
    let (first, second) = (client.stream()?, client.stream()?);
    let (sum, values) = (client.allocate(2 * HALF)?, client.allocate(2 * HALF)?);

    let input = Vec::from_iter((0..2 * PAIRS).map(f64::from));
    first.write(&values, &input)?;
    for (stream, half) in [(&first, 0..HALF), (&second, HALF..2 * HALF)] {
        let (sum, values) = (&sum.slice(half.clone())?, &values.slice(half)?);
        let args = [sum.into(), values.into(), values.into(), (PAIRS / 2).into()];
        stream.launch(&add, Shape::new(PAIRS / 2 / THREADS, THREADS), &args)?;
    }
    first.wait_for(&second)?;
    let mut output = vec![0_f64; input.len()];
    first.read(&sum, &mut output)?;

    if !output.into_iter().eq(input.iter().map(|value| 2.0 * value)) {
        return Err("the sum is wrong".into());
    }
    let lease = client.lease();
    let (partition, sms, colors) = (lease.partition, lease.sm_count, &lease.colors);
    println!("The sum is right, in partition {partition} with {sms} SMs and colors {colors:?}.");
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("The client needs Linux.");
}
