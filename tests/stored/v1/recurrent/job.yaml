seed: 3
device: cpu
precision: float64
inputs: {word: {classes: 5, sequence: true}, tag: {classes: 3, sequence: true}}
data:
  train: [{format: synthetic, count: 12, length: 7}]
  test: [{format: synthetic, count: 6, length: 7}]
  truncate: 4
model:
  layers:
    - {op: embedding, in: word, units: 3}
    - {op: lstm, units: 4, name: memory}
    - {op: past_value, in: trace, shape: [4], name: before}
    - {op: add, in: [memory, before]}
    - {op: tanh, name: trace}
    - {op: dense, units: 3, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, tag]}
learner: {type: momentum, rate: 0.1}
training: {minibatch: 4, epochs: 2}
distributed: {strategy: block_momentum, block: 4, workers: 2}
checkpoint: {every: 7}
