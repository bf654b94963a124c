seed: 2
device: cpu
precision: float64
inputs: {x: {shape: [1024]}, label: {classes: 4}}
data:
  train: [{format: synthetic, count: 24}]
  test: [{format: synthetic, count: 10}]
model:
  layers:
    - {op: dense, in: x, units: 4, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
learner: {type: sgd, rate: 0.005}
training: {minibatch: 8, epochs: 3}
distributed: {strategy: quantized, bits: 1, workers: 2}
checkpoint: {every: 5}
