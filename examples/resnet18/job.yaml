# Fine-tunes an ImageNet ResNet-18 on Fashion-MNIST, from Debian's package dataset-fashion-mnist.
#
#   python examples/resnet18/export.py
#   scripts/mpirun-local 2 build/lockstep train examples/resnet18/job.yaml --out runs/resnet18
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
  file: resnet18.onnx
  freeze: [conv1.*, bn1.*, layer1.*]
  layers: # a new head, in the place of ImageNet's; `lockstep inspect` lists the names
    - {op: dense, in: [/global_pool/flatten/Flatten_output_0], units: 10, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}

learner: {type: adam, rate: 0.0005}
training: {minibatch: 32, steps: 100}

# With two workers, one rank gives the same bytes as two.
distributed: {strategy: all_reduce, workers: 2}
