# A model and a loss from a plug-in: build huber_plugin.c first. The model learns to copy its input.
inputs:
  x: {shape: [3]}

data:
  train:
    - {format: synthetic, count: 1024}

model:
  plugin: ../build/huber_plugin.so
  options: {units: 16, activation: tanh}

loss: {op: huber, in: [prediction, x], delta: 0.1}
learner: {type: adam, rate: 0.01}
training: {minibatch: 32, epochs: 5}
distributed: {workers: 2}
