# A VGG-like net of 2,196,810 parameters: pairs of wide 3x3 convolutions with biases, between pools.
inputs:
  image: {shape: [3, 32, 32]}
  label: {classes: 10}
data:
  train: [{format: synthetic, count: 2048}]
model:
  layers:
    - {op: conv, in: image, filters: 64, kernel: 3, pad: 1, activation: relu}
    - {op: conv, filters: 64, kernel: 3, pad: 1, activation: relu}
    - {op: max_pool, window: 2}
    - {op: conv, filters: 128, kernel: 3, pad: 1, activation: relu, repeat: 2}
    - {op: max_pool, window: 2}
    - {op: conv, filters: 256, kernel: 3, pad: 1, activation: relu, repeat: 2}
    - {op: max_pool, window: 2}
    - {op: dense, units: 256, activation: relu}
    - {op: dense, units: 10, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: momentum, momentum: 0.9, rate: 0.01}
training: {minibatch: 64, steps: 20}
