# CNTK's first example: two overlapping classes of points in the plane.
# The data are in CNTK's repository, under Tests/EndToEndTests/Simple2d/Data; set data.root to that.
seed: 1

inputs:
  features: {shape: [2]}
  labels: {classes: 2}

data:
  train:
    - {format: ctf, path: SimpleDataTrain_cntk_text.txt} # its streams have the inputs' names
  test:
    - {format: ctf, path: SimpleDataTest_cntk_text.txt}

model:
  layers:
    - {op: dense, units: 50, activation: tanh, repeat: 2}
    - {op: dense, units: 2, name: scores}

loss: {op: cross_entropy_with_softmax, in: [scores, labels]}
metric: {op: classification_error, in: [scores, labels]}

learner: {type: adam, rate: [0.01, 0.01, 0.001]}
training: {minibatch: 25, epochs: 3}
distributed: {workers: 2}
