name: edge
_target_: my_project.EdgeEncoder
cls: {encoder: {widths: [64, 128]}, head_widths: [128]}
partseg: {encoder: "${model.cls.encoder}", decoder_widths: [[128]], head_widths: [128]}
semseg: ${model.partseg}
det: {mask: "${model.partseg}", box: "${model.cls}"}
