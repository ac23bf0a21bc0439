name: solids
_target_: my_project.dataset.SolidsDataModule
shape_count: 64
