# Many narrow layers, whose sizes are no multiples of a vector's: the products are small.
inputs:
  features: {shape: [300]}
  label: {classes: 50}
data:
  train: [{format: synthetic, count: 8192}]
model:
  layers:
    - {op: dense, in: features, units: 500, activation: relu}
    - {op: dense, units: 500, activation: relu, repeat: 5}
    - {op: dense, units: 50, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: momentum, rate: 0.01, momentum: 0.9}
training: {minibatch: 128, steps: 300}
