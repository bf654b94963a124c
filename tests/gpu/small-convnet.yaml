# Every kind of kernel, at a size that the test doubles run in a moment. Each epoch ends with a short
# minibatch, and three workers do not divide evenly between two ranks.
seed: 3
inputs:
  image: {shape: [3, 8, 8]}
  label: {classes: 5}
data:
  train:
    - {format: synthetic, count: 100}
  test:
    - {format: synthetic, count: 30}
model:
  layers:
    - {op: conv, in: image, filters: 8, kernel: 3, pad: same, bias: false}
    - {op: batch_norm}
    - {op: relu}
    - {op: max_pool, window: 2}
    - {op: conv, filters: 8, kernel: 3, pad: same, activation: relu}
    - {op: dense, units: 48, activation: relu}
    - {op: dropout, rate: 0.25}
    - {op: dense, units: 5, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: [0.01, 0.003]}
training: {minibatch: 12, epochs: 2}
distributed: {strategy: all_reduce, workers: 3, timeout: 60s}
