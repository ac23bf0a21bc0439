learning_rate: ${oc.select:model.modern_learning_rate,0.006}
label_smoothing: 0.1
augment:
  turn: quarters
  mirror: true
  scale: [0.9, 1.1]
  color_dropout: 0.2
  auto_contrast: 0.2
