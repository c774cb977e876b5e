"""One hidden layer on the CPU: whole epochs in compiled code, with rows along the lanes."""
