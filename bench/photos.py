"""Seeded crops of the photographs that ship with scikit-image, in two sets that share no photograph."""

from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SETS = {
    "calibration": ["astronaut.png", "coffee.png", "rocket.jpg", "grass.png", "ihc.png", "coins.png"],
    "evaluation": ["chelsea.png", "motorcycle_left.png", "camera.png", "brick.png", "retina.jpg", "gravel.png"],
}


def crops(which: str, count: int, size: int = 224) -> NDArray[np.uint8]:
    """RGB pictures as [count, size, size, 3]."""
    rng = np.random.default_rng(0)
    package = distribution("scikit-image")
    photos = [Image.open(str(package.locate_file(f"skimage/data/{name}"))).convert("RGB") for name in SETS[which]]
    pictures = []
    for i in range(count):
        photo = photos[i % len(photos)]
        side = int(min(photo.size) * rng.uniform(0.4, 1))
        left, top = (int(rng.integers(extent - side + 1)) for extent in photo.size)
        pictures.append(np.asarray(photo.crop((left, top, left + side, top + side)).resize((size, size))))
    return np.stack(pictures)
