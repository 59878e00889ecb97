"""The peer of `detection_speed`: DINOv2-small over every tile, in PyTorch.

It runs in an environment of its own that has torch and transformers. Arguments: a .npy file of
RGB tiles, and a .npy file to receive the first tile's features. Prints the seconds taken.
"""

import sys
import time

import numpy as np
import torch
from transformers import Dinov2Model

network = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
pixels = (np.load(sys.argv[1]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
tiles = torch.from_numpy(pixels).float().permute(0, 3, 1, 2).contiguous()
with torch.inference_mode():
    np.save(sys.argv[2], network(tiles[:1], output_hidden_states=True).hidden_states[8][0].numpy())
    times = []
    for size in (4, 16):
        start = time.perf_counter()
        for batch in tiles.split(size):
            network(batch)
        times.append(time.perf_counter() - start)
print(min(times))
