seed: 1
device: cpu
precision: float64
inputs: {image: {shape: [1, 6, 6]}, label: {classes: 3}}
data:
  train: [{format: synthetic, count: 40}]
  validation: [{format: synthetic, count: 10}]
  test: [{format: synthetic, count: 10}]
model:
  layers:
    - {op: conv, in: image, filters: 2, kernel: 3, pad: same, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: max_pool, window: 2}
    - {op: dropout, rate: 0.25}
    - {op: dense, units: 3, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: [0.03, 0.01]}
training: {minibatch: 12, epochs: 3}
validation: {keep_best: true}
distributed: {workers: 3}
checkpoint: {every: 6}
