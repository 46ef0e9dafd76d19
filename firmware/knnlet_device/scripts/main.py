import knnlet_device
from knnlet_device.startup import load_to_serve

knnlet_device.serve(load_to_serve("model.knn"))
