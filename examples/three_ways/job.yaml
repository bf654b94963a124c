# train.c, train.py and Train.cs train this model too, to the same bits.
seed: 1
inputs:
  x: {shape: [16]}
  label: {classes: 4}
data:
  train: [{format: synthetic, count: 512}]
model:
  layers:
    - {op: dense, in: x, units: 32, activation: relu, name: hidden}
    - {op: dropout, rate: 0.1, name: thinned}
    - {op: dense, units: 4, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
learner: {type: adam, rate: 0.01}
training: {minibatch: 64, epochs: 2}
distributed: {workers: 4}
