"""From a file to a model and back: training, prediction and the model file."""
