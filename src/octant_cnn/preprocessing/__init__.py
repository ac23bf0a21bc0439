"""What training and inference share to convert point clouds into a network's inputs."""
