//! The neural networks by their definitions, in `f32` as on the GPU.

use half::bf16;
use serde_json::json;

use crate::build;
use crate::solutions::{Memory, dot, launches};

fn softmax(scores: &[f32]) -> Vec<f32> {
    let total: f32 = scores.iter().map(|score| score.exp()).sum();
    scores.iter().map(|score| score.exp() / total).collect()
}

fn rectified(values: Vec<f32>) -> Vec<f32> {
    values.into_iter().map(|value| value.max(0.0)).collect()
}

pub fn decode(memory: &mut Memory) {
    let widened = |name| -> Vec<f32> {
        memory
            .get(name)
            .iter()
            .map(|&bits| bf16::from_bits(bits).to_f32())
            .collect()
    };
    let (weights, cache, mut state) = (
        widened("weights"),
        widened("cache"),
        memory.get::<f32>("embedding").to_vec(),
    );
    let hidden = state.len();
    let layers = weights.chunks(12 * hidden * hidden);
    let caches = cache.chunks(cache.len() / layers.len());
    let normalized = |x: &[f32]| -> Vec<f32> {
        let size = (dot(x, x) / hidden as f32 + 1e-5).sqrt();
        x.iter().map(|x| x / size).collect()
    };
    for (mut weights, cache) in layers.zip(caches) {
        let mut times = |rows: usize, x: &[f32]| -> Vec<f32> {
            let matrix = weights.split_off(..rows * x.len()).unwrap();
            matrix.chunks(x.len()).map(|row| dot(row, x)).collect()
        };
        let own = times(3 * hidden, &normalized(&state));
        let mut attended = Vec::new();
        for (head, cache) in cache.chunks(cache.len() / (hidden / 128)).enumerate() {
            let [query, key, value] =
                [0, 1, 2].map(|part| &own[part * hidden + head * 128..][..128]);
            let tokens: Vec<_> = cache
                .chunks(256)
                .map(|token| token.split_at(128))
                .chain([(key, value)])
                .collect();
            let scores: Vec<f32> = tokens
                .iter()
                .map(|(key, _)| dot(query, key) / 128_f32.sqrt())
                .collect();
            let weights = softmax(&scores);
            attended.extend((0..128).map(|i| {
                weights
                    .iter()
                    .zip(&tokens)
                    .map(|(w, (_, value))| w * value[i])
                    .sum::<f32>()
            }));
        }
        state = times(hidden, &attended)
            .iter()
            .zip(state)
            .map(|(a, b)| a + b)
            .collect();
        let inner = rectified(times(4 * hidden, &normalized(&state)));
        state = times(hidden, &inner)
            .iter()
            .zip(state)
            .map(|(a, b)| a + b)
            .collect();
    }
    memory.get_mut("state").copy_from_slice(&state);
}

struct Maps {
    side: usize,
    values: Vec<f32>,
}

impl Maps {
    fn new(channels: usize, side: usize, value: impl Fn(usize, usize, usize) -> f32) -> Self {
        let values =
            (0..channels * side * side).map(|i| value(i / side / side, i / side % side, i % side));
        Self {
            side,
            values: values.collect(),
        }
    }

    fn channels(&self) -> usize {
        self.values.len() / self.side / self.side
    }

    /// Zero outside, where an index that has wrapped around is too.
    fn at(&self, channel: usize, y: usize, x: usize) -> f32 {
        let inside = y < self.side && x < self.side;
        if inside {
            self.values[(channel * self.side + y) * self.side + x]
        } else {
            0.0
        }
    }

    fn convolve(
        self,
        memory: &Memory,
        name: &str,
        [size, stride, padding, groups]: [usize; 4],
    ) -> Self {
        let [weights, biases] =
            ["weights", "biases"].map(|part| memory.get::<f32>(&format!("{name}_{part}")));
        let (inputs, side) = (
            self.channels() / groups,
            (self.side + 2 * padding - size) / stride + 1,
        );
        Self::new(biases.len(), side, |channel, y, x| {
            let mut weights = weights[channel * inputs * size * size..].iter();
            let (first, mut sum) = (channel / (biases.len() / groups) * inputs, biases[channel]);
            for input in first..first + inputs {
                for y in (y * stride..).take(size).map(|y| y.wrapping_sub(padding)) {
                    for x in (x * stride..).take(size).map(|x| x.wrapping_sub(padding)) {
                        sum += weights.next().unwrap() * self.at(input, y, x);
                    }
                }
            }
            sum.max(0.0)
        })
    }

    fn normalize(self) -> Self {
        Self::new(self.channels(), self.side, |channel, y, x| {
            let near = (0..self.channels()).filter(|other| other.abs_diff(channel) <= 2);
            let squares: f32 = near.map(|other| self.at(other, y, x).powi(2)).sum();
            self.at(channel, y, x) / (1.0 + 1e-4 / 5.0 * squares).powf(0.75)
        })
    }

    fn pool(self) -> Self {
        Self::new(self.channels(), (self.side - 3) / 2 + 1, |channel, y, x| {
            (0..9)
                .map(|k| self.at(channel, 2 * y + k / 3, 2 * x + k % 3))
                .fold(f32::MIN, f32::max)
        })
    }
}

pub fn alexnet(memory: &mut Memory) {
    let image = Maps {
        side: 227,
        values: memory.get("image").to_vec(),
    };
    let maps = image
        .convolve(memory, "conv1", [11, 4, 0, 1])
        .normalize()
        .pool();
    let maps = maps
        .convolve(memory, "conv2", [5, 1, 2, 2])
        .normalize()
        .pool();
    let maps = maps
        .convolve(memory, "conv3", [3, 1, 1, 1])
        .convolve(memory, "conv4", [3, 1, 1, 2]);
    let maps = maps.convolve(memory, "conv5", [3, 1, 1, 2]).pool();
    let connect = |name: &str, x: Vec<f32>| -> Vec<f32> {
        let rows = memory
            .get::<f32>(&format!("{name}_weights"))
            .chunks(x.len());
        rows.zip(memory.get::<f32>(&format!("{name}_biases")))
            .map(|(row, bias)| dot(row, &x) + bias)
            .collect()
    };
    let scores = connect(
        "scores",
        rectified(connect("fc7", rectified(connect("fc6", maps.values)))),
    );
    memory.get_mut("scores").copy_from_slice(&scores);
    memory
        .get_mut("probabilities")
        .copy_from_slice(&softmax(&scores));
}

#[test]
fn alexnet_has_its_61_million_parameters() {
    let workload = build("alexnet", json!({}));
    let buffers = workload.program().buffers.iter();
    let learned = buffers
        .filter(|buffer| buffer.name.ends_with("_weights") || buffer.name.ends_with("_biases"));
    assert_eq!(
        learned.map(|buffer| buffer.size.0 / 4).sum::<u64>(),
        60_965_224
    );
    assert_eq!(launches(&*workload).count(), 19);
}
