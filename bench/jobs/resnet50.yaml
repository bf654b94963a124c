# ResNet-50 as torchvision has it, of 25,557,032 parameters, on images of ImageNet's size.
inputs:
  image: {shape: [3, 224, 224]}
  label: {classes: 1000}
data:
  train: [{format: synthetic, count: 512}]
model:
  layers:
    - {op: conv, in: image, filters: 64, kernel: 7, stride: 2, pad: 3, bias: false}
    - {op: batch_norm}
    - {op: relu}
    - {op: max_pool, window: 3, stride: 2, pad: 1}
    - {op: residual_block, filters: 256, bottleneck: 64, repeat: 3}
    - {op: residual_block, filters: 512, bottleneck: 128, stride: 2}
    - {op: residual_block, filters: 512, bottleneck: 128, repeat: 3}
    - {op: residual_block, filters: 1024, bottleneck: 256, stride: 2}
    - {op: residual_block, filters: 1024, bottleneck: 256, repeat: 5}
    - {op: residual_block, filters: 2048, bottleneck: 512, stride: 2}
    - {op: residual_block, filters: 2048, bottleneck: 512, repeat: 2}
    - {op: global_average_pool}
    - {op: dense, units: 1000, name: scores}
loss: {op: cross_entropy_with_softmax, in: [scores, label]}
metric: {op: classification_error, in: [scores, label]}
learner: {type: momentum, momentum: 0.9, rate: 0.001}
training: {minibatch: 32, steps: 10}
