"""Between an env's spaces and the flat tensors that algorithms see."""
