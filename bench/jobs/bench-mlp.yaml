# Few operations for each of its 1,863,690 parameters, so the exchange and the learner weigh most.
inputs:
  image: {shape: [784]}
  label: {classes: 10}
data:
  train: [{format: synthetic, count: 8192}]
model:
  layers:
    - {op: dense, in: image, units: 1024, activation: relu}
    - {op: dense, units: 1024, activation: relu}
    - {op: dense, units: 10, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: adam, rate: 0.0001}
training: {minibatch: 256, steps: 200}
