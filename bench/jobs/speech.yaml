# CNTK's speech net, of 45,122,648 parameters: 11 frames of 39 features, seven hidden layers of
# 2,048, and 9,304 tied states. Its gradients are large for its arithmetic.
inputs:
  frames: {shape: [429]}
  label: {classes: 9304}
data:
  train: [{format: synthetic, count: 16384}]
model:
  layers:
    - {op: dense, in: frames, units: 2048, activation: sigmoid, repeat: 7}
    - {op: dense, units: 9304, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: momentum, momentum: 0.9, rate: 0.01}
training: {minibatch: 1024, steps: 10}
