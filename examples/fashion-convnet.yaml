# What scripts/demo trains: two convolutions and two dense layers on Fashion-MNIST.
# The data come from Debian's package dataset-fashion-mnist.
seed: 1

inputs:
  image: {shape: [1, 28, 28]}
  label: {classes: 10}

data:
  root: /usr/share/datasets/fashion-mnist
  train:
    - {format: idx, input: image, path: train-images-idx3-ubyte.gz}
    - {format: idx, input: label, path: train-labels-idx1-ubyte.gz}
  test:
    - {format: idx, input: image, path: t10k-images-idx3-ubyte.gz}
    - {format: idx, input: label, path: t10k-labels-idx1-ubyte.gz}

model:
  layers: # a layer without `in` reads the one above it
    - {op: divide, in: [image, 255]}
    - {op: conv, filters: 32, kernel: 5, pad: same, activation: relu}
    - {op: max_pool, window: 2}
    - {op: conv, filters: 64, kernel: 5, pad: same, activation: relu}
    - {op: max_pool, window: 2}
    - {op: dense, units: 256, activation: relu}
    - {op: dense, units: 10, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}

learner: {type: adam, rate: [0.002, 0.0005]} # a rate for each epoch
training: {minibatch: 128, epochs: 2}

# The model depends on the number of workers, and not on the number of ranks that host them.
distributed: {strategy: all_reduce, workers: 2}
