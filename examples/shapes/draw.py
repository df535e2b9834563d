# /// script
# dependencies = ["pillow"]
# ///
"""Draw noisy pictures of three shapes, in a folder for each: `uv run draw.py shapes`."""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

SIZE, PICTURES = 32, 1500
CORNERS = {"triangle": 3, "square": 4, "hexagon": 6}

chance = random.Random(0)
for name, corners in CORNERS.items():
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True)
    for number in range(PICTURES):
        noise = bytes(chance.randrange(96) for _ in range(SIZE * SIZE))
        picture, radius = Image.frombytes("L", (SIZE, SIZE), noise), chance.randint(7, 12)
        centre = [chance.randint(radius, SIZE - radius) for _ in "xy"]
        ImageDraw.Draw(picture).regular_polygon((*centre, radius), corners, chance.uniform(0, 360), fill=255)
        picture.save(folder / f"{number}.png")
