# From a word's letters to its phonemes by CTC, which needs no alignment and no decoder: each
# letter gives a phoneme or the blank, and repeats are merged.
# The data are those of pronounce.yaml.
seed: 1

inputs:
  letters: {classes: 69, sequence: letters}
  phonemes: {classes: 69, sequence: phonemes}

data:
  train:
    - {format: ctf, path: cmudict-0.7b.train-dev-1-21.ctf, fields: {letters: S0, phonemes: S1}}

model:
  layers:
    - {op: sequence_slice, in: phonemes, begin: 1, end: -1, name: target} # without <s> and </s>
    - {op: embedding, in: letters, units: 32}
    - {op: gru, units: 48, bidirectional: true}
    - {op: dense, units: 70, name: scores} # the last is the blank

# An abbreviation can have more phonemes than letters.
loss: {op: ctc_loss, in: [scores, target], zero_infinity: true}
metric: {op: edit_distance, in: [scores, target], squash: prediction, ignore: 69}

learner: {type: adam, rate: [0.02, 0.01, 0.005, 0.001]}
training: {minibatch: 32, epochs: 4}
distributed: {workers: 2}
