# The demo's net, of 857,738 parameters, on random data. Its time goes to convolution and pooling.
inputs:
  image: {shape: [1, 28, 28]}
  label: {classes: 10}
data:
  train: [{format: synthetic, count: 8192}]
model:
  layers:
    - {op: conv, in: image, filters: 32, kernel: 5, pad: same, activation: relu}
    - {op: max_pool, window: 2}
    - {op: conv, filters: 64, kernel: 5, pad: same, activation: relu}
    - {op: max_pool, window: 2}
    - {op: dense, units: 256, activation: relu}
    - {op: dense, units: 10, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: 0.0001}
training: {minibatch: 256, steps: 60}
