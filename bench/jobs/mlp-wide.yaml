# Few wide layers and a large minibatch: nearly all the time is in large products.
inputs:
  features: {shape: [1024]}
  label: {classes: 100}
data:
  train: [{format: synthetic, count: 8192}]
model:
  layers:
    - {op: dense, in: features, units: 2048, activation: relu}
    - {op: dense, units: 2048, activation: relu}
    - {op: dense, units: 100, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: 0.0001}
training: {minibatch: 512, steps: 40}
