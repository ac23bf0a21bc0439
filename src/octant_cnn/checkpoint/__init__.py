"""`model.pt` and `last.ckpt`: their content, their format versions, and weight transfer."""
