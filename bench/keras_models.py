"""Converts Keras MobileNetV3-Large to TFLite in float and int8, for bench/compare_litert.py to check against LiteRT.

Needs tensorflow-cpu, pillow and scikit-image. Usage: keras_models.py FOLDER
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from photos import crops


def mobilenet_v3(pictures: Any) -> Any:
    """The network with seeded weights. With BatchNorm's initial statistics the signal would die out on its way
    through, and any implementation would match; so they are set from the pictures."""
    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV3Large(input_shape=(224, 224, 3), weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(pictures, training=True)
    return model


def convert(model: Any, calibration: Any = None) -> bytes:
    def samples() -> Iterator[list[Any]]:
        for picture in calibration:
            yield [picture[None]]

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = samples
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    pictures = crops("calibration", 16).astype(np.float32)
    model = mobilenet_v3(pictures)
    (folder / "mobilenet_v3_large_float.tflite").write_bytes(convert(model))
    (folder / "mobilenet_v3_large_int8.tflite").write_bytes(convert(model, pictures))


if __name__ == "__main__":
    main()
