# ResNet-20, of 272,474 parameters. Its convolutions are thin, so the passes over memory between
# them count: batch normalisation, activations and sums.
inputs:
  image: {shape: [3, 32, 32]}
  label: {classes: 10}
data:
  train: [{format: synthetic, count: 2048}]
model:
  layers:
    - {op: conv, in: image, filters: 16, kernel: 3, pad: 1, bias: false}
    - {op: batch_norm}
    - {op: relu}
    - {op: residual_block, filters: 16, repeat: 3}
    - {op: residual_block, filters: 32, stride: 2}
    - {op: residual_block, filters: 32, repeat: 2}
    - {op: residual_block, filters: 64, stride: 2}
    - {op: residual_block, filters: 64, repeat: 2}
    - {op: global_average_pool}
    - {op: dense, units: 10, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: momentum, momentum: 0.9, rate: 0.01}
training: {minibatch: 128, steps: 30}
