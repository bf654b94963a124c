# A MobileNet-like net: depthwise 3x3 and pointwise convolutions by turns, each normalised. It does
# little arithmetic for each value, so its time goes to passes over memory.
inputs:
  image: {shape: [3, 96, 96]}
  label: {classes: 100}
data:
  train: [{format: synthetic, count: 512}]
model:
  layers:
    - {op: conv, in: image, filters: 24, kernel: 3, stride: 2, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 24, groups: depthwise, kernel: 3, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 48, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 48, groups: depthwise, kernel: 3, stride: 2, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 96, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 96, groups: depthwise, kernel: 3, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 96, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 96, groups: depthwise, kernel: 3, stride: 2, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 192, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 192, groups: depthwise, kernel: 3, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 192, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 192, groups: depthwise, kernel: 3, stride: 2, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 384, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 384, groups: depthwise, kernel: 3, pad: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: conv, filters: 384, kernel: 1, bias: false}
    - {op: batch_norm, activation: relu}
    - {op: global_average_pool}
    - {op: dense, units: 100, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: momentum, momentum: 0.9, rate: 0.01}
training: {minibatch: 64, steps: 30}
