# A three-layer perceptron on Fashion-MNIST, which trains in seconds.
# The data come from Debian's package dataset-fashion-mnist.
seed: 1

inputs:
  image: {shape: [784]} # the files hold 28 x 28 values, read here as one vector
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
  layers:
    - {op: divide, in: [image, 255]}
    - {op: dense, units: 256, activation: relu}
    - {op: dense, units: 128, activation: relu}
    - {op: dense, units: 10, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}

learner: {type: momentum, momentum: 0.9, rate: [0.02, 0.02, 0.02, 0.02, 0.004, 0.001]}
training: {minibatch: 256, epochs: 6}

# One, two, three or four ranks share these workers, and all write the same model.
distributed: {strategy: all_reduce, workers: 4}
