# Table 10: a T-Net in front of a network that has none.
t_net:
  encoder: {t_net: true}
